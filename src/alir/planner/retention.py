"""Fitting a plan to `retain`.

A dropped row is a delete that passes through maps and joins, and is caught by a Keep below the first aggregate.
"""

from collections import Counter
from collections.abc import Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from alir.core import sql
from alir.core.errors import RefusedError
from alir.core.plan import (
    VALUE,
    AnyStage,
    Full,
    Join,
    Keep,
    LeftJoin,
    Lookup,
    Map,
    Merge,
    Partial,
    Plan,
    Regroup,
    Scan,
    Slices,
    Stamp,
    Timed,
    Top,
    Union,
)
from alir.planner import lineage
from alir.planner.lineage import Lineage, digest

Latest = tuple[tuple[str, str], ...]
"""Sources, each with SQL for the latest time that a row of it can have if it gave a column the value VALUE."""


class Expiring(Struct, frozen=True):
    """What is known of a table or stage whose old rows are dropped."""

    sources: tuple[str, ...]
    lineage: Lineage
    periods: Mapping[str, Latest] = field(default_factory=dict)
    """For each column that follows the time."""
    unsettled: str = ""
    """Why its rows may change however old they are, so that no aggregate can keep their share."""


def of_source(name: str, era: int, columns: list[str], time: str) -> Expiring:
    found = lineage.of_table(name, columns)
    return Expiring((name,), Lineage(digest(found.rows, era), found.columns), {time: ((name, VALUE),)})


def fit(name: str, plan: Plan, inputs: Mapping[str, Expiring], timezone: str) -> tuple[Plan, Expiring | None]:
    """The plan with its Keep stages, and what is known of its own old rows if those are dropped.

    A plan that has them already comes back as it is. Raises RefusedError.
    """
    if plan.volatile:
        raise RefusedError("it is recomputed on every run")
    fitted = _Fitter(name, plan, inputs, timezone).fit()
    again = _Fitter(name, fitted, inputs, timezone)
    again.fit()
    return fitted, again.expiring.get(fitted.stages[-1].id)


class _Fitter:
    def __init__(self, name: str, plan: Plan, inputs: Mapping[str, Expiring], timezone: str) -> None:
        self._name, self._plan, self._inputs, self._timezone = name, plan, inputs, timezone
        self._stages: dict[str, AnyStage] = {}
        self._lineages: dict[str, Lineage] = {}
        self._tables: Counter[str] = Counter()
        self._settled: set[str] = set()
        """The stages above a Keep."""
        self._instead: dict[str, str] = {}
        self.expiring: dict[str, Expiring] = {}

    def fit(self) -> Plan:
        plan = self._plan
        for stage in plan.stages:
            self._take(replace(stage, inputs=tuple(self._instead.get(id_, id_) for id_ in stage.inputs)))
        if plan.mirrored in self._instead:
            self._stages[plan.mirrored] = replace(self._stages[plan.mirrored], stored=True)
            plan = replace(plan, mirrored=None, mirror={})
        return replace(plan, stages=tuple(self._stages.values()))

    def _add(self, stage: AnyStage) -> Lineage:
        self._stages[stage.id] = stage
        if isinstance(stage, Keep) or not self._settled.isdisjoint(stage.inputs):
            self._settled.add(stage.id)
        if not isinstance(stage, Scan):
            main = next((place for place, id_ in enumerate(stage.inputs) if id_ in self.expiring), None)
            found = lineage.of_stage(stage, [self._lineages[id_] for id_ in stage.inputs], main)
        else:
            table = self._inputs.get(stage.table)
            whole = table.lineage if table else lineage.of_table(stage.table, list(stage.reads.values()))
            known = whole.columns
            found = Lineage(whole.rows, {name: known.get(theirs, theirs) for name, theirs in stage.reads.items()})
        self._lineages[stage.id] = found
        return found

    def _take(self, stage: AnyStage) -> None:
        below = [self.expiring.get(id_) for id_ in stage.inputs]
        first = next(filter(None, below), None)
        if isinstance(stage, Full) and (first or not self._inputs.keys().isdisjoint(stage.tables)):
            raise RefusedError(f"part of it is recomputed from all rows ({stage.reason})")
        if isinstance(stage, Scan) and (table := self._inputs.get(stage.table)):
            periods = {name: table.periods[theirs] for name, theirs in stage.reads.items() if theirs in table.periods}
            self.expiring[stage.id] = Expiring(table.sources, self._add(stage), periods, table.unsettled)
        elif first is None or isinstance(stage, Keep):
            self._add(stage)
        elif isinstance(stage, Merge | Top) or type(stage) is Regroup:
            if first.unsettled:
                raise RefusedError(f"the rows that it aggregates {first.unsettled}, however old they are")
            self._aggregate(stage, first)
        else:
            periods = _periods(stage, below)
            sources = tuple(dict.fromkeys(source for found in below if found for source in found.sources))
            unsettled = max(found.unsettled for found in below if found)
            if isinstance(stage, Timed) and not all(edge.column for edge in stage.edges):
                unsettled = "change with the clock"
            others = (id_ for id_ in stage.inputs if id_ not in self.expiring and not isinstance(stage, Union))
            if not self._settled.isdisjoint(others):
                unsettled = "are compared with an aggregate of themselves, which goes on changing"
            self.expiring[stage.id] = Expiring(sources, self._add(stage), periods, unsettled)

    def _aggregate(self, stage: Merge | Top | Regroup, below: Expiring) -> None:
        source, label = self._stages[stage.inputs[0]], "what dropped rows gave"
        periods = {key: below.periods[key] for key in stage.keys if key in below.periods}
        closed = _closed(periods)
        if isinstance(stage, Merge):
            slices = Slices(
                id=f"{stage.id}s",
                rule="merge",
                inputs=stage.inputs,
                columns=stage.columns,
                keys=stage.keys,
                partials=stage.partials,
            )
            self._add(slices)
            known = below.lineage.columns
            sums = {p.column.name: digest(p.kind, known.get(p.argument or "")) for p in stage.partials}
            merged = tuple(partial.merged for partial in stage.partials)
            # A period's rows may go on to the next aggregate, which then keeps less than this one would.
            closed = closed if self._feeds_only_merges(stage) else ()
            reason = f"{label} is kept, " + ("until its period has passed" if closed else "one row for each group")
            names = {**{key: known[key] for key in stage.keys}, **sums}
            kept = self._keep(f"{stage.id}k", slices, below.lineage.rows, names, reason, closed, stage.keys, merged)
            found = self._add(replace(stage, inputs=(kept,), partials=merged))
            if closed:
                self.expiring[stage.id] = Expiring(below.sources, found, periods)
            return
        names = {name: below.lineage.columns[name] for name in source.names}
        own = lineage.of_stage(stage, [below.lineage])
        if isinstance(stage, Top):
            reason = "of the dropped rows, those that may still be among the first are kept"
            kept = self._keep(f"{stage.id}k", source, own.rows, names, reason, (), stage.keys, best=_best(stage))
            self._add(replace(stage, inputs=(kept,)))
            return
        if not closed:
            raise RefusedError(
                "one of its results is computed again from all rows of a group, as a median is, and the groups are "
                "not periods of time"
            )
        reason = "dropped rows are kept until their period has passed"
        stage = replace(stage, inputs=(self._keep(f"{stage.id}k", source, below.lineage.rows, names, reason, closed),))
        self._add(stage)
        reason = "the results of past periods are kept"
        self._instead[stage.id] = self._keep(f"{stage.id}r", stage, own.rows, own.columns, reason, ())

    def _keep(
        self,
        id_: str,
        source: AnyStage,
        rows: str,
        names: Mapping[str, str],
        reason: str,
        closed: Latest,
        keys: tuple[str, ...] = (),
        partials: tuple[Partial, ...] = (),
        best: str = "",
    ) -> str:
        """The table is named after all that its rows mean, so an edit finds it again or is known to lose it."""
        meaning = digest(rows, sorted(names.values()), bool(closed), self._timezone)
        self._tables[meaning] += 1
        self._add(
            Keep(
                id=id_,
                rule="keep",
                inputs=(source.id,),
                columns=source.columns,
                reason=reason,
                table=sql.private(f"kept:{self._name}/{meaning}-{self._tables[meaning]}"),
                places=tuple(sorted(source.names, key=names.__getitem__)),
                meanings=tuple(sorted(names[name] for name in source.names)),
                keys=keys,
                partials=partials,
                best=best,
                closed=closed,
            )
        )
        return id_

    def _feeds_only_merges(self, stage: AnyStage) -> bool:
        readers = [reader for reader in self._plan.stages if stage.id in reader.inputs]
        return bool(readers) and all(
            isinstance(reader, Merge) or (type(reader) is Map and self._feeds_only_merges(reader)) for reader in readers
        )


def _periods(stage: AnyStage, below: list[Expiring | None]) -> dict[str, Latest]:
    """Raises RefusedError unless the stage's rows for a dropped row can simply go with it."""
    expiring = [found for found in below if found]
    if isinstance(stage, Union):
        shared = [name for name in stage.names if all(found and name in found.periods for found in below)]
        return {name: tuple(one for found in expiring for one in found.periods[name]) for name in shared}
    periods = expiring[0].periods
    if isinstance(stage, Map):
        links = (link for link in stage.links if link.high and link.implied in periods)
        return {k.known: tuple((s, time.replace(VALUE, k.high)) for s, time in periods[k.implied]) for k in links}
    if not isinstance(stage, Join | LeftJoin | Lookup | Slices | Stamp):
        raise RefusedError("a row's result depends on the rows before it")
    if len(expiring) > 1 or not (below[0] or isinstance(stage, Join)):
        raise RefusedError("it looks old rows up, for rows that may come at any time")
    return {name: latest for name, latest in periods.items() if name in stage.names}


def _closed(periods: Mapping[str, Latest]) -> Latest:
    """One key that follows the time is enough to end a group."""
    key = next(iter(periods), None)
    return () if key is None else tuple((s, time.replace(VALUE, sql.name(key))) for s, time in periods[key])


def _best(stage: Top) -> str:
    """Ties are all kept, since any of them may be the stored one."""
    partition = f"PARTITION BY {sql.names(stage.keys)} " if stage.keys else ""
    order = ", ".join(f"{sql.name(name)} {direction}" for name, direction in stage.order)
    return f"rank() OVER ({partition}{f'ORDER BY {order}' if order else ''}) <= {stage.limit}"
