"""Looking after a source's replication slot, outside the snapshot that a run reads."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from alir.core.errors import AlirError, ProjectError
from alir.drivers.urls import kind_of
from alir.engine.session import Session
from alir.project.database_settings import DatabaseSettings
from alir.project.load import Project
from alir.sources.database.position import LogPosition

if TYPE_CHECKING:
    from alir.sources.database.postgres.slot import Slot

log = logging.getLogger("alir")

WAIT = 10.0


class SlotKeeper(Struct, frozen=True):
    name: str
    project: Project
    open_session: Callable[[], AbstractContextManager[Session]]
    """The engine reads the driver's results, and the run's session is gone by now."""

    @contextmanager
    def slot(self, position: LogPosition | None) -> Iterator["Slot"]:
        from alir.sources.database.postgres.connection import PostgresConnection
        from alir.sources.database.postgres.slot import Slot

        name, project = self.name, self.project
        settings = project.sources[name]
        if not isinstance(settings, DatabaseSettings) or kind_of(settings.url) != "postgresql":
            raise ProjectError(f'source "{name}" does not read PostgreSQL, so it has no replication slot there.')
        try:
            with (
                self.open_session() as session,
                closing(PostgresConnection(session, settings.url, WAIT, project.root)) as connection,
                connection.explained(),
            ):
                yield Slot(connection, name, project, position)
        except AlirError as error:
            raise AlirError(project.redact(f'source "{name}": {error}')) from None

    def advance(self, position: LogPosition) -> None:
        """A failure only makes the server keep its log until the next run."""
        try:
            with self.slot(position) as slot:
                slot.advance(position.lsn)
        except AlirError as error:
            log.warning("the rows are committed, but the replication slot was not advanced: %s", error)

    def retire(self, position: LogPosition | None) -> None:
        try:
            with self.slot(position) as slot:
                slot.drop()
        except AlirError as error:
            log.warning("a replication slot is no longer needed, but was not dropped: %s", error)

    def status(self, position: LogPosition) -> dict[str, Any]:
        with self.slot(position) as slot:
            state = slot.state()
            if state is None or state.lost:
                return {"slot": slot.name, "slot_state": "lost; the next run makes another and reconciles"}
            return {"slot": slot.name, "retained_wal_bytes": state.retained}
