"""A replication log as a range: it names the rows that changed, and those are then fetched like any others.

So values come from the run's snapshot alone, whole and in their usual types, and reading a part of the log twice
does no harm. There is no gap either, as long as a position never passes a transaction that the snapshot cannot see.
"""

from collections.abc import Collection, Iterable, Mapping
from importlib import import_module
from typing import Protocol, TypeAlias, cast

import msgspec
from msgspec import Struct

from alir.core import sql
from alir.core.change import Columns
from alir.drivers.urls import kind_of
from alir.project.database_settings import DatabaseSettings
from alir.sources.database.connection import Connection
from alir.sources.database.extract import Extract
from alir.sources.database.position import BinlogPosition, LogPosition, Position
from alir.sources.database.ranges import Range
from alir.sources.protocol import Reading
from alir.values.batch import Cell
from alir.values.casts import as_type

NAMED = "read the rows that the log names"
UNNAMED = "compared in full, as the log does not name the rows"
ALTERED = "reconciled, because the table was altered or truncated"

_LOGS = {"postgresql": "alir.sources.database.postgres.changes", "mysql": "alir.sources.database.mysql.changes"}

Values: TypeAlias = tuple[str | None, ...]
"""Some columns of a row, as text. Bytes are in hex."""


class Logged(Struct, frozen=True):
    position: LogPosition | BinlogPosition | None
    """None if there is no slot, and this run may not make one."""
    range: Range | None
    """None if the log cannot say, so that the whole table must be compared."""
    reason: str
    to_advance: LogPosition | None = None
    """Where to move the slot once the load is committed."""


class Log(Protocol):
    """The module that follows one kind of server."""

    def prepare(self, connection: Connection, reading: Reading, sources: Mapping[str, DatabaseSettings]) -> None:
        """Before the snapshot is taken, so that the log overlaps it. Errors go to `Connection.failures`."""

    def read_log(self, extract: Extract, stored: Position, *, afresh: bool) -> Logged: ...


def log_of(url: str) -> Log:
    return cast(Log, import_module(_LOGS[kind_of(url) or ""]))


def locators(extract: Extract, logged: Collection[str] | None) -> Columns:
    """Of the columns that are `logged` for old rows too (None: all), those to look up: the key's, or else the best."""
    origin = extract.origin
    usable = [
        column
        for column in extract.present
        if (logged is None or origin.field(column.name).name in logged)
        and not extract.is_respelled(column)
        and extract.connection.literals(origin.field(column.name), column, []) is not None
    ]
    others = sorted(usable, key=lambda column: (not origin.has_index(column.name), not column.is_integer))
    return tuple(column for column in extract.key if column in usable) or tuple(others[:2])


def typed_values(extract: Extract, values: Iterable[Values], columns: Columns) -> str | None:
    """A table of `values` as `columns`. None if one does not fit."""
    session, listed = extract.session, sql.text(msgspec.json.encode(list(values)).decode())
    texts = session.scratch(f"SELECT unnest(CAST(CAST({listed} AS JSON) AS VARCHAR[][])) AS v").sql
    cells = (
        Cell(c.name, f"unhex(v[{i}])", type="BLOB") if c.type == "BLOB" else Cell(c.name, f"v[{i}]")
        for i, c in enumerate(columns, 1)
    )
    casts = {column.name: as_type(cell, column.type) for column, cell in zip(columns, cells, strict=True)}
    if session.count(f"{texts} WHERE {' OR '.join(each.misfit for each in casts.values())}"):
        return None
    typed = ", ".join(f"{each.value} AS {sql.name(name)}" for name, each in casts.items())
    return session.scratch(f"SELECT {typed} FROM {texts}").sql
