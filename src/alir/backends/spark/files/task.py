"""What an executor does for a file source. Rows go from the files into the warehouse; only names come back."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from msgspec import Struct, field

from alir.backends.duckdb.warehouse import DuckDBWarehouse
from alir.backends.spark.embedded import embedded, export
from alir.backends.spark.store import LakeFolder
from alir.backends.spark.tables import DataFile, StoredTable, check_types
from alir.core.change import Columns
from alir.core.errors import AlirError
from alir.project.file_settings import FileSettings
from alir.project.load import Project
from alir.sources.files.ledger import Entry
from alir.sources.files.share import Share
from alir.sources.files.source import FileSource
from alir.sources.protocol import Comparison, Load, Reading

_MEMORY = "2GB"


class Task(Struct, frozen=True):
    action: Literal["read", "compare", "columns"]
    project: Project
    settings: FileSettings
    given: dict[str, Any]
    """The plain fields of the run's `Reading`."""
    tables: list[StoredTable]
    staging: str
    """The folder for rows that become the copy."""
    scratch: str
    share: Share | None = None


class Outcome(Struct):
    result: Load | Comparison | Columns | AlirError = ()
    warnings: list[str] = field(default_factory=list)
    rows: dict[str, tuple[Columns, list[DataFile]]] = field(default_factory=dict)
    """For each relation that `result` names."""
    entries: dict[int, Entry] = field(default_factory=dict)
    """Of a share: the ledger as it would leave it."""


@contextmanager
def reading_for(task: Task, outcome: Outcome) -> Iterator[Reading]:
    project = task.project
    assert project.lake
    with embedded(project, LakeFolder(project.lake), task.tables) as session:
        session.execute(f"SET memory_limit = '{_MEMORY}'{'; SET threads = 1' if task.share else ''}")
        warehouse = DuckDBWarehouse(session, project, write=False)
        yield Reading(
            project=project, warehouse=warehouse, warn=outcome.warnings.append, progress=_ignore, **task.given
        )


def _ignore(_rows: int) -> None:
    pass


def perform(task: Task) -> Outcome:
    outcome, source = Outcome(), FileSource(task.settings, task.project, task.share)
    try:
        with reading_for(task, outcome) as reading:
            outcome.result = result = getattr(source, task.action)(reading)
            if isinstance(result, Load):
                check_types(result.columns)
                outcome.entries = source.entries if task.share else {}
                _keep_load(task, reading, outcome, result)
            elif isinstance(result, Comparison) and result.difference:
                keep(task, reading, outcome, result.difference.sql, task.scratch)
    except AlirError as error:
        outcome.result = error
    return outcome


def _keep_load(task: Task, reading: Reading, outcome: Outcome, load: Load) -> None:
    if load.whole:
        keep(task, reading, outcome, load.whole.sql, task.staging)
    edits = () if task.share else load.edits
    tables = [table.sql for table in (load.change, load.rejected) if table]
    for relation in (*tables, *(edit.relation for edit in edits if edit.relation)):
        keep(task, reading, outcome, relation, task.scratch)


def keep(task: Task, reading: Reading, outcome: Outcome, relation: str, folder: str) -> None:
    lake = task.project.lake
    assert lake
    outcome.rows[relation] = export(reading.session, LakeFolder(lake), relation, folder, lake.spark.file_rows)
