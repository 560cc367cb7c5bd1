"""One model against its SQL, run from scratch."""

from dataclasses import replace
from datetime import UTC, datetime

from msgspec import Struct

from alir.commands.verify.orders import from_scratch, is_left_open
from alir.commands.verify.rows import checked, far_rows
from alir.core.change import WEIGHT, Change, difference
from alir.core.errors import EngineError
from alir.core.plan import CLOCK, AnyStage, Full, Plan
from alir.core.results import Check
from alir.engine.session import Session
from alir.engine.warehouse import TEST, Warehouse, home
from alir.planner.locate import locate
from alir.rules import clock, maintain
from alir.rules.audit import DOUBTFUL
from alir.rules.stamp import keeping_stamps
from alir.rules.work import Work, renaming
from alir.run.changes import stored_versions
from alir.run.planning import Planned
from alir.run.stored_plans import keeps

_EQUAL = "equal, apart from float summation order or choices that its SQL leaves open"
_SETTLED = "what the rows that retain dropped gave is taken as stored"
_IN_PART = "part of its SQL may give other rows each time, so that part was not compared"


def check_model(warehouse: Warehouse, name: str, planned: Planned, plan: Plan | None) -> Check:
    """`plan` must have been made from the model's text just now. What is stored about the model can only fail it."""
    record, session = warehouse.models.get(name) or warehouse.tests.get(name), warehouse.session
    if plan is None:
        return Check(error=planned.error or f"{planned.label} cannot be recomputed: {planned.waiting}.")
    if record is None or not planned.is_built:
        state = "has changed since it was built" if record else "has not been built"
        return Check(error=f"{planned.label} {state}. Run `alir run` first.")
    versions = stored_versions(warehouse)
    if absent := next((table for table in planned.inputs if table not in versions), None):
        return Check(error=f'{planned.label} reads "{absent}", which has not been built. Run `alir run` first.')
    feeds = {table: versions[table].feed for table in planned.inputs}
    if plan.clock or plan.stamps:
        moment = datetime.fromisoformat(record.clock) if record.clock else datetime.now(UTC)
        feeds[CLOCK] = clock.feed(plan, None, moment, session.timezone)
    work = maintain.begin(session, name, plan, feeds, home=home(name, record.shown.store_as))
    behind = [t for t in planned.inputs if record.consumed.get(t) != versions[t].after and not record.view]
    try:
        _check_columns(session, work)
        if plan.clock and (record.view or not record.clock):
            return Check(note="it reads the clock, and no time is on record for it, so its rows were not compared")
        # Once `retain` has dropped rows, the query as written cannot give what they added to an aggregate.
        is_settled = any(session.count(stage.table) for stage in keeps(plan))
        rows = from_scratch(session, work, work.plan.stages) if is_settled else f"({maintain.recompute(work)})"
        fresh = session.scratch(f"SELECT * FROM {keeping_stamps(plan, rows, work.home)}")
        found = session.change(difference(plan.columns, fresh.sql, work.home))
        if behind:
            return checked(session, plan.columns, found, f"it has yet to take in a change to {', '.join(behind)}")
        check = _Witness(session, work, fresh.sql, found).check(record.staged and not planned.stale)
        if check.ok and not record.view and record.rows != session.count(work.home):
            raise _Damage("the row count that is on record for it is wrong")
        return replace(check, note=_SETTLED) if is_settled and check.ok else check
    except _Damage as damage:
        start = planned.inputs[0] if name.startswith(TEST) and planned.inputs else planned.model.name
        return Check(error=f"{planned.label}: {damage}. `alir run --full-refresh {start}` rebuilds it.")
    except EngineError as error:
        return Check(error=f"{planned.label}: {locate(planned.model, str(error), has_line=False)}")


class _Damage(Exception):
    """Something is wrong that no row of the model shows."""


def _check_columns(session: Session, work: Work) -> None:
    try:
        columns = session.columns(f"SELECT * FROM {work.home}")
    except EngineError:
        raise _Damage("its table is gone") from None
    if columns != work.plan.columns:
        raise _Damage("its table does not have the columns and types of its SQL")


class _Witness(Struct, frozen=True):
    session: Session
    work: Work
    fresh: str
    """The rows of the query as written."""
    found: Change
    """Their difference from the model's."""

    def check(self, staged: bool) -> Check:
        """A difference may be right: by float summation order, or by a choice that SQL leaves open."""
        session, plan, table = self.session, self.work.plan, self.work.home
        if self.found.rows:
            exact = [column for column in plan.columns if column.name in (plan.exact or ())]
            if plan.exact is None or (exact and session.change(difference(exact, self.fresh, table)).rows):
                return self._differs(self.found)
        # On a cluster each statement takes seconds, so there the stages are read only to explain a difference.
        if staged and (self.found.rows or not session.distributed) and (check := self._audit()):
            return check
        if not self.found.rows:
            return Check()
        far = far_rows(session, plan.columns, self.fresh, table)
        if far.rows and (plan.volatile or session.distributed):
            return Check(note=_EQUAL if staged and not any(map(_is_opaque, plan.stages)) else _IN_PART)
        if far.rows and staged:  # The stages are right by the plan. This asks whether the plan is right by the SQL.
            planned = keeping_stamps(plan, from_scratch(session, self.work, plan.stages), self.fresh)
            far = far_rows(session, plan.columns, self.fresh, planned)
        if far.rows and not is_left_open(session, self.work, plan.stages, far, plan.exact or ()):
            return self._differs(far_rows(session, plan.columns, self.fresh, table))
        return Check(note=_EQUAL)

    def _differs(self, change: Change) -> Check:
        return checked(self.session, self.work.plan.columns, change)

    def _audit(self) -> Check | None:
        """Each stored stage must follow from its stored inputs, and the model must be exactly what the stages give."""
        session, work, plan = self.session, self.work, self.work.plan
        for stage in plan.stages:
            if not (stage.stored or stage.id == plan.mirrored):
                continue
            if stage.stored and not self._has_table(stage):
                raise _Damage(f"the table of its {stage.rule} stage is gone or has other columns")
            wrong = self._wrong_rows(stage)
            if wrong and stage.id == plan.mirrored:
                names = {theirs: mine for mine, theirs in plan.mirror.items()}
                return self._differs(session.change(f"SELECT {renaming(names)}, {WEIGHT} FROM {wrong.sql}"))
            if wrong and self.found.rows:
                return self._differs(self.found)
            if wrong:
                raise _Damage(f"its rows are right, but those stored for its {stage.rule} stage are not")
        if plan.mirrored or not self.found.rows:
            return None
        own = session.change(difference(plan.columns, work.rows(plan.stages[-1].id), work.home))
        return self._differs(own) if own.rows else None

    def _has_table(self, stage: AnyStage) -> bool:
        try:
            return self.session.columns(f"SELECT * FROM {self.work.stored(stage)}") == stage.columns
        except EngineError:
            return False

    def _wrong_rows(self, stage: AnyStage) -> Change | None:
        session, work = self.session, self.work
        rule, stored = work.rule(stage), work.stored(stage)
        plain = f"({rule.rows(work, stage, {})})"
        if isinstance(stage, Full) and stage.volatile:
            return None
        if _is_opaque(stage):
            wrong = far_rows(session, stage.columns, plain, stored)
        else:
            wrong = session.change(rule.audit(work, stage) if rule.audit else difference(stage.columns, plain, stored))
            if wrong.rows and session.counts(wrong.sql, f"abs({WEIGHT}) <> {DOUBTFUL}")[0]:
                return wrong
        if not wrong.rows or session.distributed or is_left_open(session, work, [stage], wrong, _exact(stage)):
            return None
        return wrong


def _is_opaque(stage: AnyStage) -> bool:
    return isinstance(stage, Full) and not stage.repeatable


def _exact(stage: AnyStage) -> set[str]:
    """The columns of a stage that have no tolerance."""
    outputs = [*getattr(stage, "outputs", ()), *filter(None, [getattr(stage, "value", None)])]
    return set() if _is_opaque(stage) else set(stage.names) - {output.name for output in outputs if output.tolerance}
