"""Collecting the stages of one plan, with the types of their columns."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from alir.core import sql
from alir.core.change import Column, Columns, no_rows
from alir.core.clock import grain, spoken
from alir.core.plan import (
    AnyStage,
    Closed,
    Full,
    Implication,
    Join,
    Map,
    Merge,
    Output,
    Regroup,
    Scan,
    Sessions,
    Top,
    Union,
)
from alir.engine.binder import Binder
from alir.planner import syntax
from alir.planner.decline import Decline
from alir.planner.functions import has_call
from alir.planner.ranges import link_through
from alir.planner.syntax import Node

S = TypeVar("S", bound=AnyStage)

_STAGE_COLUMN = re.compile(r'"(\w+#\d+)"')


def mentions(*texts: str) -> set[str]:
    """The stage columns named in some SQL."""
    return {name for text in texts for name in _STAGE_COLUMN.findall(text)}


class Relation(Struct, frozen=True):
    """A stage as a query sees it."""

    stage: AnyStage
    fields: tuple[tuple[str, str], ...]
    """The user's name and the stage's column, in order."""

    @property
    def columns(self) -> list[str]:
        return [column for _, column in self.fields]


class Builder:
    def __init__(self, binder: Binder) -> None:
        self.binder = binder
        self.stages: dict[str, AnyStage] = {}
        self.types: dict[str, str] = {}
        self.follows_row_order = False
        """Some result depends on the order in which its rows come."""
        self.no_tables: set[str] = set()
        """The ids of the stages that stand for the FROM of a SELECT that has none."""
        self.lifted: set[str] = set()
        """The columns that only bring the clock to a stage that cannot read it."""
        self.reads_clock = False
        self._labels: dict[str, str] = {}
        self.tables: dict[str, str] = {}
        """For some columns, the name that the query gives their table."""
        self._numbers = itertools.count(1)

    def new_column(self, label: str, type_: str) -> Column:
        stem = re.sub(r"\W+", "_", label, flags=re.ASCII).strip("_").lower()[:24] or "value"
        column = Column(f"{stem}#{next(self._numbers)}", type_)
        self.types[column.name], self._labels[column.name] = type_, label
        return column

    def columns(self, names: Iterable[str]) -> Columns:
        return tuple(Column(name, self.types[name]) for name in dict.fromkeys(names))

    def column(self, name: str) -> Column:
        return Column(name, self.types[name])

    def label(self, *names: str) -> str:
        """Columns as the user wrote them."""
        return ", ".join(self._labels[name] for name in names)

    def relabel(self, name: str, label: str) -> None:
        self._labels[name] = label

    def words(self, text: str) -> str:
        """SQL with the user's names in place of the stage's. Two columns of one name also get their tables' names."""
        labels = {name: self._labels[name] for name in mentions(text) & self._labels.keys()}
        shared = [name for name, label in labels.items() if [*labels.values()].count(label) > 1]
        labels |= {name: f"{self.tables[name]}.{labels[name]}" for name in shared if self.tables.get(name)}
        return _STAGE_COLUMN.sub(lambda match: labels.get(match[1], match[0]), spoken(text))

    def add(self, kind: type[S], inputs: Sequence[AnyStage], columns: Columns, **fields: Any) -> S:
        ids = tuple(stage.id for stage in inputs)
        stage: Any = kind(id=f"_alir_stage_{len(self.stages)}", inputs=ids, columns=columns, **fields)
        self.stages[stage.id] = stage
        added: S = stage
        return added

    def variant(self, stage: S, **fields: Any) -> S:
        """Another stage like `stage`, which other readers keep."""
        changed: Any = replace(stage, id=f"_alir_stage_{len(self.stages)}", **fields)
        self.stages[changed.id] = changed
        added: S = changed
        return added

    def sql(self, node: Node) -> str:
        if name := syntax.column_name(node):
            return sql.name(name)
        text = self.binder.render(syntax.select([syntax.aliased(node)])).removeprefix("SELECT ")
        if not syntax.contains(node, "SUBQUERY") and syntax.shape(self.node(text)) != syntax.shape(node):
            raise Decline(f"{self.words(text)} does not survive being written out again")
        return text

    def condition(self, parts: Iterable[Node]) -> str:
        return sql.all_of(self.sql(part) for part in parts)

    def node(self, text: str) -> Node:
        node: Node = self.binder.parse(f"SELECT {text}")["select_list"][0]
        return node

    def stub(self, *texts: str) -> str:
        """An empty relation with the columns that `texts` use."""
        known = self.columns(sorted(mentions(*texts) & self.types.keys()))
        return f"({no_rows(known or [Column('_alir_none', 'BOOLEAN')])})"

    def type_of(self, text: str) -> str:
        if (match := _STAGE_COLUMN.fullmatch(text)) and match[1] in self.types:
            return self.types[match[1]]
        found = self.binder.describe(f"SELECT {text} FROM {self.stub(text)}")
        if len(found) != 1:
            raise Decline(f"{self.words(text)} gives several columns", "Name each field that you need")
        return found[0].type

    def computed(self, text: str, label: str | None = None) -> Column:
        """A new column for the values of an expression."""
        return self.new_column(label or self.words(text), self.type_of(text))

    def require(self, stage: AnyStage, *texts: str) -> None:
        if absent := (mentions(*texts) & self.types.keys()) - set(stage.names):
            raise Decline(f"{self.label(min(absent))} is used where no rule can reach it")

    def scan(self, table: str, columns: Columns) -> Relation:
        own = tuple(self.new_column(column.name, column.type) for column in columns)
        reads = {mine.name: theirs.name for mine, theirs in zip(own, columns, strict=True)}
        stage = self.add(Scan, [], own, rule="map", table=table, reads=reads)
        return Relation(stage, tuple((theirs, mine) for mine, theirs in reads.items()))

    def map(self, stage: AnyStage, outputs: Mapping[str, str], where: str = "TRUE", **fields: Any) -> Map:
        """A stage with exactly `outputs`: known columns, each with its SQL."""
        self.require(stage, where, *outputs.values())
        copies = [
            Implication(name, match[1]) for name, text in outputs.items() if (match := _STAGE_COLUMN.fullmatch(text))
        ]
        fields["links"] = (*copies, *fields.get("links", ()))
        self.reads_clock |= bool(grain(list(outputs.values())))
        listed = tuple(Output(name, text) for name, text in outputs.items())
        return self.add(Map, [stage], self.columns(outputs), rule="map", outputs=listed, where=where, **fields)

    def with_columns(self, stage: AnyStage, outputs: Mapping[str, str], where: str = "TRUE", **fields: Any) -> Map:
        return self.map(stage, {**{name: sql.name(name) for name in stage.names}, **outputs}, where, **fields)

    def extend(self, stage: AnyStage, nodes: Sequence[Node]) -> tuple[AnyStage, list[str]]:
        """The stage with a column for each expression, and those columns."""
        added: dict[str, str] = {}
        links, names = [], []
        for node in nodes:
            text = self.sql(node)
            self.require(stage, text)
            name = syntax.column_name(node) or added.get(text)
            if name is None:
                name = added[text] = self.computed(text).name
                links.append(link_through(node, name, lambda part: self.type_of(self.sql(part)), self.sql))
            names.append(name)
        if not added:
            return stage, names
        expands = has_call(self.binder, list(nodes), "unnest")
        outputs = {name: text for text, name in added.items()}
        reason = "each changed row is unnested by itself" if expands else ""
        return self.with_columns(stage, outputs, expands=expands, links=filter(None, links), reason=reason), names

    def filter(self, stage: AnyStage, condition: str) -> AnyStage:
        if condition == "TRUE":
            return stage
        self.require(stage, condition)
        self.type_of(condition)  # What does not bind must fail now, and not in every run.
        if isinstance(stage, Join) and not grain(condition):
            return self.variant(stage, condition=sql.all_of([stage.condition, condition]))
        return self.with_columns(stage, {}, condition)

    def renamed(self, stage: AnyStage, names: Sequence[str]) -> tuple[Map, list[str]]:
        """Only `names`, as new columns, so that the result can be joined with its origin."""
        fresh = {name: self.new_column(self._labels[name], self.types[name]).name for name in dict.fromkeys(names)}
        self.tables |= {new: self.tables[old] for old, new in fresh.items() if old in self.tables}
        return self.map(stage, {new: sql.name(old) for old, new in fresh.items()}), [fresh[name] for name in names]

    def separated(self, relation: Relation) -> Relation:
        """With a column for each field. In `SELECT a AS x, a AS y`, a grouping set can blank x and keep y."""
        fields: list[tuple[str, str]] = []
        copies = {}
        for name, column in relation.fields:
            if any(column == taken for _, taken in fields):
                column, original = self.new_column(name, self.types[column]).name, column
                copies[column] = sql.name(original)
            fields.append((name, column))
        return Relation(self.with_columns(relation.stage, copies), tuple(fields)) if copies else relation

    def union(self, columns: Sequence[str], branches: Iterable[tuple[AnyStage, Mapping[str, str]]]) -> Union:
        """Each branch gives SQL for some of `columns`; the rest are NULL there."""
        inputs = []
        for stage, given in branches:
            texts = {name: given.get(name, "NULL") for name in columns}
            inputs.append(self.map(stage, {name: self.cast(text, self.types[name]) for name, text in texts.items()}))
        return self.add(Union, inputs, self.columns(columns), rule="map")

    def cast(self, text: str, type_: str) -> str:
        match = _STAGE_COLUMN.fullmatch(text)
        return text if match and self.types[match[1]] == type_ else f"CAST({text} AS {type_})"

    def one_row(self, stage: AnyStage) -> dict[str, str] | None:
        """If the stage is a SELECT with no FROM: the SQL of each of its columns."""
        if stage.id in self.no_tables:
            return {}
        if not isinstance(stage, Map) or stage.where != "TRUE" or stage.steps or stage.expands:
            return None
        below = self.one_row(self.stages[stage.inputs[0]])
        if below is None:
            return None
        return {
            output.name: _STAGE_COLUMN.sub(lambda match: f"({below.get(match[1], 'true')})", output.sql)
            for output in stage.outputs
        }

    def is_reduced(self, stage: AnyStage) -> bool:
        """All its rows come from aggregates, so reading it whole reads no input."""
        if isinstance(stage, Merge | Top | Closed) or (isinstance(stage, Regroup) and stage.grouped):
            return True
        if isinstance(stage, Sessions):
            return bool(stage.partials)
        if isinstance(stage, Scan) or (isinstance(stage, Full) and stage.tables):
            return False
        return all(self.is_reduced(self.stages[id_]) for id_ in stage.inputs)
