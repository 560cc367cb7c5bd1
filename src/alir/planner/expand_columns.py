"""COLUMNS(...) written out: `max(COLUMNS('a|b'))` becomes `max(t.a) AS a, max(t.b) AS b`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from alir.core.change import Column, no_rows
from alir.engine.binder import Binder
from alir.planner import syntax
from alir.planner.decline import Decline
from alir.planner.scope import Scope
from alir.planner.syntax import Node


def expand_columns(binder: Binder, query: Node, scope: Scope) -> Node:
    """The SELECT with those of its select list and WHERE written out. `scope` has the columns of its FROM."""
    if not any(_stars([query["select_list"], query["where_clause"]])) and not any(map(_is_like, query["select_list"])):
        return query
    items = [copy for item in query["select_list"] for copy in expanded(binder, item, scope)]
    where = query["where_clause"] and [syntax.aliased(c) for c in expanded(binder, query["where_clause"], scope)]
    return {**query, "select_list": items, "where_clause": syntax.conjunction(where or [])}


def expanded(binder: Binder, item: Node, scope: Scope) -> list[Node]:
    """A copy of the expression for each column that it stands for."""
    if _is_like(item):
        return [syntax.aliased(value, name) for name, value in _matched(binder, item, item["alias"], scope)]
    item = _unpacked(binder, scope, item)
    star = next(_stars(item), None)
    if star is None:
        return [item]
    return [
        syntax.aliased(syntax.rewrite(item, partial(_in_place_of_star, value)), name)
        for name, value in _matched(binder, star, item["alias"], scope)
    ]


def _in_place_of_star(value: Node, node: Node) -> Node | None:
    return node if node["class"] == "SUBQUERY" else value if node["class"] == "STAR" and node["columns"] else None


def _is_like(item: Node) -> bool:
    """As in `SELECT * LIKE 'a%'`."""
    given = syntax.arguments(item) if item["class"] == "FUNCTION" and item["is_operator"] else []
    return len(given) == 2 and given[0]["class"] == "STAR" and not given[0]["columns"]


def _stars(tree: Any) -> Iterator[Node]:
    """Those of this query, and not of its subqueries."""
    if isinstance(tree, dict) and tree.get("class") == "STAR":
        yield from [tree] * tree["columns"]
    elif isinstance(tree, list) or (isinstance(tree, dict) and tree.get("class") != "SUBQUERY"):
        for part in tree if isinstance(tree, list) else tree.values():
            yield from _stars(part)


def _unpacked(binder: Binder, scope: Scope, tree: Any) -> Any:
    """`f(*COLUMNS(...))` with an argument for each column."""
    if isinstance(tree, dict) and tree.get("class") != "SUBQUERY":
        return {key: _unpacked(binder, scope, value) for key, value in tree.items()}
    if not isinstance(tree, list):
        return tree
    parts = []
    for part in tree:
        node = part.get("expression", part) if isinstance(part, dict) else {}
        if node.get("type") == "OPERATOR_UNPACK":
            values = expanded(binder, node["children"][0], scope)
            parts += values if node is part else [{**part, "expression": value} for value in values]
        else:
            parts.append(_unpacked(binder, scope, part))
    return parts


def _matched(binder: Binder, star: Node, alias: str, scope: Scope) -> list[tuple[str, Node]]:
    """The name of each result, and its column as the query would spell it."""
    fields = [replace(f, value=syntax.column(*filter(None, [f.table]), f.name)) for f in scope.fields]
    visible = [field for field in fields if not field.merged]
    stub = binder.parse(no_rows(Column(field.name, "INTEGER") for field in visible))

    def names(node: Node) -> list[str]:
        if len({field.name.lower() for field in visible}) < len(visible):
            raise Decline("COLUMNS(...) meets several columns of one name", "Name the columns")
        source = {"type": "SUBQUERY", "alias": "t", "subquery": {"node": stub}}
        return [column.name for column in binder.describe(binder.render(syntax.select([node], from_table=source)))]

    if star["class"] == "STAR" and not star["expr"]:
        if star["rename_list"] or syntax.contains(star["replace_list"], "SUBQUERY"):
            raise Decline("COLUMNS(...) renames, or has a subquery", "Do that in a CTE first")
        found = replace(scope, fields=fields).star({**star, "columns": False}, {})
    elif any(
        node.get("relation_name") or node.get("replace_list") or node.get("rename_list") for node in syntax.walk(star)
    ):
        raise Decline("a pattern picks from one table, or from changed columns", "Do that in a CTE first")
    else:
        values = {field.name: field.value for field in visible}
        found = [(name, values[name]) for name in names(syntax.aliased(star))]
    if "\\" in alias:  # It takes parts of each name.
        return list(zip(names(syntax.aliased(star, alias)), (value for _, value in found), strict=True))
    return [(alias or name, value) for name, value in found]
