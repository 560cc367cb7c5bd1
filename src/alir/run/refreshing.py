"""Bringing one table's rows up to date, by following or by rebuilding. An idle run imports none of this."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from alir.core import sql
from alir.core.change import difference
from alir.core.errors import ProjectError
from alir.core.plan import VALUE, Plan, Timed
from alir.core.results import ModelRun
from alir.engine.records import ModelRecord
from alir.engine.warehouse import Warehouse
from alir.rules import cost, keep, maintain
from alir.rules.build import build
from alir.rules.findings import Feed, Findings
from alir.rules.stamp import keeping_stamps
from alir.rules.work import Work, stage_prefix
from alir.run.arranging import arranged, build_added, has_grown
from alir.run.attempts import Attempt, Orders, Outcome
from alir.run.changes import NO_CHANGE
from alir.run.planning import Planned
from alir.run.stored_plans import keeps


@dataclass
class Refresh:
    """Of a model, a test, or a final model's late rows."""

    warehouse: Warehouse
    findings: Findings
    name: str
    table: str
    planned: Planned
    feeds: Mapping[str, Feed]
    orders: Orders
    old: ModelRecord | None
    is_read: bool
    """Something would take its difference."""
    inherited: str | None
    """The rows that it had under another name."""
    trying: Attempt = Attempt.UPDATE

    def run(self, plan: Plan, reason: str | None) -> Outcome:
        """`reason` is why it cannot follow its inputs' changes. Raises EngineError."""
        old, orders, planned = self.old, self.orders, self.planned
        shape = old.shape if old and not planned.stale else None
        choice = cost.Choice(cost.Way.FOLLOW) if planned.follows else cost.choose(plan, shape, self.feeds)
        can_follow = not reason and choice.way == cost.Way.FOLLOW and orders.attempt == Attempt.UPDATE
        outcome = Outcome(ModelRun("unchanged"), old.rows if old else 0, NO_CHANGE)
        if old and can_follow and not orders.forced:
            try:
                return self._with_added_stages(plan, self._follow(plan, old))
            except cost.TooMuchError as error:
                reason = str(error)
        elif old and old.staged and can_follow and self.is_read:
            # Before a forced rebuild, following tells what the readers lack, which damaged rows could not.
            outcome = self._follow(plan, old)
        is_plain = choice.way == cost.Way.PLAIN
        is_staged = not is_plain and orders.attempt != Attempt.AS_WRITTEN
        self.trying = Attempt.REBUILD if is_staged else Attempt.AS_WRITTEN
        plan = planned.whole() if shape and not is_plain else plan
        plan = arranged(self.warehouse, plan, self.feeds) if is_staged else plan
        outcome = replace(outcome, result=ModelRun("full", reason=orders.forced or reason or choice.reason))
        outcome = self._rebuild(self._begin(plan), outcome, is_staged)
        if is_plain:
            return replace(outcome, built=cost.without_stages(plan), shape=shape or cost.shape_of(plan))
        return replace(outcome, built=plan)

    def _begin(self, plan: Plan) -> Work:
        feeds = {**self.feeds, **keep.horizon_feeds(self.orders.horizons or {})}
        return maintain.begin(self.warehouse.session, self.name, plan, feeds, self.findings, self.table)

    def _follow(self, plan: Plan, old: ModelRecord) -> Outcome:
        work = self._begin(plan)
        work.most_rows = None if self.planned.follows or self.orders.forced else cost.most_rows(self.feeds)
        update = maintain.update(work)
        if self.orders.horizons:
            _check_clock(work)
        change = update.change or NO_CHANGE
        result = ModelRun("incremental", inserted=change.inserts, deleted=change.deletes)
        if update.recomputed:
            result = dataclasses.replace(result, action="full", reason=update.recomputed)
        return Outcome(result, old.rows + change.inserts - change.deletes, change)

    def _with_added_stages(self, plan: Plan, followed: Outcome) -> Outcome:
        """As its tables grow, a model gains the stages that now pay, with no rebuild."""
        if not has_grown(self.feeds) or (fitted := arranged(self.warehouse, plan, self.feeds)) == plan:
            return followed
        build_added(self.warehouse, self._begin(fitted))
        return replace(followed, built=fitted)

    def _rebuild(self, work: Work, so_far: Outcome, is_staged: bool) -> Outcome:
        """The change is the new rows minus the old ones."""
        warehouse, session, old, orders = self.warehouse, self.warehouse.session, self.old, self.orders
        plan, before, change = work.plan, self.inherited, None
        # After a failure of unknown cause, even the table may be missing.
        is_sound = old and old.columns == plan.columns and not (orders.doubted and orders.attempt)
        if is_sound and not before and (plan.stamps or self.is_read):
            before = warehouse.set_aside(self.table)
        warehouse.drop_private(stage_prefix(self.name))
        self._prepare_kept(plan)
        rows = build(work) if is_staged else session.create(self.table, maintain.recompute(work)).rows
        if before and is_sound:
            if plan.stamps:
                stamped = session.scratch(f"SELECT * FROM {keeping_stamps(plan, self.table, before)}")
                session.create(self.table, f"SELECT * FROM {stamped.sql}")
            change = session.change(difference(plan.columns, self.table, before))
            if so_far.rows + change.inserts - change.deletes != rows or (orders.doubted and change.rows):
                change = None
            elif orders.doubted:
                change = so_far.change
        if before:
            session.drop(before)
        result = dataclasses.replace(so_far.result, inserted=rows, deleted=old.rows if old else 0)
        return Outcome(result, rows, change, staged=is_staged)

    def _prepare_kept(self, plan: Plan) -> None:
        stored = set(self.old.kept if self.old and not self.inherited else ())
        for stage in keeps(plan):
            keep.prepare(self.warehouse.session, stage, exists=stage.table in stored)
        for table in stored - {stage.table for stage in keeps(plan)}:
            self.warehouse.session.drop(table)


def _check_clock(work: Work) -> None:
    """A row that a condition on the clock has yet to pass over cannot be dropped."""
    for stage in (stage for stage in work.plan.stages if isinstance(stage, Timed)):
        dropped = work.changes[stage.inputs[0]]
        ahead = [f"{sql.name(e.column)} >= {e.low.replace(VALUE, e.reading)}" for e in stage.edges if e.column]
        if dropped and ahead and any(work.engine.counts(dropped.sql, *ahead)):
            raise ProjectError(
                f'model "{work.name}" compares rows with the clock that retain would drop now.\n'
                "  Nothing was changed. Make retain longer than the span that the model looks back."
            )
