"""`alir verify`: copies against their sources, and models against a recompute."""

from collections.abc import Sequence

from alir.change import WEIGHT, Change, Columns
from alir.engines.duckdb.session import Session
from alir.engines.duckdb.values import json_rows
from alir.engines.duckdb.warehouse import open_warehouse
from alir.results import Check, VerifyResult
from alir.run.options import RunOptions
from alir.run.reading import Reader, Sources, describe_failure

SHOWN = 10


def verify(sources: Sources, names: Sequence[str], wait: float) -> VerifyResult:
    project = sources.project
    with open_warehouse(project, write=False, wait=wait) as warehouse:
        reader = Reader(project, warehouse, RunOptions(wait=wait))
        with reader.sharing():
            copies = {name: _check_source(sources, reader, name) for name in project.sources}
    return VerifyResult(all(check.ok for check in copies.values()), copies, {})


def _check_source(sources: Sources, reader: Reader, name: str) -> Check:
    reading = reader.reading(name)
    if reading.copy is None:
        return Check(error=f'source "{name}" has not been loaded. Run `alir run` first.')
    try:
        found = sources[name].compare(reading)
        return _check(reading.session, found.columns, found.difference, found.note, found.pending)
    except Exception as error:
        return Check(error=describe_failure(reader.project, name, error))


def _check(
    session: Session, columns: Columns, change: Change | None, note: str | None, pending: int = 0
) -> Check:
    if change is None or not change.rows:
        return Check(pending=pending, note=note)
    missing, extra = (
        json_rows(
            session, f"(SELECT * FROM {change.sql} WHERE {WEIGHT} {sign} 0 ORDER BY ALL)", columns, SHOWN
        )
        for sign in "><"
    )
    return Check(
        change.inserts, change.deletes, pending, [c.name for c in columns], missing, extra, note=note
    )
