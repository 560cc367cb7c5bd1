"""Change events as a change to the copy.

Events apply in their order of arrival. One that the database's log has before an event that was already applied to
its key is a repeated delivery, and is skipped. So each row keeps its event's stamp, and a side table those of deletes.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from alir.core import sql
from alir.core.change import (
    WEIGHT,
    Change,
    Column,
    Columns,
    Table,
    column_list,
    difference,
    grouping,
    identical,
    no_rows,
)
from alir.formats.debezium import DELETE, EVENT, PUT, SNAPSHOT, TIME_DIGITS, TOMBSTONE, TRUNCATE
from alir.sources.deletes import check_change
from alir.sources.keyed import replacement, rows_with_keys, stored_rows
from alir.sources.protocol import DELETED, Edit, Load, Reading
from alir.values.schema import fold

STAMP = Column("_alir_stamp", "VARCHAR")
"""A hidden column of the copy."""
TURN = "_alir_turn"

_OP, _ORDER, _LEFT_OUT, _LINK, _LIFE = (f"_alir_{name}" for name in ("op", "order", "left_out", "link", "life"))


class Replay(Struct, frozen=True):
    """`rows` has `columns`, `hidden`, EVENT, and TURN, which rises from 0 up in the order of arrival."""

    reading: Reading
    rows: str
    columns: Columns
    hidden: Columns
    key: Sequence[str]

    @property
    def stored(self) -> Columns:
        return (*self.columns, *self.hidden, STAMP)

    def onto(self, load: Load) -> Load:
        """`load` with the change that the events make to the copy."""
        reading, events = self.reading, self._events()
        rows = stored_rows(reading, self.stored)
        truncates = reading.session.count(f"{events} WHERE {_OP} = '{TRUNCATE}'")
        old = reading.session.scratch(
            f"FROM {rows}" if truncates else rows_with_keys(reading, rows, events, self.stored, self.key)
        )
        new, deleted = self._outcome(events, old.sql, self._deleted())
        return self._changing(load, replacement(reading, new, old, self.stored, _ORDER), deleted)

    def mending(self, load: Load, older: str) -> Load:
        """`load` with the change that makes the copy what `again` gives."""
        session, (new, deleted) = self.reading.session, self._again(older)
        if side := self._deleted():
            deleted = session.scratch(f"FROM {deleted.sql} EXCEPT FROM {side}")
        change = session.change(difference(self.stored, new.sql, stored_rows(self.reading, self.stored)))
        return self._changing(load, change, deleted)

    def _changing(self, load: Load, change: Change, deleted: Table) -> Load:
        check_change(self.reading, change, self.key)
        side, edits = self.reading.side_table(DELETED), []
        if self._deleted() is None:
            edits.append(Edit(side, deleted.sql))
        elif deleted.rows:
            edits.append(Edit(side, change=Change(f"(SELECT *, 1 AS {WEIGHT} FROM {deleted.sql})", deleted.rows, 0)))
        return replace(load, hidden=(*self.hidden, STAMP), change=change, edits=(*load.edits, *edits))

    def afresh(self, load: Load) -> Load:
        """`load` with a copy that is made of the events alone."""
        new, deleted = self._outcome(self._events(), f"({no_rows(self.stored)})", None)
        whole = self.reading.stage(f"SELECT {column_list(self.stored)} FROM {new.sql} ORDER BY {_ORDER}")
        edit = Edit(self.reading.side_table(DELETED), deleted.sql)
        return replace(load, hidden=(*self.hidden, STAMP), whole=whole, edits=(*load.edits, edit))

    def again(self, older: str) -> str:
        """What the copy should hold, if these are all the events but those that gave the stored rows `older`."""
        return self._again(older)[0].sql

    def _again(self, older: str) -> tuple[Table, Table]:
        rows = stored_rows(self.reading, self.stored)
        return self._outcome(self._events(), f"(FROM {rows} WHERE {older})", self._deleted(), rows)

    def _deleted(self) -> str | None:
        return self.reading.side_table(DELETED) if self.reading.has_side_table(DELETED) else None

    def _events(self) -> str:
        """An update that changes the key is a delete and then a put, in one turn."""
        stamp = f"nullif(split_part({EVENT}, chr(9), 1)[2:], '')"
        return self.reading.session.scratch(
            f"SELECT {column_list(self.stored[:-1])}, {stamp} AS {STAMP.name}, {EVENT}[1] AS {_OP}, "
            f"{TURN} * 2 + CAST({EVENT}[1] = '{PUT}' AS INTEGER) AS {_ORDER}, "
            f"string_split({EVENT}, chr(9))[2:] AS {_LEFT_OUT}, coalesce({stamp}, CAST({TURN} AS VARCHAR)) AS {_LINK} "
            f"FROM {self.rows}"
        ).sql

    def _outcome(self, events: str, old: str, deleted: str | None, known: str | None = None) -> tuple[Table, Table]:
        """The rows after the events, with their order, and the rows to add to the side table."""
        session, keyed = self.reading.session, [column for column in self.columns if column.name in self.key]
        by_key = f"PARTITION BY {grouping(keyed)} ORDER BY {_ORDER}"
        digest = f"md5(CAST([{', '.join(f'CAST({sql.name(c.name)} AS VARCHAR)' for c in keyed)}] AS VARCHAR))"
        earlier = f"OVER ({by_key} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
        # A transaction that was open during a snapshot lies before it in the log, and is still news.
        reached = [f"max({STAMP.name}) FILTER (NOT ends_with({STAMP.name}, '{SNAPSHOT}')) {earlier}"]
        rows = (
            f"(FROM {events} WHERE {_OP} <> '{TRUNCATE}' UNION ALL BY NAME "
            f"SELECT {column_list(self.stored)}, '{PUT}' AS {_OP}, -1 AS {_ORDER} FROM {old}) e"
        )
        if deleted:
            since = session.value(f"SELECT coalesce(min({_time(STAMP.name)}), 0) FROM {events}")
            recent = f"{deleted} WHERE _alir_time >= {since}"
            last = f"(SELECT _alir_key, max({STAMP.name}) AS _alir_last FROM {recent} GROUP BY 1)"
            rows += f" LEFT JOIN {last} d ON d._alir_key = {digest}"
            reached += ["_alir_last", f"(SELECT _alir_last FROM {last} WHERE _alir_key IS NULL)"]
        ranked = (
            f"SELECT e.*, greatest({', '.join(reached)}) AS _alir_reached, lag({_OP}) OVER ({by_key}) AS _alir_prior"
        )
        # A tombstone has no stamp, so it counts only where compaction has taken its delete event.
        counts = (
            f"({_ORDER} < 0 OR NOT {_precedes(STAMP.name, '_alir_reached')}) AND "
            f"({_OP} <> '{TOMBSTONE}' OR _alir_prior IS DISTINCT FROM '{DELETE}') AND {self._outlives_truncate(events)}"
        )
        fresh = session.scratch(f"FROM ({ranked} FROM {rows}) WHERE {counts}").sql
        gone = f"SELECT {digest} AS _alir_key, {STAMP.name} FROM {fresh} WHERE {_OP} = '{DELETE}'"
        gone += f" UNION ALL SELECT NULL, {STAMP.name} FROM {events} WHERE {_OP} = '{TRUNCATE}'"
        stamps = f"SELECT *, {_time(STAMP.name)} AS _alir_time FROM ({gone}) WHERE {STAMP.name} IS NOT NULL"
        latest = f"QUALIFY row_number() OVER ({by_key} DESC) = 1 AND {_OP} = '{PUT}'"
        new = session.scratch(self._completed(fresh, keyed, latest, known))
        return new, session.scratch(f"{stamps} ORDER BY _alir_time")

    def _outlives_truncate(self, events: str) -> str:
        """Partitions are read in no common order, so the log's own has the last word."""
        found = self.reading.session.rows(
            f"SELECT {STAMP.name}, {_ORDER} FROM {events} WHERE {_OP} = '{TRUNCATE}' "
            "ORDER BY 1 DESC NULLS FIRST, 2 DESC LIMIT 1"
        )
        for stamp, order in found:
            at = sql.typed(stamp, "VARCHAR")
            return f"NOT {_precedes(STAMP.name, at)} AND ({_ORDER} > {order} OR {_precedes(at, STAMP.name)})"
        return "true"

    def _completed(self, fresh: str, keyed: Sequence[Column], latest: str, known: str | None) -> str:
        """A query for each key's last row, in which a value that was left out is the one before it.

        When a key changes, that value is in the row that a delete event of the same stamp removed.
        """
        session = self.reading.session
        named = {name for (name,) in session.rows(f"SELECT DISTINCT unnest({_LEFT_OUT}) FROM {fresh}")}
        lacking = {sql.name(c.name): fold(c.name) for c in self.columns if fold(c.name) in named and c not in keyed}
        if not lacking:
            return f"SELECT {column_list(self.stored)}, {_ORDER} FROM {fresh} {latest}"
        # In a list, a NULL value differs from one that is not known.
        boxed = (
            f"if({_OP} <> '{PUT}' OR list_contains({_LEFT_OUT}, {sql.text(name)}), NULL, [{c}]) AS {c}"
            for c, name in lacking.items()
        )
        by_key = f"PARTITION BY {grouping(keyed)}"
        ended = (
            f"count(*) FILTER ({_OP} <> '{PUT}') OVER ({by_key} ORDER BY {_ORDER}) - CAST({_OP} <> '{PUT}' AS INTEGER)"
        )
        rows = f"(SELECT * REPLACE ({', '.join(boxed)}), {ended} AS {_LIFE} FROM {fresh})"
        carried = ", ".join(
            f"last_value({c} IGNORE NULLS) OVER ({by_key}, {_LIFE} ORDER BY {_ORDER}) AS {c}" for c in lacking
        )
        moved = ", ".join(f"coalesce(n.{c}, o.{c}) AS {c}" for c in lacking)
        gains = " OR ".join(f"(n.{c} IS NULL AND o.{c} IS NOT NULL)" for c in lacking)
        while True:
            rows = session.scratch(f"SELECT * REPLACE ({carried}) FROM {rows}").sql
            removed = f"(FROM {rows} WHERE {_OP} = '{DELETE}' QUALIFY count(*) OVER (PARTITION BY {_LINK}) = 1)"
            pairs = f"{rows} n LEFT JOIN {removed} o ON n.{_LINK} = o.{_LINK} AND n.{_OP} = '{PUT}'"
            if not session.count(f"{pairs} WHERE {gains}"):
                break
            rows = f"(SELECT n.* REPLACE ({moved}) FROM {pairs})"
        rows = f"(FROM {rows} {latest})"
        if known:
            held = ", ".join(f"coalesce(n.{c}, [o.{c}]) AS {c}" for c in lacking)
            rows = f"(SELECT n.* REPLACE ({held}) FROM {rows} n LEFT JOIN {known} o ON {identical(keyed, 'n', 'o')})"
        for name, count in zip(lacking, session.counts(rows, *(f"{c} IS NULL" for c in lacking)), strict=True):
            if count:
                self.reading.warn(
                    f"the events of {count:,} of the rows left out {name} as unchanged, but no earlier event gave it, "
                    "so it is NULL. Have Debezium take a snapshot of the table."
                )
        unboxed = ", ".join(f"{c}[1] AS {c}" for c in lacking)
        return f"SELECT {column_list(self.stored)}, {_ORDER} FROM (SELECT * REPLACE ({unboxed}) FROM {rows})"


def _time(stamp: str) -> str:
    return f"TRY_CAST({stamp}[:{TIME_DIGITS}] AS BIGINT)"


def _precedes(stamp: str, other: str) -> str:
    """After a failover the log's numbers may start again, so an event that is later by the clock never does."""
    place = f"[{TIME_DIGITS + 1}:]"
    return f"coalesce(({stamp}){place} < ({other}){place} AND {_time(f'({stamp})')} <= {_time(f'({other})')}, false)"
