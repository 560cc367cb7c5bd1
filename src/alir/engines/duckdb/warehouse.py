"""The warehouse's bookkeeping: records of sources and models, run history, and which tables are alir's."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

from alir import sql
from alir.change import Table
from alir.engines.duckdb.connect import connect
from alir.engines.duckdb.migrations import MIGRATIONS, migrate
from alir.engines.duckdb.session import Session
from alir.engines.records import ModelRecord, RunRecord, SourceRecord
from alir.errors import WarehouseError
from alir.project.load import Project

T = TypeVar("T")

HISTORY = 500
_STAGED = "_alir_staged_"


class Warehouse:
    def __init__(self, session: Session, project: Project, *, write: bool) -> None:
        self.session = session
        self.writable = write
        self._staged = itertools.count()
        self._tables = self._list_tables()
        self._check_format(project)
        self._records: dict[str, dict[str, str]] = {}
        if self.exists("_alir", "records"):
            for kind, name, record in session.rows("SELECT kind, name, record FROM _alir.records"):
                self._records.setdefault(kind, {})[name] = record
        self.sources = self.records("source", SourceRecord)
        self.models = self.records("model", ModelRecord)
        if write:
            self._drop_staged(self._tables)

    def _list_tables(self) -> dict[tuple[str, str], str]:
        here = "database_name = current_database()"
        found = self.session.rows(
            f"SELECT schema_name, table_name, 'TABLE', estimated_size FROM duckdb_tables() WHERE {here} UNION ALL "
            f"SELECT schema_name, view_name, 'VIEW', 0 FROM duckdb_views() WHERE {here} AND NOT internal"
        )
        self.session.sizes = {f"{schema}.{sql.name(name)}": rows for schema, name, _, rows in found}
        return {(schema, name.lower()): kind for schema, name, kind, _ in found}

    def _check_format(self, project: Project) -> None:
        found = self.session.value("SELECT version FROM _alir.format") if self.exists("_alir", "format") else 0
        if found > len(MIGRATIONS):
            raise WarehouseError(
                f"the warehouse {project.warehouse} has format {found}, from a newer alir; this one reads up "
                f"to format {len(MIGRATIONS)}.\n  Nothing was changed. Upgrade alir."
            )
        if found < len(MIGRATIONS) and self.writable:
            migrate(self.session, found)
            self._tables = self._list_tables()
        elif 0 < found < len(MIGRATIONS):
            raise WarehouseError(f"the warehouse {project.warehouse} has an older format. `alir run` upgrades it.")

    def exists(self, schema: str, name: str) -> bool:
        """Whether the table or view was there when the warehouse was opened."""
        return (schema, name.lower()) in self._tables

    def drop_public(self, name: str) -> None:
        """Drop the table or view that had this name when the warehouse was opened."""
        if kind := self._tables.get(("main", name.lower())):
            self.session.execute(f"DROP {kind} IF EXISTS {sql.public(name)}")

    def drop_private(self, prefix: str) -> None:
        """Drop the tables of `_alir` that start with `prefix` and were there when the warehouse was opened."""
        for schema, name in self._tables:
            if schema == "_alir" and name.startswith(prefix.lower()):
                self.session.execute(f"DROP TABLE IF EXISTS {sql.private(name)}")

    def stage(self, query: str, *, private: bool) -> Table:
        """Write rows once, under a name that nobody reads, for the commit to rename.

        DuckDB cannot move a table between schemas, so the caller says where it will live.
        """
        if not self.writable:
            return self.session.scratch(query)
        name = f"{_STAGED}{next(self._staged)}"
        return self.session.create(sql.private(name) if private else sql.public(name), query)

    def drop_unused_stages(self) -> None:
        if next(self._staged):
            self._drop_staged(self._list_tables())

    def _drop_staged(self, tables: Mapping[tuple[str, str], str]) -> None:
        for schema, name in tables:
            if name.startswith(_STAGED):
                self.session.execute(f"DROP TABLE {sql.name(schema)}.{sql.name(name)}")

    def records(self, kind: str, type_: type[T]) -> dict[str, T]:
        """The records of one kind, as they were when the warehouse was opened."""
        decoder = msgspec.json.Decoder(type_)
        return {name: decoder.decode(record) for name, record in self._records.get(kind, {}).items()}

    def save(self, kind: str, records: Mapping[str, object | None]) -> None:
        """Write records by name; None removes one."""
        if not records:
            return
        listed = ", ".join(map(sql.text, records))
        self.session.execute(f"DELETE FROM _alir.records WHERE kind = {sql.text(kind)} AND name IN ({listed})")
        values = [
            f"({sql.text(kind)}, {sql.text(name)}, {_json(record)})"
            for name, record in records.items()
            if record is not None
        ]
        if values:
            self.session.execute(f"INSERT INTO _alir.records VALUES {', '.join(values)}")

    def log_run(self, started_at: float, result: dict[str, Any]) -> None:
        last = self.session.value("SELECT coalesce(max(id), 0) FROM _alir.runs")
        self.session.execute(f"INSERT INTO _alir.runs VALUES ({last + 1}, {started_at!r}, {_json(result)})")
        if last >= HISTORY:
            self.session.execute(f"DELETE FROM _alir.runs WHERE id <= {last + 1 - HISTORY}")

    def runs(self, limit: int = HISTORY) -> list[RunRecord]:
        """Newest first."""
        if not self.exists("_alir", "runs"):
            return []
        found = self.session.rows(f"SELECT started_at, result FROM _alir.runs ORDER BY id DESC LIMIT {limit}")
        return [RunRecord(started_at, msgspec.json.decode(result)) for started_at, result in found]


def _json(value: object) -> str:
    return sql.text(msgspec.json.encode(value).decode())


@contextmanager
def open_warehouse(project: Project, *, write: bool, wait: float, create: bool = True) -> Iterator[Warehouse]:
    with connect(project, write=write, wait=wait, create=create) as session:
        yield Warehouse(session, project, write=write)
