"""Rows that a source offers but its copy must not have: those that were erased, and those behind the horizon."""

from collections.abc import Sequence

from msgspec.structs import replace

from alir.core import sql
from alir.core.change import WEIGHT, ZONED, Change, Column, Columns, Table
from alir.core.errors import SourceError
from alir.engine.records import SourceRecord
from alir.project.source_settings import SourceSettings
from alir.sources.protocol import Load, Reading
from alir.values.schema import fold

FIELDS = r"""regexp_split_to_array({}, '[,;|:"\t\r\n{{}}\[\]]')"""
"""SQL that cuts a line of CSV or JSON into its fields, roughly."""

BEHIND = "behind the horizon"
"""The `place` of such a row among the rejected ones."""


def erased_table(source: str) -> str:
    return sql.private(f"erased:{source}")


def superseded_table(source: str) -> str:
    """Earlier versions of a file source's keys."""
    return f"source:{source}:superseded"


def fingerprint(columns: Sequence[Column]) -> str:
    """SQL for a hash of some values. It stays the same when a column is widened."""
    texts = []
    for column in columns:
        value = sql.name(column.name)
        text = f"CAST({value} AS VARCHAR)"
        if column.is_time:
            text = f"coalesce(CAST(epoch_us(CAST({value} AS {ZONED})) AS VARCHAR), {text})"
        elif column.is_exact_number or column.is_float:
            text = rf"regexp_replace({text}, '(\.\d*[1-9])0+$|\.0+$', '\1')"
        texts.append(text)
    return f"sha256(CAST(to_json([{', '.join(texts)}]) AS VARCHAR))"


def time_of(settings: SourceSettings, columns: Columns) -> tuple[Column, str] | None:
    """The column that `retain` goes by, and SQL for its time."""
    wanted = fold(settings.event_time or settings.cursor or "")
    for column in columns:
        if fold(column.name) == wanted and (column.is_time or column.type == "VARCHAR"):
            value = sql.name(column.name)
            return column, value if column.is_time else f"TRY_CAST({value} AS {ZONED})"
    return None


def horizon_of(record: SourceRecord) -> str:
    return sql.typed(record.horizon, ZONED)


def lifts_horizon(reading: Reading) -> bool:
    """Starting over is the one way to be rid of it."""
    return reading.full_refresh and reading.allow_deletes and not reading.settings.retention


def _conditions(reading: Reading, columns: Columns) -> tuple[str | None, str | None]:
    """For an erased row, and for one behind the horizon."""
    copy, known = reading.copy, {fold(column.name): column for column in columns}
    if copy is None:
        return None, None
    erased = []
    for names in copy.erased_by:
        if absent := next((name for name in names if fold(name) not in known), None):
            raise SourceError(
                f'erased rows are known by the column "{absent}", which is gone, so they could come back. Restore it.'
            )
        hashed = fingerprint([known[fold(name)] for name in names])
        erased.append(f"{hashed} IN (SELECT hash FROM {erased_table(reading.name)})")
    old = None
    if copy.horizon and not lifts_horizon(reading):
        time = time_of(reading.settings, columns)
        if not time or fold(time[0].name) != fold(copy.horizon_by):
            raise SourceError(
                f'retain has dropped rows by "{copy.horizon_by}", and by another column they could be counted twice.\n'
                "  Restore event_time or cursor, or start over: remove retain, and run with --full-refresh and "
                "--allow-deletes."
            )
        old = f"coalesce({time[1]} < {horizon_of(copy)}, false)"
    return " OR ".join(erased) or None, old


def excused(reading: Reading, columns: Columns, change: Change | None) -> Change | None:
    """`change`, without the inserts that the copy must not have."""
    unwanted = " OR ".join(filter(None, _conditions(reading, columns)))
    if not (unwanted and change and change.inserts):
        return change
    query = f"SELECT * FROM {change.sql} WHERE {WEIGHT} < 0 OR NOT ({unwanted})"
    return reading.session.change(query, deletes=change.deletes > 0)


def admit(reading: Reading, load: Load) -> tuple[Load, bool]:
    """The load without such rows, and whether erased ones were written to the warehouse's file on the way."""
    session, (erased, old) = reading.session, _conditions(reading, load.columns)
    if not (erased or old or (reading.copy and reading.warehouse.exists("_alir", f"erased:{reading.name}"))):
        return load, False
    names = {fold(name) for names in (reading.copy.erased_by if reading.copy else ()) for name in names}
    if load.concealed and not (reading.allow_deletes or names.isdisjoint(reading.settings.hashed)):
        raise SourceError(
            "erased rows are known by a column that is now under hash, so they would come back.\n"
            "  Nothing was loaded from this source. Run with --allow-deletes, and then erase them again."
        )
    rejected, is_written = [f"SELECT place, raw, reason FROM {load.rejected.sql}"] if load.rejected else [], False
    if load.whole:
        gone = [session.execute(f"DELETE FROM {load.whole.sql} WHERE {c}") if c else 0 for c in (erased, old)]
        load = replace(load, whole=replace(load.whole, rows=load.whole.rows - sum(gone)))
        is_written = sum(gone) > 0 and reading.warehouse.exists("_alir", f"erased:{reading.name}")
    elif load.change and load.change.inserts:
        # A reconcile offers every dropped row again, and those are no news.
        details = reading.copy.details if reading.copy else {}
        is_reread = reading.reconcile or load.details.get("reconciled_at") != details.get("reconciled_at")
        if old and not is_reread:
            rejected.append(
                _behind(reading, load, f"{WEIGHT} > 0 AND {old} AND NOT ({erased or 'false'} OR {load.reread})")
            )
        load = replace(load, change=excused(reading, load.columns, load.change))
    return replace(load, rejected=_not_erased(reading, rejected)), is_written


def weed(reading: Reading, load: Load) -> bool:
    """Take such rows out of the superseded versions that a load has stored. Returns whether any was erased."""
    table, found = sql.private(superseded_table(reading.name)), [0]
    if any(edit.table == table and edit.relation for edit in load.edits[::-1]):
        conditions = _conditions(reading, load.columns)
        found = [reading.session.execute(f"DELETE FROM {table} WHERE {c}") if c else 0 for c in conditions]
    return found[0] > 0


def _behind(reading: Reading, load: Load, condition: str) -> str:
    assert load.change
    fields = ", ".join(f"{sql.text(column.name)}, {sql.name(column.name)}" for column in load.columns)
    horizon = reading.copy.horizon if reading.copy else ""
    reason = sql.text(f"it arrived behind the horizon of retain, {horizon}")
    raw = f"CAST(json_object({fields}) AS VARCHAR)"
    return f"SELECT {sql.text(BEHIND)}, {raw}, {reason} FROM {load.change.sql} WHERE {condition}"


def _not_erased(reading: Reading, queries: list[str]) -> Table | None:
    if not queries:
        return None
    rows = f"SELECT * FROM ({sql.union(queries)}) t(place, raw, reason)"
    if reading.warehouse.exists("_alir", f"erased:{reading.name}"):
        hashes = f"(SELECT hash FROM {erased_table(reading.name)})"
        # A bad row has no columns, so any of its fields could be an erased key.
        fields = f"(SELECT trim(unnest({FIELDS.format('raw')})) AS field)"
        has_key = f"EXISTS (FROM {fields} WHERE {fingerprint([Column('field', 'VARCHAR')])} IN {hashes})"
        raw = f"if(place <> {sql.text(BEHIND)} AND {has_key}, '(withheld: it may be an erased row)', raw)"
        rows = f"SELECT place, {raw} AS raw, reason FROM ({rows}) WHERE NOT coalesce(sha256(raw) IN {hashes}, false)"
    table = reading.session.scratch(rows)
    return table if table.rows else None
