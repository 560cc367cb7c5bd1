"""Stages for joins."""

from collections.abc import Sequence

from msgspec import Struct

from alir.core import sql
from alir.core.plan import AnyStage, Implication, Join, LeftJoin, Lookup, Output, Tolerance
from alir.planner import syntax
from alir.planner.bands import band_links
from alir.planner.builder import Builder
from alir.planner.compare import comparable
from alir.planner.decline import Decline
from alir.planner.plan_clock import lifted
from alir.planner.plan_merges import distinct
from alir.planner.plan_rankings import filtered
from alir.planner.syntax import Node


class Condition(Struct, frozen=True):
    """Conjuncts between two sides, sorted by what they use."""

    pairs: list[tuple[Node, Node]]
    """Equal expressions, left then right."""
    left: list[Node]
    right: list[Node]
    other: list[Node]


def split_condition(builder: Builder, conditions: Sequence[Node], right: set[str]) -> Condition:
    """`right` holds one side's columns; any other column is the left's."""
    found = Condition([], [], [], [])
    for condition in conditions:
        used = syntax.references(condition)
        if used <= right:
            found.right.append(condition)
        elif syntax.contains(condition, "SUBQUERY"):
            found.other.append(condition)
        elif not used & right:
            found.left.append(condition)
        elif pair := _equal_sides(builder, condition, used - right, right):
            found.pairs.append(pair)
        else:
            found.other.append(condition)
    return found


def _equal_sides(builder: Builder, condition: Node, left: set[str], right: set[str]) -> tuple[Node, Node] | None:
    if condition["class"] == "COMPARISON" and condition["type"] == "COMPARE_EQUAL":
        for first, second in ((condition["left"], condition["right"]), (condition["right"], condition["left"])):
            uses = syntax.references(first), syntax.references(second)
            if all(uses) and uses[0] <= left and uses[1] <= right:
                return comparable(builder, first, second)
    return None


def inner_join(builder: Builder, inputs: Sequence[AnyStage], conditions: Sequence[Node]) -> AnyStage:
    if syntax.contains(list(conditions), "SUBQUERY"):
        raise Decline("a join's condition has a subquery", "Move it to WHERE, or to a CTE")
    sides, rest = list(inputs), list(conditions)
    for index, side in enumerate(sides):
        own = [condition for condition in rest if syntax.references(condition) <= set(side.names)]
        rest = [condition for condition in rest if condition not in own]
        sides[index] = filtered(builder, side, own)
    if len(sides) == 1:
        return filtered(builder, sides[0], rest)
    sides, rest = lifted(builder, sides, rest)
    texts: list[str] = []
    links = band_links(builder, rest)
    for condition in rest:
        used = [index for index, side in enumerate(sides) if syntax.references(condition) & set(side.names)]
        pair = _equal_sides(builder, condition, *(set(sides[i].names) for i in used)) if len(used) == 2 else None
        if pair is None:
            texts.append(builder.sql(condition))
            continue
        sides[used[0]], (first,) = builder.extend(sides[used[0]], pair[:1])
        sides[used[1]], (second,) = builder.extend(sides[used[1]], pair[1:])
        texts.append(f"{sql.name(first)} = {sql.name(second)}")
        links += [Implication(first, second), Implication(second, first)]
    columns = tuple(column for side in sides for column in side.columns)
    on = f"on {builder.words(' and '.join(texts))}" if texts else "with every one of their rows"
    reason = f"each input's change is joined to the other inputs, {on}"
    join = builder.add(
        Join, sides, columns, rule="join", reason=reason, condition=sql.all_of(texts), links=tuple(links)
    )
    builder.require(join, join.condition)
    builder.type_of(join.condition)
    return join


def _split(builder: Builder, left: AnyStage, right: AnyStage, conditions: Sequence[Node]) -> Condition:
    if syntax.contains(list(conditions), "SUBQUERY") or syntax.references(list(conditions)) - {
        *left.names,
        *right.names,
    }:
        raise Decline(
            "an outer join's condition has a subquery, ANY(...) or an outer column", "Move that part to a CTE"
        )
    return split_condition(builder, conditions, set(right.names))


def left_join(builder: Builder, left: AnyStage, right: AnyStage, conditions: Sequence[Node]) -> AnyStage:
    (left, right), conditions = lifted(builder, [left, right], list(conditions))
    parts = _split(builder, left, right, conditions)
    right = filtered(builder, right, parts.right)
    if parts.other:
        return lookup(builder, left, right, parts, None)
    pairs = parts.pairs or [(syntax.TRUE, syntax.TRUE)]
    right, keys = builder.extend(right, [pair[1] for pair in pairs])
    return attach(builder, left, [pair[0] for pair in pairs], right, keys, parts.left, unique=False)


def attach(
    builder: Builder,
    left: AnyStage,
    left_keys: Sequence[Node],
    right: AnyStage,
    right_keys: Sequence[str],
    guard: Sequence[Node] = (),
    *,
    unique: bool = True,
) -> AnyStage:
    """A left join on equal keys. With no keys, `right` must have exactly one row."""
    if not right_keys:
        reason = "changed rows meet the subquery's one result; when that result changes, every row meets it again"
        columns = left.columns + right.columns
        return builder.add(Join, [left, right], columns, rule="join", reason=reason, condition="TRUE")
    left, names = builder.extend(left, left_keys)
    present, present_keys = builder.renamed(right if unique else distinct(builder, right, right_keys), right_keys)
    return builder.add(
        LeftJoin,
        [left, right, present],
        left.columns + right.columns,
        rule="join",
        reason=f"changes are joined on {builder.label(*names)}; an unmatched row changes when its key comes or goes",
        keys=tuple(zip(names, right_keys, present_keys, strict=True)),
        guard=builder.condition(guard),
    )


def lookup(builder: Builder, left: AnyStage, right: AnyStage, parts: Condition, value: Output | None) -> Lookup:
    """For conditions beyond equal keys. `value` is a subquery on `right`; without one, this is a left join."""
    left, left_keys = builder.extend(left, [pair[0] for pair in parts.pairs])
    rest = [*parts.left, *parts.other]
    # A link within one side holds only for rows that match, and an unmatched row must be found too.
    bands = band_links(builder, rest)
    links = [link for link in bands if (link.known in left.names) != (link.implied in left.names)]
    texts = [builder.sql(condition) for condition in rest]
    for mine, (_, theirs) in zip(left_keys, parts.pairs, strict=True):
        texts.append(f"{sql.name(mine)} = {builder.sql(theirs)}")
        if name := syntax.column_name(theirs):
            links += [Implication(mine, name), Implication(name, mine)]
    is_narrow = bool(parts.pairs or parts.other)
    reason = (
        f"only rows that changed, or that meet a changed row on {builder.words(' and '.join(texts))}, are recomputed"
        if is_narrow
        else "every row depends on all of the subquery's rows. Correlate the subquery on a key, or join it instead"
    )
    return builder.add(
        Lookup,
        [left, right],
        left.columns + (builder.columns([value.name]) if value else right.columns),
        rule="regroup" if is_narrow or builder.is_reduced(left) else "full",
        reason=reason,
        stored=True,
        condition=sql.all_of(texts),
        value=value,
        links=tuple(links),
    )


def subquery_value(builder: Builder, text: str, type_: str, tolerance: Tolerance | None = None) -> Output:
    return Output(builder.new_column("subquery", type_).name, text, tolerance)


def semi_join(builder: Builder, left: AnyStage, right: AnyStage, conditions: Sequence[Node], *, anti: bool) -> AnyStage:
    (left, right), conditions = lifted(builder, [left, right], list(conditions))
    parts = _split(builder, left, right, conditions)
    right = filtered(builder, right, parts.right)
    if parts.other:
        rest = [condition for condition in conditions if condition not in parts.right]
        value = subquery_value(builder, f"EXISTS (SELECT 1 FROM {right.id} WHERE {builder.condition(rest)})", "BOOLEAN")
        stage, found = lookup(builder, left, right, parts, value), sql.name(value.name)
        return builder.filter(stage, f"NOT {found}" if anti else found)
    pairs = parts.pairs or [(syntax.TRUE, syntax.TRUE)]
    right, keys = builder.extend(right, [pair[1] for pair in pairs])
    right, keys = builder.renamed(distinct(builder, right, keys), keys)
    joined = attach(builder, left, [pair[0] for pair in pairs], right, keys, parts.left)
    return builder.filter(joined, f"{sql.name(keys[0])} IS {'' if anti else 'NOT '}NULL")


def full_join(builder: Builder, left: AnyStage, right: AnyStage, conditions: Sequence[Node]) -> AnyStage:
    """A left join, and the right rows that match nothing."""
    matched = left_join(builder, left, right, conditions)
    unmatched = semi_join(builder, right, left, conditions, anti=True)
    names = [*left.names, *right.names]
    branches = [(matched, names), (unmatched, list(right.names))]
    return builder.union(names, [(stage, {name: sql.name(name) for name in has}) for stage, has in branches])
