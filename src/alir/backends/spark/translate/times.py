"""Functions of dates, times and intervals."""

from msgspec.structs import replace

from alir.backends.spark.translate.calls import Call, define, defines, invoke
from alir.backends.spark.translate.clock import at, floored, instant, local, micros, shifted
from alir.backends.spark.translate.values import DAY, Value, interval_parts, sharing
from alir.backends.spark.translate.zones import UTC
from alir.backends.spark.types import BIGINT, STAMP

MOMENT = "(date|stamp|zoned)"
_HOUR = DAY // 24
_LENGTHS = {"microsecond": 1, "millisecond": 1000, "second": 10**6, "minute": _HOUR // 60, "hour": _HOUR, "day": DAY}
_MONTHS = {"month": 1, "quarter": 3, "year": 12, "decade": 120}
_SPELLINGS = {"y": "year", "yr": "year", "mon": "month", "w": "week", "d": "day", "h": "hour", "hr": "hour"}
_SPELLINGS |= {"m": "minute", "min": "minute", "s": "second", "sec": "second", "ms": "millisecond", "us": "microsecond"}
_SECONDS = "int({5}) + int(round(({5} - int({5})) * 1e6D)) * 0.000001BD"
_MONDAY = 10_959 * DAY
"""2000-01-03, where DuckDB's buckets start."""

PARTS = {
    "year": "year({0})",
    "quarter": "quarter({0})",
    "month": "month({0})",
    "day dayofmonth": "day({0})",
    "dayofyear doy": "dayofyear({0})",
    "dayofweek weekday dow": "(dayofweek({0}) - 1)",
    "isodow": "(weekday({0}) + 1)",
    "week weekofyear": "weekofyear({0})",
    "isoyear": "extract(YEAROFWEEK FROM {0})",
    "yearweek": "(extract(YEAROFWEEK FROM {0}) * 100 + weekofyear({0}))",
    "decade": "(year({0}) div 10)",
    "century": "((year({0}) + 99) div 100)",
    "hour": "hour({0})",
    "minute": "minute({0})",
    "second": "second({0})",
    "millisecond": "(pmod(unix_micros(CAST({0} AS TIMESTAMP)), 60000000) div 1000)",
    "microsecond": "pmod(unix_micros(CAST({0} AS TIMESTAMP)), 60000000)",
    "dayname": "date_format({0}, 'EEEE')",
    "monthname": "date_format({0}, 'MMMM')",
    "last_day": "last_day({0})",
}
for _names, _part in PARTS.items():
    define(_names, MOMENT, lambda c, part=_part: part.format(local(c[0], c.zone)))  # type: ignore[misc]

_INTERVAL_PARTS = {
    "year": "{0}.months div 12",
    "month": "{0}.months % 12",
    "day": "{0}.days",
    "hour": f"{{0}}.microseconds div {_HOUR}",
    "minute": f"{{0}}.microseconds % {_HOUR} div 60000000",
    "second": "{0}.microseconds % 60000000 div 1000000",
    "microsecond": "{0}.microseconds % 60000000",
    "epoch": "double({0}.months div 12 * 31557600L + {0}.months % 12 * 2592000L + {0}.days * 86400L) "
    "+ {0}.microseconds / 1e6D",
    "epoch_us": f"({{0}}.months * 30L + {{0}}.days) * {DAY}L + {{0}}.microseconds",
    "epoch_ms": "({0}.months * 30L + {0}.days) * 86400000L + {0}.microseconds div 1000",
}
for _names, _part in _INTERVAL_PARTS.items():
    define(_names, "interval", _part)
for _place, _names in enumerate(("hour", "minute", "second")):
    define(_names, "time", f"substring({{0}}, {3 * _place + 1}, 2)")

define("epoch", MOMENT, lambda c: f"{micros(c[0])} / 1e6D")
define("epoch_us", MOMENT, lambda c: micros(c[0]))
define("epoch_ms", MOMENT, lambda c: f"round(CAST({micros(c[0])} AS DECIMAL(19,0)) / 1000)")
define("epoch_ms make_timestamp_ms", "int", "timestamp_millis({0})")
define("make_timestamp make_timestamptz", "int", "timestamp_micros({0})")
define("make_date", "int int int", "make_date({0}, {1}, {2})")
define(
    "make_timestamp", "int int int int int float", f"make_timestamp_ntz({{0}}, {{1}}, {{2}}, {{3}}, {{4}}, {_SECONDS})"
)
define("to_timestamp", "float", "timestamp_micros(bigint(rint({0} * 1e6D)))")
define("normalized_interval", "interval", "{0}")  # Only for comparing, which `sort_key` sees to.
define("isfinite", MOMENT, "{0} = {0}")
define("isinf", MOMENT, "{0} <> {0}")
define("timezone", "text zoned", lambda c: local(c[1], c.zone.named(c.constant(0))).sql)
define("timezone", "text stamp", lambda c: instant(c[1], c.zone.named(c.constant(0))))

define("+ add", f"{MOMENT} interval", lambda c: shifted(c[0], c[1], 1, c.zone))
define("+ add", f"interval {MOMENT}", lambda c: shifted(c[1], c[0], 1, c.zone))
define("- subtract", f"{MOMENT} interval", lambda c: shifted(c[0], c[1], -1, c.zone))
_SINCE_MIDNIGHT = "unix_micros(timestamp(concat('1970-01-01 ', {})))"
define("+ add", "date time", lambda c: at(f"{micros(c[0])} + {_SINCE_MIDNIGHT.format(c[1])}").sql)
define("+ add", "date int", "date_add({0}, {1})")
define("+ add", "int date", "date_add({1}, {0})")
define("- subtract", "date int", "date_sub({0}, {1})")
define("- subtract", "date date", "datediff({0}, {1})")


def interval_of(months: int | str, days: int | str, count: int | str, *given: Value) -> str:
    """NULL if one of `given` is."""
    made = f"named_struct('months', {months}, 'days', {days}, 'microseconds', {count})"
    return f"IF({' OR '.join(f'{value} IS NULL' for value in given)}, NULL, {made})"


@defines("- subtract", "stamp stamp|zoned zoned")
def _between(call: Call) -> str:
    """Whole days, and the rest. Between zoned times, a day is one of the calendar."""
    end, start = call.args
    if end.type.kind == "stamp" or call.zone.is_utc:
        count = f"({micros(end)} - {micros(start)})"
        return interval_of(0, f"{count} div {DAY}L", f"{count} % {DAY}L", end, start)

    def after(time: Value, days: str) -> Value:
        by = Value(f"named_struct('months', 0, 'days', {days}, 'microseconds', 0L)", call.type)
        return Value(sharing(lambda t, b: shifted(t, b, 1, call.zone), time, by), time.type)

    def split(low: Value, high: Value) -> str:
        guess = f"int(({micros(local(high, call.zone))} - {micros(local(low, call.zone))}) div {DAY}L)"
        days = Value(f"IF({after(low, guess)} > {high}, {guess} - 1, {guess})", BIGINT)
        sign = f"IF({end} < {start}, -1, 1)"
        return sharing(
            lambda d: interval_of(
                0, f"{sign} * {d}", f"{sign} * ({micros(high)} - {micros(after(low, d.sql))})", *call.args
            ),
            days,
        )

    return sharing(split, *(Value(f"{pick}({end}, {start})", end.type) for pick in ("least", "greatest")))


@defines("+ - add subtract", "interval interval")
def _combined(call: Call) -> str:
    sign = "+" if call.name in ("+", "add") else "-"
    months, days, count = (f"{a} {sign} ({b})" for a, b in zip(*map(interval_parts, call.args), strict=True))
    return interval_of(months, days, count, *call.args)


@defines("* multiply", "interval int|int interval")
@defines("-", "interval")
def _scaled(call: Call) -> str:
    length, *factor = sorted(call.args, key=lambda arg: arg.type.kind != "interval")
    months, days, count = (f"{part} * {factor[0] if factor else -1}" for part in interval_parts(length))
    return interval_of(months, days, count, *call.args)


@defines("to_years to_quarters to_months to_weeks to_days to_hours to_minutes to_microseconds", "int")
@defines("to_seconds to_milliseconds", "float")
def _to_interval(call: Call) -> str:
    unit, amount = call.name[3:-1], call[0]
    if unit in _MONTHS:
        return interval_of(f"{amount} * {_MONTHS[unit]}", 0, 0, amount)
    if unit in ("week", "day"):
        return interval_of(0, f"{amount} * {7 if unit == 'week' else 1}", 0, amount)
    count = f"{amount} * {_LENGTHS[unit]}L"
    return interval_of(0, 0, f"rint({count})" if amount.type.kind == "float" else count, amount)


def _unit(call: Call) -> str:
    unit = call.constant(0).lower()
    return _SPELLINGS.get(unit) or _SPELLINGS.get(unit.removesuffix("s")) or str(unit.removesuffix("s"))


@defines("date_part datepart", f"text ({MOMENT}|interval)")
def _date_part(call: Call) -> str:
    return invoke(replace(call, name=_unit(call), args=call.args[1:])).sql


def _month_number(time: Value) -> str:
    return f"(year({time}) * 12L + month({time}) - 1)"


def _month_start(number: str) -> Value:
    return Value(f"timestampadd(MONTH, int({number} - 24000), TIMESTAMP_NTZ '2000-01-01 00:00:00')", STAMP)


def _truncated(call: Call, time: Value) -> Value:
    unit = _unit(call)
    if unit in _MONTHS:
        return _month_start(floored(_month_number(time), _MONTHS[unit]))
    if unit != "week" and unit not in _LENGTHS:
        raise call.refused(f"the part '{call.constant(0)}'")
    return at(floored(micros(time), _LENGTHS.get(unit, 7 * DAY), _MONDAY))


@defines("date_trunc datetrunc", f"text {MOMENT}")
def _date_trunc(call: Call) -> str:
    time = call[1]
    shown = local(time, call.zone)
    start = _truncated(call, shown)
    if time.type.kind != "zoned" or call.zone.is_utc:
        return start.sql
    if _LENGTHS.get(_unit(call), DAY) >= _HOUR:
        return instant(start, call.zone)
    return at(f"{micros(time)} - {micros(shown)} + {micros(start)}", time.type).sql


@defines("date_diff datediff", f"text {MOMENT} {MOMENT}")
def _date_diff(call: Call) -> str:
    """How many boundaries of the unit lie between two times."""
    unit = _unit(call)
    start, end = (local(time, call.zone) for time in call.args[1:])
    if unit in _MONTHS:
        return f"{_month_number(end)} div {_MONTHS[unit]} - {_month_number(start)} div {_MONTHS[unit]}"
    is_zoned = call[1].type.kind == "zoned"
    if unit == "day" or (unit == "week" and not is_zoned):
        return f"datediff({end}, {start}) div {7 if unit == 'week' else 1}"
    if unit not in _LENGTHS:
        raise call.refused(f"the part '{call.constant(0)}'")
    first, last = (Value(_date_trunc(replace(call, args=[call[0], time])), STAMP) for time in call.args[1:])
    return f"({micros(last)} - {micros(first)}) div {_LENGTHS[unit]}L"


@defines("time_bucket", f"interval {MOMENT}( interval| date| stamp)?")
def _time_bucket(call: Call) -> str:
    """A zoned time is cut in UTC, as in DuckDB."""
    months, days, count = call.constant(0)
    if min(months, days, count) < 0 or bool(months) == bool(days or count):
        raise call.refused("this width")
    extra, time = (call[2] if call.args[2:] else None), local(call[1], UTC)
    offset = extra if extra and extra.type.kind == "interval" else None
    origin = extra if extra and not offset else None

    def start(of: Value) -> str:
        if months:
            return _month_start(floored(_month_number(of), months, _month_number(origin) if origin else 24000)).sql
        return at(floored(micros(of), days * DAY + count, micros(origin) if origin else _MONDAY)).sql

    if not offset:
        return start(time)
    return shifted(Value(sharing(start, Value(shifted(time, offset, -1, UTC), STAMP)), STAMP), offset, 1, UTC)
