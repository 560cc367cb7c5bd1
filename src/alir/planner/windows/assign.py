"""SQL that gives a row its fixed windows. Each is [start, end). The arithmetic is on epoch microseconds."""

from msgspec import Struct

from alir.core.change import ZONED
from alir.planner.windows.calls import DAY, Length, Window

_HOUR = DAY // 24


class Clock(Struct, frozen=True):
    """A time column. Where its type is not known yet, the SQL chooses by it when it is bound."""

    time: str
    type: str | None
    timezone: str

    def by_type(self, type_: str, then: str, otherwise: str) -> str:
        if self.type is not None:
            return then if self.type == type_ else otherwise
        return f"CASE WHEN typeof({self.time}) = '{type_}' THEN {then} ELSE {otherwise} END"

    @property
    def micros(self) -> str:
        """A cast rounds nanoseconds, which could carry a row into the next window."""
        rounded = f"CAST({self.time} AS TIMESTAMP)"
        floored = f"(epoch_us({rounded}) - CAST({rounded} > {self.time} AS INTEGER))"
        return self.by_type("TIMESTAMP_NS", floored, f"epoch_us({self.time})")

    def timestamp(self, micros: str) -> str:
        zoned, plain = f"make_timestamptz({micros})", f"make_timestamp({micros})"
        if self.type is None:
            witness = f"time_bucket(INTERVAL 1 DAY, {self.time} + INTERVAL 0 DAY)"
            zoned, plain = (f"cast_to_type({value}, {witness})" for value in (zoned, plain))
        return self.by_type(ZONED, zoned, plain)

    def shifts(self, length: Length) -> bool:
        """Clock changes can stretch this length."""
        return length.is_calendar and self.timezone != "UTC" and self.type in (None, ZONED)

    def wall(self, instant: str, length: Length) -> str:
        if not self.shifts(length):
            return instant
        return self.by_type(ZONED, f"epoch_us(CAST(make_timestamptz({instant}) AS TIMESTAMP))", instant)

    def instant(self, wall: str, length: Length) -> str:
        """A wall time that happens twice is the earlier one: one hour after the hour before it."""
        if not self.shifts(length):
            return wall
        at, before = (f"epoch_us(CAST(make_timestamp({wall} - {back}) AS TIMESTAMPTZ))" for back in (0, _HOUR))
        repeats = f"{self.wall(f'{before} + {_HOUR}', length)} = {wall}"
        return self.by_type(ZONED, f"CASE WHEN {repeats} THEN {before} + {_HOUR} ELSE {at} END", wall)


class Assignment(Struct, frozen=True):
    steps: tuple[str, ...]
    """Select lists to add in turn."""
    where: str
    start: str
    end: str


def _floor(value: str, divisor: int) -> str:
    return f"(({value}) - (({value}) % {divisor} + {divisor}) % {divisor}) // {divisor}"


def _position(wall: str, slide: Length, offset: Length) -> str:
    """The number of the last boundary at or before a time."""
    shifted = f"{wall} - {offset.fixed}" if offset.fixed else wall
    if not slide.months:
        return _floor(shifted, slide.fixed)
    month = f"year(make_timestamp({shifted})) * 12 + month(make_timestamp({shifted}))"
    return _floor(f"{month} - {1970 * 12 + 1 + offset.months}", slide.months)


def _boundary(position: str, slide: Length, offset: Length, months: str = "0") -> str:
    if not slide.months:
        return f"(({position}) * {slide.fixed} + {offset.fixed})"
    count = f"CAST(({position}) * {slide.months} + {offset.months} + {months} AS INTEGER)"
    return f"(epoch_us(TIMESTAMP '1970-01-01' + to_months({count})) + {offset.fixed})"


def assign(window: Window, clock: Clock) -> Assignment:
    size, offset = window.size, window.offset
    grid = size if window.kind == "cumulate" else window.slide

    def after_start(length: Length, times: str = "1") -> str:
        """The instant that is `times` lengths after the window's start."""
        if not length.is_calendar:
            return f"(_alir_start + {times} * {length.fixed})"
        wall = _boundary("_alir_k", grid, offset) if grid.is_calendar else clock.wall("_alir_start", length)
        if length.months and grid.months:
            wall = _boundary("_alir_k", grid, offset, f"{times} * {length.months}")
        elif length.months:
            wall = f"epoch_us(make_timestamp({wall}) + to_months(CAST({times} * {length.months} AS INTEGER)))"
        else:
            wall = f"({wall} + {times} * {length.fixed})"
        return clock.instant(wall, length)

    # Around a clock change the wall clock can point at a neighbouring window, so those are tried too.
    spare = int(clock.shifts(grid) and offset.micros != 0)
    stretch = -(-2 * _HOUR // window.slide.least) if clock.shifts(size) != clock.shifts(window.slide) else 0
    back = (window.per_row - 1 + stretch if window.kind == "hop" else 0) + spare
    position = _position(clock.wall("_alir_at", grid), grid, offset)
    steps = [f"{clock.micros} AS _alir_at", f"{position} AS {'_alir_last' if back else '_alir_k'}"]
    if back:
        steps.append(f"unnest(range(_alir_last - {back}, _alir_last + {1 + spare})) AS _alir_k")
    steps += [
        f"{clock.instant(_boundary('_alir_k', grid, offset), grid)} AS _alir_start",
        f"{after_start(size)} AS _alir_end",
    ]
    where = "_alir_start <= _alir_at AND _alir_at < _alir_end" if back or grid != size else "_alir_at IS NOT NULL"
    end = "_alir_end"
    if window.kind == "cumulate":
        step = window.slide
        first = "1" if step.is_calendar else f"greatest((_alir_at - _alir_start) // {step.fixed} + 1, 1)"
        steps.append(f"unnest(range({first}, {window.per_row + stretch + 1})) AS _alir_step")
        steps.append(f"least({after_start(step, '_alir_step')}, _alir_end) AS _alir_until")
        where += f" AND _alir_at < _alir_until AND {after_start(step, '(_alir_step - 1)')} < _alir_end"
        end = "_alir_until"
    return Assignment(tuple(steps), where, clock.timestamp("_alir_start"), clock.timestamp(end))
