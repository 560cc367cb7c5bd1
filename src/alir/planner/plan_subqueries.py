"""Subqueries in expressions. Each becomes a stage with one row per correlation key, joined to the outer rows."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from alir.core import sql
from alir.core.change import Column, no_rows
from alir.core.errors import EngineError
from alir.core.plan import AnyStage
from alir.planner import syntax
from alir.planner.blocks import Block
from alir.planner.builder import Relation, mentions
from alir.planner.compare import IN, comparable
from alir.planner.context import Context
from alir.planner.decline import Decline
from alir.planner.functions import has_call, is_call
from alir.planner.plan_clock import lifted
from alir.planner.plan_joins import attach, lookup, split_condition, subquery_value
from alir.planner.plan_merges import Kind, Partials, distinct, merge
from alir.planner.syntax import Node
from alir.planner.tolerances import ANYTHING, NEARLY, is_repeatable, takes_order

_TOO_MANY = "error('More than one row returned by a subquery used as an expression')"


class Keyed(Struct, frozen=True):
    """A subquery evaluated for every key at once."""

    stage: AnyStage
    values: list[str]
    keys: list[str]
    outer: list[Node]
    """What each key must equal."""


class Subqueries(Struct, frozen=True):
    context: Context
    plan_select: Callable[[Context, Block, Sequence[str]], Relation]
    plan_where: Callable[[Context, Sequence[AnyStage], Sequence[Node]], AnyStage]

    def as_join(self, condition: Node) -> tuple[AnyStage, list[Node]] | None:
        """EXISTS or IN as a whole condition is an inner join to the subquery's distinct keys."""
        is_in = condition.get("subquery_type") == "ANY" and condition["comparison_type"] == "COMPARE_EQUAL"
        if not (is_in or condition.get("subquery_type") == "EXISTS") or syntax.contains(condition["child"], "SUBQUERY"):
            return None
        keyed = self.keyed(condition["block"])
        if keyed and is_in:
            child = condition["child"]
            is_row = syntax.function_name(child) == "row" and len(keyed.values) > 1
            keyed = self._matching(keyed, syntax.arguments(child) if is_row else [child])
        if not keyed or not keyed.keys:
            return None
        stage, keys = self._present(keyed)
        return stage, [syntax.equal(outer, syntax.column(key)) for outer, key in zip(keyed.outer, keys, strict=True)]

    def attach_all(self, stage: AnyStage, tree: Any) -> tuple[AnyStage, Any]:
        """The stage with what its subqueries need, and `tree` with plain expressions in their place."""
        done: list[tuple[Node, Node]] = []

        def replace_subquery(node: Node) -> Node | None:
            nonlocal stage
            if node["class"] != "SUBQUERY":
                return None
            node = syntax.aliased(node)
            if found := next((value for seen, value in done if seen == node), None):
                return found
            child = syntax.rewrite(node["child"], replace_subquery)
            if syntax.contains(child, "WINDOW"):
                raise Decline("a window function is compared with a subquery", "Compute it in a CTE first")
            stage, text = self._attach(stage, {**node, "child": child})
            done.append((node, self.context.builder.node(text)))
            return done[-1][1]

        tree = syntax.rewrite(tree, replace_subquery)
        return stage, tree

    def _attach(self, stage: AnyStage, node: Node) -> tuple[AnyStage, str]:
        block: Block = node["block"]
        attached = None
        if node["subquery_type"] == "SCALAR":
            attached = self._scalar(stage, block)
        elif keyed := self.keyed(block):
            attached = self._any(stage, keyed, node) if node["child"] else self._exists(stage, keyed)
        return attached or self._lookup(stage, node)

    def keyed(self, block: Block, *, ungrouped: bool = False) -> Keyed | None:
        """None unless it is correlated by equalities alone."""
        builder = self.context.builder
        parts = split_condition(builder, block.where, block.own)
        if parts.other or syntax.references(block.after_where) - block.own:
            return None
        pairs = [*parts.pairs, *((builder.node(f"CAST({builder.sql(c)} AS BOOLEAN)"), syntax.TRUE) for c in parts.left)]
        if not pairs:
            relation = self.plan_select(self.context, block, ())
            return Keyed(relation.stage, relation.columns, [], [])
        if [] in block.sets and not ungrouped:  # It has a row even for a key that has none.
            return None
        rows = self.plan_where(self.context, block.inputs, parts.right)
        rows, keys = builder.extend(rows, [pair[1] for pair in pairs])
        if len(block.sets) > 1 or (block.sets and [] not in block.sets and not block.groups):
            return None
        relation = self.plan_select(self.context, dataclasses.replace(block, inputs=[rows], where=[]), keys)
        return Keyed(relation.stage, relation.columns, keys, [pair[0] for pair in pairs])

    def _matching(self, keyed: Keyed, tested: Sequence[Node]) -> Keyed | None:
        """The values as further keys, which must equal `tested`."""
        builder = self.context.builder
        if len(tested) != len(keyed.values):
            return None
        found = [comparable(builder, t, syntax.column(v), IN) for t, v in zip(tested, keyed.values, strict=True)]
        pairs = [pair for pair in found if pair]
        if len(pairs) < len(found):
            return None
        stage, values = builder.extend(keyed.stage, [pair[1] for pair in pairs])
        return Keyed(stage, values, [*keyed.keys, *values], [*keyed.outer, *(pair[0] for pair in pairs)])

    def _present(self, keyed: Keyed) -> tuple[AnyStage, list[str]]:
        builder = self.context.builder
        return builder.renamed(distinct(builder, keyed.stage, keyed.keys), keyed.keys)

    def _join(self, stage: AnyStage, keyed: Keyed, rows: AnyStage, texts: Sequence[str]) -> tuple[AnyStage, list[str]]:
        """Give each outer row `texts` over `rows`, which has one row per key; NULL if its key is absent.

        Only `texts` cross the join, so a change that leaves them as they were goes no further.
        """
        builder = self.context.builder
        rows, names = builder.extend(rows, [builder.node(text) for text in texts])
        rows, names = builder.renamed(rows, [*keyed.keys, *names])
        joined = attach(builder, stage, keyed.outer, rows, names[: len(keyed.keys)])
        return joined, [sql.name(name) for name in names[len(keyed.keys) :]]

    def _summary(self, keyed: Keyed, *kinds: Kind) -> tuple[AnyStage, list[str]]:
        """For each key, its number of rows and then each kind of result for the value."""
        builder = self.context.builder
        partials = Partials(builder)
        columns = [partials.column("count", None), *(partials.column(kind, keyed.values[0]) for kind in kinds)]
        return merge(builder, keyed.stage, keyed.keys, partials.all), [sql.name(column.name) for column in columns]

    def _exists(self, stage: AnyStage, keyed: Keyed) -> tuple[AnyStage, str]:
        if keyed.keys:
            present, keys = self._present(keyed)
            return attach(self.context.builder, stage, keyed.outer, present, keys), f"{sql.name(keys[0])} IS NOT NULL"
        rows, (count,) = self._summary(keyed)
        stage, (found,) = self._join(stage, keyed, rows, [f"{count} > 0"])
        return stage, found

    def _any(self, stage: AnyStage, keyed: Keyed, node: Node) -> tuple[AnyStage, str] | None:
        """True if some value matches; else unknown if a NULL was compared; else false."""
        matching = self._matching(keyed, [node["child"]])
        sign = syntax.COMPARISONS.get(node["comparison_type"])
        if matching is None or sign is None:
            return None
        tested = self.context.builder.sql(matching.outer[-1])
        keyed = replace(keyed, stage=matching.stage, values=matching.values)
        extremes: list[Kind] = (
            [] if sign == "=" else ["min", "max"] if sign == "<>" else ["max" if "<" in sign else "min"]
        )
        rows, (count, known, *bounds) = self._summary(keyed, "count", *extremes)
        stage, (filled, nulls, *bounds) = self._join(
            stage, keyed, rows, [f"{count} > 0", f"{known} < {count}", *bounds]
        )
        if sign == "=":
            stage, found = self._exists(stage, matching)
        else:
            found = " OR ".join(f"{tested} {sign} {bound}" for bound in bounds)
        return (
            stage,
            f"CASE WHEN {found} THEN true WHEN {filled} AND ({tested} IS NULL OR {nulls}) THEN NULL ELSE false END",
        )

    def _scalar(self, stage: AnyStage, block: Block) -> tuple[AnyStage, str] | None:
        builder = self.context.builder
        is_plain = block.limit is None and not block.offset and not block.qualify
        rows = [builder.one_row(found) for found in block.inputs]
        if is_plain and not (block.sets or block.where) and len(rows) == 1 and (given := rows[0]) is not None:
            value = block.values[0]
            if not any(syntax.contains(value, kind) for kind in ("SUBQUERY", "WINDOW")) and not has_call(
                builder.binder, value, "unnest"
            ):
                value = syntax.rewrite(
                    value, lambda n: builder.node(given[c]) if (c := syntax.column_name(n)) in given else None
                )
                return stage, builder.cast(builder.sql(value), builder.type_of(builder.sql(value)))
        if block.sets == [[]] and is_plain and not has_call(builder.binder, block.values, "unnest"):
            return self._one_aggregate(stage, block)
        if (keyed := self.keyed(block)) is None:
            return None
        summary, (count, least) = self._summary(keyed, "min")
        stage, (several, least) = self._join(stage, keyed, summary, [f"{count} > 1", least])
        return stage, f"CASE WHEN {several} THEN {_TOO_MANY} ELSE {least} END"

    def _one_aggregate(self, stage: AnyStage, block: Block) -> tuple[AnyStage, str] | None:
        """A key with no rows gets what the aggregate gives for none: 0 from count(*), not NULL."""
        builder = self.context.builder
        value = block.values[0]
        if block.having:
            case = builder.node("CASE WHEN true THEN 1 END")
            value = {**case, "case_checks": [{"when_expr": block.having, "then_expr": value}]}
        if not has_call(builder.binder, value, "aggregate") or (
            block.correlated and syntax.contains(value, "SUBQUERY")
        ):
            return None
        outside = syntax.rewrite(
            value, lambda node: syntax.TRUE if is_call(builder.binder, node, "aggregate") else None
        )
        if block.correlated and syntax.reads_clock(outside):  # Its value for no rows is not a constant.
            return None
        keyed = self.keyed(dataclasses.replace(block, outputs=[("value", value)], having=None), ungrouped=True)
        if keyed is None:
            return None
        empty = None
        if keyed.keys:
            text = builder.sql(value)
            try:
                (empty,) = builder.binder.constants(f"SELECT CAST({text} AS VARCHAR) FROM {builder.stub(text)}")
            except EngineError:
                return None
        result = builder.column(keyed.values[0])
        if empty is not None and not (result.is_ordered or result.is_float or result.type == "BOOLEAN"):
            return None
        stage, (found, *matched) = self._join(
            stage, keyed, keyed.stage, [sql.name(result.name), *["true"] * (empty is not None)]
        )
        return (
            stage,
            f"CASE WHEN {matched[0]} THEN {found} ELSE {sql.typed(empty, result.type)} END" if matched else found,
        )

    def _lookup(self, stage: AnyStage, node: Node) -> tuple[AnyStage, str]:
        """The subquery as written, run again for the rows that a change can reach."""
        builder = self.context.builder
        block: Block = node["block"]
        is_simple = not (block.sets or block.offset or block.qualify) and all(map(syntax.column_name, block.values))
        if node["subquery_type"] == "EXISTS" and is_simple:  # Else `SELECT *` would read every column.
            block = dataclasses.replace(
                block, outputs=[("found", syntax.TRUE)], distinct=False, distinct_on=[], order=[]
            )
        own = split_condition(builder, block.where, block.own).right
        rows = self.plan_where(self.context, block.inputs, own)
        (stage, rows), where = lifted(builder, [stage, rows], [part for part in block.where if part not in own])
        parts = split_condition(builder, where, set(rows.names))
        query = block.as_query(rows.id, where)
        written = {**{k: v for k, v in node.items() if k != "block"}, "subquery": {"node": query}}
        (stage,), written = lifted(builder, [stage], written, constants_only=True)
        text = builder.sql(written)
        if syntax.references(node) - set(stage.names):
            raise Decline("a subquery uses a column that its outer query has grouped away")
        typed = sql.defining({rows.id: no_rows(rows.columns)}, f"SELECT {text} FROM ({no_rows(stage.columns)})")
        type_ = builder.binder.describe(typed)[0].type
        tolerance = None
        if not is_repeatable(builder.binder, text, [builder.types[name] for name in mentions(text)]):
            builder.follows_row_order |= not block.order and (block.limit is not None or takes_order(builder, query))
            tolerance = NEARLY if Column("", type_).is_float and block.sets == [[]] else ANYTHING
        value = subquery_value(builder, text, type_, tolerance)
        return lookup(builder, stage, rows, parts, value), sql.name(value.name)
