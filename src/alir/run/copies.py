"""Committing one source's load to its copy."""

import time
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from alir.core import sql
from alir.core.change import ARRIVAL, WEIGHT, Change, Column, Columns, difference, no_rows
from alir.core.errors import SourceError
from alir.core.results import SourceRun
from alir.core.types import storable
from alir.engine.records import Shown, SourceRecord
from alir.engine.session import Session
from alir.engine.warehouse import copy_table, place
from alir.project.load import REJECTED
from alir.run.admission import BEHIND, admit, lifts_horizon, weed
from alir.run.changes import NO_CHANGE
from alir.run.event_time import advance, arrival_column
from alir.sources.protocol import Edit, Load, Reading
from alir.values.schema import conform, find_column

REJECTED_COLUMNS = (
    Column("place", "VARCHAR"),
    Column("raw", "VARCHAR"),
    Column("reason", "VARCHAR"),
    Column("rejected_at", "TIMESTAMP WITH TIME ZONE"),
)

_MODULUS = 2**62


class Applied(Struct, frozen=True):
    record: SourceRecord
    result: SourceRun
    change: Change | None
    """None if the copy was replaced or reshaped, so that its readers must start again."""
    leaves_traces: bool
    """The warehouse's file may now hold bytes of values that must not be there."""


def check_load(reading: Reading, load: Load) -> None:
    """Everything that can be refused before the commit."""
    if storable(load.columns) != load.columns:
        raise SourceError("a column has no type. Give it one with the setting `columns`.")
    was_a_model = reading.name.lower() in map(str.lower, reading.warehouse.models)
    if reading.copy is None and reading.warehouse.exists("main", reading.name) and not was_a_model:
        raise SourceError("the warehouse has a table of that name that this source did not create. Rename one.")
    store_as, shown = reading.settings.store_as, reading.copy.shown if reading.copy else Shown()
    at = place(reading.name, store_as)
    is_ours = str(at).lower() in (str(place(reading.name, one)).lower() for one in (None, shown.store_as))
    if not is_ours and reading.warehouse.exists(*at):
        raise SourceError(f'the warehouse has a table "{store_as}" that this source did not create. Change store_as.')
    if reading.settings.event_time and load.columns:
        arrival_column(reading, load.columns)
        if load.change and load.change.deletes:
            raise SourceError("rows were edited or deleted, but a source with event_time only adds rows.")


def hidden_columns(reading: Reading, load: Load) -> Columns:
    return (*load.hidden, arrival_column(reading, load.columns)) if reading.settings.event_time else load.hidden


def apply_load(reading: Reading, load: Load, now: datetime | None = None, *, compare: bool) -> Applied:
    """`compare`: if all rows were read again, work out how they differ from the copy's. `now` is from `--now`."""
    if load.concealed:  # The difference would hold the plain values.
        reading, compare = replace(reading, copy=load.concealed.copy), False
    session, old, started = reading.session, reading.copy, time.perf_counter()
    hidden = hidden_columns(reading, load)
    event_time = reading.settings.event_time
    event_time = event_time and find_column(load.columns, event_time, "event_time").name
    load, leaves_traces = admit(reading, load)
    for edit in load.edits:
        _make(session, edit)
    leaves_traces = weed(reading, load) or leaves_traces or load.concealed is not None
    reshaped = old is None or (old.columns, old.hidden, old.event_time) != (load.columns, hidden, event_time)
    replaced = load.whole is not None or reshaped or load.concealed is not None
    table = was_at = old.table if old and not replaced else copy_table(reading.name, hidden=bool(hidden))
    # Arrival watermarks mean nothing once the rows are reloaded or another column is the event time.
    restarted = old is None or load.whole is not None or old.event_time != event_time
    passed_on = _difference(reading, load, hidden) if compare and not reshaped else None
    if replaced:
        _replace(reading, load, hidden, restarted)
    watermark = None if old is None or restarted else old.event_watermark
    change = load.change or NO_CHANGE
    if replaced or change.rows:
        key, size = [c for c in load.columns if c.name in load.key], (load.whole or old or change).rows
        table = session.index_copy(reading.name, table, load.columns, key, size)
    arrives = event_time and change.inserts  # Only an erasure deletes events, and it names them in full.
    if arrives:
        stamp = sql.typed(watermark, hidden[-1].type)
        change = replace(change, sql=f"(SELECT *, {stamp} AS {ARRIVAL} FROM {change.sql})")
    if change.rows:
        session.apply(table, change, (*load.columns, *hidden), load.key)
    late = 0
    if event_time and (restarted or arrives):
        watermark, late = advance(reading, table if restarted else change.sql, load.columns, watermark, now)
    counts = _count(reading, load)
    rows = (load.whole.rows if load.whole else old.rows if old else 0) + change.inserts - change.deletes
    if not any(counts.values()):  # Rows that only moved between files are no news to their readers.
        change = NO_CHANGE
    rejected = _reject(reading, load)
    changed = replaced or change.rows > 0 or rejected[1] != (old.rejected if old else 0) or rejected[0] > 0
    checksum = checksum_after(session, old, change) if old and not replaced else None
    if replaced:
        checksum = checksum_of(session, load.columns, table)
    elif reading.reconcile and checksum not in (None, found := checksum_of(session, load.columns, table)):
        # The copy was edited by hand, so its readers never saw the rows that this change starts from.
        checksum, rows, replaced, changed = found, session.count(table), True, True
    shown = Shown(reading.settings.store_as, reading.settings.description)
    if shown != (was := old.shown if old else Shown()) or ((replaced or table != was_at) and shown != Shown()):
        reading.warehouse.show(
            reading.name, sql.public(reading.name), was, shown, is_view=table != sql.public(reading.name)
        )
    record = SourceRecord(
        version=(old.version if old else 0) + changed,
        table=table,
        columns=load.columns,
        hidden=hidden,
        position=msgspec.json.decode(msgspec.json.encode(load.position)),
        details=msgspec.json.decode(msgspec.json.encode(load.details)),
        rows=rows,
        rejected=rejected[1],
        watermark=load.watermark,
        event_time=event_time,
        event_watermark=watermark,
        late=late + (0 if old is None or restarted else old.late),
        checked_at=reading.now,
        changed_at=reading.now if changed or old is None else old.changed_at,
        shown=shown,
        checksum=checksum,
        key=old.key if old and not (load.key or load.whole or load.change) else load.key,
        horizon=old.horizon if old and not lifts_horizon(reading) else None,
        horizon_by=old.horizon_by if old else "",
        era=old.era + bool(old.horizon and lifts_horizon(reading)) if old else 0,
        erased_by=old.erased_by if old else (),
    )
    result = SourceRun(
        read=load.read,
        rejected=rejected[0],
        watermark=load.watermark,
        previous_watermark=old.watermark if old else None,
        event_watermark=watermark,
        late=late,
        reason=load.reason,
        seconds=time.perf_counter() - started,
        **counts,
    )
    return Applied(record, result, passed_on if replaced else change, leaves_traces)


def _checksum(session: Session, columns: Columns, rows: str, weight: str = "1") -> int:
    row = f"CAST(hash({', '.join(column.identity() for column in columns)}) >> 2 AS BIGINT)"
    return int(session.value(f"SELECT sum({row} * {weight}) FROM {rows}") or 0) % _MODULUS


def checksum_of(session: Session, columns: Columns, table: str) -> int | None:
    """Spark's files never change, so they need none."""
    return None if session.distributed else _checksum(session, columns, table)


def checksum_after(session: Session, old: SourceRecord, change: Change) -> int | None:
    if old.checksum is None or not change.rows:
        return old.checksum
    return (old.checksum + _checksum(session, old.columns, change.sql, WEIGHT)) % _MODULUS


def _difference(reading: Reading, load: Load, hidden: Columns) -> Change | None:
    """The new rows minus the copy's. None if the copy is not what its readers saw, since it was edited by hand."""
    session, old = reading.session, reading.copy
    if old is None or load.whole is None:
        return None
    change = session.change(difference(load.columns, load.whole.sql, old.table))
    is_intact = old.rows + change.inserts - change.deletes == load.whole.rows
    if not is_intact or (change.rows and checksum_of(session, load.columns, old.table) != old.checksum):
        return None
    stamps = "".join(f", {c.holding('NULL')}" for c in hidden if c.name == ARRIVAL)
    return replace(change, sql=f"(SELECT *{stamps} FROM {change.sql})")


def _make(session: Session, edit: Edit) -> None:
    if edit.whole:
        session.create(edit.table, f"SELECT * FROM {edit.whole}")
    elif edit.change:
        session.apply(edit.table, edit.change, session.columns(f"SELECT * FROM {edit.table}"), edit.key, {})
    else:
        session.drop(edit.table)


def _replace(reading: Reading, load: Load, hidden: Columns, restarted: bool) -> None:
    """Put a table with the load's columns where the copy belongs."""
    old, warehouse = reading.copy, reading.warehouse
    if load.whole:
        warehouse.install(reading.name, load.whole.sql, load.columns, hidden, hidden[len(load.hidden) :])
        return
    kept = [c for c in (*old.columns, *old.hidden) if not (restarted and c.name == ARRIVAL)] if old else []
    rows = conform(old.table if old else "(SELECT 1 LIMIT 0)", kept, (*load.columns, *hidden), lenient=load.blanks)
    staged = warehouse.stage(reading.name, f"SELECT * FROM {rows}", private=bool(hidden))
    warehouse.install(reading.name, staged.sql, load.columns, hidden)


def _count(reading: Reading, load: Load) -> dict[str, Any]:
    """Rows inserted, updated and deleted, as users see them: a move between files is none of these."""
    change = load.change
    if load.whole or not change:
        return {"inserted": load.whole.rows if load.whole else 0}
    if not (change.deletes and change.inserts):
        return {"inserted": change.inserts, "deleted": change.deletes}
    identity = ", ".join(column.identity() for column in load.columns)
    key = [c for c in load.columns if c.name in load.key]
    keys = "".join(f"any_value({sql.name(c.name)}) AS k{i}, " for i, c in enumerate(key))
    netted = f"(SELECT {keys}sum({WEIGHT}) AS n FROM {change.sql} GROUP BY {identity} HAVING sum({WEIGHT}) <> 0)"
    totals = "coalesce(sum(greatest(n, 0)), 0), coalesce(sum(greatest(-n, 0)), 0)"
    if key:
        by_key = f"(SELECT sum(n) AS n FROM {netted} GROUP BY {', '.join(f'k{i}' for i in range(len(key)))})"
        inserted, deleted, updated = reading.session.row(f"SELECT {totals}, count(*) FILTER (n = 0) FROM {by_key}")
    else:
        inserted, deleted, updated = reading.session.row(f"SELECT {totals}, 0 FROM {netted}")
    return {"inserted": inserted, "updated": updated, "deleted": deleted}


def _reject(reading: Reading, load: Load) -> tuple[int, int]:
    """Add to `<source>__rejected`. Returns how many rows are new there, and how many it has."""
    session, old = reading.session, reading.copy
    name = reading.name + REJECTED
    table = sql.public(name)
    exists = reading.warehouse.exists("main", name)
    is_wanted = reading.settings.on_error == "quarantine" or reading.settings.retention or load.rejected
    if not (exists or is_wanted):
        return 0, 0
    if exists and session.columns(f"SELECT * FROM {table}") != REJECTED_COLUMNS:
        if not is_wanted:
            return 0, 0
        raise SourceError(f'the warehouse has a table "{name}" that alir did not create. Rename it.')
    if exists and load.whole and old and old.horizon and not lifts_horizon(reading):
        session.execute(f"DELETE FROM {table} WHERE place IS DISTINCT FROM {sql.text(BEHIND)}")
    elif not exists or load.whole:
        session.create(table, no_rows(REJECTED_COLUMNS))
    elif old and not load.rejected and all(edit.table != table for edit in load.edits):
        return 0, old.rejected
    added = 0
    if load.rejected:
        added = session.append(
            table,
            f"SELECT place, raw, reason, to_timestamp({reading.now!r}) "
            f"FROM {load.rejected.sql} n ANTI JOIN {table} o ON {sql.same(('place', 'raw'), 'n', 'o')}",
        )
    return added, session.count(table)
