"""Running a plan: updating a model from its inputs' changes."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext

from msgspec import Struct
from msgspec.structs import replace

from alir.core import plan as stages
from alir.core import sql
from alir.core.change import ROW, WEIGHT, Change
from alir.core.plan import EVENT_WATERMARK, EVENTS, AnyStage, Plan
from alir.engine.session import Engine
from alir.rules import asof, clock, closed, ends, full, join, keep, lookup, merge, ordered, regroup, session, stamp, top
from alir.rules.findings import Feed, Findings
from alir.rules.map import MAP, SCAN, UNION
from alir.rules.select import passing, select
from alir.rules.tiny import passes_rows
from alir.rules.work import REWRITTEN, Rule, StageChange, Work

FEW_ROWS = 20_000
"""For a change of fewer rows, the engine plans less thoroughly."""

_RULES: Mapping[type, Rule] = {
    stages.Scan: SCAN,
    stages.Map: MAP,
    stages.Timed: clock.TIMED,
    stages.Stamp: stamp.STAMP,
    stages.Union: UNION,
    stages.Join: join.JOIN,
    stages.LeftJoin: join.LEFT_JOIN,
    stages.Lookup: lookup.LOOKUP,
    stages.Merge: merge.MERGE,
    stages.Slices: merge.SLICES,
    stages.Regroup: regroup.REGROUP,
    stages.Asof: asof.ASOF,
    stages.Ordered: ordered.ORDERED,
    stages.Ends: ends.ENDS,
    stages.Top: top.TOP,
    stages.Sessions: session.SESSION,
    stages.Closed: closed.CLOSED,
    stages.Keep: keep.KEEP,
    stages.Full: full.FULL,
}


class Update(Struct, frozen=True):
    change: Change | None
    recomputed: str | None
    """Why a stage read a whole input, if one did."""


def begin(
    engine: Engine, name: str, plan: Plan, feeds: Mapping[str, Feed], findings: Findings | None = None, home: str = ""
) -> Work:
    """`home` is the model's table, if it is not under the model's name. `feeds[CLOCK]` sets the plan's clock."""
    plan = clock.set_to(plan, feeds)
    return Work(engine, name, plan, feeds, _RULES, findings or Findings(engine), home or sql.public(name))


def recompute(work: Work) -> str:
    """The user's own query, with the model's column names and types."""
    plan, tables = work.plan, {}
    if plan.events:
        feed = work.feeds[plan.events]
        watermark = sql.typed(feed.watermarks[1], plan.late.columns[-1].type if plan.late else "TIMESTAMP")
        tables = {EVENTS: f"SELECT * FROM {feed.table}", EVENT_WATERMARK: f"SELECT {watermark} AS watermark"}
    listed = ", ".join(column.holding(f"#{place}") for place, column in enumerate(plan.columns, 1))
    return sql.defining(tables, f"SELECT {listed} FROM ({plan.sql}\n)")


def update(work: Work, after_stage: Callable[[AnyStage], None] | None = None) -> Update:
    changed = sum(feed.change.rows for feed in work.feeds.values() if feed.change)
    with work.engine.few_rows() if changed < FEW_ROWS and work.plan.incremental else nullcontext():
        return _follow(work, after_stage)


def _follow(work: Work, after_stage: Callable[[AnyStage], None] | None) -> Update:
    """A stage's change stays a query, and part of its reader's statement, until it has to be stored."""
    recomputed, root = None, work.plan.stages[-1]
    for stage in work.plan.stages:
        is_whole = passes_rows(stage) and any(work.changes[id_] is REWRITTEN for id_ in stage.inputs)
        work.changes[stage.id] = REWRITTEN if is_whole else work.rule(stage).update(work, stage)
        if stage.rule == "full" and _reads_a_change(work, stage):
            recomputed = stage.reason
        if stage is root:
            _store(work, stage, work.home, work.plan.key)
        elif stage.stored:
            _store(work, stage, work.table(stage), stage.key)
        if after_stage:
            after_stage(stage)
    change = work.changes[root.id]
    return Update(change.counted if change else None, recomputed)


def _store(work: Work, stage: AnyStage, table: str, key: Sequence[str]) -> None:
    change = work.changes[stage.id]
    if change is REWRITTEN and not stage.stored:
        rows = work.rows(stage.id)
        work.changes[stage.id] = StageChange("").having(work.engine.rewrite(table, rows, stage.columns, key))
    if change is None or change is REWRITTEN:
        return
    change, near = work.net(stage.id, change, unique=bool(key)), change.near or None
    key = (ROW,) if change.is_located else key
    # A model's readers get a table, or a chain of models would nest all their SQL.
    if counted := change.counted if stage.stored or work.plan.mirrored else None:
        work.engine.apply(table, counted, stage.columns, key, near)
    else:
        query = change.query(stage.columns)
        counted = work.engine.update(table, query, stage.columns, key, near, deletes=change.deletes)
    if change.is_located:
        counted = replace(counted, sql=select(passing(stage.names, WEIGHT), counted.sql))
    work.changes[stage.id] = replace(change, is_located=False).having(counted)


def _reads_a_change(work: Work, stage: AnyStage) -> bool:
    if isinstance(stage, stages.Full) and (stage.volatile or any(work.feeds[t].change for t in stage.tables)):
        return True
    return clock.moves(work, stage) or any(work.changes[id_] for id_ in stage.inputs)
