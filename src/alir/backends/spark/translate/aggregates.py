"""Aggregate functions, over a group or over a window's frame."""

import re
from collections.abc import Callable
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from alir.backends.spark.translate.bound import Node, name_of
from alir.backends.spark.translate.calls import Call, typed
from alir.backends.spark.translate.clock import at, micros
from alir.backends.spark.translate.expressions import Scope
from alir.backends.spark.translate.nested import sorting
from alir.backends.spark.translate.numbers import divided
from alir.backends.spark.translate.values import Order, Value, literal, match_key, sharing, sort_key, text
from alir.backends.spark.types import DOUBLE, STAMP


class Aggregate(Struct, frozen=True):
    call: Call
    orders: list[Order]
    where: str | None = None
    distinct: bool = False
    over: str = ""

    def of(self, function: str, *args: Value | str) -> str:
        """One of Spark's aggregates. Each passes over a NULL in its last argument, which is how rows are filtered."""
        *first, last = map(str, args)
        listed = ", ".join([*first, f"CASE WHEN {self.where} THEN {last} END" if self.where else last])
        if self.distinct and self.over:
            raise self.call.refused("DISTINCT over a window")
        return f"{function}({'DISTINCT ' * self.distinct}{listed}){self.over}"

    def only(self, condition: str) -> "Aggregate":
        return replace(self, where=f"{self.where} AND {condition}" if self.where else condition)

    def listed(self, value: Value) -> Value:
        """The values in order, NULLs included."""
        keys = "".join(f"'k{place}', {sort_key(order.value)}, " for place, order in enumerate(self.orders))
        items = self.of("collect_list", f"named_struct({keys}'v', {value})")
        return Value(f"({sorting(items, self.orders) if self.orders else items}).v", value.type.listed)

    def first(self, value: Value, orders: list[Order]) -> str:
        if len({order.descending for order in orders}) > 1:
            return f"get({replace(self, orders=orders).listed(value)}, 0)"
        descending = bool(orders) and orders[0].descending
        keys = [f"{o.value} IS {'NOT ' * (o.nulls_first != descending)}NULL, {sort_key(o.value)}" for o in orders]
        plain = replace(self, distinct=False)
        if not keys:
            return f"get({self.listed(value)}, 0)" if self.over else plain.of("min_by", value, "0")
        return plain.of("max_by" if descending else "min_by", value, f"struct({', '.join(keys)})")


_writers: dict[str, tuple[str, Callable[[Aggregate], str]]] = {}
_IN_ORDER = ("list", "array_agg", "string_agg", "group_concat", "listagg", "first", "arbitrary", "last", "any_value")
_NUMBER = "(int|decimal|float)"


def _define(names: str, signature: str, write: Callable[[Aggregate], str]) -> None:
    _writers.update(dict.fromkeys(names.split(), (signature, write)))


def aggregate(node: Node, scope: Scope, over: str = "") -> Value:
    """`node` is a bound aggregate, or with `over` a bound window."""
    condition = node.get("filter") or node.get("filters")
    orders = scope.orders(node.get("arg_orders") or (node.get("order_bys") or {}).get("orders", ()))
    children = node["children"]
    if len(children) == 2 and children[1].get("qname") and name_of(children[1]) == "create_sort_key":
        # DuckDB has turned first(x ORDER BY ...) into the x with the least key.
        parts = scope.all(children[1]["children"])
        ways = [(value, way.constant.upper()) for value, way in zip(parts[::2], parts[1::2], strict=True)]
        orders = [Order(value, "DESC" in way, "FIRST" in way) for value, way in ways]
        name = {"arg_min_null": "first", "arg_max_null": "last", "arg_min": "any_value"}.get(name_of(node), "?")
        call = replace(scope.call(node, [scope(children[0])]), name=name)
    else:
        call = scope.call(node, scope.all(children))
    call = replace(call, type=call[0].type) if call.name in ("min", "max") else call  # A sort key is a row here.
    distinct = node.get("distinct") or node.get("aggregate_type") == "DISTINCT"
    if not (orders or node.get("orders")) and scope.arrival:
        if distinct and call.name in _IN_ORDER:
            raise call.refused("DISTINCT and the order of a subquery")
        orders = list(scope.arrival) if call.name in _IN_ORDER else []
    signature, write = _writers.get(call.name, ("(?!)", str))
    if not re.fullmatch(signature, call.signature):
        raise call.refused()
    if distinct and call.name != "count" and any(arg.type.holds("interval") for arg in call.args):
        raise call.refused("DISTINCT")
    return typed(write(Aggregate(call, orders, scope(condition).sql if condition else None, distinct, over)), call.type)


def is_repeatable(node: Node, value: Value) -> bool:
    return name_of(node) in ("count", "count_star", "sum", "min", "max") and not value.type.holds("float", "interval")


def _count(a: Aggregate) -> str:
    if a.distinct and a.over:
        return f"size(array_distinct({replace(a, distinct=False).of('collect_list', match_key(a.call[0]))}))"
    return a.of("count", match_key(a.call[0]) if a.call.args else "1")


def _total(a: Aggregate) -> str:
    value = a.call[0]
    if value.type.kind == "interval":
        months, days, count = (a.of("sum", f"{value}.{part}") for part in ("months", "days", "microseconds"))
        return f"IF({months} IS NULL, NULL, struct({months}, {days}, {count}))"
    # Spark sums integers in a BIGINT, and gives a decimal only ten more digits.
    widened = {"BIGINT": "DECIMAL(20,0)", "BOOLEAN": "INT"}.get(value.type.spark)
    return a.of("sum", f"CAST({value} AS {widened})" if widened else value)


def _mean(a: Aggregate) -> str:
    value, count = a.call[0], a.of("count", a.call[0])
    if value.type.kind == "interval":
        months, days, rest = (a.of("sum", f"{value}.{part}") for part in ("months", "days", "microseconds"))
        carried = f"({days} + {months} % {count} * 30 div {count} * {count})"
        spare = f"({days} % {count} * 86400000000BD + {months} % {count} * 30 % {count} * 86400000000BD)"
        parts = f"{months} div {count}, {carried} div {count}, {rest} div {count} + {spare} div {count}"
        return f"IF({count} = 0, NULL, struct({parts}))"
    if value.type.kind == "float":
        return f"{_total(a)} / nullif({count}, 0)"
    unscaled = f"{_total(a)} * 1e{value.type.scale}BD" if 0 < value.type.width <= 18 else None
    if unscaled:
        return f"double({unscaled}) / (nullif({count}, 0) * 1e{value.type.scale}D)"
    return f"double({_total(a)}) / nullif({count}, 0)"


def _extreme(a: Aggregate) -> str:
    value, plain = a.call[0], replace(a, distinct=False)
    key = sort_key(value)
    return plain.of(a.call.name, value) if key == value.sql else plain.of(f"{a.call.name}_by", value, key)


def _at_extreme(a: Aggregate) -> str:
    value, by = a.call.args
    rows = a.only(f"{by} IS NOT NULL" + ("" if a.call.name.endswith("_null") else f" AND {value} IS NOT NULL"))
    return rows.first(value, [Order(by, descending="max" in a.call.name), *a.orders])


def _chosen(a: Aggregate) -> str:
    value = a.call[0]
    if a.call.name == "last" and a.over and not a.orders:
        return f"try_element_at({a.listed(value)}, -1)"
    if a.call.name == "last":
        return a.first(value, [Order(o.value, not o.descending, not o.nulls_first) for o in a.orders])
    return (a.only(f"{value} IS NOT NULL") if a.call.name == "any_value" else a).first(value, a.orders)


def _list(a: Aggregate) -> str:
    return sharing(lambda items: f"IF(size({items}) = 0, NULL, {items})", a.listed(a.call[0]))


def _joined(a: Aggregate) -> str:
    items, separator = a.only(f"{a.call[0]} IS NOT NULL").listed(a.call[0]), text(a.call.constant(1, ","))
    return sharing(lambda shared: f"IF(size({shared}) = 0, NULL, array_join({shared}, {separator}))", items)


def _quantile(a: Aggregate) -> str:
    value, type_ = a.call[0], a.call.type.element if a.call.type.kind == "list" else a.call.type
    shares = [Decimal(q.constant).scaleb(-q.type.scale) for q in map(literal, a.call.data["quantiles"])]
    is_between = a.call.name != "quantile_disc" and a.call.name != "quantile"
    is_between &= value.type.kind in ("int", "decimal", "float", "date", "stamp", "zoned", "interval", "time")
    if is_between and value.type.kind in ("interval", "time"):
        raise a.call.refused()

    def pick(items: Value, share: Decimal) -> str:
        if not is_between:
            return f"get({items}, int(greatest(ceil(size({items}) * {share:f}BD), 1) - 1))"
        place = f"((size({items}) - 1) * {float(share)!r}D)"
        low, high = (Value(f"get({items}, int({end}({place})))", value.type) for end in ("floor", "ceil"))
        part = f"({place} - floor({place}))"
        if type_.kind == "float":
            return f"IF({low} = {high}, {low}, {low} * (1 - {part}) + {high} * {part})"
        if type_.kind != "decimal":
            return at(f"{micros(low)} + bigint(round(({micros(high)} - {micros(low)}) * {part}))", STAMP).sql
        unit = f"1e-{type_.scale}BD"
        if type_.width > 18:  # DuckDB cuts the step of a wide decimal, and the whole of a narrow one.
            return f"{low} + bigint(double({high} - {low}) * 1e{type_.scale}D * {part}) * {unit}"
        between = f"bigint(double({low} / {unit}) * (1 - {part}) + double({high} / {unit}) * {part}) * {unit}"
        return f"IF({part} = 0, {low}, {between})"

    def picked(items: Value) -> str:
        results = [f"CAST({pick(items, share)} AS {type_.spark})" for share in shares]
        result = f"array({', '.join(results)})" if a.call.type != type_ else results[0]
        return f"IF(size({items}) = 0, NULL, {result})"

    descending = bool(a.call.data["desc"])
    if sort_key(value) == value.sql:
        return sharing(picked, Value(f"sort_array({a.of('collect_list', value)}, {not descending})", type_.listed))
    rows = replace(a, orders=[Order(value, descending)]).only(f"{value} IS NOT NULL")
    return sharing(picked, rows.listed(value))


def _of_pairs(a: Aggregate) -> str:
    y, x = a.call.args
    pairs = a.only(f"{y} IS NOT NULL AND {x} IS NOT NULL")
    covariance, spread = Value(pairs.of("covar_pop", y, x), DOUBLE), pairs.of("var_pop", x)
    slope = divided(covariance, spread)
    return {
        "corr": divided(covariance, f"({pairs.of('stddev_pop', y)} * {pairs.of('stddev_pop', x)})"),
        "regr_slope": slope,
        "regr_intercept": f"IF({spread} = 0, NULL, {pairs.of('avg', y)} - {slope} * {pairs.of('avg', x)})",
    }.get(a.call.name) or pairs.of(a.call.name, y, x)


_define("count count_star", r"\w*", _count)
_define("count_if countif", "bool", _total)
_define("sum sum_no_overflow fsum kahan_sum sumkahan", f"{_NUMBER}|bool|interval", _total)
_define("avg mean favg", f"{_NUMBER}|interval", _mean)
_define("min max", r"\w+", _extreme)
_define("bool_and bool_or bit_and bit_or bit_xor", "bool|int", lambda a: a.of(a.call.name, a.call[0]))
_define("stddev stddev_samp stddev_pop variance var_samp var_pop", "float", lambda a: a.of(a.call.name, a.call[0]))
_define("covar_pop covar_samp corr regr_slope regr_intercept", "float float", _of_pairs)
_define("arg_min arg_max argmin argmax min_by max_by arg_min_null arg_max_null", r"\w+ \w+", _at_extreme)
_define("first arbitrary last any_value", r"\w+", _chosen)
_define("list array_agg", r"\w+", _list)
_define("string_agg group_concat listagg", "text( text)?", _joined)
_define("median quantile quantile_cont quantile_disc", r"\w+( \w+)?", _quantile)
_define("mode", r"(?!interval)\w+", lambda a: a.of("mode", a.call[0]))
