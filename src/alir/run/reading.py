"""Reading sources. Whatever goes wrong with one stays with that one."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from alir.backends.opening import open_source
from alir.core.errors import WarehouseError, describe
from alir.engine.warehouse import Warehouse
from alir.project.load import Project
from alir.run.options import RunOptions
from alir.sources.concealing import Concealing
from alir.sources.protocol import Load, Reading, Source

log = logging.getLogger("alir")


class Sources:
    """The project's sources, opened on first use and kept until `close`."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._open: dict[str, Source] = {}

    def __getitem__(self, name: str) -> Source:
        if name not in self._open:
            self._open[name] = Concealing(open_source(name, self.project))
        return self._open[name]

    def discard(self, name: str) -> None:
        """After a failure, the next use starts from the committed position alone."""
        if source := self._open.pop(name, None):
            close_source(source)

    def lend(self, name: str) -> Source:
        """To another thread, which then has to close it unless it is taken back."""
        source = self[name]
        del self._open[name]
        return source

    def take_back(self, lent: dict[str, Source]) -> None:
        self._open |= lent

    def close(self) -> None:
        for name in list(self._open):
            self.discard(name)


def close_source(source: Source) -> None:
    with suppress(Exception):
        source.close()


class Loaded(Struct, frozen=True):
    reading: Reading
    load: Load
    seconds: float


class Reader:
    """Hands each source its `Reading` for one run."""

    def __init__(self, project: Project, warehouse: Warehouse, options: RunOptions, *, quiet: bool = False) -> None:
        self.project, self.warehouse, self.options, self._quiet = project, warehouse, options, quiet
        self.warnings: list[str] = []
        self.scratch = ExitStack()
        """Drops the scratch tables of reads that other threads made."""
        self._shared: dict[str, Any] = {}
        self._reporting = threading.Lock()

    def warn(self, message: str) -> None:
        message = self.project.redact(message)
        if message not in self.warnings and not self._quiet:
            self.warnings.append(message)
            log.warning("%s", message)

    def report(self, name: str, rows: int) -> None:
        if self.options.progress:
            with self._reporting:
                self.options.progress(name, rows)

    def adopt(self, reading: Reading) -> Reading:
        """A reading that was made on another thread, for this one's commit."""
        return replace(reading, warehouse=self.warehouse, warn=self._warner(reading.name))

    def _warner(self, name: str) -> Callable[[str], None]:
        return lambda message: self.warn(f'source "{name}": {message}')

    def reading(self, name: str) -> Reading:
        options, report = self.options, self.report
        report(name, 0)
        return Reading(
            name=name,
            project=self.project,
            warehouse=self.warehouse,
            copy=self.warehouse.sources.get(name),
            now=time.time(),
            warn=self._warner(name),
            progress=lambda rows: report(name, rows),
            shared=self._shared,
            reconcile=options.reconcile,
            full_refresh=options.full_refresh and (not options.names or name in options.names),
            allow_deletes=options.allow_deletes,
            dry_run=options.dry_run,
            following=options.following,
            wait=options.wait,
        )

    @contextmanager
    def sharing(self, names: Iterable[str] | None = None) -> Iterator[None]:
        """`names` are the sources that will be read, if not all."""
        if names is not None:
            self._shared["reading"] = frozenset(names)
        try:
            yield
        finally:
            for value in self._shared.values():
                with suppress(Exception):
                    value.close()
            self._shared.clear()


def describe_failure(project: Project, name: str, error: Exception) -> str:
    """The message for a failed source. A WarehouseError is no source's fault, and goes on up."""
    if isinstance(error, WarehouseError):
        raise error
    log.debug("source %s failed", name, exc_info=error)
    return project.redact(f'source "{name}": {describe(error)}')
