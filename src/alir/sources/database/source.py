"""A table, view or query of a database, as a source."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from alir.core.change import Columns
from alir.core.results import SourcePlan
from alir.drivers.urls import kind_of
from alir.engine.records import SourceRecord
from alir.project.database_settings import DatabaseSettings
from alir.sources.database.idle import file_state, idle_load
from alir.sources.database.position import LogPosition, stored_position
from alir.sources.database.slots import SlotKeeper
from alir.sources.protocol import Comparison, Load, Reading

if TYPE_CHECKING:
    from alir.sources.database.connect import Connect
    from alir.sources.database.read import SourceRead


class DatabaseSource:
    def __init__(self, settings: DatabaseSettings, slots: SlotKeeper, connect: "Connect | None" = None) -> None:
        """`connect` is for an engine that reads the database in a way of its own."""
        self._settings, self._slots, self._connect = settings, slots, connect
        self._to_advance: LogPosition | None = None
        self._to_drop: LogPosition | None = None
        self._orphan = False

    def read(self, reading: Reading) -> Load:
        self._to_advance = self._to_drop = None
        state = file_state(reading, self._settings)
        if idle := idle_load(reading, self._settings, state):
            return idle
        with self._read(reading, self._settings) as read:
            load = read.load(state)
        if read.logged is None:
            self._to_drop = read.old.log
        else:
            self._to_advance = read.logged.to_advance
        return load

    def committed(self, load: Load) -> None:
        self._orphan = False
        if self._to_advance:
            self._slots.advance(self._to_advance)
        if self._to_drop:
            self._slots.retire(self._to_drop)

    def compare(self, reading: Reading) -> Comparison:
        from alir.sources.database.compare import compare

        with self._read(reading, self._settings) as read:
            return compare(read)

    def columns(self, reading: Reading) -> Columns:
        plain = replace(self._settings, cdc=False)
        with self._read(replace(reading, copy=None, dry_run=True), plain) as read:
            read.extract.learn_types()
            return read.extract.forms.columns

    @contextmanager
    def _read(self, reading: Reading, settings: DatabaseSettings) -> Iterator["SourceRead"]:
        """The imports are here because a run that finds a file unchanged needs none of them."""
        from alir.sources.database.connect import connect, shared_connection
        from alir.sources.database.read import SourceRead

        with shared_connection(reading, settings, self._connect or connect) as connection:
            # Until a load commits, nothing shows the slot to the user, so a failed first one takes it along.
            has_slot = settings.cdc and kind_of(settings.url) == "postgresql"
            self._orphan = has_slot and reading.copy is None and not reading.dry_run
            yield SourceRead(reading, settings, connection)

    def explain(self, copy: SourceRecord | None) -> SourcePlan:
        settings = self._settings
        every = settings.reconcile
        rest = "only by --reconcile" if every == "never" else f"by reconciling every {every}"
        if settings.cdc:
            return SourcePlan(True, "follows the replication log, and fetches the rows that it names")
        if settings.cursor is None:
            return SourcePlan(
                False, "has no cursor, so every run compares all its rows; models still see only the difference"
            )
        start = f"{settings.lookback} before the watermark" if settings.lookback else "the watermark"
        return SourcePlan(
            True,
            f'reads the rows whose "{settings.cursor}" is from {start} on; older edits and deletes are found {rest}',
        )

    def probe(self, copy: SourceRecord) -> dict[str, Any]:
        log = stored_position(copy.position).log
        return self._slots.status(log) if log else {}

    def close(self) -> None:
        """Connections last for one run only, so that no file stays open and no snapshot is held between cycles."""
        if self._orphan:
            self._slots.retire(None)
