"""The one transaction of a run: copies, models, tests and positions."""

import dataclasses
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from alir import publish
from alir.backends.duckdb.writer import SCRUB
from alir.core import clock
from alir.core.errors import EngineError, RefusedError, SourceError
from alir.core.plan import Plan, Scan
from alir.core.results import ModelRun, SourceRun, TestRun
from alir.core.types import storable
from alir.engine.records import ModelRecord, SourceRecord
from alir.engine.warehouse import TEST, Warehouse
from alir.project.definition import HISTORY, LATE
from alir.rules.findings import Findings
from alir.run import history, retention
from alir.run.admission import lifts_horizon
from alir.run.attempts import Attempt, Orders
from alir.run.changes import Changes, source_versions
from alir.run.copies import apply_load
from alir.run.gate import Gate, held_by
from alir.run.models import ModelUpdater, check_moves, drop_model
from alir.run.planning import Planned, Planner, new_copy, stored_copies
from alir.run.reading import Loaded, Reader, describe_failure
from alir.run.replay import Lessons, Replay, failure_of

if TYPE_CHECKING:
    from alir.run.erasure import Erasure

log = logging.getLogger("alir")

HEARTBEAT = 10.0
"""Seconds between writes, while following, that say only that a source was checked."""

_CURRENT = ("incremental", "full", "unchanged")


@dataclass
class Commit:
    reader: Reader
    planner: Planner
    chosen: set[str]
    reads: dict[str, Loaded]
    """A source that fails in the commit, or is held, is taken out."""
    sources: dict[str, SourceRun] = field(default_factory=dict)
    models: dict[str, ModelRun] = field(default_factory=dict)
    tests: dict[str, TestRun] = field(default_factory=dict)
    records: dict[str, ModelRecord] = field(default_factory=dict)
    """Of every model, as committed."""
    erasure: "Erasure | None" = None
    lessons: Lessons = field(default_factory=Lessons)

    @property
    def warehouse(self) -> Warehouse:
        return self.reader.warehouse

    def run(self) -> None:
        options, basis, planned = self.reader.options, None, {}
        now = options.now or datetime.now(UTC)
        now = now if now.tzinfo else now.replace(tzinfo=ZoneInfo(self.reader.project.timezone))
        self.planner.retained -= {name for name, read in self.reads.items() if lifts_horizon(read.reading)}
        while True:
            if basis != (set(self.reads), self.planner.seen):
                basis, planned = (set(self.reads), dict(self.planner.seen)), self._plan()
            attempt = _Pass(self, planned, now)
            try:
                with self.warehouse.transaction(keep=not options.dry_run):
                    attempt.write()
                return
            except Replay:
                self.lessons.proven = {*(self.lessons.proven or ()), *attempt.results}

    def fail_source(self, name: str, error: Exception) -> None:
        self.leave_out(name, SourceRun(error=describe_failure(self.reader.project, name, error)))

    def leave_out(self, name: str, result: SourceRun) -> None:
        old = self.warehouse.sources.get(name)
        watermark = old.watermark if old else None
        self.sources[name] = dataclasses.replace(result, watermark=watermark, previous_watermark=watermark)
        self.reads.pop(name, None)

    def is_forced(self, name: str) -> bool:
        options = self.reader.options
        if name.startswith(TEST):
            return any(map(self.is_forced, self.planner.parents[name]))
        return options.full_refresh and (not options.names or name in options.names)

    def _plan(self) -> dict[str, Planned]:
        copies = stored_copies(self.warehouse)
        if report := self.reader.options.progress:
            self.planner.progress = lambda name: report(name, 0)
        for name, read in self.reads.items():
            if read.load.columns:
                copies[name] = new_copy(self.reader.project, name, read.load.columns)
        return self.planner.plan(copies, self.chosen, fresh=self.is_forced, tests=True)


class _Pass:
    """One try at the transaction."""

    def __init__(self, commit: Commit, planned: dict[str, Planned], now: datetime) -> None:
        self.commit, self.planned, self.now = commit, planned, now
        self.reader, self.planner, self.warehouse = commit.reader, commit.planner, commit.warehouse
        self.project, self.options = commit.reader.project, commit.reader.options
        self.changes = Changes(self.warehouse)
        findings = Findings(self.warehouse.session, self._wanted)
        self.updater = ModelUpdater(self.changes, findings, now, self.reader.warn, self._is_read)
        self.historian = history.Historian(self.project, self.changes, now, self.options.allow_deletes)
        self.results: dict[str, ModelRun] = {}
        self.copies: dict[str, SourceRecord | None] = {}
        """The record to save, if any, of each source that has been dealt with."""
        self.gate = Gate(self.planner, self.changes, commit.lessons, self.results, self._may_hold)
        self._behind = self._find_behind()
        self._places = {name: place for place, name in enumerate((*commit.reads, *planned))}

    def write(self) -> None:
        self.changes.adopt_outboxes()
        removed, renamed = self._remove()
        for name in (*self._doubtful(), *self._places):
            self._ensure(name)
            if self.gate.to_hold(self._ensure):
                self._hold()
        if self.commit.erasure:
            stalled = {name for name, result in self.results.items() if result.action not in _CURRENT}
            self.commit.erasure.check_histories(stalled | self._behind)
        self._save(removed, renamed)

    def _remove(self) -> tuple[list[str], dict[str, str]]:
        """Drop what the project no longer has. Returns those names, and the old name of each renamed model."""
        warehouse, project, planner = self.warehouse, self.project, self.planner
        check_moves(project, warehouse, self._places)
        for name in history.abandoned(project, warehouse, allow_deletes=self.options.allow_deletes):
            warehouse.drop_public(name + HISTORY, warehouse.histories[name].shown.store_as)
            warehouse.save("history", {name: None})
        removed = [name for name in warehouse.models if name not in planner.owners or name in project.sources]
        removed += [name for name in warehouse.tests if name not in planner.parents]
        retention.check_settled(self.reader, self.planned, removed)
        renamed = self._renamed([name for name in removed if name in warehouse.models])
        for name, was in renamed.items():
            self.updater.inherit(name, was)
        for name in removed:
            drop_model(warehouse, name, self.updater.old[name])
            self.changes.versions.pop(name, None)
            if not (name.endswith(LATE) or name.startswith(TEST)):
                self.reader.warn(f'model "{name}" no longer has a file, so its table was dropped.')
        return removed, renamed

    def _renamed(self, removed: list[str]) -> dict[str, str]:
        """A new model with a target takes over from a removed one with its columns. A wrong guess costs only time."""
        left, found = {name: self.warehouse.models[name] for name in removed}, {}
        for name, planned in self.planned.items():
            if (plan := planned.plan) and name not in self.updater.old and publish.is_published(self.project, name):
                alike = [was for was, record in left.items() if record.columns == plan.columns and not record.view]
                if alike and not planned.model.settings.view:
                    found[name] = max(alike, key=lambda was: left[was].fingerprint == plan.fingerprint)
                    del left[found[name]]
        return found

    def _find_behind(self) -> set[str]:
        """The models and tests that had missed a change or an edit when the run began, and those that read them."""
        old, versions, found = self.updater.old, self.changes.versions, set[str]()
        for name, planned in self.planned.items():
            consumed = old[name].consumed.items() if name in old else ()
            has_missed = any(table in versions and versions[table].before != had for table, had in consumed)
            if has_missed or planned.stale or not found.isdisjoint(self.planner.parents[name]):
                found.add(name)
        return found

    def _may_hold(self, table: str) -> bool:
        """An erasure goes through whatever tests say of it, but it lets no other change through with it."""
        return table in self._behind if self.commit.erasure else not self.options.ignore_tests

    def _doubtful(self) -> list[str]:
        """The models and tests that are the likeliest to fail."""
        proven, failures = self.commit.lessons.proven, self.commit.lessons.failures
        failed = {name for name, failure in failures.items() if failure.next == Attempt.FAILED}
        names = [
            name for name in self.planned if not (name in failed or name in self.planner.last or name in (proven or ()))
        ]
        return [*(name for name in names if name in self._behind), *(names if proven is not None else ())]

    def _ensure(self, name: str) -> None:
        """Deal with a source, model or test, after all that it reads."""
        needed, waiting = set(), [name]
        while waiting:
            one = waiting.pop()
            if one in self._places and not (one in needed or one in self.results or one in self.copies):
                needed.add(one)
                waiting += self.planner.parents.get(one, ())
        for one in sorted(needed, key=self._places.__getitem__):
            if one not in self.planned:
                self.copies[one] = self._copy(one, self.commit.reads[one])
            elif one.startswith(TEST):
                self._test(self.planned[one])
            else:
                self.results[one] = self._why_not(self.planned[one]) or self._update(self.planned[one])

    def _is_read(self, table: str) -> bool:
        """Whether a target, a history or a model that is not rebuilt anyway would take the table's difference."""
        settings = self.project.tables.get(table)
        readers = (name for name in self.planner.readers.get(table, ()) if name in self.updater.old)
        return (
            publish.is_published(self.project, table)
            or bool(settings and settings.history)
            or any(not (self.commit.is_forced(name) or self.updater.old[name].view) for name in readers)
        )

    def _wanted(self, table: str) -> set[str]:
        plans = [one.plan for one in self.planned.values() if one.plan and any(map(self.changes.moved, one.inputs))]
        scans = [stage for plan in plans for stage in plan.stages if isinstance(stage, Scan)]
        names = {name for name, version in self.changes.versions.items() if version.feed.table == table}
        return {column for scan in scans if scan.table in names for column in scan.reads.values()}

    def _copy(self, name: str, read: Loaded) -> SourceRecord | None:
        old, sources = read.reading.copy, self.commit.sources
        if not read.load.columns:
            sources[name] = SourceRun(reason=read.load.reason, seconds=round(read.seconds, 4))
            return None
        readers = [self.project.models.get(reader) for reader in self.planner.readers.get(name, ())]
        is_final = any(model and model.settings.emit == "final" for model in readers)
        try:
            # Final windows depend on when rows arrived, which a difference does not tell.
            compare = self._is_read(name) and not is_final
            applied = apply_load(read.reading, read.load, self.options.now and self.now, compare=compare)
            is_restated = is_final and applied.change and applied.change.deletes
            self.changes.versions |= source_versions(name, old, applied.record, None if is_restated else applied.change)
            if read.reading.settings.history:
                self.historian.update_source(name, applied.record, read.load.concealed)
            if applied.leaves_traces:
                self.warehouse.save(SCRUB, {"all": True})
            if self.commit.erasure:
                applied = replace(applied, record=self.commit.erasure.finish(applied.record, self.changes))
        except (EngineError, SourceError, RefusedError) as error:
            self.commit.fail_source(name, error)
            raise Replay from None
        new = applied.record
        sources[name] = dataclasses.replace(applied.result, seconds=round(read.seconds + applied.result.seconds, 4))
        is_idle = old and (old.version, old.position, old.shown) == (new.version, new.position, new.shown)
        if old and is_idle and read.reading.following and read.reading.now - old.checked_at < HEARTBEAT:
            return None
        return new

    def _why_not(self, planned: Planned) -> ModelRun | None:
        name, parents = planned.model.name, self.planner.parents[planned.model.name]
        for parent in parents:
            found = self.results.get(parent)
            if found and found.action in ("failed", "skipped"):
                state = "failed" if found.error else "was skipped"
                return ModelRun("skipped", reason=f'it reads "{parent}", which {state}')
        if tests := self.gate.holding(name):
            return ModelRun("held", reason=held_by(tests))
        return self._why_unplanned(planned)

    def _why_unplanned(self, planned: Planned) -> ModelRun | None:
        reason = planned.waiting
        if planned.error and (table := self._untyped(planned)):
            reason = f'"{table}" has no rows yet, so its column types are not known'
        if not (reason or planned.error):
            absent = next((table for table in planned.inputs if table not in self.changes.versions), None)
            reason = absent and f'it reads "{absent}", which has not been built'
        return ModelRun("skipped", reason=reason) if reason else None

    def _untyped(self, planned: Planned) -> str | None:
        for table in planned.inputs:
            read = self.commit.reads.get(table)
            if read and read.load.details.get("untyped") and not self.changes.versions[table].feed.rows:
                return table
        return None

    def _update(self, planned: Planned) -> ModelRun:
        name, plan, failure = planned.model.name, planned.plan, self.commit.lessons.failures.get(planned.model.name)
        if plan is None or (failure and failure.next == Attempt.FAILED):
            return ModelRun("failed", error=self.project.redact(planned.error or (failure.message if failure else "")))
        orders = Orders()
        if failure:
            again = f"updating it failed ({failure.message})" if name in self.updater.old else None
            orders = Orders(failure.next, again, not failure.is_about_rows)
        if self.commit.is_forced(name):
            orders = replace(orders, forced="--full-refresh asked for it", doubted=True)
        if erasure := self.commit.erasure:
            orders = replace(orders, moves_clock=False)
            if erasure.weed_kept(name):
                orders = replace(orders, forced="what it kept of dropped rows held erased values", doubted=True)
        if self.options.progress:
            self.options.progress(name.removeprefix(TEST), 0)
        try:
            self._see_columns(name, plan)
            result = self.updater.update(planned, plan, orders)
            if planned.model.settings.history:
                self.historian.update(name, plan.columns, planned.model.settings.key_names)
                if self.commit.erasure:
                    self.commit.erasure.weed_history(name, self.changes)
            return result
        except (EngineError, RefusedError) as error:
            log.debug("%s failed at %s", planned.label, self.updater.trying.name, exc_info=error)
            self.commit.lessons.failures[name] = failure_of(planned, max(self.updater.trying, orders.attempt), error)
            raise Replay from None

    def _see_columns(self, name: str, plan: Plan) -> None:
        if plan.dynamic and name not in self.planner.seen:
            self.updater.trying = Attempt.AS_WRITTEN
            query = clock.at(plan.sql, self.now.astimezone(ZoneInfo(self.project.timezone)).isoformat(" "))
            columns = storable(self.warehouse.session.columns(f"SELECT * FROM ({query}\n)"))
            if columns != plan.columns:
                self.planner.seen[name] = columns
                raise Replay

    def _test(self, planned: Planned) -> None:
        """A test sees its tables as they would be committed, so also those that are held or have failed."""
        name = planned.model.name
        if planned.error and not self._untyped(planned):
            raise self.planner.unbound(planned)
        result = self.results[name] = self._why_unplanned(planned) or self._update(planned)
        self.gate.judge(planned, result, self.updater.records.get(name) or self.updater.old.get(name))

    def _hold(self) -> None:
        """The other tests of the same tables see the bad rows too, before those are rolled back."""
        tables = self.gate.to_hold(self._ensure).keys()
        for name in self.planned:
            if name.startswith(TEST) and not tables.isdisjoint(self.planner.parents[name]):
                self._ensure(name)
        for table, tests in self.gate.hold(self._ensure).items():
            if read := self.commit.reads.get(table):
                self.commit.leave_out(table, SourceRun(read.load.read, reason=held_by(tests), held=True))
        raise Replay

    def _save(self, removed: Iterable[str], renamed: dict[str, str]) -> None:
        commit = self.commit
        self.warehouse.save("source", {name: record for name, record in self.copies.items() if record})
        commit.records = self.updater.save(self.project, removed, renamed)
        if commit.lessons.may_drop and not self.planner.retained.isdisjoint(self.copies):
            self._drop_old_rows()
        commit.models = {name: self.results[name] for name in self.planned if not name.startswith(TEST)}
        commit.tests = self.gate.save(self.now)

    def _drop_old_rows(self) -> None:
        commit = self.commit
        current = {name: one for name, one in self.planned.items() if self.results[name].action in _CURRENT}
        with self.warehouse.as_written("source", "model", "test", "history", "backlog", "publish"):
            findings = Findings(self.warehouse.session)
            updater = ModelUpdater(Changes(self.warehouse), findings, self.now, self.reader.warn, self._is_read)
            try:
                dropped, passed_on = retention.drop_old_rows(self.planner, updater, self.copies, current)
            except EngineError as error:
                self.reader.warn(f"retain dropped nothing in this run: {str(error).splitlines()[0]}")
                commit.lessons.may_drop = False
                raise Replay from None
            if any(dropped.values()):
                commit.records = updater.save(self.project)
        for name, rows in dropped.items():
            commit.sources[name] = dataclasses.replace(commit.sources[name], dropped=rows)
        for name, rows in passed_on.items():
            before = self.results[name] if self.results[name].action != "unchanged" else ModelRun("incremental")
            self.results[name] = dataclasses.replace(before, deleted=before.deleted + rows)
