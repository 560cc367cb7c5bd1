"""Reading a run's sources side by side.

The tables of one database are read in turn, from one snapshot of it. So are Python sources, which may share state.
"""

import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from msgspec.structs import replace

from alir.backends.duckdb.warehouse import DuckDBWarehouse
from alir.core.errors import SourceError
from alir.project.database_settings import DatabaseSettings
from alir.project.file_settings import FileSettings
from alir.project.function_settings import FunctionSettings
from alir.project.load import Project
from alir.run.copies import check_load
from alir.run.crew import Crew, Task
from alir.run.reading import Loaded, Reader, Sources, close_source, describe_failure, log
from alir.sources.database.places import database_key
from alir.sources.protocol import Load, Source

Outcomes = dict[str, Loaded | Exception]
_Read = tuple[Outcomes, dict[str, Source], list[str]]

SHORTEST_LIMIT = 10.0
"""Seconds of silence after which a read may be given up, however short `--wait` is."""
_PYTHON, _FILES = "python", "files"


def gather(sources: Sources, crew: Crew, reader: Reader, names: Sequence[str]) -> Outcomes:
    """Under `--follow`, slow reads are left out, and those of earlier cycles that are done are put in."""
    project, following = sources.project, reader.options.following
    busy = crew.busy("read")
    lanes: dict[Hashable, list[str]] = {}
    for name in names:
        lanes.setdefault(_lane(project, name, following), []).append(name)
    if not crew.has_threads or (not following and min(len(lanes), crew.width) < 2):
        return _read_here(sources, reader, names)
    here = [] if following else lanes.pop(_PYTHON, None) or lanes.pop(_FILES, [])
    outcomes: Outcomes = {}
    with _modules_loaded(project, here, names):
        tasks = [
            _start(sources, crew, reader, lane, group, outcomes)
            for lane, members in lanes.items()
            for group in ([[name] for name in members] if lane == _PYTHON else [members])
            if busy.isdisjoint(group)
        ]
        outcomes |= _read_here(sources, reader, here)
    is_alone = len(tasks) == 1 and len(names) == len(project.sources) and not busy
    crew.wait([task for task in tasks if task], alone=is_alone)
    for task in crew.take("read"):
        outcomes |= _land(sources, reader, task)
    outcomes |= _give_up(crew, reader)
    if starved := [name for name, outcome in outcomes.items() if _ran_out_of_memory(outcome)]:
        crew.width = 1
        if not following:
            again = {_lane(project, name, following) for name in starved}
            repeated = [name for name in names if _lane(project, name, following) in again]
            outcomes |= _read_here(sources, reader, repeated, afresh=True)
    return {name: outcomes[name] for name in project.sources if name in outcomes}


def _lane(project: Project, name: str, following: bool) -> Hashable:
    settings = project.sources[name]
    if isinstance(settings, FunctionSettings) and not settings.parallel:
        return _PYTHON
    if isinstance(settings, DatabaseSettings):
        return "database", database_key(settings.url, project)
    # Reading a local file already keeps the cores busy. It is apart only under --follow, as a disk may hang too.
    if isinstance(settings, FileSettings) and "://" not in settings.path and not following:
        return _FILES
    return "source", name


@contextmanager
def _modules_loaded(project: Project, serial: Sequence[str], names: Sequence[str]) -> Iterator[None]:
    """A module may make what only its importing thread can use, so a parallel function must not import it first."""
    functions = {n: s for n in names if isinstance(s := project.sources[n], FunctionSettings)}
    if functions.keys() <= set(serial) or functions.keys().isdisjoint(serial):
        yield
        return
    from alir.sources.function.calling import find_function, in_project

    with in_project(project.root):
        for name in serial:
            with suppress(SourceError):  # Reading it reports that.
                find_function(functions[name].function, project.root)
        yield


def _read(source: Source, reader: Reader, name: str) -> Loaded:
    started = time.perf_counter()
    reading = reader.reading(name)
    load = source.read(reading)
    check_load(reading, load)
    return Loaded(reading, load, time.perf_counter() - started)


def _read_here(sources: Sources, reader: Reader, names: Sequence[str], *, afresh: bool = False) -> Outcomes:
    outcomes: Outcomes = {}
    with reader.sharing(names):
        for name in names:
            if afresh:
                sources.discard(name)
            try:
                outcomes[name] = _read(sources[name], reader, name)
            except Exception as error:
                outcomes[name] = error
    return outcomes


def _start(
    sources: Sources, crew: Crew, reader: Reader, lane: Hashable, names: Sequence[str], outcomes: Outcomes
) -> Task[_Read] | None:
    """The task has the sources until it lands. One that cannot even be opened gets its outcome at once."""
    lent = {}
    for name in names:
        try:
            lent[name] = sources.lend(name)
        except Exception as error:
            outcomes[name] = error
    if not lent:
        return None
    task = crew.prepare("read", list(lent), partial(_read_aside, reader, lent))
    for source in lent.values():
        task.undo.callback(close_source, source)
    crew.start(lane, task)
    return task


def _read_aside(parent: Reader, lent: dict[str, Source], task: Task[_Read]) -> _Read:
    def report(name: str, rows: int) -> None:
        task.aside.note_life()
        parent.report(name, rows)

    assert isinstance(parent.warehouse, DuckDBWarehouse)
    warehouse = parent.warehouse.aside(task.aside, task.aside.tag)
    reader = Reader(parent.project, warehouse, replace(parent.options, progress=report))
    outcomes: Outcomes = {}
    with reader.sharing(task.names):
        for name, source in lent.items():
            task.current = name
            try:
                outcomes[name] = _read(source, reader, name)
            except Exception as error:
                outcomes[name] = error
    return outcomes, lent, reader.warnings


def _land(sources: Sources, reader: Reader, task: Task[_Read]) -> Outcomes:
    reader.scratch.callback(task.close)
    outcomes, lent, warnings = task.result()
    reader.warnings += [warning for warning in warnings if warning not in reader.warnings]
    sources.take_back(lent)
    landed: Outcomes = {}
    for name, outcome in outcomes.items():
        if isinstance(outcome, Exception):
            landed[name] = outcome
        elif (outcome.reading.copy, outcome.reading.settings) == (
            reader.warehouse.sources.get(name),
            reader.project.sources.get(name),
        ):
            landed[name] = replace(outcome, reading=reader.adopt(outcome.reading))
        else:  # The copy or the settings have moved on, so the load no longer fits it.
            sources.discard(name)
    return landed


def _give_up(crew: Crew, reader: Reader) -> Outcomes:
    """On reads that have been silent for too long. Each gets twice as long the next time, as it may just be slow."""
    outcomes: Outcomes = {}
    for task in [task for task in crew.tasks if task.kind == "read" and task.hangs]:
        name, seconds = task.current, task.aside.silence
        if seconds > crew.limits.setdefault(name, max(2 * reader.options.wait, SHORTEST_LIMIT)):
            crew.limits[name] *= 2
            crew.abandon(task)
            outcomes[name] = SourceError(
                f"it gave no answer for {seconds:.0f} s, so this read was given up.\n"
                "  Nothing was loaded from this source. It is tried again, and waited for twice as long."
            )
    return outcomes


def _ran_out_of_memory(outcome: Loaded | Exception) -> bool:
    return isinstance(outcome, MemoryError) or (isinstance(outcome, Exception) and "Out of Memory" in str(outcome))


def tell(sources: Sources, crew: Crew, reader: Reader, loads: dict[str, Load]) -> None:
    """Tell sources that their loads are committed. The commit stands if that fails, and the next run tells again."""
    project, tasks = sources.project, []
    for name, load in loads.items():
        if reader.options.following and crew.has_threads and getattr(project.sources[name], "cdc", False):
            source = sources.lend(name)  # It will call its server, which may hang.
            tasks.append(crew.prepare("read", [name], partial(_tell_aside, project, source, load)))
            crew.start(_lane(project, name, True), tasks[-1])
            continue
        try:
            sources[name].committed(load)
        except Exception as error:
            reader.warn(describe_failure(project, name, error))
            sources.discard(name)
    crew.wait(tasks)
    for task in tasks:
        if task.is_done:
            crew.tasks.remove(task)
            _land(sources, reader, task)


def _tell_aside(project: Project, source: Source, load: Load, task: Task[_Read]) -> _Read:
    try:
        source.committed(load)
    except Exception as error:
        log.warning("%s", describe_failure(project, task.current, error))
        close_source(source)
        return {}, {}, []
    return {}, {task.current: source}, []
