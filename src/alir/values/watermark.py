"""The order of a cursor's values, and the greatest of them."""

from datetime import datetime, timedelta

from msgspec import Struct

from alir.core import sql
from alir.core.change import ZONED, Column, Columns
from alir.core.errors import SourceError
from alir.engine.json_values import json_expression
from alir.values.schema import conform, find_column
from alir.values.source_run import SourceRun
from alir.values.times import iso_cast

DATED = "'____-__-__%'"
"""A LIKE pattern, the same in every database, for text that may be an ISO 8601 time."""


class Watermark(Struct, frozen=True):
    text: str | None = None
    """The value as the engine writes it, which loses nothing."""
    shown: str | int | float | None = None
    waiting: bool = False
    """A time is ahead of the clock, and will count once that has caught up."""


def check_cursor(cursor: Column) -> None:
    if not (cursor.is_ordered or cursor.is_float):
        raise SourceError(
            f'cursor names the column "{cursor.name}", which holds {cursor.type}. '
            "Name a column of times, dates, numbers or text."
        )


def instant(text: str) -> str:
    """SQL for the instant that a text cursor names, or NULL if it is other text."""
    return f"CASE WHEN {text} LIKE {DATED} THEN {iso_cast(text, ZONED)} END"


def rank(cursor: Column, alias: str = "") -> str:
    """SQL that sorts as the cursor does: NULL first, then other text, then times by instant.

    Text sorts by its bytes. If it starts with a digit, the length of its first word counts first, so that "100"
    comes after "99" and codes of one length keep their order.
    """
    value = sql.names([cursor.name], alias)
    if cursor.type != "VARCHAR":
        return f"row({value} IS NOT NULL, {value})"
    width = f"length(regexp_extract({value}, '^[0-9][0-9a-zA-Z]*'))"
    place = f"CASE WHEN {value} < '0' THEN 0 WHEN {value} < ':' THEN {width} ELSE {2**31 - 1} END"
    return f"row({value} IS NOT NULL, {instant(value)} IS NOT NULL, {instant(value)}, {place}, {value})"


def resume_time(time: datetime, timezone: str) -> datetime:
    """The earliest time that can follow a watermark. In the hour that a clock repeats, a zoneless one may be lower."""
    if time.tzinfo or timezone == "UTC":
        return time
    from zoneinfo import ZoneInfo

    first, second = (time.replace(tzinfo=ZoneInfo(timezone), fold=fold).timestamp() for fold in (0, 1))
    return time - timedelta(seconds=max(round(second - first), 0))


def greatest(reading: SourceRun, cursor: Column, rows: str, previous: str | None) -> Watermark:
    """The watermark after `rows`. Times ahead of the clock do not count, or one typo would hide all later rows."""
    name = sql.name(cursor.name)
    values = (
        f"(SELECT {name}, false AS _alir_old FROM {rows} UNION ALL SELECT TRY_{sql.typed(previous, cursor.type)}, true)"
    )
    counts, ahead = f"isfinite({name})" if cursor.is_float else "true", "false"
    if cursor.is_time or cursor.type == "VARCHAR":
        time = name if cursor.is_time else instant(name)
        clock = "now()" if cursor.type in (ZONED, "VARCHAR") else "CAST(now() AS TIMESTAMP)"
        counts = f"_alir_old OR coalesce({time} <= {clock} AND isfinite({time}), true)"
        ahead = f"{time} >= {clock} + INTERVAL 1 HOUR AND isfinite({time})"
    best = f"arg_max({name}, {rank(cursor)})" if cursor.type == "VARCHAR" else f"max({name})"
    text, shown, early, waiting = reading.session.row(
        f"SELECT CAST(w AS VARCHAR), {json_expression(cursor, 'w')}, n, m FROM "
        f"(SELECT {best} FILTER ({counts}) AS w, count(*) FILTER ({ahead}) AS n, "
        f"count(*) FILTER (NOT ({counts})) AS m FROM {values})"
    )
    if early:
        reading.warn(
            f'{early:,} of the times in "{cursor.name}" are over an hour ahead of the clock. They are loaded, but do '
            f'not move the watermark. If they are local times, set timezone (now "{reading.project.timezone}") '
            "in alir.toml."
        )
    return Watermark(text, shown, waiting > 0)


def watermark_after(
    reading: SourceRun, columns: Columns, added: str | None, *, restart: bool
) -> str | int | float | None:
    """`greatest` for a source that stores only the watermark that it shows, once the rows `added` are loaded."""
    if reading.settings.cursor is None:
        return None
    cursor, copy = find_column(columns, reading.settings.cursor, "cursor"), None if restart else reading.copy
    old = copy.watermark if copy and copy.details.get("cursor") == reading.settings.cursor else None
    relations = [added] if added else []
    if copy and old is None:
        relations.append(conform(copy.table, copy.columns, (cursor,)))
    if not relations:
        return old
    rows = sql.union(f"SELECT {sql.name(cursor.name)} FROM {relation}" for relation in relations)
    return greatest(reading, cursor, f"({rows})", None if old is None else str(old)).shown
