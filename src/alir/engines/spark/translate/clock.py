"""Times as microseconds, and between zones. Spark's own zone is always UTC, so the project's is written out."""

from alir.engines.spark.translate.values import DAY, Value, interval_parts, sharing, text
from alir.engines.spark.types import STAMP, Type

_PAST_ANY_CHANGE = "INTERVAL 3 HOURS"


def micros(value: Value) -> str:
    """Since 1970, as if a time without a zone were in UTC."""
    if value.type.kind == "date":
        return f"(unix_date({value}) * {DAY}L)"
    return f"unix_micros({value if value.type.kind == 'zoned' else f'CAST({value} AS TIMESTAMP)'})"


def at(count: str, type_: Type = STAMP) -> Value:
    return Value(f"CAST(timestamp_micros({count}) AS {type_.spark})", type_)


def floored(count: str, step: int, origin: int | str = 0) -> str:
    return f"({count} - pmod({count} - ({origin}), {step}L))"


def local(value: Value, zone: str) -> Value:
    """What a clock in `zone` shows."""
    if value.type.kind == "stamp":
        return value
    plain = f"CAST({value} AS TIMESTAMP_NTZ)"
    is_shifted = value.type.kind == "zoned" and zone != "UTC"
    return Value(f"convert_timezone('UTC', {text(zone)}, {plain})" if is_shifted else plain, STAMP)


def instant(value: Value, zone: str) -> str:
    """When a clock in `zone` shows this. If it does twice, DuckDB takes the later time and Spark the earlier."""

    def choose(shown: Value) -> str:
        later = f"(convert_timezone({text(zone)}, 'UTC', {shown} + {_PAST_ANY_CHANGE}) - {_PAST_ANY_CHANGE})"
        earlier = f"convert_timezone({text(zone)}, 'UTC', {shown})"
        return f"IF(convert_timezone('UTC', {text(zone)}, {later}) = {shown}, {later}, {earlier})"

    return f"CAST({value if zone == 'UTC' else sharing(choose, local(value, zone))} AS TIMESTAMP)"


def shifted(time: Value, by: Value, sign: int, zone: str) -> str:
    """A time plus or minus an interval."""
    months, days, count = (
        part * sign if isinstance(part, int) else f"({part} * {sign})" for part in interval_parts(by)
    )
    if time.type.kind == "zoned" and zone != "UTC":
        steps = [(_zoned_months, months), (_zoned_days, days), (_plus_micros, count)]
    else:
        time = time if time.type.kind == "zoned" else local(time, zone)
        steps = [(_plus_months, months), (_plus_days, days), (_plus_micros, count)]

    def through(backward: bool) -> str:
        value = time
        for step, amount in reversed(steps) if backward else steps:
            if amount != 0:
                value = Value(sharing(lambda v, s=step, a=amount: s(v, a, zone), value), time.type)
        return value.sql

    # DuckDB takes the smallest unit first when it moves a zoned time backward.
    if time.type.kind != "zoned":
        return through(False)
    if by.constant:
        return through(any(part * sign < 0 for part in by.constant))
    return f"IF({months} < 0 OR {days} < 0 OR {count} < 0, {through(True)}, {through(False)})"


def _plus_micros(time: Value, count: int | str, _zone: str) -> str:
    return at(f"{micros(time)} + {count}", time.type).sql


def _plus_days(time: Value, days: int | str, zone: str) -> str:
    return _plus_micros(time, f"{days} * {DAY}L", zone)


def _plus_months(time: Value, months: int | str, _zone: str) -> str:
    return f"timestampadd(MONTH, {months}, {time})"


def _zoned_months(time: Value, months: int | str, zone: str) -> str:
    moved = instant(Value(_plus_months(local(time, zone), months, zone), STAMP), zone)
    return moved if isinstance(months, int) else f"IF({months} = 0, {time}, {moved})"


def _zoned_days(time: Value, days: int | str, zone: str) -> str:
    """Days of 24 hours, unless the clock then shows another time of day."""
    plain = Value(_plus_days(time, days, zone), time.type)
    wanted = Value(_plus_days(local(time, zone), days, zone), STAMP)
    return f"IF({local(plain, zone)} = {wanted}, {plain}, {instant(wanted, zone)})"
