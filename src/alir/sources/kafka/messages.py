"""Messages as batches of records."""

import itertools
import re
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from operator import methodcaller
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from alir.formats.debezium import EVENT, ChangeEvents
from alir.formats.json_records import json_batch, nesting_problems
from alir.formats.spool import Spool, Workspace
from alir.project.kafka_settings import KafkaSettings
from alir.sources.kafka.topic import Message
from alir.sources.protocol import Reading
from alir.values.batch import LINE, MOST_RECORD, PART, PROBLEM, RAW, Batch
from alir.values.schema import fold

if TYPE_CHECKING:
    from alir.sources.kafka.avro import AvroDecoder, Decoded

_BURIED = 2**31
"""A tombstone's part is its partition plus this."""
PARTITION = f"{PART} % {_BURIED}"
TOMBSTONE = f"{PART} >= {_BURIED}"

_NO_KEY = "the message has no value, which deletes a row only in a source with a key"
_BAD_KEY = "the message has no value, and its key does not give the key's columns"
_BINARY = re.compile(r"[\0-\x08]")
"""As in a key that was serialized as an integer."""
_TOO_LONG = f"the message is over {MOST_RECORD:,} characters, which is the limit"
_CHUNK = 4 * 2**20


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def place(part: int, offset: int | None) -> str:
    return f"partition {part % _BURIED}, offset {offset}"


class Messages:
    def __init__(self, reading: Reading, space: Workspace, settings: KafkaSettings, avro: "AvroDecoder | None") -> None:
        self._reading, self._settings, self._avro = reading, settings, avro
        self._values, self._tombstones, self._times = Spool(space), Spool(space), Spool(space)
        self._typed = avro and avro.rows(reading.session)
        self._events = ChangeEvents(space, settings) if settings.envelope else None
        self._buried = False
        self.count = 0

    def add(self, messages: list[Message]) -> None:
        self.count += len(messages)
        by_partition = methodcaller("partition")
        for partition, group in itertools.groupby(sorted(messages, key=by_partition), by_partition):
            self._add(partition, list(group))

    def _add(self, partition: int, messages: Sequence[Message]) -> None:
        values = list(map(methodcaller("value"), messages))
        if len(messages) > 1 and sum(map(len, filter(None, values))) > _CHUNK:
            half = len(messages) // 2
            self._add(partition, messages[:half])
            self._add(partition, messages[half:])
            return
        offsets = list(map(methodcaller("offset"), messages))
        if self._settings.key:
            self._times.add(partition, offsets, [str(message.timestamp()[1]) for message in messages])
        if None in values:
            self._bury(partition, [m for m, value in zip(messages, values, strict=True) if value is None])
            offsets = [offset for offset, value in zip(offsets, values, strict=True) if value is not None]
        present = [value for value in values if value is not None]
        if self._avro:
            self._add_avro(partition, self._avro.decode(offsets, present))
            return
        # Blank lines of a file are skipped, but a blank message is malformed.
        texts = [_text(bare) if (bare := value.removeprefix(BOM_UTF8)).strip() else "(empty)" for value in present]
        if len(texts) == 1 and len(texts[0]) > MOST_RECORD:
            self._refuse(partition, [(offsets[0], texts[0][:1000], _TOO_LONG)])
        elif self._events:
            self._events.add(partition, offsets, texts)
        else:
            self._values.add(partition, offsets, texts, problems=nesting_problems(texts))

    def _refuse(self, partition: int, bad: Sequence[tuple[int, str, str]]) -> None:
        if bad:
            offsets, texts, problems = zip(*bad, strict=True)
            self._values.add(partition, offsets, texts, problems=problems)

    def _add_avro(self, partition: int, decoded: "Decoded") -> None:
        assert self._typed
        self._refuse(partition, decoded.bad)
        for schema, values in decoded.good.items():
            if self._events:
                offsets, records = zip(*values, strict=True)
                self._events.add(partition, offsets, list(map(schema.as_json, records)), schema=schema.connect)
            else:
                self._refuse(partition, self._typed.add(schema, partition, values))

    def _bury(self, partition: int, messages: Sequence[Message]) -> None:
        if self._settings.key and (self._settings.event_time or self._settings.deletes == "keep"):
            return
        keys = {message.offset(): message.key() or b"" for message in messages}
        texts = {offset: _text(key) for offset, key in keys.items()}
        for schema, values in self._avro.decode(list(keys), list(keys.values())).good.items() if self._avro else ():
            spelled = {offset: schema.as_json(value) for offset, value in values}
            texts |= spelled
            if self._events:
                self._events.add(
                    partition, list(spelled), list(map(texts.pop, spelled)), schema=schema.connect, keys=True
                )
        if self._events:
            self._events.add(partition, list(texts), list(texts.values()), keys=True)
            return
        records = list(map(self._key_record, texts.values()))
        self._buried = True
        self._tombstones.add(
            _BURIED + partition,
            list(texts),
            [record or key.strip() or "(empty)" for record, key in zip(records, texts.values(), strict=True)],
            problems=[None if record else _BAD_KEY if self._settings.key else _NO_KEY for record in records],
        )

    def _key_record(self, key: str) -> str | None:
        """A message's key is a JSON object with the key's columns or, for a single column, its bare value."""
        names = self._settings.key_names
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            if key.lstrip().startswith("{"):
                fields = {fold(n): v for n, v in msgspec.json.decode(key, type=dict[str, msgspec.Raw]).items()}
                if names and all(fold(name) in fields for name in names):
                    return msgspec.json.encode({name: fields[fold(name)] for name in names}).decode()
            elif key and len(names) == 1 and not _BINARY.search(key):
                value = msgspec.json.decode(key, type=str) if key.startswith('"') else key
                return msgspec.json.encode({names[0]: value}).decode()
        return None

    def batches(self, known: Collection[str], twins: dict[str, str]) -> Iterator[Batch]:
        """`known` names the columns that the source already has. See `json_batch` for `twins`."""
        session = self._reading.session
        plain = json_batch(session, self._values, known=known, twins=twins)
        if self._events:
            yield from self._events.batches(self._reading, known=known, twins=twins)
            yield replace(plain, sql=f"(SELECT *, CAST(NULL AS VARCHAR) AS {EVENT} FROM {plain.sql})")
            return
        yield from (batches := [*(self._typed.batches() if self._typed else ()), plain])
        if not self._buried:
            return
        tombstones = replace(json_batch(session, self._tombstones, tagged=False, twins=twins), telling=False)
        if not known and not any(batch.cells for batch in batches):
            # There is no row to delete yet, and no type to read the keys as.
            tombstones = Batch(f"(SELECT * FROM {tombstones.sql} WHERE {PROBLEM} IS NOT NULL)", ())
        yield tombstones

    def turns(self) -> str:
        """A relation of PART, LINE and `_alir_turn`: by offset within a partition, and by time between them."""
        time = f"max(CAST({RAW} AS BIGINT)) OVER (PARTITION BY {PART} ORDER BY {LINE})"
        return (
            f"(SELECT {PART}, {LINE}, row_number() OVER (ORDER BY reached, {PART}, {LINE}) AS _alir_turn "
            f"FROM (SELECT {PART}, {LINE}, {time} AS reached FROM {self._times.sql}))"
        )
