"""Time zones by DuckDB's rules. Java has a copy of its own, often an older one, in which a country's clocks may differ.

The two are compared for each zone in use. Java's rules serve where they agree, and DuckDB's offsets are written into
the query where they do not.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from alir.backends.spark.translate.bound import evaluated
from alir.backends.spark.translate.values import text
from alir.core import sql
from alir.core.errors import EngineError

_DAY = 86_400
_FIRST, _LAST = -62_092 * _DAY, 84_006 * _DAY
"""1800 and 2200, in seconds. No zone changes before the one, and each follows a yearly rule long before the other."""

Period = tuple[int, int]
"""A first second, and the offset in seconds from then on."""


class Zone(Struct, frozen=True):
    name: str
    ask: Callable[[str], list[tuple[Any, ...]]] | None = None
    """Runs a query on Spark. None where the translation will not be run."""
    compared: dict[str, set[int]] = field(default_factory=dict)
    """By zone: the periods in which Java's offset is not always DuckDB's."""

    @property
    def is_utc(self) -> bool:
        return self.name.upper() == "UTC"

    def named(self, name: str) -> "Zone":
        return replace(self, name=name)

    def offset(self, count: str) -> str:
        """In microseconds, at the instant that is `count` microseconds from 1970."""
        if self.ask is None:
            return f"({count} * 0)"
        periods = _periods(self.name)
        if self.name not in self.compared:
            self.compared[self.name] = _differing(self.name, periods, self.ask)
        wrong, java = self.compared[self.name], _java_offset(self.name, count)
        pieces = [
            (start, f"{offset}000000L" if place in wrong else java) for place, (start, offset) in enumerate(periods)
        ]
        if periods[-1][0] > _LAST - 366 * _DAY and wrong & {len(periods) - 1, len(periods) - 2}:
            pieces.append((_LAST, f"raise_error({text(f'Java has other rules for {self.name} after the year 2200')})"))
        merged = [piece for place, piece in enumerate(pieces) if not place or piece[1] != pieces[place - 1][1]]
        return f"({_chosen(count, merged)})"


UTC = Zone("UTC")


def _java_offset(zone: str, count: str) -> str:
    shown = f"convert_timezone('UTC', {text(zone)}, CAST(timestamp_micros({count}) AS TIMESTAMP_NTZ))"
    return f"unix_micros(CAST({shown} AS TIMESTAMP)) - {count}"


def _chosen(count: str, pieces: Sequence[tuple[int, str]]) -> str:
    if len(pieces) == 1:
        return pieces[0][1]
    half = len(pieces) // 2
    return f"IF({count} < {pieces[half][0]}000000L, {_chosen(count, pieces[:half])}, {_chosen(count, pieces[half:])})"


@cache
def _periods(zone: str) -> list[Period]:
    """Found day by day, and then to the minute and the second."""

    def offset(second: str) -> str:
        return f"(epoch_us(timezone({sql.text(zone)}, to_timestamp({second}))) // 1000000 - ({second}))"

    changes = f"SELECT unnest(range({_FIRST}, {_LAST}, {_DAY})) AS s"
    for span, step in ((_DAY, 3600), (3600, 60), (60, 1)):
        changed = f"SELECT s FROM ({changes}) WHERE {offset('s')} <> {offset(f's + {span}')}"
        changes = f"SELECT unnest(range(s, s + {span}, {step})) AS s FROM ({changed})"
    starts = f"SELECT s + 1 AS s FROM ({changes}) WHERE {offset('s')} <> {offset('s + 1')} UNION ALL SELECT {_FIRST}"
    return [
        (start, found) for start, found in evaluated(f"(SELECT list([s, {offset('s')}] ORDER BY s) FROM ({starts}))")
    ]


def _differing(zone: str, periods: Sequence[Period], ask: Callable[[str], list[tuple[Any, ...]]]) -> set[int]:
    ends = [*(start for start, _ in periods[1:]), _LAST]
    rows = ", ".join(
        f"({p}, {s}L, {end - 1}L, {offset}L)" for p, ((s, offset), end) in enumerate(zip(periods, ends, strict=True))
    )
    seconds = f"explode(array_append(sequence(low, high, {_DAY}L), high))"
    with suppress(EngineError):  # Java may not know the zone at all.
        if len(periods) > 1:
            found = ask(
                f"SELECT DISTINCT place FROM (SELECT *, {seconds} AS s FROM VALUES {rows} t(place, low, high, shift)) "
                f"WHERE {_java_offset(zone, '(s * 1000000L)')} <> shift * 1000000L"
            )
            return {place for (place,) in found}
    return set(range(len(periods)))
