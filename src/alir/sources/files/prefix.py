"""Whether a file still starts with the bytes that were read from it."""

from typing import BinaryIO

from msgspec import Struct, field
from xxhash import xxh3_128, xxh3_128_hexdigest

from alir.sources.files.ledger import Entry
from alir.sources.files.listing import FileSet
from alir.sources.files.storage import BLOCK, File

HEAD = 1024
AUDIT_STEP = 8 * 2**20
"""Under --follow, the most old bytes of one file that a cycle hashes."""
_WINDOW = 2**16


class Prefix(Struct, frozen=True):
    hasher: xxh3_128
    """Has taken the entry's bytes."""
    grown: bool
    proven: bool = True
    """False if only the ends were compared, and the rest is still to be audited."""


class _Memory(Struct):
    """Of a large file under --follow."""

    hasher: xxh3_128
    window: bytes
    """The last bytes that the hasher took."""
    goal: Entry
    stamp: str | None
    """The entry and the file's stamp when the present audit began."""
    audit: xxh3_128 = field(default_factory=xxh3_128)
    audited: int = 0


class Prefixes:
    """Hashing a growing file whole in every cycle would make cycles ever longer, so --follow spreads that out."""

    def __init__(self, files: FileSet) -> None:
        self._files = files
        self._memories: dict[int, _Memory] = {}

    def match(self, file: File, entry: Entry) -> Prefix | None:
        memory = self._memories.get(entry.id)
        with self._files.content(file) as stream:
            if xxh3_128_hexdigest(stream.read(min(HEAD, entry.size))) != entry.head:
                return None
            if memory and memory.hasher.hexdigest() == entry.digest:
                found = self._by_memory(stream, file, entry, memory)
            else:
                stream.seek(0)
                hasher = xxh3_128()
                feed(hasher, stream, entry.size)
                found = Prefix(hasher, bool(stream.read(1))) if hasher.hexdigest() == entry.digest else None
        return None if found and found.grown and not entry.has_lines else found

    def _by_memory(self, stream: BinaryIO, file: File, entry: Entry, memory: _Memory) -> Prefix | None:
        stream.seek(memory.audited)
        step = min(AUDIT_STEP, memory.goal.size - memory.audited)
        feed(memory.audit, stream, step)
        memory.audited += step
        done = memory.audited == memory.goal.size
        stream.seek(entry.size - len(memory.window))
        if stream.read(len(memory.window)) != memory.window or (
            done and memory.audit.hexdigest() != memory.goal.digest
        ):
            del self._memories[entry.id]
            return None
        proven = done and (memory.stamp, memory.goal.size) == (file.stamp, entry.size)
        if done:
            self._memories[entry.id] = _Memory(memory.hasher, memory.window, entry, file.stamp)
        return Prefix(memory.hasher.copy(), bool(stream.read(1)), proven)

    def remember(self, file: File, entry: Entry, hasher: xxh3_128, *, grown: bool) -> None:
        """After a read under --follow. Not for a compressed file, which cannot be read from the middle."""
        if entry.size <= AUDIT_STEP or entry.size > file.size + AUDIT_STEP or not self._files.local or file.archive:
            return
        with self._files.content(file) as stream:
            stream.seek(entry.size - _WINDOW)
            window = stream.read(_WINDOW)
        if grown and (memory := self._memories.get(entry.id)):
            memory.hasher, memory.window = hasher, window
        else:
            self._memories[entry.id] = _Memory(hasher, window, entry, file.stamp)

    def keep_only(self, ids: set[int]) -> None:
        self._memories = {id_: memory for id_, memory in self._memories.items() if id_ in ids}


def feed(hasher: xxh3_128, stream: BinaryIO, size: int) -> None:
    while size and (block := stream.read(min(size, BLOCK))):
        hasher.update(block)
        size -= len(block)
