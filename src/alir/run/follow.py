"""`alir run --follow`: one run after another, with the sources kept open and the warehouse free in between."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from alir.core.errors import AlirError, ProjectError
from alir.core.results import Publication, RunResult, SourceRun
from alir.project.load import Project, load_project
from alir.run.crew import Crew
from alir.run.cycle import Cycle, run_cycle
from alir.run.options import RunOptions
from alir.run.reading import Sources, log

LONGEST_REST = 30.0
_GAP = 0.05
"""The least pause between cycles. Those who wait for the warehouse try more often than this."""


class BackOff:
    """Whatever fails rests twice as long each time. All else keeps its pace."""

    def __init__(self, interval: float) -> None:
        self._first = max(interval, _GAP)
        self._rests: dict[str, tuple[float, float]] = {}

    def failed(self, name: str, now: float, took: float = 0.0) -> float:
        rest = 2 * self._rests[name][0] if name in self._rests else self._first
        # An attempt that was slow to fail may have burdened its server, so it gets a small share of the time.
        rest = min(max(rest, 4 * took), max(LONGEST_REST, self._first))
        self._rests[name] = (rest, now + rest)
        return rest

    def recovered(self, name: str) -> None:
        self._rests.pop(name, None)

    def resting(self, now: float) -> frozenset[str]:
        return frozenset(name for name, (_, until) in self._rests.items() if until > now)


class Follower:
    def __init__(self, folder: Path, options: RunOptions, interval: float, env: str | None) -> None:
        self._options = replace(options, following=True)
        self._interval = interval
        self._sources = Sources(load_project(folder, env))
        self._crew = Crew(self._sources.project, self._options)
        self._back_off = BackOff(interval)
        self._silent: set[str] = set()
        self._refused: Project | str | None = None
        """The last edit that could not be used, or why it could not be read. It is reported once."""

    def close(self) -> None:
        with closing(self._crew):
            self._sources.close()

    def cycles(self, stopped: Callable[[], bool]) -> Iterator[RunResult | AlirError]:
        """Each cycle's outcome. What stops the first cycle as a whole is raised: there is nothing to go on with."""
        started = time.monotonic()
        cycle = self._run()
        yield cycle.result
        # Reloading, reconciling and deleting were asked for once, not for every second from now on.
        self._options = replace(self._options, full_refresh=False, reconcile=False, allow_deletes=False)
        self._options = replace(self._options, take_over=False)
        due, is_well = started + self._interval * (not cycle.more), True
        while self._sleep(due, stopped, is_well):
            started = time.monotonic()
            is_early = started < due
            try:
                cycle = self._run(only_late=True) if is_early else (yield from self._next())
            except AlirError as error:
                self._sources.close()
                yield AlirError(self._sources.project.redact(str(error)))
                due, is_well = time.monotonic() + self._back_off.failed("", time.monotonic()), False
            else:
                self._back_off.recovered("")
                yield cycle.result
                due, is_well = started if cycle.more else due if is_early else started + self._interval, True

    def _sleep(self, until: float, stopped: Callable[[], bool], wakes: bool) -> bool:
        """False if it is time to stop. `wakes`: a slow source or target that is done ends the pause."""
        while not stopped():
            is_waiting = self._crew.tend()
            self._warn_of_silence()
            time.sleep(_GAP)
            if time.monotonic() >= until or (wakes and is_waiting):
                break
        return not stopped()

    def _warn_of_silence(self) -> None:
        silent = {task.current for task in self._crew.tasks if task.kind == "read" and task.hangs}
        for name in silent - self._silent:
            log.warning('source "%s" is not answering. The others go on without it.', name)
        self._silent = silent

    def _next(self) -> Generator[AlirError, None, Cycle]:
        edited = None
        try:
            if edited := self._edited():
                return self._adopt(edited)
        except ProjectError as error:
            refused = edited or str(error)
            if refused != self._refused:
                self._refused = refused
                yield ProjectError(f"{error}\n  Going on with the project as it was before this edit.")
        return self._run()

    def _edited(self) -> Project | None:
        current = self._sources.project
        project = load_project(current.root, current.env)
        if project == current:
            self._refused = None
        if project in (current, self._refused):
            return None
        time.sleep(_GAP)  # An editor may be halfway through saving.
        return project if project == load_project(current.root, current.env) else None

    def _adopt(self, project: Project) -> Cycle:
        before = self._sources.project
        self._switch(project)
        self._back_off = BackOff(self._interval)
        try:
            return self._run()
        except AlirError:
            self._switch(before)
            raise

    def _switch(self, project: Project) -> None:
        crew = Crew(project, self._options)
        self.close()
        self._sources, self._crew = Sources(project), crew

    def _run(self, *, only_late: bool = False) -> Cycle:
        """`only_late`: take up what earlier cycles left, and read no source before its time."""
        resting = self._back_off.resting(time.monotonic()).union(self._sources.project.sources if only_late else ())
        cycle = run_cycle(self._sources, replace(self._options, resting=resting), self._crew)
        tried: dict[str, SourceRun | Publication] = {**cycle.result.sources, **cycle.result.published}
        for name, part in tried.items():
            if part.error:
                self._back_off.failed(name, time.monotonic(), part.seconds)
            else:
                self._back_off.recovered(name)
        return cycle


def follow(
    folder: Path, options: RunOptions, interval: float, stopped: Callable[[], bool], env: str | None = None
) -> Generator[RunResult | AlirError, None, None]:
    with closing(Follower(folder, options, interval, env)) as follower:
        yield from follower.cycles(stopped)
