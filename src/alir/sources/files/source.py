"""The file source."""

from collections.abc import Callable
from contextlib import closing
from functools import cached_property
from typing import Any, TypeVar

from msgspec.structs import replace

from alir.core.change import Columns
from alir.core.errors import SourceError
from alir.core.results import SourcePlan
from alir.engine.records import SourceRecord
from alir.project.file_settings import FileSettings
from alir.project.load import Project
from alir.sources.files.comparing import compare
from alir.sources.files.gather import CopyNeededError, Gathering
from alir.sources.files.inventory import Inventory, take_inventory
from alir.sources.files.ledger import Entry, load_entries
from alir.sources.files.listing import ChangedError, FileSet
from alir.sources.files.loading import Loading
from alir.sources.files.parse import Attempts, Job, declare_table, read_file, type_gathered
from alir.sources.files.position import Position, stored_position
from alir.sources.files.prefix import Prefixes
from alir.sources.files.share import Share
from alir.sources.files.storage import BLOCK, File
from alir.sources.files.twins import without_compressed_twins
from alir.sources.protocol import Comparison, Load, Reading
from alir.sources.workspace import workspace
from alir.values.batch import PART
from alir.values.columns import ColumnForms
from alir.values.rows import UnlocatedError

T = TypeVar("T")
_MOST_WARNINGS = 5


class FileSource:
    def __init__(self, settings: FileSettings, project: Project, share: Share | None = None) -> None:
        self._settings, self._project, self._share = settings, project, share
        self.entries: dict[int, Entry] = {}
        """The ledger as the last read would leave it."""
        self._said: set[str] = set()

    @cached_property
    def _files(self) -> FileSet:
        return FileSet(self._settings, self._project)

    @cached_property
    def _prefixes(self) -> Prefixes:
        return Prefixes(self._files)

    @property
    def _ways(self) -> tuple[type[Loading], Callable[[Gathering, Inventory], Comparison]]:
        """To load and to compare."""
        if not self._settings.envelope:
            return Loading, compare
        from alir.sources.files import events

        return events.EventLoading, events.compare

    def _attempting(
        self, reading: Reading, known: dict[int, Entry], attempt: Callable[[Gathering, list[File]], T]
    ) -> T:
        attempts = Attempts()
        while True:
            position, settings = stored_position(reading.copy.position if reading.copy else {}), self._settings
            with workspace(reading) as space, closing(self._files) as files:
                try:
                    listed = self._listed(reading, position, known)
                    if files.table and not settings.deletes:
                        settings = replace(settings, deletes="keep" if settings.event_time else "apply")
                    way = attempts.careful, attempts.in_place
                    return attempt(Gathering(reading, settings, files, space, position, *way), listed)
                except (UnlocatedError, CopyNeededError, ChangedError) as error:
                    attempts.go_on_after(error)

    def _listed(self, reading: Reading, position: Position, known: dict[int, Entry]) -> list[File]:
        def pass_over(name: str) -> None:
            reading.warn(f"{name} is passed over, as such files were at the first load. --full-refresh takes them in.")

        path = self._settings.path
        position.takes_all |= position.path != path or reading.full_refresh
        listed = self._files.files(known.values(), None if position.takes_all else pass_over)
        if not listed and not self._files.table:
            if position.path != path or position.table:
                raise SourceError(f'no file matches "{path}". Correct `path` in alir.toml, or add the file.')
            reading.warn(f'no file matches "{path}" any more.')
        elif position.table and position.path == path and not self._files.table and not reading.full_refresh:
            raise SourceError(
                f"{path} was a Delta table, and has no _delta_log any more. Restore it, or use --full-refresh."
            )
        return without_compressed_twins(self._files, listed, reading.warn)

    def read(self, reading: Reading) -> Load:
        stored, warn = load_entries(reading), reading.warn
        said: set[str] = set()

        def warn_once(message: str) -> None:
            """Under --follow, what stays true is not said in every cycle."""
            if message not in self._said | said:
                warn(message)
            said.add(message)

        reading = replace(reading, warn=warn_once)
        trusting = not (reading.reconcile or reading.full_refresh)

        def attempt(gathering: Gathering, listed: list[File]) -> Load:
            if share := self._share:
                known = {entry.name for entry in stored.values() if not entry.gone}
                listed = [file for file in listed if file.name in share.names or file.name in known]
                gathering.position.next_id = share.ids.start
            found = take_inventory(self._files, self._prefixes, listed, stored, trusting=trusting)
            loading = self._ways[0](self._prefixes, gathering, stored, found, share.forms if share else ())
            load = loading.load()
            self.entries = loading.entries
            self._prefixes.keep_only(set(loading.entries))
            _warn_of_waiting(reading, stored, loading.entries)
            return load

        load = self._attempting(reading, stored if trusting else {}, attempt)
        self._said = said
        return load

    def committed(self, load: Load) -> None:
        """Files are only ever read."""

    def compare(self, reading: Reading) -> Comparison:
        def attempt(gathering: Gathering, listed: list[File]) -> Comparison:
            files, stored = self._files, load_entries(reading)
            return self._ways[1](gathering, take_inventory(files, Prefixes(files), listed, stored, trusting=False))

        return self._attempting(reading, {}, attempt)

    def columns(self, reading: Reading) -> Columns:
        def attempt(gathering: Gathering, listed: list[File]) -> Columns:
            gathering.sampling = True
            declare_table(gathering)
            for file in () if self._files.table else dict.fromkeys([*listed[:5], *listed[-5:]]):
                read_file(gathering, Job(file, Entry(gathering.position.new_id(), file.name)), BLOCK // 2)
            forms = ColumnForms(reading, self._settings, [], None, gathering.place)
            type_gathered(gathering, forms, lambda query: reading.session.scratch(f"{query} LIMIT 0"), PART)
            return forms.columns

        return self._attempting(reading, {}, attempt)

    def explain(self, copy: SourceRecord | None) -> SourcePlan:
        if copy and copy.position.get("table"):
            return SourcePlan(True, "only the files that the Delta table's log added are read")
        return SourcePlan(
            True,
            "only new files and appended bytes are parsed; the old bytes of a changed file are hashed, "
            "and a rewritten file is compared with what it gave before",
        )

    def probe(self, copy: SourceRecord) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        """No file stays open between reads."""


def _warn_of_waiting(reading: Reading, before: dict[int, Entry], after: dict[int, Entry]) -> None:
    waiting = [entry for entry in after.values() if entry.waiting and not entry.gone]
    if reading.following:
        # A writer is often caught in the middle of a line. Only one that stays there is worth a word.
        waiting = [entry for entry in waiting if entry.id in before and before[entry.id].size == entry.size]
    for entry in waiting[:_MOST_WARNINGS]:
        reading.warn(f"{entry.name}, {entry.waiting}. It waits until the record is complete.")
    if len(waiting) > _MOST_WARNINGS:
        reading.warn(f"{len(waiting) - _MOST_WARNINGS:,} more files end in a record that waits.")
