"""Erasure: a delete that everything sees, histories too, and then a rewrite of alir's files.

Where rows cannot be told by their key, they are told by the texts that only the erased rows had.
"""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from alir.backends.duckdb.writer import SCRUB
from alir.core import sql
from alir.core.change import ARRIVAL, WEIGHT, Column, Columns, column_list, weighted
from alir.core.errors import EngineError, ProjectError
from alir.core.results import TestRun
from alir.engine import backlog
from alir.engine.records import HistoryRecord, RunRecord, SourceRecord
from alir.engine.warehouse import Warehouse
from alir.planner import lineage
from alir.project.definition import HISTORY, REJECTED
from alir.rules.history import VALID_TO
from alir.run import stored_plans, verdicts
from alir.run.admission import FIELDS, erased_table, fingerprint, superseded_table
from alir.run.changes import Changes
from alir.run.planning import Planned
from alir.sources.protocol import Edit, Load
from alir.values.schema import conform

_SHORTEST = 3
_FEW, _LONG = 200, 8
"""Up to this many texts, of at least this length, are also looked for among the words of longer ones."""


@dataclass
class Erasure:
    warehouse: Warehouse
    name: str
    copy: SourceRecord
    counts: dict[str, int] = field(default_factory=dict)
    _keys: str = ""
    _texts: str = ""
    _are_few: bool = True
    _copies: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each table: those of its columns that are plain copies of the source's key."""
    _kept: dict[str, list[str]] = field(default_factory=dict)

    @property
    def _key(self) -> Columns:
        """With no key, a row is known by all of its values."""
        return tuple(c for c in self.copy.columns if c.name in (self.copy.key or ())) or self.copy.columns

    def _tables(self) -> dict[str, str]:
        """Each place that has the source's rows, as a relation with the copy's columns."""
        warehouse, name, found = self.warehouse, self.name, {self.name: self.copy.table}
        if name in warehouse.histories:
            found[name + HISTORY] = sql.public(name + HISTORY)
        if warehouse.exists("_alir", superseded_table(name)):
            found["superseded"] = sql.private(superseded_table(name))
        return found

    def _is_erased(self, alias: str) -> str:
        return f"EXISTS (FROM {self._keys} k WHERE {sql.same([c.name for c in self._key], alias, 'k')})"

    def find(self, where: str, literals: Sequence[str], warn: Callable[[str], None]) -> Load:
        """The load that deletes the rows. A key is erased if any version of it matches. Raises EngineError."""
        session, copy = self.warehouse.session, self.copy
        rows = {
            label: conform(table, session.columns(f"FROM {table}"), copy.columns, lenient=True)
            for label, table in self._tables().items()
        }
        every = f"({sql.union(f'FROM {relation}' for relation in rows.values())})"
        matches = f"SELECT DISTINCT {column_list(self._key)} FROM {every} AS {sql.name(self.name)} WHERE {where}"
        self._keys = session.scratch(matches).sql
        self.counts = {label: session.count(f"{rows[label]} t WHERE {self._is_erased('t')}") for label in rows}
        self._find_texts(every, literals)
        self._find_kept(where, warn)
        gone = weighted((*copy.columns, *copy.hidden), f"{copy.table} t WHERE {self._is_erased('t')}", -1)
        edits = []
        if "superseded" in rows:
            table = self._tables()["superseded"]
            edits.append(Edit(table, session.scratch(f"FROM {table} t WHERE NOT {self._is_erased('t')}").sql))
        hashes = [f"SELECT {fingerprint(self._key)} AS hash FROM {self._keys}"]
        if copy.rejected:
            table = sql.public(self.name + REJECTED)
            mentions = self._mentions(session.columns(f"FROM {table}"), "t")
            hashes.append(f"SELECT sha256(raw) FROM {table} t WHERE raw IS NOT NULL AND {mentions}")
            left = session.scratch(f"FROM {table} t WHERE NOT {mentions}")
            edits.append(Edit(table, left.sql))
            self.counts[self.name + REJECTED] = copy.rejected - left.rows
        if self.warehouse.exists("_alir", f"erased:{self.name}"):
            hashes.append(f"FROM {erased_table(self.name)}")
        edits.append(
            Edit(erased_table(self.name), session.scratch(f"SELECT DISTINCT * FROM ({sql.union(hashes)})").sql)
        )
        hidden = tuple(column for column in copy.hidden if column.name != ARRIVAL)
        change = session.change(gone)
        return Load(
            copy.columns,
            copy.position,
            hidden,
            change=change,
            key=copy.key or (),
            edits=tuple(edits),
            watermark=copy.watermark,
            details=copy.details,
        )

    def _find_texts(self, every: str, literals: Sequence[str]) -> None:
        """Those of the erased rows, and of the condition, that no other row has."""
        session, texts = self.warehouse.session, [c for c in self.copy.columns if c.type == "VARCHAR"]
        listed = f"unnest([{column_list(texts) or 'CAST(NULL AS VARCHAR)'}])"
        given = f"SELECT unnest(CAST([{', '.join(map(sql.text, literals))}] AS VARCHAR[]))"
        theirs = sql.union([f"SELECT {listed} AS text FROM {every} t WHERE {self._is_erased('t')}", given])
        others = f"(SELECT {listed} AS text FROM {every} t WHERE NOT {self._is_erased('t')})"
        # A time or a number in the condition, or a pattern, says nothing of who is meant.
        is_telling = f"length(text) >= {_SHORTEST} AND TRY_CAST(text AS TIMESTAMP) IS NULL"
        only_theirs = f"({theirs}) e ANTI JOIN {others} o USING (text)"
        found = session.scratch(f"SELECT DISTINCT lower(text) AS text FROM {only_theirs} WHERE {is_telling}")
        self._texts, self._are_few = found.sql, found.rows <= _FEW

    def _mentions(self, columns: Sequence[Column], alias: str) -> str:
        """Whether a row has one of the texts as a whole: `a@x.org` is not in `anna@x.org`."""
        tests = []
        for column in (column for column in columns if "VARCHAR" in column.type or column.type == "JSON"):
            value = f"lower(CAST({sql.names([column.name], alias)} AS VARCHAR))"
            alone = r"'(^|[^\pL\pN_.@+-])' || regexp_escape(e.text) || '($|[^\pL\pN_.@+-]|\.($|[^\pL\pN]))'"
            is_inside = f"if(contains({value}, e.text), regexp_matches({value}, {alone}), false)"
            if self._are_few:
                tests.append(f"EXISTS (FROM {self._texts} e WHERE length(e.text) >= {_LONG} AND {is_inside})")
            parts = f"(SELECT unnest([{value}] || {FIELDS.format(value)}) AS part)"
            tests.append(f"EXISTS (FROM {parts} JOIN {self._texts} e ON trim(part) = e.text)")
        return f"({' OR '.join(tests) or 'false'})"

    def finish(self, record: SourceRecord, changes: Changes) -> SourceRecord:
        """In the commit, once the copy and its history have taken the delete."""
        if self.name in self.warehouse.histories:
            self._delete_versions(self.name, self._is_erased("t"), changes)
        self.warehouse.save(SCRUB, {"all": True})
        key = tuple(column.name for column in self._key)
        erased_by = tuple(dict.fromkeys((*record.erased_by, key))) if any(self.counts.values()) else record.erased_by
        return replace(record, erased_by=erased_by, checked_at=self.copy.checked_at)

    def trace_key(self, planned: Mapping[str, Planned]) -> None:
        """`planned` are whole plans, in order."""
        self._copies = {table: {c.name: c.name for c in self._key} for table in (self.name, self.name + HISTORY)}
        for name, one in planned.items():
            self._copies[name] = self._copies[name + HISTORY] = (
                lineage.copied(one.plan, self._copies) if one.plan else {}
            )

    def check_histories(self, behind: Collection[str]) -> None:
        """A history is weeded by its model's change, so that change must be the erasure, and all of it."""
        if model := next((name for name in self.warehouse.histories if name in behind), None):
            raise ProjectError(
                f'model "{model}" has history and is not up to date, so the rows could not be erased from it.\n'
                "  Nothing was changed. Run `alir run` until that model succeeds, and erase again."
            )

    def weed_history(self, model: str, changes: Changes) -> None:
        """A model's history loses the keys that went with the erased rows, and past versions that mention them."""
        record, change = self._history(model), changes.versions[model + HISTORY].feed.change
        condition = f"t.{VALID_TO} IS NOT NULL AND {self._mentions(record.columns, 't')}"
        own = {label: column for column, label in self._copies.get(model, {}).items()}
        if all(column.name in own for column in self._key):
            same = sql.all_of(f"{sql.names([own[c.name]], 't')} = {sql.names([c.name], 'k')}" for c in self._key)
            condition += f" OR t.{VALID_TO} IS NOT NULL AND EXISTS (FROM {self._keys} k WHERE {same})"
        if change and change.deletes:
            current = f"{change.sql} WHERE {VALID_TO} IS NULL"
            went = f"(SELECT {sql.names(record.key)} FROM {current} GROUP BY ALL HAVING sum({WEIGHT}) < 0)"
            condition += f" OR EXISTS (FROM {went} k WHERE {sql.same(record.key, 't', 'k')})"
        self._delete_versions(model, condition, changes)

    def _find_kept(self, where: str, warn: Callable[[str], None]) -> None:
        """Of what aggregates kept of dropped rows, only the groups that meet the condition are the erased rows'."""
        session, own = self.warehouse.session, lineage.of_table(self.name, [c.name for c in self.copy.columns]).columns
        for model, record in self.warehouse.models.items():
            plan = stored_plans.decode(record) if record.kept else None
            for stage in stored_plans.keeps(plan) if plan else ():
                places = dict(zip(stage.meanings, stage.places, strict=True))
                listed = [
                    f"{sql.name(places[meaning])} AS {sql.name(c)}" for c, meaning in own.items() if meaning in places
                ]
                rows = (
                    f"(SELECT {', '.join(['rowid AS _alir_row', *listed])} FROM {stage.table}) AS {sql.name(self.name)}"
                )
                meets = f"rowid IN (SELECT _alir_row FROM {rows} WHERE {where})"
                try:
                    found = session.count(f"{stage.table} WHERE {meets}")
                except EngineError:  # It does not have the condition's columns.
                    if session.count(f"{stage.table} t WHERE {self._mentions(stage.columns, 't')}"):
                        warn(
                            f'model "{model}" may still show the erased values, in what it kept of dropped rows. Erase '
                            "by a column that it groups by, or remove the model and run with --allow-deletes."
                        )
                    continue
                if found:
                    self._kept.setdefault(model, []).append(f"DELETE FROM {stage.table} WHERE {meets}")

    def weed_kept(self, model: str) -> bool:
        """Returns whether the model has lost any of what it kept."""
        return sum(map(self.warehouse.session.execute, self._kept.get(model, ()))) > 0

    def _history(self, name: str) -> HistoryRecord:
        return msgspec.json.decode(self.warehouse.committed("history")[name], type=HistoryRecord)

    def _delete_versions(self, name: str, condition: str, changes: Changes) -> None:
        record, table = self._history(name), name + HISTORY
        if rows := self.warehouse.session.execute(f"DELETE FROM {sql.public(table)} t WHERE {condition}"):
            record = replace(record, version=record.version + 1, rows=record.rows - rows)
            self.warehouse.save("history", {name: record})
            version = changes.versions[table]
            feed = replace(version.feed, rows=record.rows, change=None)
            changes.versions[table] = replace(version, feed=feed, after=record.version, replaced=True)


def forget_traces(warehouse: Warehouse) -> None:
    """In a transaction, drop what may quote a removed value: kept changes, tests' samples and past messages."""
    kept = backlog.current(warehouse)
    warehouse.save(backlog.KIND, {name: backlog.discard(warehouse, name) for name in kept})
    found = {name: msgspec.json.decode(text, type=TestRun) for name, text in warehouse.committed(verdicts.KIND).items()}
    quoting = {name: verdict for name, verdict in found.items() if verdict.rows or verdict.error}
    warehouse.save(
        verdicts.KIND, {n: dataclasses.replace(v, rows=[], error=v.error and _REMOVED) for n, v in quoting.items()}
    )
    warehouse.replace_runs([RunRecord(run.started_at, _blanked(run.result)) for run in warehouse.runs()])


_REMOVED = "(this message was removed by an erasure)"


def _blanked(result: dict[str, Any]) -> dict[str, Any]:
    def part(found: dict[str, Any]) -> dict[str, Any]:
        blank: dict[str, Any] = {"rows": []} if "rows" in found else {}
        blank |= dict.fromkeys(found.keys() & {"watermark", "previous_watermark"})
        blank |= {"error": _REMOVED} if found.get("error") else {}
        blank |= {"reason": _REMOVED} if "failed (" in (found.get("reason") or "") else {}
        return {**found, **blank}

    groups = {
        key: {n: part(one) for n, one in value.items()} for key, value in result.items() if isinstance(value, dict)
    }
    return {**result, **groups, "warnings": []}
