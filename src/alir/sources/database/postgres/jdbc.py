"""PostgreSQL for Spark. The driver holds a snapshot open, and each executor reads its part of the rows in that one."""

import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import pairwise
from typing import Any, TypeAlias
from urllib.parse import quote

from alir.change import Column
from alir.drivers.urls import CONNECT_SECONDS, address
from alir.engines.spark.session import SparkSession
from alir.engines.spark.tables import schema_of
from alir.errors import EngineError, SourceError
from alir.project.database_settings import DatabaseSettings
from alir.sources.coercion.casts import Raw
from alir.sources.database.link import Field, Origin, Wire, select, server_failure
from alir.sources.database.postgres.link import PostgresLink, milliseconds
from alir.sources.protocol import Reading
from alir.sources.schema import fold

_WORTH_SPLITTING = 10_000
_AS_TEXT = ("date", "timestamp", "timestamptz", "interval")
"""JDBC reads these through the JVM's zone and calendar, or not at all."""
_SPLITS = ("int2", "int4", "int8", "date", "timestamp", "timestamptz")
_PASSED_ON = ("sslmode", "sslcert", "sslkey", "sslrootcert", "sslpassword", "options")

_Parts: TypeAlias = tuple[str, list[str]]
"""An expression, and a condition on it as `along` for each part."""


class JdbcLink(PostgresLink):
    has_checksums = False

    def __init__(self, session: SparkSession, url: str, wait: float) -> None:
        super().__init__(session.catalog, url, wait)
        self._engine, self._address = session, address(url)

    def begin(self, reading: Reading, sources: Mapping[str, DatabaseSettings]) -> None:
        super().begin(reading, sources)
        self._exported, self._user = self.rows("SELECT pg_export_snapshot(), session_user::text")[0]

    @contextmanager
    def turn(self, settings: DatabaseSettings) -> Iterator[None]:
        self._settings = settings
        with super().turn(settings):
            yield

    def wire(self, field: Field, origin: Origin, expected: str | None) -> Wire:
        self._origin = origin
        if field.native in _AS_TEXT:
            return Wire((f"{field.sql}::text",), Raw(field.name, "{0}", declared=field.type))
        if field.type in ("UUID", "JSON", "TIME"):  # Spark holds these as the text that PostgreSQL writes.
            return Wire((f"{field.sql}::text",), Raw(field.name, "{0}", field.type))
        return super().wire(field, origin, expected)

    @contextmanager
    def stream(self, wires: Sequence[Wire], sources: Sequence[str]) -> Iterator[str]:
        columns = tuple(Column(f"s{place}", wire.raw.type) for place, wire in enumerate(wires))
        parts = [(source, self._parts(source)) for source in sources]
        try:
            with self._engine.cluster.session() as spark:
                frames = [
                    self._frame(spark, wires, source, conditions, schema_of(columns)) for source, conditions in parts
                ]
                frame = reduce(lambda left, right: left.union(right), frames)
            with self._engine.streaming(frame, columns) as relation:
                yield relation
        except EngineError as error:
            if "PSQLException" in str(error.__cause__):
                raise server_failure(f"PostgreSQL at {self.place}, from Spark", str(error)) from error
            if "org.postgresql.Driver" in str(error):
                raise SourceError(
                    "Spark has no JDBC driver for PostgreSQL.\n  Install it (on Debian: apt install "
                    'libpostgresql-jdbc-java), or name its jar in conf under [spark]: "spark.jars" = "/path/postgresql.jar".'
                ) from error
            raise

    def _frame(self, spark: Any, wires: Sequence[Wire], source: str, parts: _Parts, schema: str) -> Any:
        at, (along, conditions) = self._address, parts
        options = {name: value for name, value in at.options.items() if name in _PASSED_ON}
        password = at.password or at.options.get("password") or os.environ.get("PGPASSWORD")
        timeout = self._settings.timeout_seconds
        settings = self.settings | ({"statement_timeout": milliseconds(timeout)} if timeout else {})
        start = ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", f"SET TRANSACTION SNAPSHOT '{self._exported}'"]
        start += [f"SET LOCAL {name} = {self.text(value)}" for name, value in settings.items()]
        options |= {"password": password} if password else {}
        options |= {
            "user": self._user,
            "driver": "org.postgresql.Driver",
            "ApplicationName": "alir",
            "connectTimeout": str(CONNECT_SECONDS),
            "tcpKeepAlive": "true",
            "fetchsize": "10000",
            "sessionInitStatement": "; ".join(start),
            "customSchema": schema,
            **dict.fromkeys(("pushDownPredicate", "pushDownAggregate", "pushDownLimit"), "false"),
        }
        host = at.host or f"{at.options.get('host', 'localhost')}:{at.options.get('port', 5432)}"
        url = f"jdbc:postgresql://{host}/{quote(at.database or self._user, safe='')}"
        table = f"(SELECT {select(wires)}, {along} AS along FROM {source}) parts"
        return spark.read.jdbc(url, table, predicates=conditions, properties=options).drop("along")

    def _parts(self, source: str) -> _Parts:
        """Ranges of pages if a whole table is read, which keeps the order of arrival. Otherwise of the key or cursor."""
        origin, plan = self._origin, self._plan(source)
        count = math.ceil(plan["Plan Rows"] / self._engine.cluster.settings.file_rows * 1.1)
        count = max(count, 2 if plan["Plan Rows"] > _WORTH_SPLITTING else 1)
        if count == 1:
            return "0", ["true"]
        if source == origin.sql and origin.indexed is not None and (pages := self._pages(origin)):
            cuts = [f"'({pages * part // count},0)'::tid" for part in range(1, count)]
            return "ctid", _between(cuts)
        names = [*(self._settings.key_names or origin.key)[:1], self._settings.cursor or ""]
        fields = [f for name in names for f in origin.fields if fold(f.name) == fold(name) and f.native in _SPLITS]
        if not fields:
            return "0", ["true"]
        along = fields[0]
        value = f"{along.sql}::numeric" if along.native.startswith("int") else f"extract(epoch FROM {along.sql})"
        finite = "" if along.native.startswith("int") else f" FILTER (WHERE isfinite({along.sql}))"
        ends = f"SELECT min({value}){finite} AS low, max({value}){finite} AS high FROM {source}"
        cut = f"low + (high - low) * part / {count}"
        cut = f"floor({cut})" if along.native.startswith("int") else f"to_timestamp({cut})"
        found = self.rows(
            f"SELECT cut::text FROM (SELECT DISTINCT ({cut})::{along.native} AS cut FROM ({ends}) ends, "
            f"generate_series(1, {count - 1}) part WHERE low IS NOT NULL) cuts ORDER BY cuts.cut"
        )
        conditions = _between([f"{self.text(text)}::{along.native}" for (text,) in found])
        return along.sql, conditions if along.required or not found else [*conditions, "along IS NULL"]

    def _plan(self, source: str) -> dict[str, Any]:
        ((text,),) = self.rows(f"EXPLAIN (FORMAT JSON) SELECT 1 FROM {source}")
        plan: dict[str, Any] = json.loads(text)[0]["Plan"]
        return plan

    def _pages(self, origin: Origin) -> int:
        """0 where a range of pages would still scan the table: before PostgreSQL 14, or with partitions."""
        pages = self.rows(
            "SELECT pg_relation_size(oid) / current_setting('block_size')::int FROM pg_class "
            f"WHERE oid = {self.oid(origin)} AND NOT relhassubclass AND current_setting('server_version_num')::int >= 140000"
        )
        return int(pages[0][0]) if pages else 0


def _between(cuts: Sequence[str]) -> list[str]:
    """Conditions of which every value but NULL meets exactly one."""
    if not cuts:
        return ["true"]
    middle = [f"along >= {low} AND along < {high}" for low, high in pairwise(cuts)]
    return [f"along < {cuts[0]}", *middle, f"along >= {cuts[-1]}"]
