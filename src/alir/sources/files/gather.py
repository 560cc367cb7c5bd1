"""Collecting what was read from many files into a few batches, so that the engine runs a few statements."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from alir.core import sql
from alir.core.change import Columns
from alir.core.errors import SourceError
from alir.formats.csv_batches import bulk_batch, spooled_batch
from alir.formats.footer import Total
from alir.formats.json_records import json_batch, nesting_problems
from alir.formats.layout import Layout
from alir.formats.parquet import parquet_batch
from alir.formats.spool import EXTRA, Spool, Workspace
from alir.project.file_settings import FileSettings
from alir.sources.files.ledger import Entry
from alir.sources.files.listing import FileSet, partition_values
from alir.sources.files.position import Position
from alir.sources.files.storage import File
from alir.sources.protocol import Reading
from alir.values.batch import PART, Batch, Cell
from alir.values.schema import fold

if TYPE_CHECKING:
    from alir.formats.debezium import ChangeEvents


class CopyNeededError(Exception):
    """A file cannot be read where it lies after all."""


class Origin(Struct, frozen=True):
    """Where some rows are from."""

    file: File
    entry: Entry
    part: int
    """The entry's id, or that of its unended line."""


class _Group(Struct, frozen=True):
    """What the files of one batch have in common."""

    shape: Layout | Columns | None
    """None for JSON."""
    folders: tuple[str, ...]
    spooled: bool
    unended: bool = False
    header: bool = False
    tagged: bool = True


class _Whole(Struct, frozen=True):
    part: int
    path: Path
    extra: list[str | None]


@dataclass
class Gathering:
    reading: Reading
    settings: FileSettings
    files: FileSet
    space: Workspace
    position: Position
    careful: bool
    """Keep away from the engine's CSV reader, which gives no line numbers, and try each Parquet file by itself."""
    in_place: bool
    """The engine may read files where they lie."""
    sampling: bool = False
    table_columns: Columns = ()
    read_in_place: list[File] = field(default_factory=list)
    totals: list[tuple[Origin, Total]] = field(default_factory=list)
    _places: dict[int, str] = field(default_factory=dict)
    _spools: dict[_Group, Spool] = field(default_factory=dict)
    _events: dict[_Group, "ChangeEvents"] = field(default_factory=dict)
    _wholes: dict[_Group, list[_Whole]] = field(default_factory=dict)
    _groups: dict[_Group, None] = field(default_factory=dict)
    _records: int = 0

    @property
    def bulk(self) -> bool:
        """The engine reads some files by itself, and cannot say which of them it failed on."""
        return bool(self._wholes) and not self.careful

    def number(self, layout: Layout) -> int:
        if layout not in self.position.layouts:
            self.position.layouts.append(layout)
        return self.position.layouts.index(layout)

    def place(self, part: int, line: int | None) -> str:
        return self._places[part].rpartition(", ")[0] if line is None else f"{self._places[part]} {line}"

    def _join(self, origin: Origin, shape: Layout | Columns | None, **traits: bool) -> tuple[_Group, list[str | None]]:
        """The file's group, and the values that all its rows share."""
        file, entry = origin.file, origin.entry
        self._places[origin.part] = f"{file.name}, {'line' if entry.has_lines else 'row'}"
        folders = partition_values(file.name) if file.partition is None else dict(file.partition)
        group = _Group(shape, tuple(folders), **traits)
        self._groups[group] = None
        return group, [*folders.values(), *([entry.label or file.name] if self.settings.file_column else [])]

    def add(
        self,
        origin: Origin,
        layout: Layout | None,
        lines: Sequence[int] = (),
        records: Sequence[str] = (),
        *,
        undecodable: str = "the record is not valid UTF-8; the setting encoding names another",
        **traits: bool,
    ) -> None:
        """CSV records or, without a layout, JSON ones. A layout gives columns even if no record comes with it."""
        group, extra = self._join(origin, layout, spooled=True, **traits)
        if self.settings.envelope and not layout:
            from alir.formats.debezium import ChangeEvents

            events = self._events.setdefault(group, ChangeEvents(self.space, self.settings))
            events.add(origin.part, lines, records, extra=extra, undecodable=undecodable)
            return
        if group not in self._spools:
            self._spools[group] = Spool(self.space)
        if records:
            problems = () if layout or not origin.entry.has_lines else nesting_problems(records)
            self._spools[group].add(
                origin.part, lines, records, problems=problems, extra=extra, undecodable=undecodable
            )
            self._records += len(records)
            self.reading.progress(self._records)

    def add_whole(self, origin: Origin, shape: Layout | Columns, path: Path, *, in_place: bool) -> None:
        """A regular CSV file or a Parquet file, for the engine to read."""
        group, extra = self._join(origin, shape, spooled=False, header=in_place and isinstance(shape, Layout))
        self._wholes.setdefault(group, []).append(_Whole(origin.part, path, extra))
        if in_place:
            self.read_in_place.append(origin.file)

    def batches(self) -> Iterator[Batch]:
        types = {column.name: column.type for column in self.table_columns}
        for group, batch in ((each, batch) for each in self._groups for batch in self._batches(each)):
            own, shared = {fold(cell.name) for cell in batch.cells}, []
            for place, name in enumerate(group.folders, 1):
                if fold(name) not in own:
                    value, type_ = f"{EXTRA}[{place}]", types.get(name)
                    shared.append(Cell(name, f"CAST({value} AS {type_})" if type_ else value, type=type_))
            if name := self.settings.file_column or "":
                if fold(name) in {*own, *map(fold, group.folders)}:
                    raise SourceError(f'file_column = "{name}" is a column that the files have. Choose another name.')
                shared.append(Cell(name, f"{EXTRA}[{len(group.folders) + 1}]", type="VARCHAR"))
            yield replace(batch, cells=(*batch.cells, *shared))

    def _batches(self, group: _Group) -> Iterator[Batch]:
        if events := self._events.get(group):
            known, twins = [form.name for form in self.position.forms], self.position.twins
            yield from events.batches(self.reading, unended=group.unended, known=known, twins=twins)
        else:
            yield self._spooled(group) if group.spooled else self._whole(group)

    def _spooled(self, group: _Group) -> Batch:
        session, spool, unended = self.reading.session, self._spools[group], group.unended
        if isinstance(group.shape, Layout):
            stated = self.settings.quote is not None
            return spooled_batch(session, group.shape, spool, unended=unended, quote_stated=stated)
        known = [form.name for form in self.position.forms]
        return json_batch(session, spool, unended=unended, tagged=group.tagged, known=known, twins=self.position.twins)

    def _whole(self, group: _Group) -> Batch:
        files = self._wholes[group]
        paths = [file.path for file in files]
        extras = ", ".join(f"[{', '.join('NULL' if v is None else sql.text(v) for v in f.extra)}]" for f in files)
        index = "CAST(file_index AS BIGINT) + 1" if len(files) > 1 else "1"
        per_file = f"CAST({[file.part for file in files]} AS BIGINT[])[{index}] AS {PART}"
        if files[0].extra:
            per_file += f", CAST([{extras}] AS VARCHAR[][])[{index}] AS {EXTRA}"
        if isinstance(group.shape, Layout):
            return bulk_batch(group.shape, paths, per_file, header=group.header)
        assert group.shape is not None
        return parquet_batch(group.shape, paths, per_file)
