"""`retain`: dropping old rows, at the end of the commit and as a change of its own."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime

from msgspec.structs import replace

from alir.core import sql
from alir.core.change import ZONED, Change, Column, weighted
from alir.core.errors import ProjectError
from alir.core.plan import Keep
from alir.engine.json_values import json_expression
from alir.engine.records import SourceRecord
from alir.engine.session import Session
from alir.engine.warehouse import TEST, Warehouse
from alir.project.definition import Project
from alir.run import stored_plans
from alir.run.admission import horizon_of, superseded_table, time_of
from alir.run.attempts import Orders
from alir.run.changes import Changes, source_versions
from alir.run.copies import checksum_after
from alir.run.models import ModelUpdater
from alir.run.planning import Planned, Planner
from alir.run.reading import Reader
from alir.values.schema import first_loss


def next_horizon(session: Session, project: Project, name: str, record: SourceRecord, now: datetime) -> str | None:
    """The source's watermark less the span, if that is past its horizon. No time after `now` counts."""
    settings = project.sources[name]
    time = time_of(settings, record.columns)
    if not (settings.retention and time):
        return None
    newest = sql.typed(record.event_watermark, record.hidden[-1].type) if record.event_time else None
    if newest is None:
        clock = sql.typed(now.isoformat(" "), ZONED)
        newest = f"(SELECT max({time[1]}) FROM {record.table} WHERE {time[1]} <= {clock} AND isfinite({time[1]}))"
    span = f"to_microseconds({round(settings.retention.total_seconds() * 1e6)})"
    # A zoneless time keeps its time of day, across a change of the clocks too.
    is_local = time[0].is_time and time[0].type != ZONED
    horizon = f"CAST(CAST({newest} AS {'TIMESTAMP' if is_local else ZONED}) - {span} AS {ZONED})"
    shown = json_expression(Column("horizon", ZONED))
    found = session.rows(
        f"SELECT {shown} FROM (SELECT {horizon} AS horizon) WHERE coalesce(horizon > {horizon_of(record)}, true)"
    )
    return found[0][0] if found else None


def describe(project: Project, warehouse: Warehouse, name: str) -> str | None:
    """For `alir explain`."""
    settings, record = project.sources[name], warehouse.sources.get(name)
    if not settings.retention:
        return f"retain has dropped the rows before {record.horizon}" if record and record.horizon else None
    line = f"retain drops the rows that are over {settings.retain} behind the watermark"
    if record is None or not (time := time_of(settings, record.columns)):
        return line
    horizon = next_horizon(warehouse.session, project, name, record, datetime.now().astimezone()) or record.horizon
    if horizon is None:
        return line
    rows = warehouse.session.count(f"{record.table} WHERE {time[1]} < {sql.typed(horizon, ZONED)}")
    return f"{line}, now those before {horizon}; the next run drops {rows:,} of the stored ones"


def check_settled(reader: Reader, planned: Mapping[str, Planned], removed: Iterable[str]) -> None:
    """No source can give again what dropped rows gave. Raises ProjectError if an edit would lose that."""
    warehouse = reader.warehouse
    wanted = {name: {s.table: s for s in stored_plans.keeps(one.plan)} for name, one in planned.items() if one.plan}
    for name in (*removed, *wanted):
        kept, stages = warehouse.models[name].kept if name in warehouse.models else (), wanted.get(name, {})
        for table in kept if not reader.options.allow_deletes and (name not in wanted or planned[name].stale) else ():
            if loss := _loss(warehouse.session, table, stages.get(table), "edit" if name in wanted else "removal"):
                raise ProjectError(
                    f'model "{name}" holds results of rows that retain has dropped, and {loss}.\n'
                    "  Nothing was changed. Undo it, or run with --allow-deletes."
                )
        for source in planned[name].retained if stages.keys() - set(kept) else ():
            if (copy := warehouse.sources.get(source)) and copy.horizon:
                reader.warn(f'model "{name}" lacks the rows of "{source}" before {copy.horizon}: retain dropped them.')


def _loss(session: Session, table: str, stage: Keep | None, cause: str) -> str | None:
    if stage is None:
        return f"this {cause} would lose them for good" if session.count(table) else None
    types = (stage.pick((name,))[0].type for name in stage.places)
    for column, type_ in zip(session.columns(f"SELECT * FROM {table}"), types, strict=True):
        if type_ != column.type and (value := first_loss(session, table, column, type_)):
            return f'a new type, {type_}, does not hold their value "{value}". The setting `columns` fixes a type'
    return None


def drop_old_rows(
    planner: Planner, updater: ModelUpdater, read: Collection[str], current: Mapping[str, Planned]
) -> tuple[dict[str, int], dict[str, int]]:
    """Returns how many rows left each source and each model. `current` are the models and tests that are up to date.

    The warehouse's records must be those that the commit has just written.
    """
    project, warehouse, dropped = planner.project, updater.warehouse, {}
    horizons = {name: horizon_of(record) for name, record in warehouse.sources.items()}
    for name in sorted(planner.retained.intersection(read, warehouse.sources)):
        old = warehouse.sources[name]
        # Rows go only once every model that they reach has taken them in.
        is_taken = all(model in current for model in planner.reached_by(name))
        if is_taken and (horizon := next_horizon(warehouse.session, project, name, old, updater.now)):
            new = replace(old, horizon=horizon)
            horizons[name], dropped[name] = horizon_of(new), _drop(project, updater.changes, name, old, new)
    passed_on = {}
    for name, one in current.items():
        # The commit may have added stages to the plan that it started with.
        if any(map(updater.changes.moved, one.inputs)) and (plan := stored_plans.decode(updater.old[name])):
            orders = Orders(horizons=None if name.startswith(TEST) else horizons)  # For a test, the rows are just gone.
            passed_on[name] = updater.update(replace(one, stale=None, is_built=True), plan, orders).deleted
    return dropped, {name: rows for name, rows in passed_on.items() if rows}


def _drop(project: Project, changes: Changes, name: str, old: SourceRecord, new: SourceRecord) -> int:
    warehouse, session = changes.warehouse, changes.warehouse.session
    time = time_of(project.sources[name], old.columns)
    assert time
    is_old, new = f"{time[1]} < {horizon_of(new)}", replace(new, horizon_by=time[0].name)
    rows = session.scratch(weighted((*old.columns, *old.hidden), f"{old.table} WHERE {is_old}", -1))
    if rows.rows:
        change = Change(rows.sql, rows.rows, rows.rows)
        session.execute(f"DELETE FROM {old.table} WHERE {is_old}")
        if session.rows(f"FROM duckdb_tables() WHERE table_name = {sql.text(superseded_table(name))}"):
            session.execute(f"DELETE FROM {sql.private(superseded_table(name))} WHERE {is_old}")
        checksum = checksum_after(session, old, change)
        new = replace(new, version=old.version + 1, rows=old.rows - rows.rows, checksum=checksum)
        changes.versions[name] = source_versions(name, old, new, change)[name]
        if history := warehouse.histories.get(name):  # Its versions stay open: the rows still exist.
            warehouse.save("history", {name: replace(history, reflects=new.version)})
    warehouse.save("source", {name: new})
    return rows.rows
