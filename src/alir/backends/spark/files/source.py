"""The driver's side of a file source: it lists the files, hands out tasks, and takes over the rows that they wrote."""

import dataclasses
from contextlib import closing
from typing import Any, Literal, TypeVar

from msgspec.structs import replace

from alir.backends.spark.files import shares
from alir.backends.spark.files.task import Outcome, Task, perform, reading_for
from alir.backends.spark.tables import SCRATCH
from alir.backends.spark.warehouse import SparkWarehouse
from alir.core import sql
from alir.core.change import Change, Columns, Table
from alir.core.errors import AlirError
from alir.project.load import REJECTED
from alir.sources.files.ledger import Entry, load_entries
from alir.sources.files.position import deciding_settings, stored_position
from alir.sources.files.source import FileSource
from alir.sources.files.storage import File
from alir.sources.files.twins import possible_twins
from alir.sources.protocol import Comparison, Load, Reading

Rows = TypeVar("Rows", Table, Change)

_GIVEN = ("name", "copy", "now", "reconcile", "full_refresh", "allow_deletes", "dry_run", "following")


class SparkFileSource(FileSource):
    def read(self, reading: Reading) -> Load:
        task, cluster = self._task("read", reading), _lake(reading).session.cluster
        with reading_for(task, Outcome()) as local:
            stored = load_entries(local)
        new = self._only_new(reading, stored)
        if new == [] and reading.copy:
            outcome = perform(task)  # There is nothing to parse, so Spark need not start.
        else:
            outcome = (new and self._in_shares(reading, task, new, stored)) or cluster.each(perform, [task])[0]
        load = _result(reading, outcome, self._said)
        self._said = set(outcome.warnings)
        assert isinstance(load, Load)
        reading.progress(load.read)
        edits = tuple(
            replace(
                edit,
                whole=edit.whole and _lake(reading).session.adopt(*outcome.rows[edit.whole]).sql,
                change=_adopted(reading, outcome, edit.change),
            )
            for edit in load.edits
        )
        whole, rejected = (_adopted(reading, outcome, table) for table in (load.whole, load.rejected))
        return replace(
            load, whole=whole, change=_adopted(reading, outcome, load.change), rejected=rejected, edits=edits
        )

    def compare(self, reading: Reading) -> Comparison:
        (outcome,) = _lake(reading).session.cluster.each(perform, [self._task("compare", reading)])
        found = _result(reading, outcome, set())
        assert isinstance(found, Comparison)
        return replace(found, difference=_adopted(reading, outcome, found.difference))

    def columns(self, reading: Reading) -> Columns:
        """From a sample of the files, which is not worth starting Spark for."""
        found: Columns = _result(reading, perform(self._task("columns", reading)), set())
        return found

    def _task(self, action: Literal["read", "compare", "columns"], reading: Reading) -> Task:
        lake, own = _lake(reading), reading.side_table("")[:-1]
        named = (reading.copy and reading.copy.table, sql.public(reading.name + REJECTED))
        tables = [table for table in lake.session.stored() if table.sql in named or table.sql.startswith(own)]
        staging, scratch = map(lake.session.new_batch, (lake.staging_folder(reading.name), SCRATCH))
        given = {name: getattr(reading, name) for name in _GIVEN}
        return Task(
            action,
            dataclasses.replace(self._project, lake=lake.session.store.lake),
            self._settings,
            given,
            tables,
            staging,
            scratch,
        )

    def _only_new(self, reading: Reading, stored: dict[int, Entry]) -> list[File] | None:
        """The new files, if nothing else needs reading."""
        position = stored_position(reading.copy.position if reading.copy else {})
        with closing(self._files):
            files = self._listed(replace(reading, warn=lambda _message: None), position, stored)
        table = self._files.table
        stamps = {entry.name: entry.stamp for entry in stored.values() if not entry.gone}
        if reading.copy and (
            reading.reconcile or reading.full_refresh or position.settings != deciding_settings(self._settings)
        ):
            return None
        if (table or self._settings.deletes == "apply") and stamps.keys() - {file.name for file in files}:
            return None
        is_still = all(file.stamp and file.stamp == stamps[file.name] for file in files if file.name in stamps)
        new = [file for file in files if file.name not in stamps]
        reshaped = table and reading.copy and position.table != table.columns
        return new if is_still and not reshaped and not possible_twins(new, files) else None

    def _in_shares(self, reading: Reading, task: Task, new: list[File], stored: dict[int, Entry]) -> Outcome | None:
        """With a key, a row in one file can replace one in another, so one task must see them all."""
        next_id = stored_position(reading.copy.position if reading.copy else {}).next_id
        tasks = [replace(task, share=share) for share in shares.split(new, next_id)]
        if len(tasks) < 2 or self._settings.key:
            return None
        each = _lake(reading).session.cluster.each
        outcomes = each(perform, tasks)
        if not all(shares.is_separate(*pair, stored) for pair in zip(tasks, outcomes, strict=True)):
            return None
        forms = shares.widest_forms(outcomes)
        others = {
            place: replace(task, share=one.share and replace(one.share, forms=forms))
            for place, one in enumerate(tasks)
            if tuple(shares.position_of(outcomes[place]).forms) != forms
        }
        for place, again in zip(others, each(perform, list(others.values())) if others else (), strict=True):
            if not shares.is_separate(others[place], again, stored) or tuple(shares.position_of(again).forms) != forms:
                return None
            if _rejected(again) != _rejected(outcomes[place]):
                return None
            outcomes[place] = again
        return shares.joined(task, outcomes, stored)


def _rejected(outcome: Outcome) -> int:
    rejected = shares.load_of(outcome).rejected
    return rejected.rows if rejected else 0


def _lake(reading: Reading) -> SparkWarehouse:
    assert isinstance(reading.warehouse, SparkWarehouse)
    return reading.warehouse


def _result(reading: Reading, outcome: Outcome, said: set[str]) -> Any:
    for warning in outcome.warnings:
        if warning not in said:
            reading.warn(warning)
    if isinstance(outcome.result, AlirError):
        raise outcome.result
    return outcome.result


def _adopted(reading: Reading, outcome: Outcome, rows: Rows | None) -> Rows | None:
    return rows and replace(rows, sql=_lake(reading).session.adopt(*outcome.rows[rows.sql]).sql)
