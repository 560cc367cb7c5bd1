"""One run, from opening the warehouse to closing it."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec import Struct

from alir.core.results import RunResult
from alir.run.crew import Crew
from alir.run.options import RunOptions
from alir.run.reading import Sources

if TYPE_CHECKING:
    from alir.run.commit import Commit


class Cycle(Struct, frozen=True):
    result: RunResult
    more: bool
    """A source has rows waiting."""
    scrubs: bool
    """The commit has removed rows whose bytes must leave the disk too."""


def run_cycle(
    sources: Sources, options: RunOptions, crew: Crew | None = None, load: "Callable[[Commit], None] | None" = None
) -> Cycle:
    """Under `--follow`, one `crew` serves every cycle. `load` gives the commit its loads, in place of any source."""
    started = time.time()
    with _importing("alir.run.steps"), nullcontext(crew) if crew else closing(Crew(sources.project, options)) as crew:
        with crew.warehouse() as warehouse:
            from alir.run.steps import take_steps

            cycle = Cycle(*take_steps(sources, crew, warehouse, options, started, load))
        if cycle.scrubs:
            crew.rewrite()
        return cycle


@contextmanager
def _importing(module: str) -> Iterator[None]:
    """DuckDB needs no Python to open a file, and that takes about as long as this import: a tenth of an idle run."""

    def load() -> None:
        with suppress(Exception):  # The import that needs it fails again, where that is reported.
            import_module(module)

    if module in sys.modules:
        yield
        return
    thread = threading.Thread(target=load, name="alir")
    thread.start()
    try:
        yield
    finally:
        thread.join()
