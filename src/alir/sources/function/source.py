"""A Python function as a source.

A function cannot be asked for a range, so what it leaves out says nothing, unless it has no cursor: then it
gives everything each time. With a cursor and a key its rows replace their old versions. With a cursor alone,
it may give again rows that it gave before, and only those beyond the copies already stored are added.
"""

import datetime
from contextlib import closing
from typing import Any

import msgspec
from msgspec.structs import replace

from alir.core import sql
from alir.core.change import WEIGHT, Change, Column, Columns, Table, column_list, difference, grouping, no_rows
from alir.core.errors import SourceError
from alir.core.results import SourcePlan
from alir.engine.records import SourceRecord
from alir.project.function_settings import FunctionSettings
from alir.project.load import Project
from alir.sources.deletes import check_change, check_deleted, check_nothing_lost
from alir.sources.function.batches import ORDER, Batches, is_batch
from alir.sources.function.calling import in_project, yielded
from alir.sources.keyed import keyed_change, rows_with_keys, stored_rows, winners
from alir.sources.protocol import Comparison, Load, Reading
from alir.values.casts import conversion
from alir.values.columns import ColumnForms
from alir.values.form import Form
from alir.values.numbers import KINDS
from alir.values.rows import Fitted, fit_rows
from alir.values.schema import find_column, fold
from alir.values.watermark import Watermark, check_cursor, greatest, rank, resume_time

_SAMPLE = 1000


class Position(msgspec.Struct, frozen=True):
    """Stored, so a new field needs a default."""

    key: list[str] = []
    cursor: str | None = None
    watermark: str | None = None
    spelled: str | None = None
    """The watermark as the function wrote it, if that was as text or as an epoch time."""
    untyped: list[str] = []
    forms: list[Form] = []
    epoch: bool = False
    """`spelled` was a number."""


class Given(msgspec.Struct, frozen=True):
    """What one call gave: the copy's coming columns and ORDER, with NULL in those that it left out."""

    rows: Table
    forms: ColumnForms
    rejected: Table | None
    read: int
    key: tuple[str, ...]
    cursor: Column | None
    unfit: str | None
    spellings: str | None
    """A query for the cursor's values that came as text or as epoch times: `value`, `text` and `epoch`."""
    present: Columns
    """The columns that the call did not leave out."""


class FunctionSource:
    def __init__(self, name: str, settings: FunctionSettings, project: Project) -> None:
        self._settings, self._root = settings, project.root
        self._key = sorted(map(fold, settings.key_names))
        self._cursor = settings.cursor and fold(settings.cursor)

    def read(self, reading: Reading) -> Load:
        old, copy = _position(reading.copy), reading.copy
        afresh = copy is None or reading.full_refresh or old.key != self._key
        goes_on = not afresh and old.cursor == self._cursor
        since = _as_python(reading, old) if goes_on and not reading.reconcile else None
        given = self._call(reading, since, afresh=afresh)
        if given is None:
            return Load((), {}, reason="the function has given no rows yet")
        columns = given.forms.columns
        whole = self._whole(reading, given) if afresh else None
        change = None if afresh else self._change(reading, given, complete=reading.reconcile or not self._cursor)
        if change:
            check_change(reading, change, given.key)
        watermark, spelled, epoch = Watermark(), None, False
        if given.cursor:
            watermark = greatest(reading, given.cursor, given.rows.sql, old.watermark if goes_on else None)
            if goes_on and watermark.text == old.watermark:
                spelled, epoch = old.spelled, old.epoch
            if given.spellings:
                at_mark = f"value = {sql.typed(watermark.text, given.cursor.type)} ORDER BY text LIMIT 1"
                found = reading.session.rows(f"SELECT text, epoch FROM ({given.spellings}) WHERE {at_mark}")
                spelled, epoch = found[0] if found else (spelled, epoch)
        untyped = sorted(given.forms.untyped)
        position = Position(self._key, self._cursor, watermark.text, spelled, untyped, given.forms.spellings, epoch)
        quiet = not afresh and not (change and change.rows)
        return Load(
            columns,
            msgspec.to_builtins(position),
            whole=whole,
            change=None if quiet else change,
            key=given.key,
            rejected=given.rejected,
            read=given.read,
            watermark=watermark.shown,
            reason="the function gave nothing new" if quiet else f"called {self._settings.function}",
        )

    def _call(self, reading: Reading, watermark: object, *, afresh: bool, most: int | None = None) -> Given | None:
        settings, session, copy = self._settings, reading.session, reading.copy
        batches = Batches(reading)
        with in_project(self._root), closing(yielded(settings.function, self._root, watermark, is_batch)) as items:
            for count, item in enumerate(items):
                batches.add(item)
                reading.progress(batches.rows)
                if most and max(count, batches.rows) >= most:
                    break
        landed, cells = batches.finish()
        if afresh and not cells and copy is None:
            return None
        if copy and not (afresh and cells):
            forms = ColumnForms.of_copy(reading, _position(copy).untyped, _position(copy).forms)
        else:
            forms = ColumnForms(reading, settings, (), None)
        fitted = Fitted(no_rows((*forms.columns, Column(ORDER, "BIGINT"))))
        if cells:
            fitted = fit_rows(forms, cells, landed.sql, settings.key_names or [settings.cursor or ""], ORDER)
        present, columns = [forms.column(cell.name) for cell in cells], forms.columns
        # A key or cursor that a later batch leaves out would be NULL, and all its rows would merge into one.
        key = tuple(find_column(present if landed.rows else columns, name, "key").name for name in settings.key_names)
        cursor = find_column(columns, settings.cursor, "cursor") if settings.cursor else None
        spellings = None
        if cursor:
            check_cursor(cursor)
            form = forms.forms[fold(cursor.name)]
            for cell in (cell for cell in cells if (cell.kind or form.epoch) and fold(cell.name) == self._cursor):
                value = conversion(form, cell, settings, reading.project.timezone).value
                epoch = f"({form.epoch} AND {cell.tag} IN {KINDS})"
                spellings = (
                    f"SELECT {value} AS value, {cell.text} AS text, {epoch} AS epoch FROM {landed.sql} "
                    f"WHERE {epoch} OR {cell.kind or 'NULL'} = 'string'"
                )
        rows = session.scratch(fitted.good)
        rejected = session.scratch(fitted.rejected) if fitted.rejected else None
        unfit = fitted.bad and f"({fitted.bad})"
        return Given(rows, forms, rejected, landed.rows, key, cursor, unfit, spellings, tuple(present))

    def _whole(self, reading: Reading, given: Given) -> Table:
        columns, settings = given.forms.columns, self._settings
        rows = given.rows.sql
        if given.key:
            cursor, first = given.cursor.name if given.cursor else None, settings.event_time is not None
            rows = f"({winners(rows, columns, given.key, order=ORDER, cursor=cursor, first=first)})"
        whole = reading.stage(f"SELECT {column_list(columns)} FROM {rows} ORDER BY {ORDER}")
        if settings.deletes == "keep" or settings.event_time or (settings.cursor and settings.deletes is None):
            check_nothing_lost(reading, whole, columns, given.key)
        check_deleted(reading, (reading.copy.rows if reading.copy else 0) - whole.rows)
        return whole

    def _change(self, reading: Reading, given: Given, *, complete: bool) -> Change:
        """`complete`: the function was asked for everything, so rows that it left out have been deleted."""
        session, settings, columns = reading.session, self._settings, given.forms.columns
        stored, rows = stored_rows(reading, columns), given.rows.sql
        deletes = complete and settings.deletes != "keep" and not settings.event_time
        cursor = given.cursor.name if given.cursor else None
        if given.key and (not complete or settings.event_time):
            return keyed_change(reading, rows, columns, given.key, order=ORDER, cursor=cursor)
        if given.key:
            rows = f"({winners(rows, columns, given.key, order=ORDER, cursor=cursor)})"
            if not deletes:
                stored = f"({rows_with_keys(reading, stored, given.rows.sql, columns, given.key)})"
            elif given.unfit:  # A row that turned bad has not been deleted.
                unfit = f"(FROM {given.unfit} u ANTI JOIN {rows} r ON {sql.same(given.key, 'u', 'r')})"
                stored = f"(FROM {stored} s ANTI JOIN {unfit} u ON {sql.same(given.key, 's', 'u')})"
        elif not deletes:
            if (reshaped := self._reshaped(reading, given, stored)) is not None:
                return reshaped
            stored = f"({rows_with_keys(reading, stored, rows, columns, [c.name for c in columns])})"
        only = "" if deletes or given.key else f"WHERE {WEIGHT} > 0"
        order = f"ORDER BY {sql.name(cursor)}" if cursor else ""
        return session.change(f"SELECT * FROM ({difference(columns, rows, stored)}) {only} {order}")

    def _reshaped(self, reading: Reading, given: Given, stored: str) -> Change | None:
        """Without a key, a row that comes again with a field more or less is not a second row.

        None if the fields are the copy's. A stored row gives way to one with a new field, or else the next call
        would find no equal for that one.
        """
        assert reading.copy
        columns, known = given.forms.columns, {fold(column.name) for column in reading.copy.columns}
        shared = [column for column in given.present if fold(column.name) in known]
        if len(shared) == len(columns) or given.cursor is None or given.cursor not in shared:
            return None
        alike = f"({rows_with_keys(reading, stored, given.rows.sql, columns, [c.name for c in shared])})"
        group = f"PARTITION BY {grouping(shared)}"
        paired = (
            f"row_number() OVER ({group}, {WEIGHT} ORDER BY {grouping(columns)}) <= "
            f"(count(*) OVER ({group}) - count(*) OVER ({group}, {WEIGHT}))"
        )
        replaces = len(columns) > len(known) and not self._settings.event_time
        wanted = f"{WEIGHT} > 0 OR {paired}" if replaces else f"{WEIGHT} > 0 AND NOT {paired}"
        return reading.session.change(
            f"SELECT * FROM ({difference(columns, given.rows.sql, alike)}) QUALIFY {wanted} "
            f"ORDER BY {column_list([given.cursor])}"
        )

    def compare(self, reading: Reading) -> Comparison:
        """Calls the function for everything. Rows from the watermark on are pending."""
        old, session = _position(reading.copy), reading.session
        if old.key != self._key:
            raise SourceError("its key changed since the last run. Run `alir run` first.")
        given = self._call(reading, None, afresh=False)
        assert given
        change, columns, cursor = self._change(reading, given, complete=True), given.forms.columns, given.cursor
        if cursor is None or old.cursor != self._cursor:
            return Comparison(columns, change)
        name, mark = sql.name(cursor.name), sql.typed(old.watermark, cursor.type)
        reached = f"(SELECT {rank(cursor)} FROM (SELECT {mark} AS {name}))"
        waits = f"{WEIGHT} > 0 AND ({name} IS NULL OR {rank(cursor)} >= {reached})"
        if given.key:
            waits = f"bool_or({waits}) OVER (PARTITION BY {sql.names(given.key)})"
        marked = session.scratch(f"SELECT *, {waits} AS _alir_waits FROM {change.sql}")
        rest = session.change(f"SELECT * EXCLUDE (_alir_waits) FROM {marked.sql} WHERE NOT _alir_waits")
        return Comparison(columns, rest, change.inserts - rest.inserts)

    def columns(self, reading: Reading) -> Columns:
        given = self._call(replace(reading, copy=None), None, afresh=True, most=_SAMPLE)
        return given.forms.columns if given else ()

    def explain(self, copy: SourceRecord | None) -> SourcePlan:
        function, cursor = self._settings.function, self._settings.cursor
        if cursor:
            return SourcePlan(True, f'calls {function} with the watermark of "{cursor}"')
        return SourcePlan(
            False, f"has no cursor, so {function} gives all its rows; models still see only the difference"
        )

    def committed(self, load: Load) -> None:
        pass

    def probe(self, copy: SourceRecord) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        pass


def _position(copy: SourceRecord | None) -> Position:
    try:
        return msgspec.convert(copy.position if copy else {}, Position)
    except msgspec.ValidationError:  # Another kind of source wrote it.
        return Position()


def _as_python(reading: Reading, position: Position) -> object:
    """The watermark in the type that the function gave it. Nanoseconds are cut, which only asks for more rows."""
    watermark, spelled = position.watermark, position.spelled
    if watermark is None:
        return None
    if spelled and position.epoch:
        return msgspec.json.decode(spelled)
    assert reading.copy
    column = find_column(reading.copy.columns, reading.settings.cursor or "", "cursor")
    if column.is_time and column.type != "DATE":
        time = datetime.datetime.fromisoformat(watermark)
        earliest = resume_time(time, reading.project.timezone)
        if spelled is None:
            return earliest
        for part in ("%Y-%m-%d", "%H:%M"):
            spelled = spelled.replace(time.strftime(part), earliest.strftime(part), 1)
    return reading.session.value(f"SELECT {sql.typed(watermark, column.type)}") if spelled is None else spelled
