"""How far along its order a window function looks."""

from msgspec import Struct

from alir.core.change import ZONED, Column
from alir.core.errors import EngineError
from alir.planner import syntax
from alir.planner.builder import Builder
from alir.planner.syntax import Node

RUNNING = {
    **dict.fromkeys(("sum", "count_if", "countif"), "sum"),
    **dict.fromkeys(("count", "count_star", "row_number"), "count"),
    **dict.fromkeys(("dense_rank", "rank_dense"), "count"),
    **dict.fromkeys(("min", "bool_and"), "min"),
    **dict.fromkeys(("max", "bool_or"), "max"),
    **dict.fromkeys(("avg", "mean"), "avg"),
    "rank": "rank",
    "first_value": "first",
    "last_value": "last",
}
"""The functions that can go on from an earlier result, and how."""

_NUMBERING = ("row_number", "rank", "dense_rank", "rank_dense")
_HOUR = 3_600_000_000


class Frame(Struct, frozen=True):
    """Along the rising order. Distances are in rows, or if `by_range` in the order's own units or microseconds."""

    preceding: int = 0
    following: int = 0
    by_range: bool = False
    running: bool = False
    """It also reads every earlier row."""


def frame_of(builder: Builder, call: Node) -> Frame | None:
    """None if an append could change any row, or the first thing sorted by is no time or whole number."""
    if not call["orders"] or not syntax.references(call["orders"][0]):
        return None
    order = Column("", builder.type_of(builder.sql(call["orders"][0]["expression"])))
    if not (order.is_time or order.is_integer) or "HUGE" in order.type:
        return None
    try:
        found = _frame(builder, call, order)
    except EngineError:  # An offset is not a constant.
        return None
    if found and syntax.direction(call["orders"][0]).startswith("DESC"):
        return None if found.running else Frame(found.following, found.preceding, found.by_range)
    return found


def _frame(builder: Builder, call: Node, order: Column) -> Frame | None:
    name, given = syntax.function_name(call), syntax.arguments(call)
    if name in ("lag", "lead"):
        if call["ignore_nulls"] or call["arg_orders"] or any(argument["name"] for argument in call["arguments"]):
            return None
        back = (_number(builder, given[1]) if len(given) > 1 else 1) * (1 if name == "lag" else -1)
        return Frame(max(back, 0), max(-back, 0))
    if name in _NUMBERING:
        return None if call["arg_orders"] else Frame(running=True)
    if call["type"] not in ("WINDOW_AGGREGATE", "WINDOW_FIRST_VALUE", "WINDOW_LAST_VALUE", "WINDOW_NTH_VALUE"):
        return None
    running = call["start"] == "UNBOUNDED_PRECEDING"
    if running and not _can_resume(builder, call):
        return None
    if call["end"] == "UNBOUNDED_FOLLOWING" and not (running and name == "first_value"):
        return None
    ends = [(call[side], call[f"{side}_expr"]) for side in ("start", "end") if call[f"{side}_expr"]]
    by_range = any(kind.endswith("RANGE") for kind, _ in ends)
    sizes = [(kind, _duration(builder, size, order) if by_range else _number(builder, size)) for kind, size in ends]
    preceding, following = (
        max((abs(size) for kind, size in sizes if side in kind), default=0) for side in ("PRECEDING", "FOLLOWING")
    )
    return Frame(preceding, following, by_range, running)


def _can_resume(builder: Builder, call: Node) -> bool:
    kind, given = RUNNING.get(syntax.function_name(call) or ""), syntax.arguments(call)
    if not kind or len(given) > 1 or call["distinct"] or call["arg_orders"] or call["exclude_clause"] != "NO_OTHER":
        return False
    if kind in ("sum", "avg"):
        value = Column("", builder.type_of(builder.sql(given[0])))
        return value.type == "BOOLEAN" or value.is_float or (value.is_exact_number and value.type != "UHUGEINT")
    if kind == "first":
        return not call["ignore_nulls"] and not call["end_expr"]
    return kind != "last" or bool(call["ignore_nulls"])


def _constant(builder: Builder, node: Node, template: str) -> int:
    value = (
        None
        if syntax.reads_clock(node)
        else builder.binder.constants(f"SELECT {template} FROM (SELECT {builder.sql(node)} AS n)")[0]
    )
    if value is None:
        raise EngineError("not a constant")
    return int(value)


def _number(builder: Builder, node: Node) -> int:
    return _constant(builder, node, "CAST(n AS BIGINT)")


def _duration(builder: Builder, node: Node, order: Column) -> int:
    """At least the offset's length, and never 0."""
    if not order.is_time:
        return _constant(builder, node, "CAST(ceil(abs(CAST(n AS DOUBLE)) * 1.000001) AS BIGINT)") + 1
    if Column("", builder.type_of(builder.sql(node))).is_integer:
        return abs(_number(builder, node)) * 24 * _HOUR + 1
    year, month, day, hour, minute, second = (
        f"abs({part}(CAST(n AS INTERVAL)))" for part in ("year", "month", "day", "hour", "minute", "second")
    )
    days = _constant(builder, node, f"({year} * 12 + {month}) * 31 + {day}")
    seconds = _constant(builder, node, f"({hour} * 60 + {minute}) * 60 + {second} + 1")
    return (days * 24 + 25 * bool(days and order.type == ZONED)) * _HOUR + seconds * 1_000_000
