"""A subquery in FROM that uses the columns to its left."""

from dataclasses import replace

from msgspec import Struct

from alir.core import sql
from alir.core.plan import AnyStage
from alir.planner import syntax
from alir.planner.blocks import Block
from alir.planner.builder import Builder, Relation
from alir.planner.context import Context
from alir.planner.decline import Decline
from alir.planner.functions import has_call, is_call
from alir.planner.plan_aggregates import collect
from alir.planner.plan_joins import left_join
from alir.planner.plan_merges import distinct
from alir.planner.plan_select import plan_select, plan_where, substitute
from alir.planner.plan_subqueries import Subqueries
from alir.planner.syntax import Node


class Computed(Struct, frozen=True):
    """At most one row for each left row, or with an unnest any number: `values`, if `where` holds."""

    rows: AnyStage
    values: list[Node]
    where: list[Node]


class Matched(Struct, frozen=True):
    """The subquery's rows for all left rows at once, to be joined to those `on` some conditions."""

    relation: Relation
    on: list[Node]


def without_values(builder: Builder, query: Node) -> Node:
    """`VALUES (a, b), (c, d)` is `SELECT unnest([a, c]), unnest([b, d])`."""
    rows = query.get("from_table", {}).get("values")
    if not rows or query != {**builder.binder.parse("VALUES (1)"), "from_table": query["from_table"]}:
        return query
    call = builder.node("unnest(NULL)")
    lists = [syntax.calling(call, "list_value", column) for column in zip(*rows, strict=True)]
    items = [syntax.aliased(syntax.calling(call, "unnest", [items]), f"col{i}") for i, items in enumerate(lists)]
    return {**builder.binder.parse("SELECT 1"), "select_list": items}


def lateral(context: Context, left: AnyStage, block: Block, keeps_left: bool) -> Computed | Matched:
    builder = context.builder
    if block.correlated - set(left.names):
        raise Decline("a LATERAL subquery uses a column from outside its own query", "Join those tables in a CTE")
    expands = has_call(builder.binder, block.values, "unnest")
    is_plain = not (block.qualify or block.offset or syntax.contains(block.values, "WINDOW") or block.limit == 0)
    is_plain = is_plain and not (expands and (keeps_left or block.distinct or block.distinct_on or block.limit))
    if is_plain and not block.sets and all(builder.one_row(stage) == {} for stage in block.inputs):
        return Computed(left, block.values, block.where)
    if is_plain and block.sets == [[]]:
        return _aggregated(context, left, block)
    if [] in block.sets:
        raise Decline("a LATERAL subquery has a grand total among its groups, or ranks its one row")
    return _matched(context, left, block)


def _matched(context: Context, left: AnyStage, block: Block) -> Matched:
    builder, labels = context.builder, [name for name, _ in block.outputs]
    if keyed := Subqueries(context, plan_select, plan_where).keyed(block):
        stage, columns = builder.renamed(keyed.stage, [*keyed.values, *keyed.keys])
        keys = map(syntax.column, columns[len(labels) :])
        on = [syntax.equal(outer, key) for outer, key in zip(keyed.outer, keys, strict=True)]
        return Matched(Relation(stage, tuple(zip(labels, columns, strict=False))), on)
    # The subquery is evaluated once for each distinct set of the values that it takes from the left.
    used = sorted(block.correlated)
    if any(column.identity() != sql.name(column.name) for column in builder.columns(used)):
        raise Decline("a LATERAL subquery takes an interval or a list of texts from its left, other than as a key")
    given, copies = builder.renamed(distinct(builder, left, used), used)
    # Where such a value is NULL the subquery has no row, so it can be an ordinary key.
    tests = (test for test in block.where if test["type"] in (*syntax.COMPARISONS, "COMPARE_BETWEEN"))
    sides = (test.get(side) for test in tests for side in ("left", "right", "input", "lower", "upper"))
    compared = {syntax.column_name(side) for side in sides if side}
    old, new = ([syntax.column(name) for name in names] for names in (used, copies))
    inner = block.rewritten(lambda part: substitute(part, old, new))
    relation = plan_select(context, replace(inner, inputs=[*inner.inputs, given]), copies)
    on = [
        builder.node(f"{sql.name(mine)} {'=' if mine in compared else 'IS NOT DISTINCT FROM'} {sql.name(theirs)}")
        for mine, theirs in zip(used, copies, strict=True)
    ]
    stage, columns = builder.renamed(relation.stage, relation.columns + copies)
    on = substitute(on, new, [syntax.column(name) for name in columns[len(labels) :]])
    return Matched(Relation(stage, tuple(zip(labels, columns, strict=False))), on)


def _aggregated(context: Context, left: AnyStage, block: Block) -> Computed:
    """With no GROUP BY there is a row even for a left row that matches nothing: 0 from count(*), not NULL."""
    builder = context.builder
    calls = collect([block.values, block.having], lambda node: is_call(builder.binder, node, "aggregate"))
    outputs = [*(("value", call) for call in calls), ("found", builder.node("count(*) > 0"))]
    found = _matched(context, left, Block(block.inputs, block.where, outputs, [syntax.TRUE], [[0]]))
    *columns, present = map(sql.name, found.relation.columns)
    results = [
        builder.node(f"CASE WHEN {present} THEN {column} ELSE {_of_no_rows(builder, call)} END")
        for call, column in zip(calls, columns, strict=True)
    ]
    values, having = substitute([block.values, block.having], calls, results)
    return Computed(left_join(builder, left, found.relation.stage, found.on), values, syntax.conjuncts(having))


def _of_no_rows(builder: Builder, call: Node) -> str:
    text = builder.sql(call)
    (value,) = builder.binder.constants(f"SELECT CAST({text} AS VARCHAR) FROM {builder.stub(text)}")
    return sql.typed(value, builder.type_of(text))


def computed(context: Context, found: Computed, on: list[Node], keeps_left: bool) -> tuple[AnyStage, list[str]]:
    """The rows with a new column for each value. `on` is the rest of a left join's condition."""
    builder, subqueries = context.builder, Subqueries(context, plan_select, plan_where)
    rows = found.rows if keeps_left else plan_where(context, [found.rows], found.where)
    rows, (values, tests) = subqueries.attach_all(rows, [found.values, [*found.where, *on] if keeps_left else []])
    if tests:
        values = [builder.node(f"CASE WHEN {builder.condition(tests)} THEN {builder.sql(v)} END") for v in values]
    texts = [builder.sql(value) for value in values]
    names = [builder.computed(text).name for text in texts]
    rows, extended = builder.extend(rows, values)
    return builder.with_columns(rows, dict(zip(names, map(sql.name, extended), strict=True))), names
