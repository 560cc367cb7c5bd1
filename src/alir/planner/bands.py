"""Links from the inequalities of a join: `a <= b + 6` says where a can be once b is known, and the reverse.

Distances are whole numbers: seconds between times. They may be too wide, since bounds are only hints.
"""

import math
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from alir.core.change import ZONED, Column
from alir.core.clock import grain
from alir.core.errors import EngineError
from alir.core.plan import VALUE, Implication
from alir.planner import syntax
from alir.planner.builder import Builder
from alir.planner.ranges import buckets, time_link
from alir.planner.syntax import Node

_DAY = 86_400
_CLOCK_CHANGE = _DAY + 3_600
"""Some zones have skipped a whole day."""
_FARTHEST = 300 * 366 * _DAY
_UNITS = {"second": 1, "minute": 60, "hour": 3_600, "day": _DAY, "week": 7 * _DAY, "month": 31 * _DAY}


class _Near(Struct, frozen=True):
    """An expression's value is between the column's plus `low` and the column's plus `high`."""

    column: Column
    low: int = 0
    high: int = 0

    def moved(self, low: int, high: int) -> "_Near":
        return _Near(self.column, self.low + low, self.high + high)


def band_links(builder: Builder, conditions: Sequence[Node]) -> list[Implication]:
    limits: dict[tuple[Column, Column], int] = {}  # (a, b): a <= b + this
    for pair in (pair for condition in conditions for pair in _inequalities(condition)):
        for lesser, greater in _compared(builder, *pair):
            a, b, limit = lesser.column, greater.column, greater.high - lesser.low
            limit += _CLOCK_CHANGE * ((a.type == ZONED) != (b.type == ZONED))
            if a != b and abs(limit) < (_FARTHEST if a.is_time else 2**63):
                limits[a, b] = min(limit, limits.get((a, b), limit))
    pairs = dict.fromkeys(ends for pair in limits for ends in (pair, pair[::-1]))
    return list(filter(None, (_link(b, a, limits.get((b, a)), limits.get((a, b))) for a, b in pairs)))


def _link(known: Column, implied: Column, before: int | None, after: int | None) -> Implication | None:
    """`implied` is at most `before` below `known`, and `after` above it."""
    fits = known.type == implied.type or "TIMESTAMP_NS" not in (known.type, implied.type)
    if known.is_time and implied.is_time and fits:
        link = time_link(known.name, implied, *(f"to_seconds({(ahead or 0) + 1})" for ahead in (before, after)))
    elif known.is_exact_number and implied.is_exact_number and not (before or after):
        link = Implication(known.name, implied.name, f"({VALUE})", f"({VALUE})")
    elif all(column.is_integer and "HUGE" not in column.type for column in (known, implied)):
        low, high = (f"(CAST({VALUE} AS HUGEINT) + ({ahead}))" for ahead in (-(before or 0), after or 0))
        link = Implication(known.name, implied.name, low, high)
    else:
        return None
    return replace(link, low="" if before is None else link.low, high="" if after is None else link.high)


def _inequalities(node: Node) -> list[tuple[Node, Node]]:
    if node["class"] == "BETWEEN":
        return [(node["lower"], node["input"]), (node["input"], node["upper"])]
    sign = syntax.COMPARISONS.get(node["type"], "") if node["class"] == "COMPARISON" else ""
    if sign in ("<", "<="):
        return [(node["left"], node["right"])]
    return [(node["right"], node["left"])] if sign in (">", ">=") else []


def _compared(builder: Builder, lesser: Node, greater: Node) -> Iterator[tuple[_Near, _Near]]:
    """What follows from `lesser <= greater`, as pairs in that order."""
    if (a := _near(builder, lesser)) and (b := _near(builder, greater)):
        yield a, b
    is_above = not syntax.references(lesser)
    gap, limit = (greater, lesser) if is_above else (lesser, greater)
    is_absolute = syntax.function_name(gap) == "abs" and not is_above
    found = _gap(builder, syntax.arguments(gap)[0] if is_absolute else gap)
    if found and (amount := _amount(builder, limit, found[2])):
        late, early, _ = found
        yield (early.moved(amount[0], amount[0]), late) if is_above else (late, early.moved(amount[1], amount[1]))
        if is_absolute:
            yield early, late.moved(amount[1], amount[1])


def _gap(builder: Builder, node: Node) -> tuple[_Near, _Near, tuple[int, int] | None] | None:
    """If the node is one value less another: those, and the least and greatest length of what it counts."""
    name, given = _call(node)
    if name == "-" and len(given) == 2 and (late := _near(builder, given[0])) and (early := _near(builder, given[1])):
        types = {_type(builder, part).type for part in given}
        if ZONED in types:
            return None  # Their difference is counted on the calendar.
        return late, early, (_DAY, _DAY) if types == {"DATE"} else None if late.column.is_time else (1, 1)
    if name in ("date_diff", "datediff") and len(given) == 3:
        size = _UNITS.get((syntax.literal_text(given[0], "STRING") or "").lower().removesuffix("s"))
        if size and (late := _near(builder, given[2])) and (early := _near(builder, given[1])):
            slack = size + 2 * _CLOCK_CHANGE * any(_type(builder, part).type == ZONED for part in given[1:])
            return late.moved(-slack, slack), early, (28 * _DAY if size > 28 * _DAY else size, size)
    return None


def _near(builder: Builder, node: Node) -> _Near | None:
    if name := syntax.column_name(node):
        column = builder.column(name) if name in builder.types else None
        return _Near(column) if column and (column.is_time or column.is_exact_number) else None
    if len(syntax.references(node)) != 1 or syntax.contains(node, "SUBQUERY"):
        return None
    for argument, low, high in _steps(builder, node):
        mine, theirs = _type(builder, node), _type(builder, argument)
        is_alike = (mine.is_time and theirs.is_time) or (mine.is_integer and theirs.is_integer)
        if is_alike and (near := _near(builder, argument)):
            slack = _CLOCK_CHANGE * (ZONED in (mine.type, theirs.type))
            return near.moved(low - slack, high + slack)
    return None


def _steps(builder: Builder, node: Node) -> Iterator[tuple[Node, int, int]]:
    """An argument of the node, and how far from it the node's value can be."""
    sign, given = _call(node)
    if sign in ("+", "-", "date_add") and len(given) == 2:
        for moved, by in (given, given[::-1])[: 1 + (sign == "+")]:
            type_ = _type(builder, moved)
            unit = (_DAY, _DAY) if type_.type == "DATE" else (1, 1) if type_.is_integer else None
            if amount := _amount(builder, by, unit):
                yield (moved, -amount[1], -amount[0]) if sign == "-" else (moved, *amount)
    for argument, width, start in buckets(node, lambda part: _type(builder, part).type, builder.sql):
        length = _amount(builder, builder.node(width), None) if width else (0, 0)
        if length and start == VALUE:
            yield argument, -length[1], min(length[1], 1)  # A cast may round up.


def _amount(builder: Builder, node: Node, unit: tuple[int, int] | None) -> tuple[int, int] | None:
    """The least and the greatest length of a constant interval, or of a constant number of units."""
    if syntax.references(node) or syntax.contains(node, "SUBQUERY") or grain(text := builder.sql(node)):
        return None
    type_ = _type(builder, node)
    try:
        if type_.type == "INTERVAL":
            months = f"(12 * year({text}) + month({text}))"
            count, rest = builder.binder.constants(f"SELECT {months}, epoch({text} - to_months({months}))")
            unit = 28 * _DAY, 31 * _DAY
        elif type_.is_integer and unit:
            (count,), rest = builder.binder.constants(f"SELECT {text}"), 0
        else:
            return None
    except EngineError:
        return None
    if count is None:
        return None
    lengths = [count * length for length in unit]
    return min(lengths) + math.floor(rest), max(lengths) + math.ceil(rest)


def _call(node: Node) -> tuple[str | None, list[Node]]:
    name = syntax.function_name(node)
    return name, syntax.arguments(node) if name else []


def _type(builder: Builder, node: Node) -> Column:
    return Column("", builder.type_of(builder.sql(node)))
