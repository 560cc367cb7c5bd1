"""Window functions."""

import math
from decimal import Decimal

from msgspec.structs import replace

from alir.backends.spark.translate.aggregates import aggregate
from alir.backends.spark.translate.bound import Node, name_of
from alir.backends.spark.translate.calls import typed
from alir.backends.spark.translate.clock import micros
from alir.backends.spark.translate.expressions import Scope
from alir.backends.spark.translate.values import DAY, Order, Value, match_key
from alir.backends.spark.types import BIGINT, Type, UntranslatableError

_RANKS = ("row_number", "rank", "dense_rank", "percent_rank", "cume_dist", "ntile")


def window(node: Node, scope: Scope) -> Value:
    name = node["type"].removeprefix("WINDOW_").lower().replace("rank_dense", "dense_rank")
    if node["exclude_clause"] != "NO_OTHER":
        raise UntranslatableError("EXCLUDE in a window's frame")
    if node.get("arg_orders") and name != "aggregate":
        raise UntranslatableError(f"ORDER BY inside {name}()")
    partitions = ", ".join(map(match_key, scope.all(node["partitions"])))
    head = f"PARTITION BY {partitions} " if partitions else ""
    orders, args = scope.orders(node["orders"]), scope.all(node["children"])
    counts_rows = name in ("row_number", "ntile", "lag", "lead") or "ROWS" in node["start"] + node["end"]
    orders = orders or list(scope.arrival if counts_rows else ())
    if name == "aggregate":
        return aggregate(node, scope, f" OVER ({head}{_framed(node, scope, orders)})")
    type_, ordered = Type.read(node["return_type"]), f"OVER ({head}{_ordered(orders)})"
    nulls = " IGNORE NULLS" if node["ignore_nulls"] else ""
    if name in _RANKS:
        return typed(f"{name}({', '.join(str(_constant(arg, name)) for arg in args)}) {ordered}", type_)
    if name in ("lag", "lead"):
        distance = _constant(args[1], name) if args[1:] else 1
        return typed(f"{name}({', '.join(map(str, [args[0], distance, *args[2:]]))}){nulls} {ordered}", type_)
    if name in ("first_value", "last_value", "nth_value"):
        if scope.arrival and not orders:
            raise UntranslatableError(f"{name}() that relies on the order of a subquery")
        if args[1:] and _constant(args[1], name) < 1:
            raise UntranslatableError("nth_value() with a place below 1")
        listed = ", ".join(map(str, [args[0], *(_constant(arg, name) for arg in args[1:])]))
        return typed(f"{name}({listed}){nulls} OVER ({head}{_framed(node, scope, orders)})", type_)
    raise UntranslatableError(f"the window function {name}")


def _constant(value: Value, where: str) -> int:
    if not isinstance(value.constant, int) or abs(value.constant) >= 2**31:
        raise UntranslatableError(f"{where} with a number of rows that is not a constant")
    return value.constant


def _ordered(orders: list[Order]) -> str:
    return f"ORDER BY {', '.join(map(str, orders)) or 'true'}"


def _framed(node: Node, scope: Scope, orders: list[Order]) -> str:
    ends = [(node[end], node.get(f"{end}_expr") or {}) for end in ("start", "end")]
    if any(kind.endswith("GROUPS") for kind, _ in ends):
        raise UntranslatableError("a GROUPS frame")
    unit, written = "ROWS" if any(kind.endswith("ROWS") for kind, _ in ends) else "RANGE", []
    for kind, given in ends:
        if not kind.startswith("EXPR"):
            written.append("CURRENT ROW" if kind.startswith("CURRENT") else kind.replace("_", " "))
        else:
            distance = _constant(scope(given), "a frame") if unit == "ROWS" else _distance(given, scope)
            written.append(f"{distance} {kind.split('_')[1]}")
    first, last = (_reach(end) for end in written)
    if first > last:
        raise UntranslatableError("a frame that ends before it starts")
    if unit == "RANGE" and any(kind.startswith("EXPR") for kind, _ in ends):
        orders = [replace(orders[0], value=_measured(orders[0].value))]
    return f"{_ordered(orders)} {unit} BETWEEN {written[0]} AND {written[1]}"


def _reach(end: str) -> float:
    distance, side = end.split()
    size = {"CURRENT": 0.0, "UNBOUNDED": math.inf}.get(distance)
    return (float(distance.rstrip("LBD")) if size is None else size) * (-1 if side == "PRECEDING" else 1)


def _measured(value: Value) -> Value:
    if value.type.kind in ("date", "stamp", "zoned"):
        return Value(micros(value), BIGINT)
    return Value(f"bigint({value})", BIGINT) if value.type.kind == "int" else value


def _distance(node: Node, scope: Scope) -> str:
    """DuckDB has made the end of the frame out of the sort key and the distance, or dropped a distance of 0."""
    while node.get("type") == "OPERATOR_CAST":
        (node,) = node["children"]
    is_sum = node["expression_class"] == "BOUND_FUNCTION" and name_of(node) in ("+", "-")
    key, distance = scope.all(node["children"]) if is_sum and len(node["children"]) == 2 else (None, None)
    if key is None or distance is None or distance.constant is None:
        raise UntranslatableError("a RANGE frame whose distance is not a constant above zero")
    if distance.type.kind == "interval":
        months, days, count = distance.constant
        if months or (days and key.type.kind == "zoned" and not scope.zone.is_utc):
            raise UntranslatableError("a RANGE frame of months, or of days that a clock change can lengthen")
        return f"{days * DAY + count}L"
    if distance.type.kind == "int":
        return f"{distance.constant * (DAY if key.type.kind == 'date' else 1)}L"
    if distance.type.kind == "decimal":
        return f"{Decimal(distance.constant).scaleb(-distance.type.scale):f}BD"
    return f"{distance.constant!r}D"
