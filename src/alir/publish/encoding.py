"""How a column is written to a target whose types are not the engine's."""

from collections.abc import Sequence

from msgspec import Struct

from alir.core import sql
from alir.core.change import ZONED, Column
from alir.engine.json_text import NESTED, json_text
from alir.engine.session import Session


class Encoding(Struct, frozen=True):
    name: str
    type: str
    """In the target."""
    value: str
    """The engine's SQL for what is sent."""
    fits: str = "TRUE"
    """Holds for the values that `type` keeps exactly."""
    otherwise: "Encoding | None" = None
    """Keeps every value, for a column in which some do not fit."""


def choose(session: Session, relation: str, encodings: Sequence[Encoding]) -> list[Encoding]:
    """For each column, the first encoding that loses nothing of `relation`."""
    if not any(encoding.otherwise for encoding in encodings):
        return list(encodings)
    tests = (f"bool_or({sql.name(e.name)} IS NOT NULL AND ({e.fits}) IS NOT TRUE)" for e in encodings)
    lossy = session.row(f"SELECT {', '.join(tests)} FROM {relation}")
    return [e.otherwise if loses and e.otherwise else e for e, loses in zip(encodings, lossy, strict=True)]


def is_nested(session: Session, column: Column) -> bool:
    return session.sql_type(column.type).id in NESTED


def as_text(session: Session, column: Column) -> str:
    """SQL for the column as exact text: JSON if it is nested, and in UTC if it has a zone."""
    value = sql.name(column.name)
    if is_nested(session, column):
        return f"nullif({json_text(value, session.sql_type(column.type))}, 'null')"
    if column.type == ZONED:
        utc = f"CAST(make_timestamp(epoch_us({value})) AS VARCHAR) || '+00:00'"
        return f"CASE WHEN isfinite({value}) THEN {utc} ELSE CAST({value} AS VARCHAR) END"
    return f"CAST({value} AS VARCHAR)"
