"""Opening a project's warehouse and sources, on whichever engine it names."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import duckdb
import msgspec
from msgspec.structs import replace

from alir import sources
from alir.backends.duckdb import memo
from alir.backends.duckdb.connect import read_only
from alir.backends.duckdb.session import DuckDBSession
from alir.backends.duckdb.warehouse import DuckDBWarehouse
from alir.backends.duckdb.writer import Writer
from alir.backends.presence import LockedError, Presence
from alir.core.errors import AlirError
from alir.engine.records import RunRecord
from alir.engine.session import Session
from alir.engine.warehouse import Warehouse
from alir.project.database_settings import DatabaseSettings, database_kind
from alir.project.file_settings import FileSettings
from alir.project.load import Lake, Project
from alir.sources.protocol import Source


@contextmanager
def open_warehouse(project: Project, *, write: bool, wait: float, create: bool = True) -> Iterator[Warehouse]:
    """Without `create`, nothing will be committed."""
    if project.lake:
        from alir.backends.spark.requirements import check_installed

        check_installed(project.lake)
        from alir.backends.spark.warehouse import open_lake

        with open_lake(project, project.lake, write=write and create, wait=wait) as warehouse:
            yield warehouse
    elif write and (create or project.warehouse.exists()):
        with open_writer(project) as (writer, _), writer.warehouse(wait) as opened:
            yield opened
    else:
        with read_only(project, wait) as session:
            yield DuckDBWarehouse(session, project, write=write)


@contextmanager
def open_writer(project: Project, *, following: bool = False) -> Iterator[tuple[Writer, Presence]]:
    """For a warehouse that is a DuckDB file."""
    with ExitStack() as stack:
        presence = stack.enter_context(closing(Presence(project.warehouse, following=following)))
        writer = Writer(project, presence)
        try:
            yield writer, presence
        finally:
            writer.close(stack)


@contextmanager
def glance(project: Project) -> Iterator[Warehouse]:
    """The records and the latest runs, without waiting. The tables may not be there."""
    with ExitStack() as stack:
        try:
            warehouse = stack.enter_context(open_warehouse(project, write=False, wait=0))
        except LockedError:
            if (noted := _lake_memo(project.lake) if project.lake else memo.read(project.warehouse)) is None:
                raise
            warehouse = stack.enter_context(memo.remembered(project, noted))
        yield warehouse


def records_at(project: Project, place: str) -> list[tuple[str, str, str]] | None:
    """The kind, name and JSON of each record of another warehouse, which is not opened. None if they are unknown."""
    if project.lake is None:
        noted = memo.read(Path(place))
        return noted.records if noted and noted.records else None
    try:
        return _lake_memo(replace(project.lake, url=place)).records
    except (AlirError, OSError):
        return None


def _lake_memo(lake: Lake) -> memo.Memo:
    """A manifest is written whole, so reading it needs no lock."""
    from alir.backends.spark.manifest import Journal
    from alir.backends.spark.store import LakeFolder
    from alir.backends.spark.warehouse import RUNS

    store = LakeFolder(lake)
    kinds = Journal(store, "", 0).current.records
    runs = msgspec.json.decode(store.read(RUNS) or b"[]", type=list[RunRecord])
    return memo.Memo(
        [(kind, name, record) for kind, records in kinds.items() for name, record in records.items()],
        [(run.started_at, msgspec.json.encode(run.result).decode()) for run in runs[: memo.RUNS]],
    )


@contextmanager
def lone_session() -> Iterator[Session]:
    """For work outside a run, which needs an engine but no warehouse."""
    with closing(duckdb.connect()) as connection:
        yield DuckDBSession(connection, "UTC")


def open_source(name: str, project: Project) -> Source:
    settings = project.sources[name]
    if project.lake and isinstance(settings, FileSettings):
        from alir.backends.spark.files.source import SparkFileSource

        return SparkFileSource(settings, project)
    if isinstance(settings, DatabaseSettings):
        from alir.sources.database.slots import SlotKeeper
        from alir.sources.database.source import DatabaseSource

        slots = SlotKeeper(name, project, lone_session)
        if database_kind(settings.url) == "duckdb":
            from alir.backends.duckdb import source

            return DatabaseSource(settings, slots, source.connect)
        if project.lake is None:
            return DatabaseSource(settings, slots)
        from alir.backends.spark import jdbc

        return DatabaseSource(settings, slots, jdbc.connect)
    return sources.open_source(name, project)
