"""Ranges of rows, each written once for the source and once for the engine."""

import math
import re

from msgspec import Struct

from alir.core import sql
from alir.core.change import ZONED, Column, Columns, within
from alir.core.errors import SourceError
from alir.project.durations import parse_duration
from alir.sources.database.connection import Bound
from alir.sources.database.extract import Extract
from alir.sources.database.position import Reached
from alir.values.watermark import DATED, instant

_MOST_LITERALS = 200_000
_NEAR = 3 * 3600 * 10**6
_COUNTER = re.compile(r"(?!(19|20)[0-9]{6}\Z)[1-9][0-9]{0,8}")
"""A number that may gain a digit, unlike a date such as 20260110 or a time since 1970."""


class Range(Struct, frozen=True):
    conditions: list[str] | None = None
    """For the source: any of them selects a row. They may select too many; None selects all."""
    parts: tuple[str, ...] = ("TRUE",)
    """For the engine: any of them puts a row in the range. Each alone can skip row groups."""
    closed: bool = True
    """A row cannot leave the range and keep its key, so a key that is missing from it has been deleted."""
    filtered: bool = True
    """Whether fetched rows are held to `parts`."""

    @property
    def holds(self) -> str:
        return " OR ".join(f"({part})" for part in self.parts)

    def of(self, relation: str) -> str:
        """A query for the rows of `relation` that are in the range."""
        return " UNION ALL ".join(
            f"SELECT * FROM {relation} WHERE {part}" + "".join(f" AND ({p}) IS NOT TRUE" for p in self.parts[:index])
            for index, part in enumerate(f"({part})" for part in self.parts)
        )


WHOLE = Range()
NOTHING = Range(["1 = 0"], ("FALSE",))


def cursor_range(extract: Extract, reached: Reached) -> Range:
    """From the watermark less the lookback on; NULL cursors; and integer keys above the highest loaded."""
    cursor = extract.cursor
    if cursor is None or reached.watermark is None:
        return WHOLE
    field, name = extract.origin.field(cursor.name), sql.name(cursor.name)
    bound = _bound(extract, cursor, reached.watermark)
    if cursor.type == "VARCHAR" and bound.day_before:
        later = f"coalesce({instant(name)} >= {sql.typed(bound.text, ZONED)}, {name} >= {sql.text(bound.day_before)})"
        parts = [f"{later} OR {name} NOT LIKE {DATED}"]
    else:
        parts = [f"{name} >= {sql.typed(bound.text, cursor.type)}"]
    conditions = extract.at_least(field, bound)
    if cursor.type == "VARCHAR" and _COUNTER.fullmatch(bound.text):
        parts = [_counted_from(name, bound.text)]
        if conditions != ["1 = 1"] and (text := extract.connection.as_bytes(field)):
            conditions = [_counted_from(text, bound.text), *conditions[1:]]
    if not field.required:
        conditions.append(f"{field.sql} IS NULL")
    parts.append(f"{name} IS NULL")
    if (key := extract.integer_key) and reached.highest is not None:
        # First, since in SQLite this reads the table in order, and the others then only visit an index.
        conditions.insert(0, f"{extract.origin.field(key.name).sql} > {reached.highest}")
        parts.append(f"{sql.name(key.name)} > {sql.typed(str(reached.highest), key.type)}")
    return Range(conditions, tuple(parts), closed=False)


def _counted_from(text: str, number: str) -> str:
    """Digits in text, of which "100" comes after "99"."""
    return (
        f"length({text}) > {len(number)} OR {text} >= ':' OR (length({text}) = {len(number)} AND {text} >= '{number}')"
    )


def check_lookback(extract: Extract) -> None:
    cursor, lookback = extract.cursor, extract.settings.lookback
    if not (cursor and lookback and extract.forms.expected(cursor.name)):
        return
    is_number = cursor.is_exact_number or cursor.is_float
    if is_number == isinstance(lookback, str):
        wanted = "a number, as in lookback = 1000" if is_number else 'a length of time, as in lookback = "2 hours"'
        raise SourceError(f'the cursor "{cursor.name}" holds {cursor.type}, so lookback must be {wanted}.')


def _bound(extract: Extract, cursor: Column, watermark: str) -> Bound:
    session, lookback = extract.session, extract.settings.lookback or 0
    value, type_ = sql.typed(watermark, cursor.type), cursor.type
    if type_ == "VARCHAR" and session.value(f"SELECT {instant(value)} IS NOT NULL"):
        value, type_ = instant(value), ZONED
    if not Column("", type_).is_time:
        if lookback and not (cursor.is_exact_number or cursor.is_float):
            raise SourceError(
                f'the cursor "{cursor.name}" holds text that is not a time, so nothing can be taken from it. '
                "Remove lookback."
            )
        if not lookback:
            return Bound(cursor, watermark)
        amount = math.ceil(float(lookback)) if cursor.is_integer else lookback
        lower = session.value(f"SELECT CAST(try(CAST({value} - {amount!r} AS {type_})) AS VARCHAR)")
        least = f"SELECT CAST(min({sql.name(cursor.name)}) AS VARCHAR) FROM {extract.stored}"
        return Bound(cursor, lower or session.value(least) or watermark)
    micros = round(parse_duration(str(lookback), "lookback").total_seconds() * 1e6)
    if type_ != "DATE" and extract.origin.field(cursor.name).type != ZONED:
        micros += _clock_change(extract, f"CAST(CAST({value} AS TIMESTAMP) AS {ZONED})", micros)
    if type_ == "TIMESTAMP_NS":
        value = f"make_timestamp_ns(epoch_ns({value}) - {micros * 1000})"
    else:
        value = f"CAST({value} - to_microseconds({micros}) AS {type_})"
    # Text is cut to microseconds, where a cast would round up.
    local = "CAST(CAST(b AS TIMESTAMP) AS VARCHAR)" if type_ != "TIMESTAMP_NS" else "left(CAST(b AS VARCHAR), 26)"
    utc = f"make_timestamp(epoch_us(CAST({'b' if type_ == ZONED else local} AS {ZONED})))"
    text, *times = session.row(
        f"SELECT CAST(b AS VARCHAR), {local}, CAST({utc} AS VARCHAR), CAST(CAST({utc} AS DATE) - 1 AS VARCHAR) "
        f"FROM (SELECT {value} AS b)"
    )
    if all(re.fullmatch(r"[1-9]\d{3}-[-\d :.]+", time) for time in times):
        return Bound(cursor, text, *times)
    return Bound(cursor, text, day_before="0000-00-00" if cursor.type == "VARCHAR" else None)


def _clock_change(extract: Extract, watermark: str, lookback: int) -> int:
    """Microseconds by which the clocks change near the watermark. A later zoneless time may be that much less."""
    if extract.reading.project.timezone == "UTC":
        return 0
    ends = (f"({watermark} + to_microseconds({shift}))" for shift in (-lookback - _NEAR, _NEAR))
    before, after = (f"(epoch_us(CAST({end} AS TIMESTAMP)) - epoch_us({end}))" for end in ends)
    return int(extract.session.value(f"SELECT abs({before} - {after})") or 0)


def value_range(extract: Extract, values: str, columns: Columns) -> Range:
    """The rows that agree on `columns` with a row of the relation `values`."""
    session = extract.session
    listed = ", ".join(f"{column.identity()} AS _alir_{i}" for i, column in enumerate(columns))
    same = sql.all_of(f"_alir_{i} IS NOT DISTINCT FROM {column.identity()}" for i, column in enumerate(columns))
    wanted = session.scratch(f"SELECT DISTINCT {listed} FROM {values}")
    part = f"{within(session.bounds(values, columns))} AND EXISTS (SELECT 1 FROM {wanted.sql} WHERE {same})"
    tests: list[str] = []
    combinations = 1
    for column in sorted(columns, key=lambda column: not extract.origin.has_index(column.name)):
        test, count = _among(extract, values, column)
        if test:
            combinations *= count
            # An index would try every combination of the lists. IS TRUE makes one a plain filter.
            tests.append(f"({test}) IS TRUE" if tests and combinations > _MOST_LITERALS else f"({test})")
    closed = not extract.key or set(columns) <= set(extract.key)
    return Range([" AND ".join(tests)] if tests else None, (part,), closed)


def _among(extract: Extract, values: str, column: Column) -> tuple[str | None, int]:
    """A condition for the source that the column's values in `values` meet, and how many they are."""
    field, name = extract.origin.field(column.name), sql.name(column.name)
    if extract.is_respelled(column):
        return None, 0
    distinct = f"(SELECT DISTINCT {name} AS v FROM {values})"
    count, nulls = extract.session.row(f"SELECT count(v), count(*) > count(v) FROM {distinct}")
    tests = [f"{field.sql} IS NULL"] if nulls else []
    if count > _MOST_LITERALS and not column.is_integer:
        return None, count
    wanted = "[min(v), max(v)]" if count > _MOST_LITERALS else "list(v ORDER BY v)"
    if count:
        texts = extract.session.value(f"SELECT CAST({wanted} AS VARCHAR[]) FROM {distinct} WHERE v IS NOT NULL")
        if (literals := extract.connection.literals(field, column, texts)) is None:
            return None, count
        listed = f"BETWEEN {literals[0]} AND {literals[1]}" if count > _MOST_LITERALS else f"IN ({', '.join(literals)})"
        tests.append(f"{field.sql} {listed}")
    return " OR ".join(tests) or "1 = 0", count
