"""Catching up the targets after a commit.

A database may be slow or locked, so it is written from another thread while the warehouse is free for others.
Files are written by the run itself.
"""

import dataclasses
import time
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from alir import publish
from alir.backends.duckdb.warehouse import DuckDBWarehouse
from alir.core.errors import describe
from alir.core.results import ModelRun, Publication
from alir.engine.records import ModelRecord
from alir.project.load import Project
from alir.publish import outbox, shelves
from alir.publish.delivery import Delivery, shared_with
from alir.publish.targets import Target, find_targets, snapshot_label
from alir.run.crew import Crew, Task
from alir.run.reading import Reader, log


class _Sent(Struct, frozen=True):
    result: Publication
    target: Target
    record: outbox.PublishRecord | None = None
    """Of the rows that the target holds now."""


class Publisher:
    def __init__(self, crew: Crew, reader: Reader, models: Mapping[str, ModelRecord]) -> None:
        """`models` are the committed records."""
        self._crew, self._reader, self._models = crew, reader, models
        self._project, self._warehouse, options = reader.project, reader.warehouse, reader.options
        self._wait = min(options.wait, 1) if options.following else options.wait
        self._targets = find_targets(self._project)
        self._placed: dict[str, str] = {}

    def skip(self, names: Collection[str], reason: str) -> dict[str, Publication]:
        shown = {key: target.shown for key, target in self._targets.items() if target.model in names}
        shown |= {shelves.KEY: snapshot_label(self._project)} if self._project.snapshot else {}
        return {key: Publication(target=label, action="skipped", reason=reason) for key, label in shown.items()}

    def forget_snapshot(self) -> None:
        """Have both its files written anew, by this run or a later one, so that no deleted row's bytes stay in them."""
        if self._project.snapshot:
            from alir.publish.snapshot import discard_spare

            with self._warehouse.transaction():
                self._warehouse.save(shelves.KIND, dict.fromkeys(shelves.committed(self._warehouse)))
            with suppress(OSError):  # Writing the snapshot reports that.
                discard_spare(self._project.snapshot)

    def deliver(self, names: Mapping[str, ModelRun]) -> dict[str, Publication]:
        """Catch up the targets of the models that this run covered, and the snapshot."""
        crew, left_out = self._crew, self._reader.options.resting | self._crew.busy("publish")
        wanted = {
            key: target
            for key, target in self._targets.items()
            if target.model in names and target.model in self._models and key not in left_out
        }
        records = self._records({target.model for target in wanted.values()})
        lanes: dict[Hashable, dict[str, Target]] = {}
        for key, target in wanted.items():
            lanes.setdefault(self._lane(target), {})[key] = target
        files = lanes.pop(None, {})
        tasks = [self._start(lane, targets, records) for lane, targets in lanes.items()]
        sent: dict[str, _Sent] = {}
        if files:
            with self._warehouse.embedded() as session:
                for key, target in files.items():
                    sent[key] = self._send(
                        target, dataclasses.replace(self._delivery(target, records), session=session)
                    )
        snapshot, shelved = self._snapshot(names) if shelves.KEY not in left_out else ({}, {})
        crew.wait_idly(tasks)
        for task in crew.take("publish"):
            task.close()
            found, warnings = task.result()
            sent |= found
            for warning in warnings:
                self._reader.warn(warning)
        self._save(sent, [wanted[key] for task in tasks if task in crew.tasks for key in task.names], records, shelved)
        return {key: sent[key].result for key in self._targets if key in sent} | snapshot

    def _records(self, names: Collection[str]) -> dict[str, outbox.PublishRecord]:
        records = outbox.committed(self._warehouse) if names else {}
        added = {  # `publish` was added to a model already built.
            name: outbox.advance(records.get(name), self._models[name].version, by_changes=False)
            for name in names
            if name not in records or records[name].version != self._models[name].version
        }
        if added:
            with self._warehouse.transaction():
                self._warehouse.save(outbox.KIND, added)
        return records | added

    def _lane(self, target: Target) -> Hashable:
        """None for the run's own thread. Targets that may be one table under two spellings go in turn."""
        if not (target.settings.takes_changes and self._crew.has_threads):
            return None
        others = (other for other in self._targets.values() if other.model != target.model)
        is_doubtful = any(other.likeness == target.likeness and other.server != target.server for other in others)
        return "publish", None if is_doubtful else target.server

    def _delivery(self, target: Target, records: Mapping[str, outbox.PublishRecord]) -> Delivery:
        name, warehouse = target.model, self._warehouse
        warn = partial(_warn_of, name, self._reader.warn)
        return Delivery(warehouse, warehouse.session, name, self._models[name], records[name], self._placed, warn)

    def _start(
        self, lane: Hashable, targets: Mapping[str, Target], records: Mapping[str, outbox.PublishRecord]
    ) -> Task[tuple[dict[str, _Sent], list[str]]]:
        def work(task: Task[tuple[dict[str, _Sent], list[str]]]) -> tuple[dict[str, _Sent], list[str]]:
            assert isinstance(self._warehouse, DuckDBWarehouse)
            aside, sent, warnings = task.aside, {}, list[str]()
            for key, target in targets.items():
                aside.note_life()
                delivery = dataclasses.replace(
                    self._delivery(target, records),
                    warehouse=self._warehouse.aside(aside, aside.tag),
                    session=aside,
                    warn=partial(_warn_of, target.model, warnings.append),
                    visit=aside.visit,
                )
                sent[key] = self._send(target, delivery)
            return sent, warnings

        task = self._crew.prepare("publish", list(targets), work)
        task.aside.leave()
        self._crew.start(lane, task)
        return task

    def _send(self, target: Target, delivery: Delivery) -> _Sent:
        started, record = time.perf_counter(), None
        try:
            for other in self._targets.values():
                if other.model != target.model and other.place == target.place:
                    raise shared_with(other.model)
            result = target.send(delivery, self._wait)
            record = delivery.record
            self._placed[record.token] = target.model
        except Exception as error:
            result = _failure(self._project, f'"{target.model}" to {target.shown}', error)
        return _Sent(_timed(result, target.shown, started), target, record)

    def _snapshot(self, runs: Mapping[str, ModelRun]) -> tuple[dict[str, Publication], dict[str, shelves.Shelf]]:
        if self._project.snapshot is None:
            return {}, {}
        from alir.publish import snapshot

        started, label = time.perf_counter(), snapshot_label(self._project)
        moved = {name: run.inserted + run.deleted for name, run in runs.items()}
        try:
            result, shelved = snapshot.update(self._project.snapshot, self._warehouse, self._models, moved)
        except Exception as error:
            result, shelved = _failure(self._project, f"the snapshot {label}", error), {}
        return {shelves.KEY: _timed(result, label, started)}, shelved

    def _save(
        self,
        sent: Mapping[str, _Sent],
        slow: Sequence[Target],
        began: Mapping[str, outbox.PublishRecord],
        shelved: Mapping[str, shelves.Shelf],
    ) -> None:
        """Note what each target holds. A delivery that is still under way needs the changes from its start on."""
        old = outbox.committed(self._warehouse) if sent or slow else {}
        new = dict(old)
        for one in sent.values():
            name, label, held = one.target.model, one.target.shown, one.record
            if held is None or name not in new or name not in self._project.models:
                continue
            receipt = new[name].receipts.get(label)
            if one.result.changed or receipt is None or receipt.token != held.token:
                targets = {t.shown: t.settings.takes_changes for t in self._targets.values() if t.model == name}
                new[name] = outbox.settle(new[name], label, held.token, held.version, {label: True} | targets)
        for target in slow:
            record, token = new[target.model], began[target.model].token
            receipt = record.receipts.get(target.shown)
            if receipt is None or receipt.token != token:
                new[target.model] = replace(record, sending={**record.sending, target.shown: token})
        if shelved or new != old:
            with self._warehouse.transaction():
                self._warehouse.save(outbox.KIND, {name: new[name] for name in new if new[name] != old[name]})
                self._warehouse.save(shelves.KIND, shelved)
                publish.trim(self._warehouse)


def _warn_of(model: str, warn: Callable[[str], None], text: str) -> None:
    warn(f'model "{model}": {text}')


def _timed(result: Publication, label: str, started: float) -> Publication:
    return dataclasses.replace(result, target=label, seconds=round(time.perf_counter() - started, 4))


def _failure(project: Project, what: str, error: Exception) -> Publication:
    log.debug("publishing %s failed", what, exc_info=error)
    problem = describe(error)
    if isinstance(error, OSError) and error.filename:
        problem = f"cannot write to {error.filename} ({error.strerror})."
    message = f"publishing {what}: {problem}\n  The warehouse has its commit, and the next run catches the target up."
    return Publication(project.redact(message), action="failed")
