"""Each model's and test's place in the order, and its plan. Plans are stored, so a routine run parses nothing."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from alir.core.change import ARRIVAL, Column, Columns
from alir.core.errors import EngineError, ProjectError, RefusedError
from alir.core.plan import EVENT_WATERMARK, EVENTS, PLANNER, Plan
from alir.core.types import storable
from alir.engine.binder import Binder
from alir.engine.records import ModelRecord, Shown
from alir.engine.warehouse import TEST, Warehouse, place
from alir.planner.catalog import Catalog
from alir.planner.inputs import Input
from alir.project.definition import HISTORY, LATE, REJECTED, SETTINGS_FILE, Model, Project
from alir.project.model_settings import ModelSettings
from alir.project.order import dependency_order
from alir.project.selection import select
from alir.project.validation import nearest
from alir.run import stored_plans
from alir.run.admission import time_of
from alir.run.copies import REJECTED_COLUMNS
from alir.run.history import history_columns
from alir.run.reading import Reader, Sources, describe_failure

if TYPE_CHECKING:
    from alir.planner.read_model import ModelReader
    from alir.planner.retention import Expiring

_EDITED = "its SQL, its settings or the columns that it reads changed"


class Planned(Struct, frozen=True):
    model: Model
    inputs: tuple[str, ...]
    """The stored tables that it reads: sources, models, and their histories, rejected rows and late rows."""
    text: str
    reads: tuple[str, ...]
    context: str = ""
    plan: Plan | None = None
    """A stored one lacks its stages if the model is stored without them."""
    error: str | None = None
    waiting: str | None = None
    """Why it has no plan, if that is no fault of its own."""
    is_built: bool = False
    """The stored rows came from this SQL."""
    stale: str | None = "this is its first build"
    """Why the stored rows and stages cannot be carried on with this plan."""
    replan: Callable[[], Plan] | None = None
    retained: tuple[str, ...] = ()
    """The sources whose dropped rows reach it."""

    @property
    def label(self) -> str:
        name = self.model.name
        return f'test "{name.removeprefix(TEST)}"' if name.startswith(TEST) else f'model "{name}"'

    @property
    def shown(self) -> Shown:
        return Shown(self.model.settings.store_as, self.model.settings.description)

    @property
    def follows(self) -> bool:
        """It follows every change, whatever a recompute would cost."""
        settings = self.model.settings
        remembers = settings.emit == "final" or settings.stamps or settings.history or self.retained
        return settings.incremental == "require" or bool(remembers)

    def whole(self) -> Plan:
        """The plan with its stages."""
        assert self.replan
        return self.replan()


class Planner:
    """Making one checks every model's and test's text and their order, and raises ProjectError."""

    def __init__(self, project: Project, warehouse: Warehouse, stack: ExitStack) -> None:
        self.project, self.warehouse, self._stack = project, warehouse, stack
        self.progress: Callable[[str], None] = lambda _name: None
        self._catalog = Catalog(project)
        self._declared: dict[str, Columns] = {}
        self._records = {**warehouse.models, **warehouse.tests}
        tests = {TEST + name: test for name, test in project.tests.items()}
        self._models = {**project.models, **{n: Model(n, t.file, t.text, ModelSettings()) for n, t in tests.items()}}
        self.seen: dict[str, Columns] = {}
        """The columns that dynamic plans turned out to have in this run."""
        self.retained = {
            name
            for name, settings in project.sources.items()
            if settings.retention or (name in warehouse.sources and warehouse.sources[name].horizon)
        }
        self._expiring: dict[str, Expiring] = {}
        self._settles: set[str] = set()
        self.owners = self._owners()
        """The source or model behind each table that a model can read."""
        tables = {table.lower(): table for table in self.owners}
        self._reads = {name: self._names_read(model) for name, model in self._models.items()}
        known = {name: [tables[table] for table in reads if table in tables] for name, reads in self._reads.items()}
        self._named = known
        self.inputs = {n: tuple(t for t in read if t.lower() not in self._catalog.views) for n, read in known.items()}
        self.parents = {name: sorted({self.owners[table] for table in read}) for name, read in known.items()}
        """The sources and models that each model or test reads. Tests go by TEST and their names."""
        self.readers: dict[str, list[str]] = {}
        for name, inputs in self.inputs.items():
            for table in inputs:
                self.readers.setdefault(table, []).append(name)
        order = dependency_order(self.parents)
        self.last: set[str] = set()
        """Through a view or a macro in the warehouse, a model may read any other. Those go as late as they can."""
        for name in order:
            if len(self._reads[name]) > len(known[name]) or not self.last.isdisjoint(self.parents[name]):
                self.last.add(name)
        self.order = sorted(order, key=lambda name: name in self.last)

    def _owners(self) -> dict[str, str]:
        project, warehouse, owners = self.project, self.warehouse, {}
        tables = project.tables
        taken = {name.lower() for name in tables}
        for name in (*tables, *(kept for kept in warehouse.sources if kept.lower() not in taken)):
            owners[name] = name
            if name in project.sources and (project.sources[name].on_error == "quarantine" or name in self.retained):
                owners[name + REJECTED] = name
            if name in project.models and project.models[name].settings.emit == "final":
                owners[name + LATE] = name
            if tables[name].history if name in tables else name in warehouse.histories:
                owners[name + HISTORY] = name
        return owners

    @cached_property
    def _binder(self) -> Binder:
        return self._stack.enter_context(self.warehouse.binder())

    @cached_property
    def _reader(self) -> "ModelReader":
        from alir.planner.read_model import ModelReader

        return ModelReader(self._catalog, self._binder)

    def _names_read(self, model: Model) -> tuple[str, ...]:
        record = self._records.get(model.name)
        is_known = record and record.text == self._catalog.digest(model, record.reads)
        return record.reads if record and is_known else self._reader.read(model).reads

    @property
    def graph(self) -> dict[str, list[str]]:
        """`parents`, without the tests."""
        return {name: self.parents[name] for name in self.project.models}

    def choose(self, names: Collection[str], exclude: Collection[str] = ()) -> set[str]:
        """The sources and models that a run of `names` covers."""
        return set(select(self.project, self.graph, names, exclude).run)

    def holds(self, test: str) -> list[str]:
        """The tables that a test's failure holds. A view shows what its own inputs hold, so those are among them."""
        named = self.project.tests[test].holds
        if named is None:
            return self._named[TEST + test]
        return [
            *named,
            *(table for name in named if name.lower() in self._catalog.views for table in self._named[name]),
        ]

    def reached_by(self, source: str) -> list[str]:
        """After `plan`: the stored models that the source's dropped rows would reach, or might."""
        unsure = {source}
        for name in self.order:
            if name not in self._settles and not unsure.isdisjoint(self.parents[name]):
                unsure.add(name)
        stored = (name for name, model in self.project.models.items() if not model.settings.view)
        return [name for name in stored if not unsure.isdisjoint(self.parents[name])]

    def unbound(self, planned: Planned) -> ProjectError:
        known = {table.lower() for table in self.owners}
        hints = [nearest(name, self.owners) for name in planned.reads if name not in known and name != "*"]
        return ProjectError(f"{planned.error}\n  Nothing was changed. {''.join(hints[:1]) or 'Fix the test.'}")

    def plan(
        self,
        copies: Mapping[str, Input],
        chosen: Collection[str],
        *,
        fresh: bool | Callable[[str], bool] = False,
        tests: bool = False,
    ) -> dict[str, Planned]:
        """The chosen models, in order, over copies with the given columns.

        `fresh` plans start from the files' text. `tests` adds those that read anything chosen.
        """
        tables = {name: Input(name, record.columns) for name, record in self.warehouse.models.items()} | dict(copies)
        tables |= {name + REJECTED: Input(name + REJECTED, REJECTED_COLUMNS) for name in copies}
        for name in list(tables):
            self._add_history(name, tables)
        self._expiring = {name: self._expiring_source(copies[name]) for name in self.retained if name in copies}
        planned = {}
        for name in self.order:
            if name not in chosen and name in self.warehouse.models:
                self._note_expiring(name)
            is_covered = len(chosen) >= len(self.project.tables) or any(p in chosen for p in self.parents[name])
            if not (tests and is_covered if name.startswith(TEST) else name in chosen):
                continue
            planned[name] = found = self._plan(self._models[name], tables, fresh(name) if callable(fresh) else fresh)
            for table, plan in ((name, found.plan), (name + LATE, found.plan and found.plan.late)):
                tables.pop(table, None)
                if plan:
                    tables[table] = Input(table, plan.columns)
            self._add_history(name, tables)
        return planned

    def _expiring_source(self, copy: Input) -> "Expiring":
        from alir.planner.retention import of_source

        settings, stored = self.project.sources[copy.name], self.warehouse.sources.get(copy.name)
        names, time = [column.name for column in copy.columns], time_of(settings, copy.columns)
        # A load under other settings may have been refused, which leaves the copy as it was.
        by = time[0].name if time else stored and stored.horizon_by
        if not by or by not in names:
            named = settings.event_time or settings.cursor
            raise ProjectError(
                f'{SETTINGS_FILE}, [sources.{copy.name}]: retain goes by time, but "{named}" is not a column of '
                "times.\n  Nothing was changed. Name one as event_time or cursor."
            )
        return of_source(copy.name, stored.era if stored else 0, names, by)

    def _note_expiring(self, name: str) -> None:
        """For a model that is left as it is."""
        if self._reaching(name) and (stored := stored_plans.decode(self.warehouse.models[name])):
            self._fit(self._models[name], stored)

    def _reaching(self, name: str) -> dict[str, "Expiring"]:
        """A test is about the rows that are left."""
        inputs = () if name.startswith(TEST) else self.inputs[name]
        return {table: self._expiring[table] for table in inputs if table in self._expiring}

    def _fit(self, model: Model, plan: Plan, name: str = "") -> Plan:
        """The plan as `retain` needs it. Raises ProjectError."""
        if not (inputs := self._reaching(model.name)):
            return plan
        from alir.planner.retention import fit

        try:
            plan, expiring = fit(name or model.name, plan, inputs, self.project.timezone)
            if model.settings.view and stored_plans.keeps(plan):
                raise RefusedError("it is a view, and so cannot keep what it aggregates")
            if model.settings.history and expiring:
                raise RefusedError("its history would take dropped rows for deleted ones")
        except RefusedError as error:
            source = next(iter(inputs.values())).sources[0]
            raise ProjectError(
                f'{model.file}: model "{model.name}" cannot do without the old rows of "{source}", which retain '
                f"drops: {error}.\n  Nothing was changed. Aggregate by period first, or remove the model or retain."
            ) from None
        if expiring:
            self._expiring[name or model.name] = expiring
        elif not (name or plan.late):
            self._settles.add(model.name)
        late = plan.late and self._fit(model, plan.late, model.name + LATE)
        return replace(plan, late=late)

    def _add_history(self, name: str, tables: dict[str, Input]) -> None:
        if name + HISTORY in self.owners:
            tables.pop(name + HISTORY, None)
            if name in tables:
                columns = history_columns(self.project, self.warehouse, name, tables[name].columns)
                tables[name + HISTORY] = Input(name + HISTORY, columns)

    def _plan(self, model: Model, tables: Mapping[str, Input], fresh: bool) -> Planned:
        name, record, settings = model.name, self._records.get(model.name), model.settings
        planned = Planned(model, self.inputs[name], self._catalog.digest(model, self._reads[name]), self._reads[name])
        if absent := next((table for table in planned.inputs if table not in tables), None):
            owner = self.owners[absent]
            state = "has not been loaded" if owner not in self.project.models else "has not been built"
            return replace(planned, waiting=f'it reads "{absent}", which {state}')
        expiring = self._reaching(name)
        inputs = [tables[table] for table in planned.inputs]
        read = [(found.name, [(c.name, c.type) for c in found.columns], found.event_time) for found in inputs]
        parts = [PLANNER, self.project.timezone, settings.emit, settings.incremental, settings.stamps, read, expiring]
        seen = self.seen.get(name, record.columns if record else ())
        planned = replace(
            planned,
            context=hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:32],
            replan=lambda: self._fit(model, self._make_plan(model, inputs, seen)),
            retained=tuple(dict.fromkeys(source for found in expiring.values() for source in found.sources)),
        )
        stored = stored_plans.decode(record) if record else None
        is_known = record and (record.text, record.context) == (planned.text, planned.context)
        try:
            self._check_free(model, record)
            if stored and is_known and not fresh and name not in self.seen:
                return replace(planned, plan=self._fit(model, stored), is_built=True, stale=None)
            plan = planned.whole()
        except EngineError as error:
            return replace(planned, error=f"{planned.label}: {error}")
        planned = replace(planned, plan=plan)
        return self._compared(planned, plan, record, stored, inputs) if record else planned

    def _compared(
        self, planned: Planned, plan: Plan, record: ModelRecord, stored: Plan | None, inputs: list[Input]
    ) -> Planned:
        """How a new plan stands to the rows and stages that are stored."""
        timezone = self.project.timezone
        is_upgraded = record.planner != PLANNER
        is_built = (
            record.columns == plan.columns
            and record.view == planned.model.settings.view
            and (
                stored_plans.is_unedited(record, stored, plan, planned.model, inputs, timezone)
                if is_upgraded
                else record.fingerprint == plan.fingerprint
            )
        )
        if not is_built:
            return replace(planned, stale=_EDITED)
        has_no_stages = not (record.staged or is_upgraded or planned.retained)
        if stored and stored.plain and record.staged and stored_plans.have_same_stages(stored, plan):
            fitted = replace(plan, stages=stored.stages, plain=plan.stages)
            return replace(planned, plan=fitted, is_built=True, stale=None)
        if stored and (has_no_stages or stored_plans.have_same_stages(stored, plan)):
            return replace(planned, is_built=True, stale=None)
        stale = "it is now planned another way" if stored else "its stored plan could not be read"
        return replace(planned, is_built=True, stale=stale)

    def _check_free(self, model: Model, record: ModelRecord | None) -> None:
        name, store_as = model.name, model.settings.store_as
        if name.startswith(TEST) or (record and record.shown.store_as == store_as and model.settings.emit != "final"):
            return
        late = [(name + LATE, None)] if model.settings.emit == "final" else []
        for schema, table in (place(*at) for at in ((name, None), (name, store_as), *late)):
            if self.warehouse.exists(schema, table) and (schema.lower(), table.lower()) not in self._ours:
                shown = table if schema == "main" else f"{schema}.{table}"
                raise EngineError(f'the warehouse has a table "{shown}" that no model created. Rename {model.file}.')

    @cached_property
    def _ours(self) -> set[tuple[str, str]]:
        places = (place(n, at) for n, found in self.warehouse.models.items() for at in (None, found.shown.store_as))
        return {(schema.lower(), table.lower()) for schema, table in places}

    def _make_plan(self, model: Model, inputs: list[Input], seen: Columns) -> Plan:
        from alir.planner.plan_model import plan_model

        self.progress(model.name.removeprefix(TEST))
        query = self._reader.read(model)
        known = {table.lower() for table in self.owners}
        for removed in self.warehouse.models.keys() - self.owners.keys():
            if removed.lower() in query.tables - known:
                raise EngineError(
                    f'{model.file} reads "{removed}", which is no longer a model. Restore it, or edit this one.'
                )
        for found in inputs:
            if self._declared.get(found.name) != found.columns:
                self._binder.declare(found.name, found.columns)
                self._declared[found.name] = found.columns
        plan = plan_model(query, {found.name.lower(): found for found in inputs}, self._binder, storable, seen)
        self._check_runnable(model, plan, inputs)
        return plan

    def _check_runnable(self, model: Model, plan: Plan, inputs: list[Input]) -> None:
        if plan.late and self.project.lake:
            events = (*inputs[0].columns, Column(ARRIVAL, plan.late.columns[-1].type))
            self._binder.declare(EVENTS, events)
            self._binder.declare(EVENT_WATERMARK, [Column("watermark", events[-1].type)])
        if problem := self.warehouse.check_runnable(self._binder, plan.sql, plan.columns):
            raise ProjectError(
                f"{model.file}: {problem}.\n  Nothing was changed. Write that part another way: docs/spark.md lists "
                "what is carried over."
            )


@contextmanager
def open_planner(project: Project, warehouse: Warehouse) -> Iterator[Planner]:
    with ExitStack() as stack:
        yield Planner(project, warehouse, stack)


def stored_copies(warehouse: Warehouse) -> dict[str, Input]:
    return {name: Input(name, record.columns, record.event_time) for name, record in warehouse.sources.items()}


def guessed_copies(sources: Sources, reader: Reader, names: Iterable[str]) -> tuple[dict[str, Input], dict[str, str]]:
    """The stored copies, and for those of `names` that have none a guess, or else why there is none."""
    copies, failures = stored_copies(reader.warehouse), {}
    with reader.sharing():
        for name in names:
            try:
                if columns := copies[name].columns if name in copies else sources[name].columns(reader.reading(name)):
                    copies[name] = new_copy(reader.project, name, columns)
            except Exception as error:
                failures[name] = describe_failure(reader.project, name, error)
    return copies, failures


def new_copy(project: Project, name: str, columns: Columns) -> Input:
    wanted = (project.sources[name].event_time or "").strip().lower()
    return Input(name, columns, next((c.name for c in columns if wanted and c.name.strip().lower() == wanted), None))
