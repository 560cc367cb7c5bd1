"""Resolving the names in an expression to stage columns, by DuckDB's rules."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from alir.planner import syntax
from alir.planner.decline import Decline
from alir.planner.syntax import Node


class Name(Struct, frozen=True):
    table: str
    name: str
    value: Node
    merged: bool = False
    """USING has merged it with another, so only its table's name still reaches it."""


class Scope(Struct, frozen=True):
    fields: Sequence[Name]
    outer: "Scope | None"
    subquery: Callable[[Node, "Scope"], object]
    """Resolves a subquery inside this scope."""

    def local(self, path: list[str]) -> Node | None:
        """`table.column` comes before `column.field`."""
        lowered = [part.lower() for part in path]
        for used in range(min(len(path), 3), 0, -1):
            *table, name = lowered[:used]
            if table[:-1] not in ([], ["main"]):
                continue
            found = [
                f for f in self.fields if f.name.lower() == name and (f.table == table[-1] if table else not f.merged)
            ]
            if len(found) > 1:
                raise Decline(f'"{".".join(path)}" names several columns')
            if found:
                return _fields_of(found[0].value, path[used:])
        return None

    def find(self, path: list[str], aliases: Mapping[str, Node]) -> Node:
        """A column of this query, then an alias from its select list, then a column of an outer query."""
        if (found := self.local(path)) is not None:
            return found
        if len(path) == 1 and path[0].lower() in aliases:
            return aliases[path[0].lower()]
        if self.outer is None or (len(path) == 1 and any(f.table == path[0].lower() for f in self.fields)):
            raise Decline(
                f'"{".".join(path)}" is a whole row, or an outer column in a nested FROM or in ARRAY(...)',
                "Name the columns, or aggregate by that key in a CTE and join to it",
            )
        return self.outer.find(path, {})

    def resolve(self, node: Node, aliases: Mapping[str, Node] | None = None) -> Node:
        return syntax.aliased(syntax.rewrite(node, self.resolver(aliases or {})))

    def resolver(
        self, aliases: Mapping[str, Node], parameters: frozenset[str] = frozenset()
    ) -> Callable[[Node], Node | None]:
        def replace(node: Node) -> Node | None:
            kind = node["class"]
            if kind == "COLUMN_REF":
                path = node["column_names"]
                return node if path[0].lower() in parameters else self.find(path, aliases)
            if kind == "LAMBDA" and node["syntax_type"] == "LAMBDA_KEYWORD":
                named = {n["column_names"][0].lower() for n in syntax.walk(node["lhs"]) if "column_names" in n}
                return {**node, "expr": syntax.rewrite(node["expr"], self.resolver(aliases, parameters | named))}
            if kind == "SUBQUERY":
                child = syntax.rewrite(node.get("child"), replace)
                block = self.subquery(node["subquery"]["node"], self)
                return {**node, "child": child, "subquery": None, "block": block}
            if kind == "FUNCTION" and len(path := node["qualified_name"]["path"]) > 1:
                if path[-2].lower() in ("main", "pg_catalog"):
                    return syntax.rewrite_children(_with_field_names(node), replace)
                # `name.lower()` is `lower(name)`.
                called = {**syntax.calling(node, path[-1], []), "schema": "", "catalog": ""}
                called["arguments"] = [{"name": "", "expression": syntax.column(*path[:-1])}, *node["arguments"]]
                return syntax.rewrite_children(_with_field_names(called), replace)
            if kind == "FUNCTION" and (call := _with_field_names(node)) != node:
                return syntax.rewrite_children(call, replace)
            if kind == "STAR":
                raise Decline("COLUMNS(...) and * inside an expression are not taken apart", "Name the columns")
            if kind not in _UNDERSTOOD:
                raise Decline(f"no rule knows {kind.lower().replace('_', ' ')} expressions")
            return None

        return replace

    def star(self, node: Node, aliases: Mapping[str, Node]) -> list[tuple[str, Node]]:
        if node["columns"] or node["expr"]:
            raise Decline("COLUMNS(...) is not taken apart", "Name the columns")
        table = node["relation_name"].lower()
        fields = [f for f in self.fields if (f.table == table if table else not f.merged)]
        qualified = [*node["qualified_exclude_list"], *(entry["key"] for entry in node["rename_list"])]
        if not fields or (any(key.get("table") for key in qualified) and any(f.merged for f in self.fields)):
            raise Decline(f"{table}.* is not a plain list of columns", "Name the columns")
        excluded = [*({"column": name} for name in node["exclude_list"]), *node["qualified_exclude_list"]]
        replaced = {entry["key"].lower(): entry["value"] for entry in node["replace_list"]}
        listed = []
        for field in fields:
            if any(_is(key, field) for key in excluded):
                continue
            name = next((entry["value"] for entry in node["rename_list"] if _is(entry["key"], field)), field.name)
            value = replaced.get(field.name.lower())
            listed.append((name, self.resolve(value, aliases) if value else field.value))
        return listed


_UNDERSTOOD = frozenset(
    (
        "BETWEEN",
        "CASE",
        "CAST",
        "COMPARISON",
        "CONJUNCTION",
        "CONSTANT",
        "FUNCTION",
        "LAMBDA",
        "OPERATOR",
        "TYPE",
        "WINDOW",
    )
)


def _with_field_names(call: Node) -> Node:
    """`struct_pack(id)` names its field after the column, which is about to get another name."""
    name = syntax.function_name(call)
    if name == "alias":
        raise Decline("alias() reads a column's name", "Write the name as text")
    if name != "struct_pack":
        return call
    arguments = list(call["arguments"])
    for index in range(len(arguments)):
        value = arguments[index]["expression"]
        if not (arguments[index]["name"] or value["alias"]):
            if value["class"] != "COLUMN_REF":
                raise Decline(f"{name}() has a field with no name", "Write name := value")
            field = value["column_names"][-1]
            arguments[index] = {"name": field, "expression": syntax.aliased(value, field)}
    return {**call, "arguments": arguments}


def _is(key: Node, field: Name) -> bool:
    return bool(key["column"].lower() == field.name.lower() and key.get("table", "").lower() in ("", field.table))


def _fields_of(value: Node, path: list[str]) -> Node:
    for part in path:
        value = syntax.operator("STRUCT_EXTRACT", value, syntax.literal("STRING", part))
    return value
