"""A table in PostgreSQL. Rows travel as CSV, from the engine's COPY to the server's.

Each statement runs in a transaction, and nothing outlives that: no setting, lock, prepared statement or temporary
table. So a pool such as PgBouncer may hand the connection to another client in between.
"""

import hashlib
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from alir.core import sql
from alir.core.change import ZONED, Column
from alir.core.errors import AlirError
from alir.core.results import Publication
from alir.drivers.extras import need
from alir.drivers.urls import libpq_url
from alir.engine.session import Session
from alir.project.addresses import address, masked
from alir.publish.delivery import Delivery
from alir.publish.encoding import Encoding, as_text, is_nested
from alir.publish.tables import MARK, VERSIONS, Comparing, Held, definitions, send_to_table
from alir.publish.targets import TableTarget

_LONGEST_NAME = 63
_HASHED = 256
"""The index covers this many columns. The server cannot store the definition of one on many more."""
_TRY = 0.1
"""Seconds for one try at a lock that readers queue behind, and for the pause after it."""
_TIMESTAMP = "timestamp without time zone"
# Spelled as the server's format_type() does, so that equal types are equal text.
_TYPES = {
    **dict.fromkeys(("TINYINT", "UTINYINT", "SMALLINT"), "smallint"),
    **dict.fromkeys(("USMALLINT", "INTEGER"), "integer"),
    **dict.fromkeys(("UINTEGER", "BIGINT"), "bigint"),
    **dict.fromkeys(("UBIGINT", "HUGEINT", "UHUGEINT", "BIGNUM"), "numeric"),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), _TIMESTAMP),
    **{name: name.lower() for name in ("BOOLEAN", "DATE", "INTERVAL", "UUID", "JSON", "TIME WITH TIME ZONE", ZONED)},
    "FLOAT": "real",
    "DOUBLE": "double precision",
    "TIME": "time without time zone",
    "BLOB": "bytea",
    "VARCHAR": "text",
}
_IN_ARRAYS = ("smallint", "integer", "bigint", "numeric", "real", "double", "boolean", "uuid", "text")


class PostgresTarget(TableTarget):
    @property
    def label(self) -> str:
        return masked(self.settings.url)

    @property
    def place(self) -> object:
        return self.settings.url, self.table

    @property
    def server(self) -> object:
        return self.settings.url

    @property
    def likeness(self) -> object:
        return address(self.settings.url).database, self.table.rpartition(".")[2]

    def send(self, delivery: Delivery, wait: float) -> Publication:
        with _explained(wait), closing(_connect(self.settings.url)) as connection:
            return send_to_table(delivery, PostgresTable(delivery.session, connection, self.table, wait))

    @contextmanager
    def comparing(self, session: Session, temporary: str, wait: float) -> Iterator[Comparing]:
        with _explained(wait), closing(_connect(self.settings.url)) as connection:
            published = PostgresTable(session, connection, self.table, wait)
            with connection.transaction(force_rollback=True), published._settings():
                expected = PostgresTable(session, connection, f"pg_temp.{temporary}", wait)
                yield Comparing(published, expected, published._rows, '{}::text COLLATE "C"')


TARGET = PostgresTarget


def _connect(url: str) -> Any:
    psycopg = need("psycopg", "postgres")
    connection = psycopg.connect(
        libpq_url(url, named=False), autocommit=True, client_encoding="UTF8", prepare_threshold=None
    )
    # Whatever the database's default, a statement must see what was committed while it waited for a lock.
    connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
    return connection


@contextmanager
def _explained(wait: float) -> Iterator[None]:
    psycopg = need("psycopg", "postgres")
    try:
        yield
    except psycopg.errors.LockNotAvailable as error:
        raise AlirError(
            f"the table is locked, and still was after {wait:g} s. "
            "End the transaction that holds it, or wait longer with --wait."
        ) from error
    except psycopg.errors.DependentObjectsStillExist as error:
        raise AlirError(
            f"the model's columns changed, so its table must be made anew, but {error.diag.message_detail}. "
            "Drop that, run again and recreate it."
        ) from error
    except psycopg.errors.ProgramLimitExceeded as error:
        raise AlirError(
            f"{error.diag.message_primary}. Select fewer columns, or publish to a .parquet file."
        ) from error
    except psycopg.Error as error:
        raise AlirError(" ".join(str(error).split()).rstrip(".") + ".") from error


def published_tables(url: str) -> list[str]:
    """Named as a source's `table` would name them: with a schema only if the search path misses it."""
    with closing(_connect(url)) as connection:
        found = connection.execute(
            "SELECT CASE WHEN pg_table_is_visible(c.oid) THEN '' ELSE nspname || '.' END || relname "
            "FROM pg_constraint JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace n ON n.oid = relnamespace "
            "WHERE conname = %s",
            [MARK],
        )
        return [name for (name,) in found]


def _scalar_type(type_: str) -> str | None:
    decimal = type_.startswith("DECIMAL(") and type_.endswith(")")
    return type_.replace("DECIMAL", "numeric") if decimal else _TYPES.get(type_)


class PostgresTable:
    """Implements `PublishedTable`."""

    most_columns = 1600

    def __init__(self, session: Session, connection: Any, table: str, wait: float) -> None:
        self._session, self._connection, self._wait = session, connection, wait
        schema, _, self.table = table.rpartition(".")
        self._schema = schema or self._rows("SELECT current_schema()")[0][0] or "public"
        self.quoted, self._versions = self._in_schema(self.table), self._in_schema(VERSIONS)
        self._index = f"_alir_rows_{hashlib.sha256(self.table.encode()).hexdigest()[:16]}"

    def encoding(self, column: Column) -> Encoding:
        name, value, text = _whole(column.name), sql.name(column.name), as_text(self._session, column)
        if is_nested(self._session, column):
            item = _scalar_type(column.type.removesuffix("[]"))
            if item is None or not item.startswith(_IN_ARRAYS):
                return Encoding(name, "jsonb", text)
            quoted = """'"' || replace(replace(CAST(_alir_item AS VARCHAR), '\\', '\\\\'), '"', '\\"') || '"'"""
            items = f"list_transform({value}, lambda _alir_item: coalesce({quoted}, 'NULL'))"
            return Encoding(name, f"{item}[]", f"'{{' || array_to_string({items}, ',') || '}}'")
        type_ = _scalar_type(column.type) or "text"
        if column.type == "TIMESTAMP_NS":
            return Encoding(
                name, type_, text, f"NOT regexp_matches({text}, '\\.\\d{{7}}')", Encoding(name, "text", text)
            )
        if column.is_time:
            return Encoding(name, type_, rf"regexp_replace({text}, ' \(BC\)(.*)', '\1 BC')")
        return Encoding(name, type_, rf"'\x' || hex({value})" if type_ == "bytea" else text)

    def look(self) -> Held | None:
        with self._settings():
            return self._look()

    def _look(self) -> Held | None:
        found = self._rows(
            "SELECT to_regclass(%(t)s), to_regclass(%(v)s) IS NOT NULL AND EXISTS "
            "(SELECT FROM pg_constraint WHERE conrelid = to_regclass(%(t)s) AND conname = %(mark)s)",
            {"t": self.quoted, "v": self._versions, "mark": MARK},
        )
        exists, marked = found[0]
        if not exists:
            return None
        token = marked and self._rows(f"SELECT version FROM {self._versions} WHERE name = {self._text(self.table)}")
        if not token:
            return Held(ours=False)
        columns = self._rows(
            "SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute "
            "WHERE attrelid = to_regclass(%(t)s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
            {"t": self.quoted},
        )
        has_rows = bool(self._rows(f"SELECT 1 FROM ONLY {self.quoted} LIMIT 1"))
        return Held(True, token[0][0], tuple(Column(*column) for column in columns), has_rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._settings():
            # The server may still be committing for a run that was killed.
            self.execute(f"SELECT pg_advisory_xact_lock(hashtextextended({self._text(self.quoted)}, 0))")
            if not self._rows(f"SELECT 1 FROM pg_namespace WHERE nspname = {self._text(self._schema)}"):
                self.execute(f"CREATE SCHEMA {sql.name(self._schema)}")
            yield

    def execute(self, statement: str) -> int:
        return int(self._connection.execute(statement).rowcount)

    def clear(self, *, to_alter: bool) -> int:
        self._check_references()
        if to_alter:
            self._lock()
        return self.execute(f"DELETE FROM ONLY {self.quoted}")

    def index(self, encodings: Sequence[Encoding]) -> None:
        self.execute(f"DROP INDEX IF EXISTS {self._in_schema(self._index)}")
        self.execute(f"CREATE INDEX {self._index} ON {self.quoted} ({_hash(encodings[:_HASHED], '')})")
        # Without this, a database that replicates all its tables refuses deletes from one that has no key.
        self.execute(f"ALTER TABLE {self.quoted} REPLICA IDENTITY FULL")
        self.execute(f"ANALYZE {self.quoted}")

    def insert(self, relation: str, encodings: Sequence[Encoding]) -> None:
        self._copy(self.quoted, relation, [encoding.value for encoding in encodings])

    def delete(self, relation: str, encodings: Sequence[Encoding]) -> int:
        self._check_references()
        self.execute(f"CREATE TEMP TABLE _alir_gone ({', '.join(definitions(encodings))}) ON COMMIT DROP")
        self._copy("pg_temp._alir_gone", relation, [encoding.value for encoding in encodings])
        # The index is used only with the columns that it was made with, and release 0.1 took them all.
        ((indexed,),) = self._rows(
            "SELECT count(*) FROM pg_depend WHERE classid = 'pg_class'::regclass "
            "AND objid = to_regclass(%(i)s) AND refobjsubid > 0",
            {"i": self._in_schema(self._index)},
        )
        hashed = encodings[: indexed or _HASHED]
        # As text, NULL equals NULL and '1 month' differs from '30 days'.
        gone = (
            f"SELECT {_hash(hashed, 'g')} AS hash, {_row(encodings, 'g')}::text AS text, count(*) AS copies "
            "FROM pg_temp._alir_gone g GROUP BY 1, 2"
        )
        same = f"{_hash(hashed, 't')} = g.hash AND {_row(encodings, 't')}::text = g.text"
        self.execute("SET LOCAL enable_seqscan = off; SET LOCAL jit = off")
        return self.execute(
            f"DELETE FROM ONLY {self.quoted} WHERE ctid = ANY (ARRAY(SELECT found.ctid FROM ({gone}) g, "
            f"LATERAL (SELECT t.ctid FROM ONLY {self.quoted} t WHERE {same} LIMIT g.copies) found))"
        )

    def stamp(self, token: str) -> None:
        if not self._rows(f"SELECT to_regclass({self._text(self._versions)})")[0][0]:
            self.execute(
                f"CREATE TABLE {self._versions} "
                "(name text PRIMARY KEY, version text NOT NULL, published_at timestamptz NOT NULL)"
            )
        self.execute(
            f"INSERT INTO {self._versions} VALUES ({self._text(self.table)}, {self._text(token)}, now()) "
            "ON CONFLICT (name) DO UPDATE SET version = excluded.version, published_at = excluded.published_at"
        )

    @contextmanager
    def _settings(self) -> Iterator[None]:
        with self._connection.transaction():
            self._limit_wait(self._wait)
            self.execute(
                "SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL IntervalStyle = postgres; "
                "SET LOCAL extra_float_digits = 3; SET LOCAL array_nulls = on;"
                "SELECT set_config('application_name', 'alir', true) WHERE current_setting('application_name') = ''"
            )
            yield

    def _limit_wait(self, seconds: float) -> None:
        self.execute(f"SET LOCAL lock_timeout = {min(max(round(seconds * 1000), 1), 2**31 - 1)}")

    def _lock(self) -> None:
        """Take the table for a change of columns, in short tries: while a try waits, so does every new reader."""
        from psycopg.errors import LockNotAvailable

        deadline = time.monotonic() + self._wait
        self._limit_wait(_TRY)
        while True:
            try:
                with self._connection.transaction():
                    self.execute(f"LOCK TABLE ONLY {self.quoted}")
                return self._limit_wait(self._wait)
            except LockNotAvailable:
                if time.monotonic() >= deadline:
                    raise
            time.sleep(_TRY)

    def _check_references(self) -> None:
        """An update is a delete and an insert, and a foreign key could pass the delete on to the user's own rows."""
        found = self._rows(
            "SELECT conname::text, conrelid::regclass::text FROM pg_constraint "
            "WHERE confrelid = to_regclass(%(t)s) AND confdeltype IN ('c', 'n', 'd')",
            {"t": self.quoted},
        )
        if found:
            raise AlirError(
                f'deleting its old rows would change the table {found[0][1]}, through the foreign key "{found[0][0]}". '
                "Drop that key, or make it ON DELETE NO ACTION DEFERRABLE INITIALLY DEFERRED."
            )

    def _copy(self, table: str, relation: str, values: Sequence[str]) -> None:
        with tempfile.TemporaryDirectory(prefix="alir-") as folder:
            path = Path(folder) / "rows.csv"
            self._session.execute(
                f"COPY (SELECT {', '.join(values)} FROM {relation}) TO {sql.text(str(path))} "
                "(FORMAT csv, HEADER false, FORCE_QUOTE *)"
            )
            with (
                path.open("rb") as file,
                self._connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv)") as copy,
            ):
                while block := file.read(1 << 20):
                    copy.write(block)

    def _rows(self, query: str, parameters: dict[str, str] | None = None) -> list[tuple[Any, ...]]:
        return list(self._connection.execute(query, parameters).fetchall())

    def _text(self, value: str) -> str:
        from psycopg.sql import quote

        return quote(value, self._connection)

    def _in_schema(self, name: str) -> str:
        return f"{sql.name(_whole(self._schema))}.{sql.name(_whole(name))}"


def _whole(name: str) -> str:
    if len(name.encode()) > _LONGEST_NAME:
        raise AlirError(f'PostgreSQL would cut the name "{name}" to {_LONGEST_NAME} bytes. Choose a shorter one.')
    return name


def _row(encodings: Sequence[Encoding], alias: str) -> str:
    """The type json has no equality, and so no hash."""
    return f"ROW({', '.join(sql.names([e.name], alias) + ('::text' if e.type == 'json' else '') for e in encodings)})"


def _hash(encodings: Sequence[Encoding], alias: str) -> str:
    return f"hash_record_extended({_row(encodings, alias)}, 0)"
