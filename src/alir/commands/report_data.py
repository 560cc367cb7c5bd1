"""What the report shows of the stored rows. Each piece is bounded, whatever the size of its table."""

import re
from typing import Any, Literal

from msgspec import Struct, field

from alir.backends.opening import open_warehouse
from alir.core import sql
from alir.core.change import Column, Columns
from alir.engine.json_values import json_rows
from alir.engine.session import Session
from alir.project.load import LATE, REJECTED, Project

POINTS = 1000
SESSIONS = 400
_LANES = 16
_LINES = 8
_MEASURES = 6
_SAMPLE = 10
_LABEL = re.compile(r"(?i)(^|_)(id|key|code|year|zip)$")
_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800, "month": 2629800, "year": 31557600}


class Chart(Struct, frozen=True):
    kind: Literal["lines", "counts", "sessions"]
    caption: str
    rows: list[list[Any]]
    """A time, the name of its line or lane, and then the measures or the end of the session."""
    measures: list[str] = field(default_factory=list)


class Sample(Struct, frozen=True):
    columns: list[str]
    rows: list[list[Any]]
    total: int


def read_stored(project: Project, sessions: set[str], wait: float) -> tuple[dict[str, Chart], dict[str, Sample]]:
    """A chart for each model with a time column, and some rows of each model and each late or rejected table."""
    charts, samples = {}, {}
    with open_warehouse(project, write=False, wait=wait) as warehouse, warehouse.embedded() as session:
        built = [name for name in project.models if name in warehouse.models]
        for name in [*built, *(name + LATE for name in built), *(name + REJECTED for name in project.sources)]:
            if not warehouse.exists("main", name):
                continue
            table = sql.public(name)
            columns, total = session.columns(f"FROM {table}"), session.count(table)
            time = _time_column(columns)
            newest = f"(FROM {table} ORDER BY {sql.name(time.name)} DESC LIMIT {_SAMPLE})" if time else table
            samples[name] = Sample([c.name for c in columns], json_rows(session, newest, columns, _SAMPLE), total)
            if name in built and time and (chart := _chart(session, table, columns, time, name in sessions)):
                charts[name] = chart
    return charts, samples


def _time_column(columns: Columns) -> Column | None:
    return min((c for c in columns if c.is_time), key=lambda c: c.name != "window_start", default=None)


def _clock(value: str) -> str:
    """As a clock in the project's zone shows it."""
    return f"CAST(CAST({value} AS TIMESTAMP) AS VARCHAR)"


def _chart(session: Session, table: str, columns: Columns, time: Column, is_session: bool) -> Chart | None:
    at = sql.name(time.name)
    rows = f"(FROM {table} WHERE isfinite({at}) AND year({at}) BETWEEN 1 AND 9999)"
    numbers = [c for c in columns if (c.is_exact_number or c.is_float) and not _LABEL.search(c.name)]
    labels = [c for c in columns if not c.is_time and c not in numbers]
    ends = sorted((c for c in columns if c.is_time and c != time), key=lambda c: c.name != "window_end")
    if is_session and ends:
        lane = next((c for c in columns[: columns.index(time)] if not c.is_time), labels[0] if labels else None)
        chart = _sessions(session, rows, time, ends[0], lane)
    else:
        # The lines are told apart by all labels together, or else by the first alone.
        choices = [labels, labels[:1]] if len(labels) > 1 else [labels]
        tried = (_lines(session, rows, time, numbers[:_MEASURES], choice) for choice in choices if numbers)
        chart = next(filter(None, tried), None) or _counts(session, rows, time)
    return chart if chart.rows else None


def _label(columns: list[Column]) -> str:
    texts = (f"coalesce(left(CAST({sql.name(column.name)} AS VARCHAR), 200), 'NULL')" for column in columns)
    return f"concat_ws(', ', {', '.join(texts)})" if columns else "''"


def _sessions(session: Session, rows: str, start: Column, end: Column, lane: Column | None) -> Chart:
    label = _label([lane] if lane else [])
    spans = f"(SELECT {sql.name(start.name)} AS s, {label} AS l, {sql.name(end.name)} AS e FROM {rows})"
    lanes = f"SELECT l FROM {spans} GROUP BY l ORDER BY max(e) DESC, l LIMIT {_LANES}"
    found = session.rows(
        f"SELECT {_clock('s')}, l, {_clock('e')} FROM {spans} WHERE l IN ({lanes}) AND isfinite(e) "
        f"ORDER BY s DESC, l LIMIT {SESSIONS}"
    )
    total = session.count(rows)
    caption = "Sessions" + (f" by {lane.name}" if lane else "")
    caption += f", from {found[-1][0][:10]}" if found else ""
    caption += f": {len(found):,} recent ones of {total:,}" if len(found) < total else ""
    return Chart("sessions", caption, [list(row) for row in reversed(found)])


def _lines(session: Session, rows: str, time: Column, measures: list[Column], labels: list[Column]) -> Chart | None:
    """Stored values as they are, if each line has one row per time. Their sum may mean nothing, as with averages."""
    at = sql.name(time.name)
    recent = f"(FROM {rows} WHERE {at} IN (SELECT DISTINCT {at} FROM {rows} ORDER BY 1 DESC LIMIT {POINTS}))"
    total, times, lines, points = session.row(
        f"SELECT count(*), count(DISTINCT {at}), count(DISTINCT {_label(labels)}), "
        f"count(DISTINCT ({at}, {_label(labels)})) FROM {recent}"
    )
    if total == times and (lines > _LINES or lines == total):
        labels = []
    elif total != points or lines > _LINES:
        return None
    doubles = (f"CAST({sql.name(measure.name)} AS DOUBLE)" for measure in measures)
    values = ", ".join(f"CASE WHEN isfinite({double}) THEN {double} END" for double in doubles)
    found = session.rows(f"SELECT {_clock(at)}, {_label(labels)}, {values} FROM {recent} ORDER BY 2, {at}")
    caption = f"By {' and '.join(column.name for column in (time, *labels))}"
    caption += f", the latest {POINTS:,}" if times == POINTS else ""
    return Chart("lines", caption, [list(row) for row in found], [measure.name for measure in measures])


def _counts(session: Session, rows: str, time: Column) -> Chart:
    at = f"CAST({sql.name(time.name)} AS TIMESTAMP)"
    extent = session.value(f"SELECT coalesce(epoch(max({at})) - epoch(min({at})), 0) FROM {rows}")
    least = _UNITS["day"] if time.type == "DATE" else 1
    unit = next((unit for unit, size in _UNITS.items() if size >= least and extent / size <= 200), "year")
    found = session.rows(
        f"SELECT {_clock(f'date_trunc({sql.text(unit)}, {at})')}, '', count(*) FROM {rows} GROUP BY 1 ORDER BY 1"
    )
    return Chart("counts", f"Rows per {unit} of {time.name}", [list(row) for row in found], ["rows"])
