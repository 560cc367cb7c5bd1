"""A FROM clause as stages to be joined. Inner joins stay open, so that WHERE can add to their conditions."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from alir.core.plan import AnyStage
from alir.planner import syntax
from alir.planner.blocks import Block
from alir.planner.builder import Relation
from alir.planner.context import Context
from alir.planner.decline import Decline
from alir.planner.functions import volatile_part
from alir.planner.plan_asof import asof_join
from alir.planner.plan_joins import full_join, inner_join, left_join, semi_join
from alir.planner.plan_lateral import Computed, computed, lateral, without_values
from alir.planner.plan_pivot import plan_pivot
from alir.planner.plan_select import plan_select, plan_where, substitute
from alir.planner.plan_subqueries import Subqueries
from alir.planner.plan_windows import plan_window
from alir.planner.recompute import recompute_table
from alir.planner.scope import Name, Scope
from alir.planner.syntax import Node

_SERIES = ("range", "generate_series")


@dataclass(frozen=True)
class Tables:
    inputs: list[AnyStage]
    conditions: list[Node]
    fields: list[Name]


def fields_of(relation: Relation, table: str, renames: Sequence[str] = ()) -> list[Name]:
    fields: list[Name] = []
    for index, (name, column) in enumerate(relation.fields):
        name = renames[index] if index < len(renames) else name
        taken = {field.name.lower() for field in fields}
        candidates = (name, *(f"{name}_{number}" for number in range(1, len(taken) + 1)))
        fields.append(Name(table.lower(), next(c for c in candidates if c.lower() not in taken), syntax.column(column)))
    return fields


def resolve_from(context: Context, node: Node, scope: Scope) -> Tables:
    if node.get("sample") or node.get("at_clause"):
        raise Decline("it reads a sample or a past version")
    if node["type"] == "JOIN":
        return _join(context, node, scope)
    if node["type"] == "EMPTY":
        stage = recompute_table(context, node).stage
        context.builder.no_tables.add(stage.id)
        return Tables([stage], [], [])
    if syntax.function_name(node.get("function", {})) in _SERIES and syntax.contains(node["function"], "SUBQUERY"):
        join: Node = {"right": node, "join_type": "INNER", "ref_type": "CROSS", "condition": None, "using_columns": []}
        return _unnest(context, resolve_from(context, {"type": "EMPTY"}, scope), join, scope)
    return _named(context, *_table(context, node), node)


def _named(context: Context, relation: Relation, name: str, node: Node) -> Tables:
    relation = context.builder.separated(relation)
    fields = fields_of(relation, node.get("alias") or name, node.get("column_name_alias", ()))
    context.builder.tables |= dict.fromkeys(relation.columns, node.get("alias") or name)
    return Tables([relation.stage], [], fields)


def _table(context: Context, node: Node) -> tuple[Relation, str]:
    """The relation, and its name if it has no alias."""
    if node["type"] == "BASE_TABLE":
        path = tuple(part.lower() for part in node["qualified_name"]["path"])
        if len(path) == 1 and path[0] in context.ctes:
            return context.ctes[path[0]].use(), path[0]
        if found := context.input_at(path):
            return context.builder.scan(found.name, found.columns), path[-1]
        raise Decline(f"{'.'.join(path)} is not a source or a model")
    if node["type"] == "SUBQUERY":
        if window := context.windows.get(node["alias"]):
            return plan_window(context, window), ""
        return context.query(node["subquery"]["node"]), "unnamed_subquery"
    if node["type"] == "PIVOT":
        return plan_pivot(context, node), "unnamed_pivot"
    name = syntax.function_name(node["function"]) if node["type"] == "TABLE_FUNCTION" else None
    return recompute_table(context, node), name or ""


def _join(context: Context, node: Node, scope: Scope) -> Tables:
    kind, style = node["join_type"], node["ref_type"]
    is_known = style in ("REGULAR", "CROSS", "NATURAL", "ASOF")
    if not is_known or kind not in ("INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"):
        raise Decline(f"no rule knows {style} joins", "Join on a key")
    if volatile_part(context.builder.binder, node["condition"]):
        raise Decline("it changes by itself")
    left = resolve_from(context, node["left"], scope)
    if _uses_left(node["right"].get("function")):
        return _unnest(context, left, node, scope)
    try:
        right = resolve_from(context, node["right"], scope)
    except Decline:
        if node["right"]["type"] != "SUBQUERY" or style == "ASOF" or kind in ("RIGHT", "FULL"):
            raise
        return _lateral(context, left, node, scope)
    return _joined(context, left, right, node, scope, [])


def _uses_left(function: Node | None) -> bool:
    outside = syntax.rewrite(function, lambda node: syntax.TRUE if node["class"] == "SUBQUERY" else None)
    return syntax.contains(outside, "COLUMN_REF")


def _lateral(context: Context, left: Tables, node: Node, scope: Scope) -> Tables:
    builder, table, keeps_left = context.builder, node["right"], node["join_type"] == "LEFT"
    block = scope.subquery(without_values(builder, table["subquery"]["node"]), replace(scope, fields=left.fields))
    assert isinstance(block, Block)
    rows = inner_join(builder, left.inputs, left.conditions)
    found = lateral(context, rows, block, keeps_left)
    if not isinstance(found, Computed):
        right = _named(context, found.relation, "unnamed_subquery", table)
        return _joined(context, Tables([rows], [], left.fields), right, node, scope, found.on)
    if node["join_type"] not in ("INNER", "LEFT") or node["using_columns"] or node["ref_type"] == "NATURAL":
        raise Decline("a LATERAL subquery of one row is joined by USING, SEMI or ANTI", "Write the condition in WHERE")
    labels = [name for name, _ in block.outputs]

    def fields(columns: Sequence[str]) -> list[Name]:
        relation = Relation(rows, tuple(zip(labels, columns, strict=True)))
        return [*left.fields, *fields_of(relation, table["alias"] or "unnamed_subquery", table["column_name_alias"])]

    places = [f"value#{-index}" for index in range(1, len(labels) + 1)]
    on = syntax.conjuncts(node["condition"] and replace(scope, fields=fields(places)).resolve(node["condition"]))
    old = [syntax.column(place) for place in places]
    stage, columns = computed(context, found, substitute(on, old, found.values), keeps_left)
    on = [] if keeps_left else substitute(on, old, [syntax.column(name) for name in columns])
    return Tables([stage], on, fields(columns))


def _joined(context: Context, left: Tables, right: Tables, node: Node, scope: Scope, also: list[Node]) -> Tables:
    kind, style = node["join_type"], node["ref_type"]
    fields = [*left.fields, *right.fields]
    on = syntax.conjuncts(node["condition"] and replace(scope, fields=fields).resolve(node["condition"]))
    conditions = [*also, *on]
    shared = node["using_columns"]
    if style == "NATURAL":
        theirs = {field.name.lower() for field in right.fields if not field.merged}
        shared = [field.name for field in left.fields if not field.merged and field.name.lower() in theirs]
    for name in shared:
        fields, condition = _using(fields, len(right.fields), name, kind)
        conditions.append(condition)
    if style == "ASOF" and shared:  # The last column of USING is the time.
        conditions[-1] = {**conditions[-1], "type": "COMPARE_GREATERTHANOREQUALTO"}
    if kind == "INNER" and style != "ASOF":
        return Tables([*left.inputs, *right.inputs], [*left.conditions, *right.conditions, *conditions], fields)
    builder = context.builder
    first, second = (inner_join(builder, side.inputs, side.conditions) for side in (left, right))
    if style == "ASOF":
        stage = asof_join(builder, first, second, conditions, kind)
        return Tables([stage], [], left.fields if kind in ("SEMI", "ANTI") else fields)
    if kind in ("SEMI", "ANTI"):
        return Tables([semi_join(builder, first, second, conditions, anti=kind == "ANTI")], [], left.fields)
    if kind == "RIGHT":
        first, second = second, first
    return Tables([(full_join if kind == "FULL" else left_join)(builder, first, second, conditions)], [], fields)


def _using(fields: list[Name], on_right: int, name: str, kind: str) -> tuple[list[Name], Node]:
    """One merged column takes the left one's place."""
    places = [i for i, field in enumerate(fields) if not field.merged and field.name.lower() == name.lower()]
    if len(places) != 2 or not places[0] < len(fields) - on_right <= places[1]:
        raise Decline(f'USING finds several columns named "{name}"', "Write the condition with ON")
    left, right = (fields[place] for place in places)
    both = syntax.operator("OPERATOR_COALESCE", left.value, right.value)
    merged = Name("", left.name, {"RIGHT": right.value, "FULL": both}.get(kind, left.value))
    marked = [replace(field, merged=True) if i in places else field for i, field in enumerate(fields)]
    return [*marked[: places[0]], merged, *marked[places[0] :]], syntax.equal(left.value, right.value)


def _unnest(context: Context, left: Tables, node: Node, scope: Scope) -> Tables:
    """A table function of the columns to its left is the same as an unnest in their select list."""
    builder, table = context.builder, node["right"]
    name = syntax.function_name(table["function"]) or ""
    scope = replace(scope, fields=left.fields, outer=None)
    call = scope.resolve(table["function"])
    keeps_empty = node["join_type"] == "LEFT" and not syntax.conjuncts(node["condition"])
    is_simple = name in _SERIES or (name == "unnest" and len(call["arguments"]) == 1)
    is_joinable = (keeps_empty or node["join_type"] == "INNER") and node["ref_type"] != "NATURAL"
    if not (is_simple and is_joinable) or node["using_columns"]:
        raise Decline(f"no rule knows this join to {name}()", "Use unnest in the select list of a CTE")
    if volatile_part(builder.binder, table["function"]):
        raise Decline("it changes by itself")
    stage = inner_join(builder, left.inputs, left.conditions)
    stage, call = Subqueries(context, plan_select, plan_where).attach_all(stage, call)
    text = builder.sql(call)
    items = builder.sql(syntax.arguments(call)[0]) if name == "unnest" else text
    lists = {name: f"CASE WHEN len({items}) > 0 THEN {items} ELSE [NULL] END" if keeps_empty else items}
    if table["with_ordinality"] == "WITH_ORDINALITY":
        lists["ordinality"] = f"generate_series(1, len({items}))"
    stage, columns = builder.extend(stage, [builder.node(f"unnest({values})") for values in lists.values()])
    described = builder.binder.describe(f"SELECT t.* FROM {builder.stub(text)}, {text} t")
    if [column.type for column in described] != [builder.types[columns[0]]]:
        raise Decline(f"{name}() gives several columns", "Use unnest in the select list of a CTE")
    relation = Relation(stage, tuple(zip((described[0].name, "ordinality"), columns, strict=False)))
    fields = [*left.fields, *fields_of(relation, table["alias"] or name, table["column_name_alias"])]
    condition = node["condition"] and replace(scope, fields=fields).resolve(node["condition"])
    return Tables([stage], syntax.conjuncts(condition), fields)
