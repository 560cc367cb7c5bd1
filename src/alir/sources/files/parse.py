"""Reading the wanted parts of files into one table of typed rows."""

import itertools
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_128, xxh3_128_hexdigest

from alir.core import sql
from alir.core.change import Table
from alir.core.errors import EngineError, SourceError
from alir.engine.session import Session
from alir.formats.compression import Unpacking
from alir.formats.decoding import initial_encoding
from alir.formats.layout import QUOTE_ADVICE, STRAY_QUOTE, Layout
from alir.formats.parquet import exact_rows, typed_rows
from alir.formats.protocol import Content, Names, Objects, Piece, TypedRows
from alir.formats.recognise import recognise
from alir.project.file_formats import FORMATS
from alir.sources.files.gather import CopyNeededError, Gathering, Origin
from alir.sources.files.ledger import Entry
from alir.sources.files.lines import LineReader
from alir.sources.files.listing import ChangedError
from alir.sources.files.prefix import HEAD, Prefix
from alir.sources.files.storage import BLOCK, File
from alir.values.batch import LINE, PART
from alir.values.columns import ColumnForms
from alir.values.rows import Typed, UnlocatedError, rejected_rows, type_rows

BULK = BLOCK
"""From this many bytes on, a CSV file goes to the engine's own reader."""
_WIDE = 300


class Job(Struct, frozen=True):
    file: File
    entry: Entry
    """Where to resume. With size 0, the file is read from its start."""
    prefix: Prefix | None = None


class Done(Struct, frozen=True):
    job: Job
    entry: Entry
    hasher: xxh3_128


def read_file(gathering: Gathering, job: Job, limit: int | None = None) -> Done:
    """`limit`: as if a file of lines ended after that many bytes."""
    file, entry, files = job.file, job.entry, gathering.files
    hasher = job.prefix.hasher.copy() if job.prefix else xxh3_128()
    with files.content(file) as stream:
        if not (head := stream.read(HEAD)) and not files.table:
            return Done(job, job.entry, hasher)
        if not entry.size:
            entry = _recognised(gathering, file, entry, head)
        direct = files.local and gathering.in_place and not (file.archive or isinstance(stream, Unpacking))
        path = Path(file.location) if direct else None
        if entry.has_lines:
            path = path if limit in (None, file.size) else None
            entry, unread = _read_lines(gathering, Job(file, entry), stream, hasher, path, limit)
        else:
            stream.seek(0)
            _read_whole(gathering, Origin(file, entry, entry.id), _hashed(stream, hasher), path)
            unread = 0
        size = stream.tell()
    if unread is None:
        return Done(job, replace(job.entry, waiting=entry.waiting), hasher)
    head_digest = xxh3_128_hexdigest(head[:size])
    return Done(
        job, replace(entry, size=size, offset=size - unread, digest=hasher.hexdigest(), head=head_digest), hasher
    )


def _recognised(gathering: Gathering, file: File, entry: Entry, head: bytes) -> Entry:
    if gathering.files.table:
        return replace(entry, format="parquet")
    binary = any(each.signature and re.match(each.signature, head) for each in FORMATS.values())
    encoding = None if binary else initial_encoding(head, gathering.settings.encoding)
    return replace(entry, format=recognise(file.name, head, encoding, gathering.settings), encoding=encoding)


def _hashed(stream: BinaryIO, hasher: xxh3_128, limit: int | None = None) -> Iterator[bytes]:
    """The first block shows what the file is. Smaller ones stay in the processor's cache while they are checked."""
    size = BLOCK
    while block := stream.read(size if limit is None else min(size, limit - stream.tell())):
        hasher.update(block)
        yield block
        size = BLOCK // 4


def _read_lines(
    gathering: Gathering, job: Job, stream: BinaryIO, hasher: xxh3_128, path: Path | None, limit: int | None
) -> tuple[Entry, int | None]:
    file, entry = job.file, job.entry
    if path and (entry.size or entry.encoding not in (None, "utf-8") or not _ends_in_line_feed(stream, file)):
        path = None
    cr = "\r".encode(entry.encoding or "utf-8")
    stream.seek(max(entry.offset - len(cr), 0))
    after_cr = entry.offset > 0 and stream.read(len(cr)) == cr
    seen = stream.read(entry.size - entry.offset)
    fresh = _hashed(stream, hasher, limit)
    first = next(fresh, b"")
    reader = LineReader(gathering, file, entry, len(first) >= BULK, path)
    return reader.read(itertools.chain([seen + first], fresh), after_cr=after_cr)


def _ends_in_line_feed(stream: BinaryIO, file: File) -> bool:
    stream.seek(max(file.size - 1, 0))
    return stream.read(2) == b"\n"


def _read_whole(gathering: Gathering, origin: Origin, blocks: Iterator[bytes], path: Path | None) -> None:
    reading, table = gathering.reading, gathering.files.table
    given = gathering.settings, reading.session, gathering.space, reading.warn, gathering.careful, gathering.sampling
    content = Content(origin.file.name, blocks, path, *given)
    read: Callable[[Content], Iterator[Piece]] = import_module(
        f"alir.formats.{FORMATS[origin.entry.format].module}"
    ).read
    for piece in [exact_rows(content, content.path(), table.schema)] if table else read(content):
        if isinstance(piece, Objects):
            gathering.add(origin, None, piece.numbers, piece.texts, tagged=piece.tagged)
        elif isinstance(piece, Names):
            gathering.add(origin, Layout(",", piece.names))
        elif isinstance(piece, TypedRows):
            gathering.add_whole(origin, piece.columns, piece.path, in_place=path is not None)
        else:
            gathering.totals.append((origin, piece))
    if not gathering.sampling:
        deque(blocks, maxlen=0)  # The digest needs all the bytes.


def declare_table(gathering: Gathering) -> None:
    """A table's schema gives the columns, in its order and types, whatever its files have."""
    if table := gathering.files.table:
        import pyarrow.parquet as pq

        pq.ParquetWriter(path := gathering.space.path(), table.schema).close()
        gathering.table_columns = typed_rows(gathering.reading.session, path).columns
        nowhere = Origin(File("", "", 0, None), Entry(0, ""), 0)
        gathering.add_whole(nowhere, gathering.table_columns, path, in_place=False)


def type_gathered(gathering: Gathering, forms: ColumnForms, keep: Callable[[str], Table], also: str) -> Typed | None:
    """None if no file had so much as a header. Raises what `attempts` goes on after."""
    batches = list(gathering.batches())
    session, wide = gathering.reading.session, any(len(batch.cells) > _WIDE for batch in batches)
    try:
        # This pass of the planner takes time by the square of the columns, and has nothing to find in their casts.
        off = "concat_ws(',', nullif(current_setting('disabled_optimizers'), ''), 'common_subexpressions')"
        with engine_setting(session, "GLOBAL", "disabled_optimizers", off) if wide else nullcontext():
            typed = type_rows(forms, batches, keep, also) if batches else None
    except (EngineError, SourceError) as error:
        if any(map(gathering.files.changed, gathering.read_in_place)):
            raise CopyNeededError from None
        if gathering.bulk and isinstance(error, EngineError) and "Out of Memory" not in str(error):
            raise UnlocatedError from None
        raise
    if any(map(gathering.files.changed, gathering.read_in_place)):
        raise CopyNeededError
    return typed


@contextmanager
def engine_setting(session: Session, scope: str, name: str, value: str) -> Iterator[None]:
    """`value` is SQL. A GLOBAL setting must change nothing but speed, since other sources are read meanwhile."""
    before, wanted = session.row(f"SELECT CAST(current_setting('{name}') AS VARCHAR), CAST({value} AS VARCHAR)")
    session.execute(f"SET {scope} {name} = {sql.text(wanted)}")
    try:
        yield
    finally:
        if before != wanted:
            session.execute(f"SET {scope} {name} = {sql.text(before)}")


def set_aside(forms: ColumnForms, typed: Typed | None) -> Table | None:
    """The bad rows, unless the first of them stops the source."""
    try:
        return rejected_rows(forms, typed, editable=True)
    except SourceError as error:
        raise SourceError(f"{error} {QUOTE_ADVICE}." if STRAY_QUOTE in str(error) else str(error)) from None


def note_waiting(gathering: Gathering, typed: Typed | None, done: Sequence[Done]) -> list[Done]:
    """Record, in their entries, the unended lines that turned out to be no whole record."""
    if typed is None or typed.bad is None:
        return list(done)
    found = gathering.reading.session.rows(f"SELECT {PART}, {LINE}, reason FROM {typed.bad.sql} WHERE waits")
    why = {part: f"line {line}: it has no line end, and {reason}" for part, line, reason in found}
    return [
        Done(d.job, replace(d.entry, tail=None, waiting=why[d.entry.tail]), d.hasher) if d.entry.tail in why else d
        for d in done
    ]


class Attempts:
    """The quick ways of reading are tried first, and each is given up when it proves not to apply."""

    def __init__(self) -> None:
        self.careful, self.in_place, self._changes = False, True, 0

    def go_on_after(self, error: UnlocatedError | CopyNeededError | ChangedError) -> None:
        if isinstance(error, UnlocatedError):
            assert not self.careful
            self.careful = True
        elif isinstance(error, CopyNeededError):
            self.in_place = False
        elif (changes := self._changes + 1) < 4:
            self._changes = changes
        else:
            raise SourceError(
                f"{error} kept being rewritten while it was read.\n  Nothing was loaded from this source. "
                "Run again, or have it written under another name and then renamed."
            )
