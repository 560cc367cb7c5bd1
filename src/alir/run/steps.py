"""The steps of a run: read the sources, plan the models, commit everything at once, then publish."""

import dataclasses
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

from msgspec.structs import replace

from alir.backends.duckdb.writer import SCRUB
from alir.core.errors import AlirError
from alir.core.results import Publication, RunResult, SourceRun
from alir.engine.warehouse import Warehouse
from alir.project.selection import select
from alir.run import identity
from alir.run.commit import Commit
from alir.run.crew import Crew
from alir.run.gathering import gather, tell
from alir.run.options import RunOptions
from alir.run.planning import guessed_copies, open_planner
from alir.run.reading import Reader, Sources
from alir.run.scrub import scrub_history


def take_steps(
    sources: Sources,
    crew: Crew,
    warehouse: Warehouse,
    options: RunOptions,
    started: float,
    load: Callable[[Commit], None] | None,
) -> tuple[RunResult, bool, bool]:
    """Returns the fields of a `Cycle`."""
    project = sources.project
    try:
        with open_planner(project, warehouse) as planner, ExitStack() as stack:
            chosen = planner.choose(options.names, options.exclude)
            if options.full_refresh and (options.names or options.exclude):
                named = select(project, planner.graph, options.names, options.exclude).named
                options = replace(options, names=tuple(named))
            commit = Commit(Reader(project, warehouse, options), planner, chosen, {})
            original = None if options.take_over else identity.original_of(project, warehouse)
            with commit.reader.scratch:
                if load:
                    load(commit)
                else:
                    commit = _load(sources, commit, stack, partial(_read, crew, original))
                commit.run()
    finally:
        with suppress(AlirError):
            warehouse.drop_unused_stages()
    for name, run in commit.sources.items():
        if run.error or run.held:
            sources.discard(name)
    if options.dry_run:
        return _result(commit, {}, started), False, False
    scrubs = bool(warehouse.committed(SCRUB))
    scrub_history(sources.project, warehouse, commit.reader.warn)
    if original is None:
        identity.claim(project, warehouse)
        with commit.reader.scratch:
            tell(sources, crew, commit.reader, {} if load else {name: read.load for name, read in commit.reads.items()})
    result = _result(commit, _publish(crew, commit, original, scrubs), started)
    if _is_news(warehouse, result, options, bool(crew.tasks)):
        warehouse.log_run(started, result.to_dict())
    if scrubs:
        from alir.run.erasure import forget_traces

        with warehouse.transaction():
            forget_traces(warehouse)
    return result, any(read.load.more for read in commit.reads.values()), scrubs


def _load(sources: Sources, commit: Commit, stack: ExitStack, read: Callable[[Sources, Commit], None]) -> Commit:
    if sources.project.lake:
        _look_ahead(sources, commit)
    read(sources, commit)
    if sources.project.revise:
        from alir.run.revising import revise

        return revise(sources, commit, stack, read)
    return commit


def _look_ahead(sources: Sources, commit: Commit) -> None:
    """A first load can take hours, so SQL that the engine will refuse is looked for before it, on guessed columns."""
    new = [name for name in sources.project.sources if name in commit.chosen and name not in commit.warehouse.sources]
    if new:
        quiet = Reader(sources.project, commit.warehouse, RunOptions(wait=commit.reader.options.wait), quiet=True)
        commit.planner.plan(guessed_copies(sources, quiet, new)[0], commit.chosen)


def _read(crew: Crew, original: str | None, sources: Sources, commit: Commit) -> None:
    wanted = commit.chosen.difference(commit.reader.options.resting, commit.reads, commit.sources)
    names = [name for name in sources.project.sources if name in wanted]
    if original:
        for name in [name for name in names if identity.has_slot(sources.project, name)]:
            names.remove(name)
            commit.leave_out(name, SourceRun(reason="it was not read, as its replication slot is the original's"))
            commit.reader.warn(identity.copy_notice(original))
    for name, outcome in gather(sources, crew, commit.reader, names).items():
        if isinstance(outcome, Exception):
            commit.fail_source(name, outcome)
        else:
            commit.reads[name] = outcome


def _publish(crew: Crew, commit: Commit, original: str | None, scrubs: bool) -> dict[str, Publication]:
    project = commit.reader.project
    if not (project.snapshot or any(model.settings.targets for model in project.models.values())):
        return {}
    from alir.run.publishing import Publisher

    publisher = Publisher(crew, commit.reader, commit.records)
    if original:
        if not commit.reader.options.publish:
            return {}
        commit.reader.warn(identity.copy_notice(original))
        return publisher.skip(commit.models, "this warehouse is a copy")
    if scrubs:
        publisher.forget_snapshot()
    return publisher.deliver(commit.models) if commit.reader.options.publish else {}


def _result(commit: Commit, published: dict[str, Publication], started: float) -> RunResult:
    reader = commit.reader
    copies = {name: commit.sources[name] for name in reader.project.sources if name in commit.sources}
    result = RunResult(True, copies, commit.models, published, reader.warnings, 0, reader.options.dry_run, commit.tests)
    return dataclasses.replace(result, ok=not _errors(result.to_dict()), seconds=round(time.time() - started, 4))


def _errors(result: dict[str, dict[str, dict[str, str]]]) -> list[str]:
    parts = [part for group in ("sources", "models", "published") for part in result[group].values()]
    failed = [f"test {name}" for name, test in result.get("tests", {}).items() if test["status"] == "fail"]
    return [part["error"] for part in parts if part["error"]] + failed


def _is_news(warehouse: Warehouse, result: RunResult, options: RunOptions, is_partial: bool) -> bool:
    """While following, idle cycles and one failure over and over would push everything else out of the history."""
    if not options.following or result.changed:
        return True
    errors = _errors(result.to_dict())
    last = [error for run in warehouse.runs(1) for error in _errors(run.result)]
    return errors != last and (bool(errors) or not (options.resting or is_partial))
