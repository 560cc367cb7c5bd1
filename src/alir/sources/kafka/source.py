"""The Kafka source. Its offsets are its position, so they commit with the rows."""

from typing import Any

import msgspec
from msgspec.structs import replace

from alir.core import sql
from alir.core.change import WEIGHT, Change, Column, Columns, Table, column_list, difference
from alir.core.errors import SourceError
from alir.core.results import SourcePlan
from alir.engine.records import SourceRecord
from alir.formats.debezium import EVENT
from alir.project.kafka_settings import KafkaSettings
from alir.sources.deletes import check_change
from alir.sources.events import STAMP, TURN, Replay
from alir.sources.kafka.messages import PARTITION, TOMBSTONE, Messages, place
from alir.sources.kafka.topic import Offsets, Topic
from alir.sources.keyed import keyed_change, stored_rows, winners
from alir.sources.protocol import Comparison, Load, Reading
from alir.sources.workspace import workspace
from alir.values.batch import LINE, PART
from alir.values.columns import ColumnForms
from alir.values.form import Form
from alir.values.rows import Typed, rejected_rows, type_rows
from alir.values.schema import find_column
from alir.values.watermark import watermark_after

_PLACE = (Column("_alir_partition", "BIGINT"), Column("_alir_offset", "BIGINT"))
_TOMBSTONE = "_alir_tombstone"
_SAMPLE = 1000


class Position(msgspec.Struct, frozen=True):
    topic: str
    key: tuple[str, ...]
    first: Offsets
    """Where loading began."""
    next: Offsets
    forms: list[Form] = []
    twins: dict[str, str] = {}
    envelope: str | None = None


class _Fetched(msgspec.Struct, frozen=True):
    count: int
    typed: Typed | None
    """None if there was no message."""
    twins: dict[str, str]


class KafkaSource:
    def __init__(self, topic: str, settings: KafkaSettings) -> None:
        self._topic, self._settings, self._avro = Topic(topic, settings), settings, None
        if settings.schema_registry:
            from alir.sources.kafka.avro import AvroDecoder

            self._avro = AvroDecoder(settings.schema_registry, events=bool(settings.envelope))

    def read(self, reading: Reading) -> Load:
        settings, old = self._settings, _position(reading.copy) if reading.copy else None
        low, ends = self._topic.extent()
        whole = old is None or reading.full_refresh or not self._goes_on(old)
        if old and whole:
            self._check_reload(reading, old, low, ends)
            old = None
        first = starts = self._resume(reading, old, low, ends) if old else low
        if old:
            first = {partition: min(old.first.get(partition, start), start) for partition, start in starts.items()}
        if again := reading.reconcile and not whole:
            starts = {partition: max(first[partition], low[partition]) for partition in ends}
        kept = reading.copy.table if old and reading.copy else None
        forms = ColumnForms(reading, settings, old.forms if old else [], kept, place)
        fetched = self._fetch(reading, forms, old, starts, ends, stage=whole and not settings.key)
        rejected = rejected_rows(forms, fetched.typed, editable=False)
        if not forms.forms:
            if reading.copy:
                raise SourceError("the topic has no message to reload the copy from. Nothing was changed.")
            return Load((), {}, reason="the topic has no row yet")
        position = Position(
            self._topic.name, settings.key_names, first, ends, [*forms.forms.values()], fetched.twins, settings.envelope
        )
        rows = fetched.typed.rows if fetched.typed else None
        reason = f"{fetched.count:,} new message{'s' * (fetched.count != 1)}" if fetched.count else "no new message"
        load = Load(
            forms.columns,
            msgspec.to_builtins(position, str_keys=True),
            hidden=self._hidden,
            key=self._key(forms.columns),
            rejected=rejected,
            read=fetched.count,
            watermark=watermark_after(reading, forms.columns, rows.sql if rows else None, restart=whole),
            reason="reconciled with the messages that the broker has" if again else reason,
            details={"topic": self._topic.name, "offsets": {str(p): end for p, end in ends.items()}, **forms.details},
        )
        if rows is None:
            return load
        forms.announce()
        if again and settings.envelope:
            return Replay(reading, rows.sql, load.columns, _PLACE, load.key).mending(
                load, self._older(rows.sql, starts)
            )
        if again:
            change = self._difference(reading, rows.sql, load.columns, starts, mending=True)
            check_change(reading, change, load.key)
            return replace(load, change=change)
        return self._with_rows(reading, load, rows, whole)

    @property
    def _hidden(self) -> Columns:
        return (*_PLACE, STAMP) if self._settings.envelope else _PLACE

    def _goes_on(self, old: Position) -> bool:
        settings = self._settings
        return (old.topic, old.key, old.envelope) == (self._topic.name, settings.key_names, settings.envelope)

    def _check_reload(self, reading: Reading, old: Position, low: Offsets, ends: Offsets) -> None:
        whole = old.topic == self._topic.name and all(
            old.first[partition] == end or (low.get(partition, end) <= old.first[partition] and ends[partition] >= end)
            for partition, end in old.next.items()
        )
        if not whole and not reading.allow_deletes:
            raise SourceError(
                f'reloading would drop rows, as topic "{self._topic.name}" does not hold all the messages that were '
                "loaded.\n  Nothing was changed. To drop those rows, run again with --allow-deletes."
            )

    def _resume(self, reading: Reading, old: Position, low: Offsets, ends: Offsets) -> Offsets:
        starts, gaps = {}, [f"partition {partition} no longer exists" for partition in old.next.keys() - ends.keys()]
        for partition, end in ends.items():
            start = starts[partition] = old.next.get(partition, 0)
            if start < low[partition]:
                gaps.append(f"partition {partition} lost offsets {start} to {low[partition] - 1} before they were read")
            elif start > end:
                gaps.append(f"partition {partition} now ends before offset {start}, so the topic was cut or made anew")
            else:
                continue
            starts[partition] = low[partition]
        problem = f'in topic "{self._topic.name}", {"; ".join(gaps)}.'
        if gaps and self._settings.on_gap == "stop" and not reading.allow_deletes:
            raise SourceError(
                f"{problem}\n  Nothing was loaded from this source. To go on from the first message that the broker "
                'has, run once with --allow-deletes, or set on_gap = "skip" in alir.toml.'
            )
        if gaps:
            reading.warn(f"{problem} Loading goes on from the first message that the broker has.")
        return starts

    def _fetch(
        self, reading: Reading, forms: ColumnForms, old: Position | None, starts: Offsets, ends: Offsets, *, stage: bool
    ) -> _Fetched:
        """With a key, the rows also have a turn, and say what event they are or whether they are tombstones."""
        session, settings, twins = reading.session, self._settings, dict(old.twins if old else {})
        if starts == ends:
            return _Fetched(0, None, twins)
        with workspace(reading) as space:
            messages = Messages(reading, space, settings, self._avro)
            for batch in self._topic.messages(starts, ends):
                messages.add(batch)
                reading.progress(messages.count)
            also = f"{PARTITION} AS {_PLACE[0].name}, {LINE} AS {_PLACE[1].name}"
            if settings.key:
                also += f", {EVENT}" if settings.envelope else f", {TOMBSTONE} AS {_TOMBSTONE}"
            batches = list(messages.batches([column.name for column in forms.columns], twins))
            typed = type_rows(forms, batches, reading.stage if stage else session.scratch, also)
            if settings.key:
                ordered = session.scratch(
                    f"SELECT r.*, t.{TURN} FROM {typed.rows.sql} r JOIN {messages.turns()} t "
                    f"ON r.{_PLACE[0].name} = t.{PART} AND r.{_PLACE[1].name} = t.{LINE}"
                )
                typed = replace(typed, rows=ordered)
        return _Fetched(messages.count, typed, twins)

    def _key(self, columns: Columns) -> tuple[str, ...]:
        return tuple(find_column(columns, name, "key").name for name in self._settings.key_names)

    def _cursor(self, columns: Columns) -> str | None:
        return self._settings.cursor and find_column(columns, self._settings.cursor, "cursor").name

    def _winners(self, rows: str, columns: Columns) -> str:
        log, stored = self._settings.event_time is not None, (*columns, *_PLACE)
        key, cursor = self._key(columns), self._cursor(columns)
        won = winners(rows, stored, key, order=TURN, cursor=cursor, tombstone=None if log else _TOMBSTONE, first=log)
        return f"SELECT {column_list(stored)} FROM ({won}) ORDER BY {TURN}"

    def _with_rows(self, reading: Reading, load: Load, rows: Table, whole: bool) -> Load:
        if self._settings.envelope:
            replay = Replay(reading, rows.sql, load.columns, _PLACE, load.key)
            return replay.afresh(load) if whole else replay.onto(load)
        if whole:
            return replace(load, whole=reading.stage(self._winners(rows.sql, load.columns)) if load.key else rows)
        if not load.key:
            return replace(load, change=Change(f"(SELECT *, 1 AS {WEIGHT} FROM {rows.sql})", rows.rows, 0))
        stored, cursor = (*load.columns, *_PLACE), self._cursor(load.columns)
        change = keyed_change(reading, rows.sql, stored, load.key, order=TURN, cursor=cursor, tombstone=_TOMBSTONE)
        check_change(reading, change, load.key)
        return replace(load, change=change)

    def _difference(self, reading: Reading, rows: str, columns: Columns, starts: Offsets, *, mending: bool) -> Change:
        """From the copy to what it should hold, if `rows` are of all the messages from `starts` on."""
        settings, session, key = self._settings, reading.session, self._key(columns)
        stored, (partition, offset) = stored_rows(reading, (*columns, *self._hidden)), (c.name for c in _PLACE)
        compared = (*columns, *self._hidden) if mending else columns
        if settings.event_time and mending:  # An event log only gains rows.
            new = f"({self._winners(rows, columns)})" if key else rows
            same = sql.same(key or (partition, offset), "n", "o")
            added = f"SELECT {column_list(compared, 'n')}, 1 AS {WEIGHT} FROM {new} n ANTI JOIN {stored} o ON {same}"
            return session.change(f"{added} ORDER BY n.{offset}", deletes=False)
        older = self._older(rows, starts)
        if settings.envelope:
            expected = Replay(reading, rows, columns, _PLACE, key).again(older)
        else:
            first = f", false AS {_TOMBSTONE}, 0 AS {TURN}" if key else ""
            expected = f"(SELECT * FROM {rows} UNION ALL SELECT *{first} FROM {stored} WHERE {older})"
            expected = f"({self._winners(expected, columns)})" if key else expected
        return session.change(difference(compared, expected, stored))

    def _older(self, rows: str, starts: Offsets) -> str:
        """A condition for the stored rows that stay although `rows` lack their messages."""
        partition, offset = (column.name for column in _PLACE)
        older = [f"({partition} = {p} AND {offset} < {start})" for p, start in starts.items()]
        if self._settings.deletes == "keep" or self._settings.event_time:
            older.append(f"({partition}, {offset}) NOT IN (SELECT ({partition}, {offset}) FROM {rows})")
        return " OR ".join(older) or "false"

    def committed(self, load: Load) -> None:
        """The broker keeps no offsets for alir."""

    def compare(self, reading: Reading) -> Comparison:
        assert reading.copy
        if not self._goes_on(old := _position(reading.copy)):
            raise SourceError("its topic, key or envelope changed since the last run. Run `alir run` first.")
        low, high = self._topic.extent()
        ends = {partition: min(end, high[partition]) for partition, end in old.next.items() if partition in high}
        starts = {partition: min(max(low[partition], old.first[partition]), end) for partition, end in ends.items()}
        pending = sum(max(end - max(old.next.get(partition, 0), low[partition]), 0) for partition, end in high.items())
        expired = any(start > old.first[partition] for partition, start in starts.items())
        note = "rows from messages that the broker no longer has were not compared" if expired else None
        forms = ColumnForms(reading, self._settings, old.forms, reading.copy.table, place)
        typed = self._fetch(reading, forms, old, starts, ends, stage=False).typed
        if typed is None:
            return Comparison(forms.columns, None, pending, note)
        found = self._difference(reading, typed.rows.sql, forms.columns, starts, mending=False)
        return Comparison(forms.columns, found, pending, note)

    def columns(self, reading: Reading) -> Columns:
        low, ends = self._topic.extent()
        starts = {partition: max(low[partition], end - _SAMPLE) for partition, end in ends.items()}
        forms = ColumnForms(reading, self._settings, [], None, place)
        self._fetch(reading, forms, None, starts, ends, stage=False)
        return forms.columns

    def explain(self, copy: SourceRecord | None) -> SourcePlan:
        return SourcePlan(
            True, f'topic "{self._topic.name}" is read from the offsets that were committed with the rows'
        )

    def probe(self, copy: SourceRecord) -> dict[str, Any]:
        loaded = _position(copy).next
        _, ends = self._topic.extent()
        return {"messages_behind": sum(max(end - loaded.get(partition, 0), 0) for partition, end in ends.items())}

    def close(self) -> None:
        self._topic.close()


def _position(copy: SourceRecord) -> Position:
    return msgspec.convert(copy.position, Position, str_keys=True)
