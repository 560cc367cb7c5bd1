"""What a database holds, for proposing sources."""

from contextlib import closing, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from alir.core.change import Columns
from alir.core.errors import SourceError
from alir.drivers.urls import kind_of
from alir.engine.session import Session
from alir.sources.database.connect import connection_class
from alir.sources.database.connection import Connection, TableName
from alir.sources.database.wire import arrived
from alir.values.columns import guess_columns

_SAMPLE = 200
_WAIT = 10.0


class TableSummary(Struct, frozen=True):
    name: str
    """What goes into the setting `table`."""
    columns: Columns
    key: tuple[str, ...]
    indexed: tuple[str, ...]
    """The first column of each index."""
    rows: int | None
    """Rough on a server, and None for a view."""
    logged: bool = False
    """Its changes can be followed in a log, with nothing to set up on the server."""


def summarize(session: Session, url: str, root: Path, kind: type[Connection] | None = None) -> list[TableSummary]:
    """The tables and views that can be read. Types that the catalog leaves open are guessed from a sample."""
    found = []
    with closing((kind or connection_class(url))(session, url, _WAIT, root)) as connection:
        with connection.explained():
            tables = connection.tables()
        logged = _logged(connection, tables) if kind_of(url) == "mysql" else []
        for table in (table for table in tables if table.listed):
            with suppress(SourceError), connection.explained():
                found.append(replace(_summary(connection, table), logged=table in logged))
    return found


def _logged(connection: Connection, tables: list[TableName]) -> list[TableName]:
    from alir.sources.database.mysql.binlog import Binlog
    from alir.sources.database.mysql.connection import LOGGED_ENGINES, MysqlConnection

    assert isinstance(connection, MysqlConnection)
    with suppress(SourceError), connection.explained():
        if not Binlog(connection).filters:
            return [table for table in tables if table.listed and connection.engine(table) in LOGGED_ENGINES]
    return []


def _summary(connection: Connection, table: TableName) -> TableSummary:
    origin = connection.describe_table(table)
    wires = [connection.wire(field, origin, None) for field in origin.fields]
    with connection.stream(wires, [f"{origin.sql} LIMIT {_SAMPLE}"]) as relation:
        sample = connection.session.scratch(f"SELECT * FROM {relation}")
    columns = guess_columns(connection.session, sample.sql, arrived(wires))
    return TableSummary(str(table), columns, origin.key, origin.indexed or (), connection.estimate(table, origin))
