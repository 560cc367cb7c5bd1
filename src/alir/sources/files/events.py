"""Files of change events. An event that was applied cannot be taken back, whatever becomes of its file."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from alir.core.change import Column, Columns, Table, difference, no_rows
from alir.core.errors import SourceError
from alir.formats.debezium import EVENT
from alir.sources.events import STAMP, TURN, Replay
from alir.sources.files.gather import Gathering
from alir.sources.files.inventory import Inventory
from alir.sources.files.ledger import Entry, among
from alir.sources.files.loading import Loading
from alir.sources.files.parse import Done, Job, read_file, type_gathered
from alir.sources.files.position import deciding_settings
from alir.sources.files.revision import FILE
from alir.sources.files.versions import SUPERSEDED
from alir.sources.keyed import stored_rows
from alir.sources.protocol import Comparison, Edit, Load, Reading
from alir.values.batch import LINE, PART
from alir.values.columns import ColumnForms
from alir.values.rows import Typed, json_table
from alir.values.schema import find_column
from alir.values.watermark import watermark_after

_ALSO = f"{PART} AS {FILE.name}, {LINE}, {EVENT}"


class EventLoading(Loading):
    def __post_init__(self) -> None:
        super().__post_init__()
        before, now = self.position.settings, deciding_settings(self.settings)
        rekeyed = any(before.get(name) != now.get(name) for name in ("key", "envelope"))
        self.whole = self.dropping = self.copy is None or self.reading.full_refresh or rekeyed
        if self.whole and self._spent() and not self.reading.allow_deletes:
            raise SourceError(
                "reloading would lose the events of files that were since removed or rewritten.\n"
                "  Nothing was changed. To lose them, run again with --allow-deletes."
            )

    def _spent(self) -> list[Entry]:
        """The entries whose files would not give all their events again."""
        found = (f.entry for f in self.inventory.findings if f.entry and (f.rewritten or f.entry.rolled))
        return [*self.inventory.gone, *found]

    def _read(self, job: Job) -> Done:
        done = super()._read(job)
        if done.entry.size and done.entry.format not in ("json", "jsonl"):
            raise SourceError(f'{job.file.name} is not JSON, which envelope = "debezium" needs. Narrow `path`.')
        return done

    def _forms(self, withdrawn: Sequence[int], jobs: dict[str, Job]) -> ColumnForms:
        kept = self.copy.table if self.copy and not self.whole else None
        return ColumnForms(self.reading, self.settings, self.position.forms if kept else [], kept, self.gathering.place)

    def _also(self) -> str:
        return _ALSO

    def _no_rows(self, columns: Columns, keep: Callable[[str], Table]) -> Typed:
        return Typed(keep(no_rows((*columns, FILE, Column(LINE, "BIGINT"), Column(EVENT, "VARCHAR")))))

    def _hidden(self) -> Columns:
        return FILE, STAMP

    def _with_rows(self, load: Load, typed: Typed, done: Sequence[Done], withdrawn: list[int]) -> Load:
        reading, spent = self.reading, [] if self.whole else self._spent()
        self.entries |= {e.id: replace(self.entries[e.id], rolled=True) for e in spent if e.id in self.entries}
        replay = _replay(reading, typed.rows.sql, load.columns, [each.entry for each in done])
        load = replace(
            load,
            read=typed.rows.rows + (load.rejected.rows if load.rejected else 0),
            watermark=watermark_after(reading, load.columns, typed.rows.sql, restart=self.whole),
        )
        if self.whole:
            return replay.afresh(replace(load, edits=(Edit(reading.side_table(SUPERSEDED)),)))
        if not self._again:
            return replay.onto(load)
        return replay.mending(load, _not_from(entry for entry in self.stored.values() if entry not in spent))


def _not_from(entries: Iterable[Entry]) -> str:
    return f"NOT {among(FILE.name, [id_ for entry in entries for id_ in entry.ids])}"


def _replay(reading: Reading, rows: str, columns: Columns, entries: Sequence[Entry]) -> Replay:
    """Of the rows of `entries`, in that order."""
    places = [{FILE.name: id_, "_alir_place": place} for place, entry in enumerate(entries) for id_ in entry.ids]
    files = json_table(places, {FILE.name: FILE.type, "_alir_place": "BIGINT"})
    turn = f"dense_rank() OVER (ORDER BY _alir_place, {LINE}) AS {TURN}"
    key = tuple(dict.fromkeys(find_column(columns, name, "key").name for name in reading.settings.key_names))
    return Replay(reading, f"(SELECT *, {turn} FROM {rows} JOIN {files} USING ({FILE.name}))", columns, (FILE,), key)


def compare(gathering: Gathering, inventory: Inventory) -> Comparison:
    """The events of each file, up to its position, against the copy."""
    reading, position = gathering.reading, gathering.position
    assert reading.copy
    if position.settings != deciding_settings(gathering.settings):
        raise SourceError("its settings changed since the last run. Run `alir run` first.")
    given: list[Entry] = []
    repeatable: list[Entry] = []
    for finding in sorted(inventory.findings, key=lambda finding: finding.entry.id if finding.entry else 0):
        file, entry = finding.file, finding.entry
        whole = Job(file, Entry(position.new_id(), file.name, label=entry.label if entry else None))
        if not (entry and entry.size and finding.intact):
            read_file(gathering, whole)
            continue
        given.append(read_file(gathering, whole, entry.size).entry)
        repeatable += [] if entry.rolled else [entry]
        if finding.grown:
            read_file(gathering, Job(file, replace(entry, id=position.new_id()), finding.prefix))
    forms = ColumnForms(reading, gathering.settings, position.forms, reading.copy.table, gathering.place)
    typed = type_gathered(gathering, forms, reading.session.scratch, _ALSO)
    retained = inventory.gone or len(repeatable) < sum(bool(f.entry and f.entry.size) for f in inventory.findings)
    note = "rows from the events of removed or rewritten files have nothing to be compared with" if retained else None
    if typed is None:
        return Comparison(forms.columns, None, 0, note)
    expected = _replay(reading, typed.rows.sql, forms.columns, given).again(_not_from(repeatable))
    found = reading.session.change(difference(forms.columns, expected, stored_rows(reading, forms.columns)))
    return Comparison(forms.columns, found, reading.session.count(f"{typed.rows.sql} WHERE {_not_from(given)}"), note)
