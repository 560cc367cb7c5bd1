"""Debezium's change events as batches of rows. Each row also has the column EVENT, which says what happened to it."""

import base64
import hashlib
import re
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import UNSET, Raw, UnsetType
from msgspec.structs import replace

from alir.core.errors import SourceError
from alir.formats.connect_types import ConnectType, decoded
from alir.formats.json_records import json_batch, nesting_problems
from alir.formats.spool import Spool, Workspace
from alir.project.source_settings import SourceSettings
from alir.values.batch import RAW, Batch
from alir.values.schema import fold
from alir.values.source_run import SourceRun

EVENT = "_alir_event"
"""Text: one of the letters below, the event's stamp, and after tabs the columns whose values it left out."""
PUT, DELETE, TRUNCATE, TOMBSTONE = "p", "d", "t", "x"
TIME_DIGITS = 16
"""A stamp is the event's time in this many digits, and then its place in the database's log, as text that sorts."""
SNAPSHOT = "!"
"""Ends the stamp of a row that a snapshot read."""

_NULL = Raw(b"null")
_UNAVAILABLE = b"__debezium_unavailable_value"
_SPELLINGS = (
    _UNAVAILABLE.decode(),
    base64.b64encode(_UNAVAILABLE).decode(),
    _UNAVAILABLE.hex(),
    str(uuid.UUID(bytes=hashlib.md5(_UNAVAILABLE, usedforsecurity=False).digest(), version=3)),
)
_PAIR = {_SPELLINGS[0]: _SPELLINGS[0]}
_PLACEHOLDERS = (
    *_SPELLINGS,
    *([s] for s in _SPELLINGS),
    list(_UNAVAILABLE),
    _PAIR,
    msgspec.json.encode(_PAIR).decode(),
)
"""What stands for a large value that did not change, by the column's type."""
_MAY_LEAVE_OUT = re.compile("|".join([*_SPELLINGS, r"\[\s*95,\s*95,\s*100,"]).encode())
_NO_EVENT = "the record is not a Debezium change event, which has op, and before or after"
_NO_KEY = "the delete event lacks the key's columns. Use the table's primary key, or set its REPLICA IDENTITY to FULL"


class _Origin(msgspec.Struct):
    """The field `source`, of PostgreSQL, MySQL, MariaDB, SQL Server and Oracle."""

    table: str | None = None
    ts_ms: int | None = None
    lsn: int | str | None = None
    file: str | None = None
    pos: int | None = None
    row: int | None = None
    commit_lsn: str | None = None
    change_lsn: str | None = None
    scn: int | str | None = None

    @property
    def stamp(self) -> str:
        if self.file and self.pos is not None:
            place = f"{self.file.rpartition('.')[2]:0>12}{self.pos:020}{self.row or 0:010}"
        elif self.commit_lsn:
            place = self.commit_lsn + (self.change_lsn or "")
        elif str(number := self.lsn or self.scn).isdecimal():
            place = f"{number:0>20}"
        else:
            return ""
        return f"{self.ts_ms or 0:0{TIME_DIGITS}}{place}"


class _Event(msgspec.Struct):
    op: str | None = None
    before: Raw = _NULL
    after: Raw = _NULL
    source: _Origin | None = None
    ts_ms: int | None = None
    status: Any = None
    ddl: Any = None


class _Message(_Event):
    schema: Raw = _NULL
    payload: _Event | UnsetType | None = UNSET


class _BadEventError(Exception):
    pass


_message = msgspec.json.Decoder(_Message | None).decode
_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_Row = tuple[int, str, str | None]
"""A line, a record, and its problem."""


class ChangeEvents:
    """Takes the place of a `Spool`. Envelopes are opened here, since the engine's parser would respell numbers."""

    def __init__(self, space: Workspace, settings: SourceSettings) -> None:
        self._space, self._key = space, [fold(name) for name in settings.key_names]
        self._deletes = settings.deletes != "keep"
        self._spools: dict[bytes, Spool] = {}
        self._tables: set[str] = set()

    def add(
        self,
        part: int,
        lines: Sequence[int],
        records: Sequence[str],
        *,
        schema: bytes | None = None,
        keys: bool = False,
        **spooling: Any,
    ) -> None:
        """`schema` is for records that do not carry theirs. With `keys`, they are the keys of tombstones."""
        found: dict[bytes, list[_Row]] = defaultdict(list)
        for line, record in zip(lines, records, strict=True):
            try:
                own, rows = self._tombstone(record) if keys else self._open(record)
                found[schema or own] += [(line, row, None) for row in rows]
            except (msgspec.DecodeError, UnicodeError, RecursionError, _BadEventError) as error:
                if record.strip() and not keys:
                    found[b"null"].append((line, record, _problem(error)))
        for shape, entries in found.items():
            if entries:
                numbers, texts, problems = zip(*entries, strict=True)
                deep = nesting_problems(texts) or problems
                spool = self._spools.get(shape) or self._spools.setdefault(shape, Spool(self._space))
                spool.add(
                    part, numbers, texts, problems=[a or b for a, b in zip(problems, deep, strict=True)], **spooling
                )

    def _open(self, record: str) -> tuple[bytes, list[str]]:
        """The record's schema, and the rows that it stands for."""
        message = _message(record)
        event = message if message is None or message.payload is UNSET else message.payload
        if message is None or event is None or event.op == "m" or (event.op is None and _is_notice(event, record)):
            return b"", []
        stamp = event.source.stamp if event.source else ""
        if event.source and event.source.table:
            self._tables.add(event.source.table)
        rows, after = [], bytes(event.after)
        if event.op in ("c", "r", "u") and after.startswith(b"{"):
            if event.op == "u" and self._deletes and (old := self._key_of(event.before)):
                rows += [_row(DELETE + stamp, old)] if old != self._key_of(after) else []
            rows.append(_put(PUT + stamp + SNAPSHOT * bool(stamp and event.op == "r"), after))
        elif event.op not in ("d", "t"):
            raise _BadEventError(_NO_EVENT)
        elif self._deletes:
            if (old := self._key_of(event.before) if event.op == "d" else b"{}") is None:
                raise _BadEventError(_NO_KEY)
            rows.append(_row(event.op + stamp, old))
        return bytes(message.schema), rows

    def _tombstone(self, key: str) -> tuple[bytes, list[str]]:
        """A key that lacks the key's columns is no fault, as a delete event comes before each tombstone."""
        fields = _fields(key)
        wrapped = fields.keys() == {"schema", "payload"}
        row = self._key_of(fields["payload"] if wrapped else key.encode())
        return bytes(fields["schema"] if wrapped else _NULL), [_row(TOMBSTONE, row)] if row else []

    def _key_of(self, row: bytes | Raw) -> bytes | None:
        """Only the key's fields: in the old row of an event, the others may be made up."""
        if row == _NULL:
            return None
        fields = {fold(name): (name, value) for name, value in _fields(row).items() if value != _NULL}
        if all(name in fields for name in self._key):
            return msgspec.json.encode(dict(fields[name] for name in self._key))
        return None

    def batches(self, reading: SourceRun, **options: Any) -> Iterator[Batch]:
        """`options` are those of `json_batch`."""
        session = reading.session
        if len(self._tables) > 1:
            one, other, *_ = sorted(self._tables)
            reading.warn(f'the events are of several tables, such as "{one}" and "{other}". They are loaded as one.')
        for schema, spool in self._spools.items():
            batch, types = json_batch(session, spool, **options), _row_types(schema)
            event = next((cell.value for cell in batch.cells if cell.name == EVENT), "CAST(NULL AS VARCHAR)")
            bare = rf"""regexp_replace({RAW}, '^\{{"{EVENT}":"(?:[^"\\]|\\.)*",?', '{{')"""
            rows = f"(SELECT * REPLACE ({bare} AS {RAW}), {event} AS {EVENT} FROM {batch.sql})"
            cells = (decoded(c, types.get(fold(c.name)), session, rows) for c in batch.cells if c.name != EVENT)
            yield replace(batch, sql=rows, cells=tuple(cells))


def _is_notice(event: _Event, record: str) -> bool:
    """The bounds of a transaction, a changed table definition, or a heartbeat."""
    fields = _fields(record)
    names = (_fields(fields["payload"]) if "payload" in fields else fields).keys()
    bounds = event.status in ("BEGIN", "END") and "event_count" in names
    return bounds or ("ddl" in names and "source" in names) or names == {"ts_ms"}


def _problem(error: Exception) -> str:
    if isinstance(error, _BadEventError):
        return str(error)
    return _NO_EVENT if isinstance(error, msgspec.ValidationError) else "the record is not one whole JSON object"


def _row(event: str, fields: bytes) -> str:
    rest = fields[1:].lstrip()
    return (b'{"%s":%s%s%s' % (EVENT.encode(), msgspec.json.encode(event), b"," * (rest != b"}"), rest)).decode()


def _put(event: str, row: bytes) -> str:
    if not _MAY_LEAVE_OUT.search(row):
        return _row(event, row)
    fields = _fields(row)
    left_out = [n for n, v in fields.items() if _MAY_LEAVE_OUT.search(v) and msgspec.json.decode(v) in _PLACEHOLDERS]
    return _row("\t".join([event, *map(fold, left_out)]), msgspec.json.encode(fields | dict.fromkeys(left_out)))


def _row_types(schema: bytes) -> dict[str, ConnectType]:
    """By folded name. The schema is that of an envelope, or of a key."""
    try:
        whole = msgspec.json.decode(schema, type=ConnectType | None)
    except msgspec.ValidationError as error:
        raise SourceError(f"the schema of a change event is not one of Kafka Connect ({error}).") from None
    fields = whole.fields if whole else []
    row = next((field.fields for field in fields if field.field in ("before", "after") and field.fields), fields)
    return {fold(field.field): field for field in row}
