"""MySQL and MariaDB.

Only a single connection can hold one snapshot across tables, which rules out the drivers that open their own.
The server writes each row as one JSON array, so that Python passes it on whole and the engine takes it apart.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from alir.core.change import Column
from alir.core.errors import SourceError
from alir.drivers.adbc import DriverError
from alir.drivers.batches import pulled
from alir.drivers.urls import CONNECT_SECONDS, address, need
from alir.engine.session import Session
from alir.project.database_settings import DatabaseSettings
from alir.project.validation import nearest
from alir.sources.database.advice import server_failure
from alir.sources.database.connection import Bound, Connection, Origin, SourceColumn, TableName
from alir.sources.database.mysql.types import digest, field_type, wire
from alir.sources.database.wire import Wire

LOGGED_ENGINES = ("INNODB", "MYISAM", "ARIA", "ROCKSDB")

_BATCH = 8192
_CUT_SHORT = {
    1260: "group_concat_max_len",
    1301: "max_allowed_packet",
    1931: "max_recursive_iterations, or LIMIT ROWS EXAMINED",
}
# Each could hide or change rows, if the server or `init_connect` sets it.
_SESSION = (
    f"time_zone = '+00:00', sql_select_limit = {2**64 - 1}, sql_auto_is_null = 0, group_concat_max_len = {2**30}, "
    "sql_quote_show_create = 1, net_write_timeout = 3600"  # The server waits while the engine works on a batch.
)
_SYNTAX = ("ANSI_QUOTES", "HIGH_NOT_PRECEDENCE", "IGNORE_SPACE", "NO_BACKSLASH_ESCAPES", "PIPES_AS_CONCAT")
"""The parts of sql_mode that a user's query may be written for. Others can change the values that are read."""
_FLAG = {"true": True, "1": True, "false": False, "0": False}
_URL_OPTIONS: dict[str, Callable[[str], object]] = {
    "unix_socket": str,
    "connect_timeout": int,
    "ssl_ca": str,
    "ssl_cert": str,
    "ssl_key": str,
    "ssl_verify_cert": _FLAG.__getitem__,
    "ssl_verify_identity": _FLAG.__getitem__,
    "ssl_disabled": _FLAG.__getitem__,
}


class MysqlConnection(Connection):
    checksum = "sha256"

    def __init__(self, session: Session, url: str, wait: float, root: Path) -> None:
        super().__init__(session, url, wait, root)
        self._pymysql, at = need("pymysql", "mysql"), address(url)
        self._place, self._null_zero_dates, self._login = str(at), False, _login(url, root)
        self.log: object = None
        """What following the binary log found out before the snapshot."""
        try:
            self._client = self.another()
            self.is_mariadb = "MariaDB" in self._client.get_server_info()
            modes = self.rows("SELECT @@sql_mode LIMIT 1")[0][0].split(",")
            self._syntax = ",".join(mode for mode in _SYNTAX if mode in modes)
            present = ", system_versioning_asof = DEFAULT" if self.is_mariadb else ""
            self._execute(f"SET {_SESSION}, sql_mode = '{self._syntax}'{present}")
        except DriverError as error:
            raise self.explain_failure(str(error)) from None

    def another(self, *, by_name: bool = False) -> Any:
        """A connection of the driver's own. `by_name`: its rows are dictionaries."""
        rows = self._pymysql.cursors.DictCursor if by_name else self._pymysql.cursors.Cursor
        with self._translated():
            return self._pymysql.connect(**self._login, charset="utf8mb4", autocommit=True, cursorclass=rows)

    def begin(self, sources: Mapping[str, DatabaseSettings]) -> None:
        self._execute(f"SET lock_wait_timeout = {int(min(max(self.wait, 1), 31536000))}")
        self._execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        self._execute("START TRANSACTION READ ONLY")
        # The first row that is read starts the snapshot. Locked before that, no table is swapped for one it cannot see.
        for name, settings in sources.items():
            try:
                with self.explained():
                    self._execute(f"SELECT 1 FROM {self.relation(settings.table or name, settings.query)} LIMIT 0")
            except SourceError as error:
                self.failures[name] = error
                if "deadlock" in str(error).lower():  # That has ended the transaction.
                    self._execute("START TRANSACTION READ ONLY")

    def meaning(self, table: str, query: str | None) -> dict[str, str]:
        return {"sql_mode": self._syntax} if query else {}

    @contextmanager
    def turn(self, settings: DatabaseSettings) -> Iterator[None]:
        self._null_zero_dates = settings.zero_dates == "null"
        if not (seconds := settings.timeout_seconds):
            yield
            return
        name = "max_statement_time" if self.is_mariadb else "max_execution_time"
        value = seconds if self.is_mariadb else int(seconds * 1000)
        self._execute(f"SET {name} = {value}")
        try:
            yield
        finally:
            with suppress(DriverError):
                self._execute(f"SET {name} = DEFAULT")

    def close(self) -> None:
        with suppress(self._pymysql.Error):
            self._client.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (self._pymysql.Error, OSError) as error:
            raise DriverError(str(error.args[-1] if error.args else "") or "the connection is closed") from error

    def _execute(self, statement: str) -> Any:
        with self._translated():
            cursor = self._client.cursor()
            cursor.execute(statement)
            return cursor

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        cursor = self._execute(query)
        self._check_whole(cursor)
        return list(cursor.fetchall())

    def explain_failure(self, message: str) -> SourceError:
        return server_failure(f"MySQL at {self._place}", message)

    def name(self, identifier: str) -> str:
        return "`" + identifier.replace("`", "``") + "`"

    def text(self, value: str) -> str:
        return str(self._client.escape(value))

    def tables(self) -> list[TableName]:
        found = self.rows(
            "SELECT table_schema, table_name, BINARY table_schema <=> BINARY database(), database() IS NULL "
            "FROM information_schema.tables WHERE table_schema NOT IN "
            "('information_schema', 'mysql', 'performance_schema', 'sys') ORDER BY 1, 2"
        )
        return [TableName(schema, name, bool(here), bool(here or nowhere)) for schema, name, here, nowhere in found]

    def describe_table(self, table: TableName) -> Origin:
        relation = self.qualified(table)
        declared = {row[0]: row[1] for row in self.rows(f"SHOW COLUMNS FROM {relation}")}
        fields = self._fields(f"SELECT {', '.join(map(self.name, declared))} FROM {relation}")
        fields = tuple(replace(f, native="uuid", type="UUID") if declared[f.name] == "uuid" else f for f in fields)
        if not (engine := self.engine(table)):
            return Origin(relation, tuple(replace(field, required=False) for field in fields))
        indexes = sorted(self.rows(f"SHOW INDEX FROM {relation}"), key=lambda row: row[3])
        key = tuple(row[4] for row in indexes if row[2] == "PRIMARY")
        indexed = tuple(row[4] for row in indexes if row[3] == 1 and row[4])
        return Origin(relation, fields, key, indexed, engine not in ("MRG_MYISAM", "FEDERATED", "SPIDER"))

    def describe_query(self, relation: str) -> Origin:
        return Origin(relation, tuple(replace(f, required=False) for f in self._fields(f"SELECT * FROM {relation}")))

    def _fields(self, query: str) -> tuple[SourceColumn, ...]:
        # The DB-API description leaves out the flags and the character set, which tell unsigned and binary types.
        described = self._execute(f"{query} LIMIT 0")._result.fields
        return tuple(
            SourceColumn(f.name, self.name(f.name), *field_type(f), required=bool(f.flags & 1)) for f in described
        )

    def engine(self, table: TableName) -> str:
        """Empty for a view."""
        return str(self.catalog(table, "engine") or "").upper()

    def catalog(self, table: TableName, column: str) -> Any:
        named = f"table_schema = {self.text(table.schema)} AND table_name = {self.text(table.name)}"
        return self.rows(f"SELECT {column} FROM information_schema.tables WHERE {named}")[0][0]

    def estimate(self, table: TableName, origin: Origin) -> int | None:
        return None if origin.indexed is None else int(self.catalog(table, "table_rows") or 0)

    def wire(self, field: SourceColumn, origin: Origin, expected: str | None) -> Wire:
        return wire(field, self._null_zero_dates)

    @contextmanager
    def stream(self, wires: Sequence[Wire], sources: Sequence[str]) -> Iterator[str]:
        import pyarrow

        schema = pyarrow.schema([("packed", pyarrow.string())])
        slots = [slot for wire in wires for slot in wire.slots]

        def batches() -> Iterator[object]:
            # Each source has a statement of its own: a UNION could pass through a temporary table.
            for source in sources:
                with self._translated():
                    cursor.execute(f"SELECT JSON_ARRAY({', '.join(slots)}) FROM {source}")
                    while rows := cursor.fetchmany(_BATCH):
                        packed = pyarrow.array([row[0] for row in rows], pyarrow.string())
                        if packed.null_count:
                            raise DriverError("a row is larger than the server's max_allowed_packet")
                        yield pyarrow.record_batch([packed], schema=schema)
                self._check_whole(cursor)

        cursor = self._client.cursor(self._pymysql.cursors.SSCursor)
        listed = ", ".join(f"v[{index + 1}] AS s{index}" for index in range(len(slots)))
        try:
            with pulled(schema, batches()) as stream, self.session.arrow(stream) as view:
                yield f"(SELECT {listed} FROM (SELECT from_json_strict(packed, '[\"VARCHAR\"]') AS v FROM {view}))"
        except KeyboardInterrupt:
            self.close()
            raise
        finally:
            self._finish(cursor)

    def _check_whole(self, cursor: Any) -> None:
        """The server only warns when one of its limits has cut a value or a result."""
        for _, code, message in self._execute("SHOW WARNINGS").fetchall() if cursor.warning_count else ():
            if code in _CUT_SHORT:
                raise DriverError(f"the result was cut short by the server's {_CUT_SHORT[code]} ({message})")

    def _finish(self, cursor: Any) -> None:
        """Read what is left of a result. After a failure the driver would try that for ever, even when collected."""
        result = self._client._result
        with suppress(self._pymysql.Error, OSError):
            if self._client.open:
                cursor.close()
        if result:
            result.unbuffered_active = False

    def as_bytes(self, field: SourceColumn) -> str | None:
        return f"CAST(CONVERT({field.sql} USING utf8mb4) AS BINARY)"

    def at_least(self, field: SourceColumn, bound: Bound) -> list[str]:
        """Dates with a zero year sort first. They load as NULL or not at all, and either way are in every range."""
        conditions = super().at_least(field, bound)
        is_time = Column(field.name, field.type or "").is_time
        return [*conditions, f"{field.sql} < '0001-01-01'"] if is_time else conditions

    def literals(self, field: SourceColumn, column: Column, values: Sequence[str]) -> list[str] | None:
        if column.type == field.type == "BLOB":  # The engine writes some bytes as \xAB.
            return [f"x'{value.encode().decode('unicode_escape').encode('latin-1').hex()}'" for value in values]
        return None if column.is_time and self._null_zero_dates else super().literals(field, column, values)

    def keeps_apart(self, field: SourceColumn, column: Column) -> bool:
        return not (column.is_time and self._null_zero_dates) and super().keeps_apart(field, column)

    def digest(self, field: SourceColumn) -> str:
        return digest(field, self._null_zero_dates)

    def hashed(self, parts: Sequence[str], sized: Sequence[bool]) -> str:
        texts = (f"CONCAT(CHAR_LENGTH({p}), ':', {p})" if size else p for p, size in zip(parts, sized, strict=True))
        joined = ", ".join(f"COALESCE({text}, '')" for text in texts)
        return f"CAST(CONV(LEFT(SHA2(CONCAT_WS(',', {joined}), 256), 15), 16, 10) AS SIGNED)"

    def quotient(self, value: str, divisor: int) -> str:
        return f"{value} DIV {divisor}"


def _login(url: str, root: Path) -> dict[str, Any]:
    at = address(url)
    host, _, port = at.host.rpartition(":") if at.host.rpartition(":")[2].isdigit() else (at.host, "", "3306")
    arguments: dict[str, Any] = {
        "host": host.strip("[]") or "localhost",
        "port": int(port),
        "user": at.user or None,
        "password": (at.password or "").encode(),
        "database": at.database or None,
        "connect_timeout": CONNECT_SECONDS,
    }
    for name, value in at.options.items():
        if name == "charset":  # Often copied from another tool's URL; any other than utf8mb4 could lose text.
            continue
        if name not in _URL_OPTIONS:
            raise SourceError(f'url has the unknown option "{name}". {nearest(name, _URL_OPTIONS)}')
        try:
            arguments[name] = _URL_OPTIONS[name](value)
        except (KeyError, ValueError):
            raise SourceError(f'url gives {name} the value "{value}". Use a number, or true or false.') from None
    for name in ("ssl_ca", "ssl_cert", "ssl_key"):
        if name in arguments and not Path(arguments[name]).is_file():
            arguments[name] = str(root / Path(arguments[name]).expanduser())
            if not Path(arguments[name]).is_file():
                raise SourceError(f"url gives {name} the file {arguments[name]}, which does not exist. Correct it.")
    # Left to itself, the driver takes any certificate unless it is told twice.
    if "ssl_ca" in arguments:
        arguments.setdefault("ssl_verify_cert", True)
    elif arguments.get("ssl_verify_identity"):
        raise SourceError("ssl_verify_identity needs ssl_ca. Add the file of the server's authority to url.")
    return arguments
