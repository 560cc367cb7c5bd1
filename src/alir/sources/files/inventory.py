"""Telling what became of each file since it was read, by its content and not its name."""

import posixpath
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from alir.sources.files.ledger import Entry
from alir.sources.files.listing import FileSet, partition_values
from alir.sources.files.prefix import HEAD, Prefix, Prefixes
from alir.sources.files.storage import File
from alir.sources.files.twins import head_of, original_name, possible_twins, repeated_part, start_digest


class Finding(Struct, frozen=True):
    file: File
    entry: Entry | None = None
    """What it continues or replaces. None for a new file."""
    intact: bool = False
    """It starts with all that the entry has seen."""
    prefix: Prefix | None = None
    """Set if that took hashing."""

    @property
    def grown(self) -> bool:
        return self.prefix is not None and self.prefix.grown

    @property
    def rewritten(self) -> bool:
        return self.entry is not None and self.entry.size > 0 and not self.intact

    @property
    def repeatable(self) -> bool:
        """Reading the file again gives every row that carries its entry's id."""
        return not self.rewritten and not (self.entry and self.entry.rolled)

    @property
    def stamp(self) -> str | None:
        return self.file.stamp if self.prefix is None or self.prefix.proven else None

    @property
    def confirmed(self) -> Entry:
        assert self.entry
        if (self.entry.name, self.entry.stamp, self.entry.gone) == (self.file.name, self.stamp, False):
            return self.entry
        return replace(self.entry, name=self.file.name, stamp=self.stamp, gone=False)


class Twin(Struct, frozen=True):
    """A file that is left out, because another starts with all of it."""

    name: str
    original: str
    content: tuple[int, str]


class Inventory(Struct, frozen=True):
    findings: list[Finding]
    """One for each file, in the order of reading."""
    gone: list[Entry]
    """Entries with rows that no file continues or replaces."""
    twins: list[Twin]


def take_inventory(
    files: FileSet, prefixes: Prefixes, listed: Sequence[File], entries: dict[int, Entry], *, trusting: bool
) -> Inventory:
    """With `trusting`, a file whose stamp has not changed is not opened."""
    by_name = {entry.name: entry for entry in sorted(entries.values(), key=lambda e: (not e.gone, not e.overlapped))}
    findings: dict[str, Finding] = {}
    for file in listed:
        entry = by_name.get(file.name)
        if entry is None or entry.gone:
            continue
        if trusting and file.stamp is not None and file.stamp == entry.stamp:
            findings[file.name] = Finding(file, entry, intact=True)
        elif entry.size and (prefix := prefixes.match(file, entry)):
            findings[file.name] = Finding(file, entry, True, prefix)
    claimed = {finding.entry.id for finding in findings.values() if finding.entry}
    orphans = {id_: entry for id_, entry in entries.items() if id_ not in claimed}
    twins: dict[str, Twin] = {}

    def unknown() -> list[File]:
        return [file for file in listed if file.name not in findings and file.name not in twins]

    if files.table:
        findings |= {file.name: Finding(file) for file in unknown()}
    findings |= _renamed(files, prefixes, unknown(), orphans)
    for file, other in possible_twins(unknown(), listed):
        if file.name not in twins and (content := repeated_part(files, file, other)):
            twins[file.name] = Twin(file.name, other.name, content)
    # Lines that were written between a log's copy and its truncation make the copy shorter than what was read.
    for entry in [entry for entry in orphans.values() if entry.twin and not entry.gone]:
        for file in unknown():
            named = entry.twin and original_name(file) == posixpath.basename(entry.name)
            if entry.twin and named and start_digest(files, file, entry.twin[0]) == entry.twin:
                findings[file.name] = Finding(file, orphans.pop(entry.id))
                break
    for file in unknown():
        entry = by_name.get(file.name)
        findings[file.name] = Finding(file, entry and orphans.pop(entry.id, None))
    found = [findings[file.name] for file in listed if file.name in findings]
    return Inventory(found, [entry for entry in orphans.values() if entry.size], list(twins.values()))


def _renamed(
    files: FileSet, prefixes: Prefixes, unknown: Sequence[File], orphans: dict[int, Entry]
) -> dict[str, Finding]:
    """The files that continue an entry of another name. Those entries leave `orphans`."""
    findings, heads = {}, dict[int, dict[str, list[Entry]]]()
    for entry in orphans.values() if unknown else ():
        if entry.size:
            heads.setdefault(min(HEAD, entry.size), {}).setdefault(entry.head, []).append(entry)
    for file in unknown if heads else ():
        head = head_of(files, file)
        alike = [e for size, found in heads.items() for e in found.get(xxh3_128_hexdigest(head[:size]), ())]
        for entry in sorted(alike, key=lambda entry: -entry.size):
            possible = entry.id in orphans and partition_values(entry.name) == partition_values(file.name)
            if possible and (prefix := prefixes.match(file, entry)):
                findings[file.name] = Finding(file, orphans.pop(entry.id), True, prefix)
                break
    return findings
