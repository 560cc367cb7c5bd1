"""What is found out about a run's changes. Each thing is looked for once, however many models need it."""

from collections.abc import Callable, Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from alir.core import sql
from alir.core.change import Change, Span, Table, Values, within
from alir.engine.session import Engine

SELECTIVE = 8
"""Rows are fetched by their keys if the table has this many times more rows than that gives."""

_LISTED = 50
"""DuckDB skips rows by this many keys of a join by itself, and faster than by ranges."""


class Feed(Struct, frozen=True):
    """A table that a plan reads, already at its new state."""

    table: str
    rows: int
    change: Change | None = None
    watermarks: tuple[str | None, str | None] = (None, None)
    """An event log's watermark before and after."""


class _Fetched(Struct, frozen=True):
    rows: Table | None
    """None if they were too many."""
    columns: frozenset[str]


class Findings:
    def __init__(self, engine: Engine, wanted: Callable[[str], Collection[str]] = lambda _table: ()) -> None:
        """`wanted` gives the columns of a table that the run's other models are likely to look up."""
        self._engine, self._wanted = engine, wanted
        self._spans: dict[Values, Span | None] = {}
        self._are_new: dict[tuple[Feed, str], bool] = {}
        self._fetched: dict[tuple[str, str, Values], _Fetched] = {}

    def spans(self, wanted: Sequence[Values]) -> list[Span | None]:
        for table in dict.fromkeys(values.table for values in wanted):
            unknown = list(dict.fromkeys(v for v in wanted if v.table == table and v not in self._spans))
            found = self._engine.bounds(table.sql, [values.column for values in unknown]) if unknown else {}
            for values in unknown:
                span = found.get(values.column.name)
                self._spans[values] = span and replace(span, values=values)
        return [self._spans[values] for values in wanted]

    def is_new(self, feed: Feed, column: str, span: Span) -> bool:
        """Whether the span lies above every value that the column had before the change, as new ids do.

        That is quick either way: ranges skip the old rows, or else a few of them settle it.
        """
        change = feed.change
        if change is None or change.deletes or span.nulls or self._engine.distributed:
            return False
        if not (span.ranges and all(low for low, _ in span.ranges)):
            return False
        above = within({column: Span(tuple((low, "") for low, _ in span.ranges))})
        if (feed, above) not in self._are_new:
            now = f"SELECT true AS stored FROM {feed.table} WHERE {above} LIMIT {change.rows + 1}"
            both = sql.union([now, f"SELECT false FROM {change.sql} WHERE {above}"])
            stored, added = self._engine.counts(f"({both})", "stored", "NOT stored")
            self._are_new[feed, above] = stored == added
        return self._are_new[feed, above]

    def holding(self, feed: Feed, column: str, span: Span, columns: Collection[str]) -> Table | None:
        """A scratch table with `columns` of the feed's rows in the span, if reading that saves reading the feed."""
        if self._engine.distributed or not self._engine.is_large(feed.table):
            return None
        if feed.change and self.is_new(feed, column, span):
            return Table(feed.change.sql, feed.change.rows)
        values, most = span.values, feed.rows // SELECTIVE
        if not (values and span.scattered and values.table.rows <= most):
            return None
        fetched = self._fetched.get((feed.table, column, values))
        if fetched is None or (fetched.rows and not fetched.columns.issuperset(columns)):
            # A second reader of these rows suggests that more will come.
            names = sorted({*columns, *((*fetched.columns, *self._wanted(feed.table)) if fetched else ())})
            ranges = {column: span} if span.count is None or span.count > _LISTED else {}
            near = f"(SELECT {sql.names(names)} FROM {feed.table} WHERE {within(ranges)})"
            rows = self._engine.scratch(f"SELECT * FROM {values.matching(near, column)} LIMIT {most + 1}")
            fetched = _Fetched(rows if rows.rows <= most else None, frozenset(names))
            self._fetched[feed.table, column, values] = fetched
        return fetched.rows
