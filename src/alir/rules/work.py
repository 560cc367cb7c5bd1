"""One model's stages during one run: their rows as they are now, and the changes that brought them there."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from alir.core import sql
from alir.core.change import ROW, WEIGHT, Bounds, Change, Column, Table, Values, net, weighted, within
from alir.core.plan import VALUE, AnyStage, Join, Lookup, Plan, Scan
from alir.engine.session import Engine
from alir.rules.findings import Feed, Findings
from alir.rules.select import Select, bracketed, passing, select

Origins = Mapping[str, Values]
"""By column: a place that has all of the column's values, and perhaps more."""


class StageChange(Struct, frozen=True):
    """A stage's change as a relation that may not have been computed yet, and so may turn out to be empty.

    Each -1 row was there before, and each +1 row is there after.
    """

    sql: str
    inserts: bool = True
    deletes: bool = True
    """False promises that there are none. True promises nothing."""
    is_net: bool = False
    """No row is both inserted and deleted."""
    is_kept: bool = False
    """It reads only scratch tables, so reading it twice is cheap."""
    counted: Change | None = None
    """The same relation, if its rows have been counted."""
    origins: Origins = field(default_factory=dict)
    near: Bounds | None = None
    """Ranges that hold its rows, if its rule has worked some out."""
    is_located: bool = False
    """It has the column ROW."""

    def query(self, columns: Sequence[Column]) -> str:
        return select(passing([*(c.name for c in columns), *[ROW] * self.is_located], WEIGHT), self.sql)

    @property
    def may_cancel(self) -> bool:
        return self.inserts and self.deletes and not self.is_net

    def having(self, change: Change) -> "StageChange | None":
        """The same change, computed and counted."""
        inserts, deletes = change.inserts > 0, change.deletes > 0
        counted = replace(self, sql=change.sql, inserts=inserts, deletes=deletes, is_kept=True, counted=change)
        return counted if change.rows else None


REWRITTEN = StageChange("")
"""Stands for the change of a tiny stage whose readers take all its rows instead."""


class Rule(Struct, frozen=True):
    rows: Callable[["Work", Any, Bounds], str]
    """A query for the stage's rows, from its inputs' rows."""
    update: Callable[["Work", Any], StageChange | None]
    """Its change, from its inputs' changes. Its stored rows are still the old ones."""
    audit: Callable[["Work", Any], str] | None = None
    """A weighted query of the stored rows that are wrong, where a recompute need not be identical."""


class Work:
    def __init__(
        self,
        engine: Engine,
        name: str,
        plan: Plan,
        feeds: Mapping[str, Feed],
        rules: Mapping[type, Rule],
        findings: Findings,
        home: str,
    ) -> None:
        self.home = home
        self.engine, self.name, self.plan, self.feeds, self.findings = engine, name, plan, feeds, findings
        self.stages = {stage.id: stage for stage in plan.stages}
        self.changes: dict[str, StageChange | None] = {}
        self.part: tuple[str, str] | None = None
        """While a stage is built in parts: the id of its input, and the condition on the rows of this part."""
        self.most_rows: int | None = None
        """If set, a rule that finds that it must redo more rows than this leaves the model to be rebuilt."""
        self._rules = rules
        self.readers: dict[str, list[AnyStage]] = {id_: [] for id_ in self.stages}
        for stage in plan.stages:
            for id_ in stage.inputs:
                self.readers[id_].append(stage)
        self._large: dict[str, bool] = {}

    def rule(self, stage: AnyStage) -> Rule:
        return self._rules[type(stage)]

    def table(self, stage: AnyStage) -> str:
        if stage.id == self.plan.mirrored:
            return self.home
        return sql.private(f"{stage_prefix(self.name)}{stage.id.rpartition('_')[2]}")

    def stored(self, stage: AnyStage, bounds: Bounds | None = None, *, located: bool = False) -> str:
        """With `located`, it also has the column ROW."""
        names = self.plan.mirror if stage.id == self.plan.mirrored else {name: name for name in stage.names}
        return selection(self.table(stage), {**names, ROW: "rowid"} if located else names, bounds or {})

    def rows(self, id_: str, bounds: Bounds | None = None) -> str:
        stage = self.stages[id_]
        bounds = {name: span for name, span in (bounds or {}).items() if name in stage.names}
        rows = self.stored(stage, bounds) if stage.stored else bracketed(self.rule(stage).rows(self, stage, bounds))
        return f"(SELECT * FROM {rows} WHERE {self.part[1]})" if self.part and self.part[0] == id_ else rows

    def rows_of(self, id_: str, keys: Sequence[str], touched: str, *also_for: str) -> tuple[str, Bounds]:
        """The stage's rows whose `keys` are in the scratch relation `touched`, and the bounds on those."""
        bounds = self.bounds(touched, self.stages[id_].pick(tuple(keys)), id_, *also_for)
        return matching(self.rows(id_, bounds), keys, touched), bounds

    def before(self, id_: str, bounds: Bounds) -> str:
        """The rows before the change, as a weighted relation: those of now, minus the change."""
        columns, change = self.stages[id_].columns, self.kept(id_)
        now = select({**passing(self.stages[id_].names), WEIGHT: "1"}, self.rows(id_, bounds))
        return f"({sql.union([now, weighted(columns, change.sql, f'-{WEIGHT}')])})" if change else now

    def change(self, id_: str) -> StageChange | None:
        """The stage's change, to be read once."""
        return self.kept(id_, netted=False) if len(self.readers[id_]) > 1 else self.changes[id_]

    def netted(self, id_: str) -> StageChange | None:
        """The same, without the updates that the stage's columns do not show."""
        change = self.changes[id_]
        return self.kept(id_) if change and change.may_cancel else self.change(id_)

    def kept(self, id_: str, *, netted: bool = True) -> StageChange | None:
        """The stage's change, to be read any number of times."""
        change = self.changes[id_]
        if change and (not change.is_kept or (netted and change.may_cancel)):
            change = self.net(id_, change) if netted else change
            table = self.engine.scratch(change.query(self.stages[id_].columns))
            self.changes[id_] = replace(change, sql=table.sql, is_kept=True) if table.rows else None
        return self.changes[id_]

    def net(self, id_: str, change: StageChange, *, unique: bool = False) -> StageChange:
        if not change.may_cancel:
            return change
        columns = self.stages[id_].columns
        query = net(columns, change.query(columns), unique=unique)
        return replace(change, sql=f"({query})", is_net=True, is_kept=False, counted=None, is_located=False)

    def is_large(self, id_: str) -> bool:
        """Whether reading less of the stage could pay for working out what to skip."""
        if id_ not in self._large:
            self._large[id_] = self._is_large(self.stages[id_])
        return self._large[id_]

    def is_small(self, id_: str) -> bool:
        return not (self.engine.distributed or self.is_large(id_))

    def _is_large(self, stage: AnyStage) -> bool:
        if isinstance(stage, Scan):
            return self.engine.is_large(self.feeds[stage.table].table)
        if stage.stored or stage.id == self.plan.mirrored:
            return self.engine.is_large(self.table(stage))
        # A join on a range of values pairs far more rows than its inputs have.
        is_on_range = isinstance(stage, Join | Lookup) and any(link.low != VALUE for link in stage.links)
        return is_on_range or any(map(self.is_large, stage.inputs))

    def bounds(
        self, relation: str, columns: Sequence[Column], *for_stages: str, origins: Origins | None = None
    ) -> Bounds:
        """Bounds on a scratch relation, if they can help to read any of `for_stages`."""
        if not (columns and any(map(self.is_large, for_stages))):
            return {}
        if origins and all(column.name in origins for column in columns):
            return self.shared_bounds(origins, [column.name for column in columns])
        found, table = self.engine.bounds(relation, columns), Table(relation, 0)
        return {c.name: replace(found[c.name], values=Values(table, c)) for c in columns if c.name in found}

    def shared_bounds(self, origins: Origins, names: Sequence[str]) -> Bounds:
        """Bounds on those of `names` that have origins. Other models find them for nothing."""
        known = [name for name in names if name in origins]
        spans = self.findings.spans([origins[name] for name in known])
        return {name: span for name, span in zip(known, spans, strict=True) if span}

    def change_bounds(self, id_: str, columns: Sequence[Column], *for_stages: str) -> Bounds:
        """Bounds on a stage's change. This may compute the change, so ask for that afterwards."""
        change, names = self.changes[id_], [column.name for column in columns]
        if not (change and any(map(self.is_large, for_stages))):
            return {}
        if all(name in change.origins for name in names):
            return self.shared_bounds(change.origins, names)
        change = self.kept(id_, netted=False)
        return self.bounds(change.sql, columns, *for_stages) if change else {}


def stage_prefix(model: str) -> str:
    return f"stage:{model}/"


def aliased(value: str, name: str) -> str:
    return value if value == sql.name(name) else f"{value} AS {sql.name(name)}"


def renaming(names: Mapping[str, str]) -> str:
    """A select list that gives each key of `names` the column that it maps to."""
    return ", ".join(aliased(sql.name(old), new) for new, old in names.items())


def selection(table: str, names: Mapping[str, str], bounds: Bounds) -> Select:
    """A table's rows within `bounds`, under the keys of `names`."""
    where = within({names[name]: span for name, span in bounds.items()})
    return Select({sql.name(new): sql.name(old) for new, old in names.items()}, table, where)


def matching(relation: str, keys: Sequence[str], others: str, *, anti: bool = False) -> str:
    """The rows of `relation` whose key is in `others`, or is not."""
    return f"(SELECT t.* FROM {relation} t {'ANTI' if anti else 'SEMI'} JOIN {others} k ON {sql.same(keys, 't', 'k')})"


def only(columns: Sequence[Column], change: StageChange, sign: str) -> str:
    is_all = not (change.deletes if sign == ">" else change.inserts)
    return select(passing(column.name for column in columns), change.sql, "TRUE" if is_all else f"{WEIGHT} {sign} 0")


def common(*origins: Origins) -> Origins:
    """What is known of the union of several changes."""
    return {name: found for name, found in origins[0].items() if all(other.get(name) == found for other in origins)}


def inserting(query: str, origins: Origins | None = None) -> StageChange:
    return StageChange(f"(SELECT *, 1 AS {WEIGHT} FROM ({query}))", deletes=False, origins=origins or {})


def net_change(query: str, near: Bounds | None = None, origins: Origins | None = None) -> StageChange:
    """For a weighted query in which nothing cancels, such as a difference."""
    return StageChange(f"({query})", is_net=True, near=near, origins=origins or {})
