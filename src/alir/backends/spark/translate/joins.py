"""Joins, among them those that DuckDB makes of subqueries."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from alir.backends.spark.translate.bound import Node
from alir.backends.spark.translate.expressions import Scope
from alir.backends.spark.translate.relation import Relation, combined
from alir.backends.spark.translate.values import Order, Value, compare, match_key, null, operator_of
from alir.backends.spark.translate.zones import Zone
from alir.backends.spark.types import BIGINT, BOOLEAN, Type, UntranslatableError

_KINDS = {"INNER": "", "LEFT": "LEFT", "RIGHT": "RIGHT", "FULL": "FULL", "SEMI": "LEFT SEMI", "ANTI": "LEFT ANTI"}
_TOO_MANY = "raise_error('More than one row returned by a subquery used as an expression')"


class _Pair(Struct, frozen=True):
    left: Value
    operator: str
    right: Value

    def __str__(self) -> str:
        return compare(self.left, self.operator, self.right)


def _all(conditions: Sequence[object]) -> str:
    return " AND ".join(map(str, conditions)) or "true"


def join(node: Node, left: Relation, right: Relation, zone: Zone) -> Relation:
    left, right = left.sealed(), right.sealed()
    both, pairs, others = Scope([*left.values, *right.values], zone), [], []
    for condition in node.get("conditions", ()):
        if operator := operator_of(condition["comparison"]):
            sides = Scope(left.values, zone)(condition["left"]), Scope(right.values, zone)(condition["right"])
            pairs.append(_Pair(sides[0], operator, sides[1]))
        else:
            others.append(both(condition["left"]).sql)
    others += [both(node["condition"]).sql] if node.get("condition") else []
    kind = node.get("join_type", "INNER")
    mine, theirs = left.picking(node.get("left_projection_map")), right.picking(node.get("right_projection_map"))
    if node["type"] == "LOGICAL_ASOF_JOIN":
        if others or kind not in ("INNER", "LEFT"):
            raise UntranslatableError(f"an ASOF {kind} JOIN{' with further conditions' * bool(others)}")
        return _as_of(mine, theirs, pairs, kind == "INNER")
    if kind == "MARK":
        marked = mine.giving([*mine.values, Value(_mark(right, pairs, others), BOOLEAN)])
        return replace(marked.closed(), repeatable=left.repeatable and right.repeatable)
    if kind == "SINGLE":
        return _single(mine, theirs, pairs, others)
    if kind not in _KINDS:
        raise UntranslatableError(f"a {kind} join")
    return _joined(mine, _KINDS[kind], theirs, _all([*pairs, *others]))


def _joined(left: Relation, kind: str, right: Relation, on: str) -> Relation:
    values = left.values if kind.endswith(("SEMI", "ANTI")) else [*left.values, *right.values]
    source = f"({left.source} {kind} JOIN {right.source} ON {on})"
    return Relation(source, values, repeatable=left.repeatable and right.repeatable)


def _mark(right: Relation, pairs: list[_Pair], others: list[str]) -> str:
    """As IN answers: true with a match, and otherwise NULL if some row might have matched but for a NULL."""

    def exists(*conditions: object) -> str:
        return f"EXISTS (SELECT 1 FROM {right.source} WHERE {_all(conditions)})"

    certain = [pair for pair in pairs if pair.operator in ("<=>", "IS DISTINCT FROM")]
    doubtful = [*(pair for pair in pairs if pair not in certain), *others]
    if not doubtful:
        return exists(*certain)
    maybe = exists(*certain, f"({_all(doubtful)}) IS NULL")
    if len(doubtful) == 1 and isinstance(only := doubtful[0], _Pair):  # This way no pair of rows is looked at.
        maybe = f"{exists(*certain, f'{only.right} IS NULL')} OR ({only.left} IS NULL AND {exists(*certain)})"
    return f"CASE WHEN {exists(*pairs, *others)} THEN true WHEN {maybe} THEN NULL ELSE false END"


def _single(left: Relation, right: Relation, pairs: list[_Pair], others: list[str]) -> Relation:
    """A left join that fails on a second match."""
    if others or any(pair.operator not in ("=", "<=>") for pair in pairs):
        raise UntranslatableError("this correlated subquery")
    keys = [pair.right for pair in pairs]
    partition = f"PARTITION BY {', '.join(map(match_key, keys))}" if keys else ""
    counted = right.giving([*right.values, *keys, Value(f"count(1) OVER ({partition})", BIGINT)]).closed()
    *values, matches = counted.values
    on = [replace(pair, right=key) for pair, key in zip(pairs, values[len(right.values) :], strict=True)]
    joined = _joined(left, "LEFT", counted.giving(values[: len(right.values)]), _all(on))
    return replace(joined, conditions=(f"IF({matches} > 1, {_TOO_MANY}, true)",))


def _as_of(left: Relation, right: Relation, pairs: list[_Pair], inner: bool) -> Relation:
    """Both sides are sorted as one, and each left row takes the last right row before it."""
    (ordered,) = (pair for pair in pairs if pair.operator not in ("=", "<=>"))
    pairs = [*(pair for pair in pairs if pair is not ordered), ordered]
    packed = Type("STRUCT", fields=(("found", BOOLEAN), *((f"f{i}", v.type) for i, v in enumerate(right.values))))
    row = Value(f"CAST(struct({', '.join(['true', *map(str, right.values)])}) AS {packed.spark})", packed)
    present = tuple(f"{pair.right} IS NOT NULL" for pair in pairs if pair.operator != "<=>")
    blanks = [Value(null(value.type), value.type) for value in left.values]
    both = combined(
        "UNION ALL",
        [
            left.giving([*(pair.left for pair in pairs), Value(null(packed), packed), *left.values]),
            replace(right.giving([*(pair.right for pair in pairs), row, *blanks]), conditions=present),
        ],
    )
    (*keys, time, found), mine = both.values[: len(pairs) + 1], both.values[len(pairs) + 1 :]
    is_left = Value(f"({found} IS NULL)", BOOLEAN)
    orders = [Order(time, "<" in ordered.operator, nulls_first=True), Order(is_left, "=" not in ordered.operator)]
    partition = f"PARTITION BY {', '.join(map(match_key, keys))} " if keys else ""
    frame = f"{partition}ORDER BY {', '.join(map(str, orders))} ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
    filled = both.giving([*mine, Value(f"last({found}, true) OVER ({frame})", packed), is_left]).closed()
    *mine, match, is_left = filled.values
    conditions = (is_left.sql, f"{match} IS NOT NULL") if inner else (is_left.sql,)
    values = [*mine, *(match.field(place + 1) for place in range(len(right.values)))]
    return Relation(filled.source, values, conditions, repeatable=False)
