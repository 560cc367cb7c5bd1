"""A connection to PostgreSQL 13 or later."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from alir.core import sql
from alir.core.change import ZONED, Column
from alir.core.errors import SourceError
from alir.drivers.adbc import Adbc, DriverError
from alir.drivers.urls import address, libpq_url, need
from alir.engine.session import Session
from alir.project.database_settings import DatabaseSettings
from alir.sources.database.advice import server_failure
from alir.sources.database.connection import Bound, Connection, Origin, SourceColumn, TableName
from alir.sources.database.postgres import catalog, types
from alir.sources.database.postgres.snapshot import Snapshot
from alir.sources.database.wire import Wire, select

_OPTIONS = {"adbc.postgresql.batch_size_hint_bytes": str(2 << 20)}


class PostgresConnection(Connection):
    """Until `begin`, each statement has a transaction of its own.

    No statement runs outside one, and no setting outlives one, so a pool may pass the connection on in between.
    """

    checksum: str | None = "md5"

    def __init__(self, session: Session, url: str, wait: float, root: Path) -> None:
        super().__init__(session, url, wait, root)
        self.place = self._label = str(address(url))
        self.snapshot: Snapshot | None = None
        self._open: set[str] = set()
        self._is_standby = self._unsettled = False
        self._next_id = 0
        self._log_end: int | None = None
        self._in_transaction = self._obeys_policies = False
        self._name = address(url).options.get("application_name", "alir")
        driver = need("adbc_driver_postgresql", "postgres")
        try:
            self._adbc = Adbc(driver, libpq_url(url, named=False), _OPTIONS)
            knows_types = self.rows("SELECT 1") == [(1,)]
        except DriverError as error:
            raise self.explain_failure(str(error)) from None
        if not knows_types:
            self.close()
            raise SourceError(
                f"PostgreSQL at {self._label} has quote_all_identifiers on, under which the driver knows no type.\n"
                "  Turn it off for the user in url: ALTER ROLE CURRENT_USER SET quote_all_identifiers = off;"
            )

    @property
    def settings(self) -> dict[str, str]:
        """For every transaction that reads rows."""
        return {
            "application_name": self._name,
            "row_security": "on" if self._obeys_policies else "off",  # When off, a policy is an error.
            "gin_fuzzy_search_limit": "0",
            "transform_null_equals": "off",
            "array_nulls": "on",
            "IntervalStyle": "postgres",
            "bytea_output": "hex",
            "TimeZone": self.session.timezone,
            "DateStyle": "ISO",
            "extra_float_digits": "3",
            "standard_conforming_strings": "on",
            "synchronize_seqscans": "off",
            "jit": "off",
            "idle_in_transaction_session_timeout": "0",
            "lock_timeout": milliseconds(self.wait),
        }

    def _start(self, mode: str) -> None:
        """SET, unlike a query, does not yet take the snapshot."""
        self._in_transaction = True
        settings = (f"SET LOCAL {name} = {self.text(value)}" for name, value in self.settings.items())
        self._adbc.execute("; ".join([f"BEGIN ISOLATION LEVEL {mode}", *settings]))

    def _end(self) -> None:
        self._in_transaction = False
        with suppress(DriverError):
            self._adbc.execute("ROLLBACK")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Joins the one that is open, if any."""
        if self._in_transaction:
            yield
            return
        try:
            self._start("READ COMMITTED")
            yield
            self._adbc.execute("COMMIT")
            self._in_transaction = False
        finally:
            if self._in_transaction:
                self._end()

    def _start_locked(self, sources: Mapping[str, DatabaseSettings]) -> None:
        """Lock the tables before the snapshot: to an older one, a table that is truncated or rewritten looks empty.

        It waits for one source at a time, and with no other lock held, or it could deadlock a migration.
        """
        deadline, mode = time.monotonic() + self.wait, "REPEATABLE READ READ ONLY"
        while True:
            tables = {table for name, settings in sources.items() for table in self._tables_of(name, settings)}
            self._start(mode)
            try:
                if tables:
                    self.execute(f"LOCK {', '.join(sorted(tables))} IN ACCESS SHARE MODE NOWAIT")
                return
            except DriverError as error:
                self._end()
                if "55P03" not in str(error) or time.monotonic() > deadline:
                    self._start(mode)  # `turn` notices a table that is rewritten from here on.
                    return

    def _tables_of(self, name: str, settings: DatabaseSettings) -> list[str]:
        """Those that the source reads and this user may lock, once nobody else has locked them."""
        if name in self.failures:
            return []
        try:
            with self.explained(), self.transaction():
                relation = self.relation(settings.table or name, settings.query)
                self.execute("SET TRANSACTION READ ONLY; SET LOCAL row_security = on")
                self.execute(f"SELECT FROM {relation} LIMIT 0")
                return [table for (table,) in self.rows(catalog.LOCKABLE)]
        except SourceError as error:
            self.failures[name] = error
            return []

    def begin(self, sources: Mapping[str, DatabaseSettings]) -> None:
        """Also note the transactions that the snapshot cannot see."""
        before = self.rows(f"{catalog.OPEN} UNION ALL SELECT pg_snapshot_xmax(pg_current_snapshot())::text")
        self._start_locked(sources)
        snapshot, self._is_standby = self.rows("SELECT pg_current_snapshot()::text, pg_is_in_recovery()")[0]
        self.snapshot, self._log_end = Snapshot.parse(snapshot), None
        # The last arm shows, unlike a snapshot in here, whether any transaction has been given an id since.
        after = self.rows(
            f"{catalog.OPEN} UNION ALL SELECT age({self.text(str(self.snapshot.first_unseen % 2**32))}::xid)::text"
        )
        self._open = {name for (name,) in (*before[:-1], *after[:-1])}
        # A transaction may have begun after the first listing and ended before the second.
        self._next_id = self.snapshot.first_unseen + max(int(after[-1][0]), 0)
        self._unsettled = int(before[-1][0]) != self._next_id

    def log_end(self) -> int:
        """A place in the log that is on disk, and after every commit that the snapshot sees.

        Without synchronous_commit, a commit is seen first, and reaches the disk within three of the writer's delays.
        """
        if self._log_end is None:
            written, delay = self.rows(catalog.LOG_WRITTEN)[0]
            deadline = time.monotonic() + 3 * delay / 1000
            while (flushed := self.rows(catalog.LOG_FLUSHED)[0][0]) < written and time.monotonic() < deadline:
                time.sleep(0.02)
            self._log_end = int(flushed)
        return self._log_end

    def unfinished(self, earlier: set[str]) -> tuple[set[str], set[str]]:
        snapshot, open_ = self.snapshot, set(self._open)
        assert snapshot
        if self._is_standby:  # The primary's transactions show only as a range of ids.
            waiting = {name for name in earlier if name.startswith("ids below ")}
            still = {name for name in waiting if snapshot.first_open < int(name.split()[-1])}
            return still, {f"ids below {self._next_id}"} - still if snapshot.first_open < self._next_id else set()
        # A transaction that has been prepared since goes by another name.
        prepared = any(name.startswith("prepared ") for name in open_)
        new = open_ - earlier
        return earlier if prepared else earlier & open_, new or ({"a brief one"} if self._unsettled else set())

    @contextmanager
    def turn(self, settings: DatabaseSettings) -> Iterator[None]:
        self.execute("SAVEPOINT source")
        try:
            if settings.timeout_seconds:
                self.execute(f"SET LOCAL statement_timeout = {milliseconds(settings.timeout_seconds)}")
            if settings.row_security:
                self._obey_policies()
            yield
            for (table,) in self.rows(catalog.REWRITTEN):
                raise DriverError(f"{table} was rewritten after the read had begun")
        finally:
            self._obeys_policies = False
            with suppress(DriverError):
                self.execute("ROLLBACK TO source")

    def _obey_policies(self) -> None:
        self._obeys_policies = True
        self.execute("SET LOCAL row_security = on")

    def meaning(self, table: str, query: str | None) -> dict[str, str]:
        if query is None:
            return {f'search_path, for "{table}"': self.find(table).schema}
        words = set(re.findall(r'(?<![.\w"])"?(\w+)', query.lower()))
        return {
            f'search_path, for "{t.name}"': t.schema for t in self.tables() if t.at_hand and t.name.lower() in words
        }

    def close(self) -> None:
        if self._in_transaction:  # A pool would otherwise have to close its own connection too.
            self._end()
        self._adbc.close()

    def execute(self, *statements: str) -> None:
        with self.transaction():
            self._adbc.execute(*statements)

    @contextmanager
    def query(self, query: str) -> Iterator[str]:
        with self.transaction(), self._adbc.stream(query) as stream, self.session.arrow(stream) as view:
            yield view

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self.query(query) as view:
            return self.session.rows(f"SELECT * FROM {view}")

    def explain_failure(self, message: str) -> SourceError:
        problem = re.sub(
            r"^[A-Z_]+: |\[libpq\] |Failed to [\w ]+: |ERROR: +|\s*(Query was|LINE \d+):.*",
            "",
            message,
            flags=re.DOTALL,
        )
        return server_failure(f"PostgreSQL at {self._label}", problem)

    def text(self, value: str) -> str:
        quoted = value.replace("\\", "\\\\").replace("'", "''")
        return f"E'{quoted}'" if "\\" in value else f"'{quoted}'"

    def utc(self, time: str) -> str:
        return self.text(f"{time}+00")

    def tables(self) -> list[TableName]:
        found = self.rows(
            "SELECT nspname::text, relname::text, pg_table_is_visible(c.oid), relispartition "
            "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p', 'v', 'm', 'f') "
            "AND nspname !~ '^pg_' AND nspname <> 'information_schema' ORDER BY 1, 2"
        )
        return [TableName(schema, name, bool(visible), not is_part) for schema, name, visible, is_part in found]

    def oid(self, origin: Origin) -> str:
        return f"{self.text(origin.sql)}::regclass"

    def describe_table(self, table: TableName) -> Origin:
        relation = self.qualified(table)
        oid = f"{self.text(relation)}::regclass"
        fields = self._fields(
            "SELECT attnum::int, attname::text, atttypid, atttypmod, attnotnull FROM pg_attribute "
            f"WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped"
        )
        indexes = f"FROM pg_index JOIN pg_attribute ON attrelid = indrelid WHERE indrelid = {oid} AND indisvalid"
        kind, has_heirs, has_policies, key, indexed = self.rows(
            f"SELECT relkind::text, EXISTS (SELECT FROM pg_inherits WHERE inhparent = oid), row_security_active(oid), "
            f"ARRAY(SELECT attname::text {indexes} AND indisprimary AND "
            "attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]) ORDER BY array_position(indkey::int2[], attnum)), "
            f"ARRAY(SELECT attname::text {indexes} AND attnum = indkey[0] AND indpred IS NULL) "
            f"FROM pg_class WHERE oid = {oid}"
        )[0]
        if has_policies and self.snapshot and self.rows(catalog.HIDE_NOTHING.format(oid=oid))[0][0]:
            self._obey_policies()
        stored = tuple(indexed) if kind in "rpm" else None
        return Origin(relation, fields, tuple(key), stored, key_is_unique=not (kind == "r" and has_heirs))

    def describe_query(self, relation: str) -> Origin:
        with self.query(f"SELECT * FROM {relation} LIMIT 0") as view:
            names = [column.name for column in self.session.columns(f"SELECT * FROM {view}")]
            self.session.rows(f"SELECT 1 FROM {view}")
        # The right side of an outer join gives a row of NULLs that have the query's types.
        described = (f"({i}, {self.text(n)}, pg_typeof({sql.name(n)})::oid, -1, false)" for i, n in enumerate(names))
        given = (
            f"SELECT v.* FROM (SELECT) one LEFT JOIN (SELECT * FROM {relation} LIMIT 0) q ON true, "
            f"LATERAL (VALUES {', '.join(described)}) v"
        )
        return Origin(relation, self._fields(given))

    def _fields(self, given: str) -> tuple[SourceColumn, ...]:
        fields = []
        for name, base, modifier, is_array, required in self.rows(catalog.TYPES.replace("{given}", given)):
            native = types.native_name(base, modifier, is_array)
            fields.append(SourceColumn(name, sql.name(name), native, types.engine_type(native), required))
        return tuple(fields)

    def estimate(self, table: TableName, origin: Origin) -> int | None:
        if origin.indexed is None:
            return None
        rows = self.rows(f"SELECT reltuples::int8 FROM pg_class WHERE oid = {self.oid(origin)}")[0][0]
        return int(rows if rows > 0 else self.rows(f"SELECT count(*) FROM {origin.sql}")[0][0])

    def wire(self, field: SourceColumn, origin: Origin, expected: str | None) -> Wire:
        return types.wire(field, expected)

    @contextmanager
    def stream(self, wires: Sequence[Wire], sources: Sequence[str]) -> Iterator[str]:
        with self.query(" UNION ALL ".join(f"(SELECT {select(wires)} FROM {source})" for source in sources)) as view:
            yield view

    def as_bytes(self, field: SourceColumn) -> str | None:
        return f'{types.digest(field)} COLLATE "C"'

    def at_least(self, field: SourceColumn, bound: Bound) -> list[str]:
        return super().at_least(
            replace(field, sql=f"{field.sql}::numeric") if field.native == "money" else field, bound
        )

    def literals(self, field: SourceColumn, column: Column, values: Sequence[str]) -> list[str] | None:
        if field.native == "money" or (column.type == "VARCHAR" and field.native not in types.TEXT):
            return None
        if column.type == field.type and column.type in (ZONED, "BOOLEAN"):
            return None if any("BC" in value for value in values) else [self.text(value) for value in values]
        return super().literals(field, column, values)

    def keeps_apart(self, field: SourceColumn, column: Column) -> bool:
        return field.native.startswith("numeric") or super().keeps_apart(field, column)

    def folding(self, origin: Origin, field: SourceColumn) -> str | None:
        return super().folding(origin, field) if field.native in ("text", "varchar", "user citext") else None

    def create_index(self, origin: Origin, column: str) -> str:
        return f"CREATE INDEX CONCURRENTLY ON {origin.sql} ({origin.field(column).sql})"

    def digest(self, field: SourceColumn) -> str:
        return types.digest(field)

    def hashed(self, parts: Sequence[str], sized: Sequence[bool]) -> str:
        texts = (f"length({part}) || ':' || {part}" if size else part for part, size in zip(parts, sized, strict=True))
        joined = " || ',' || ".join(f"coalesce({text}, '')" for text in texts)
        return f"('x' || left(md5({joined}), 15))::bit(60)::int8"


def milliseconds(seconds: float) -> str:
    """For a time-out, where 0 would mean none."""
    return str(int(min(max(seconds * 1000, 1), 2**31 - 1)))
