"""What is in reach at one place in a query."""

from collections.abc import Callable, Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from alir.core.plan import AnyStage
from alir.planner.builder import Builder, Relation
from alir.planner.inputs import Input
from alir.planner.syntax import Node
from alir.planner.windows.calls import Window


class Cte:
    """Planned once, on first use. Each later use gets columns of its own, so that two can be joined."""

    def __init__(self, builder: Builder, plan: Callable[[], Relation]) -> None:
        self._builder, self._plan = builder, plan
        self._relation: Relation | None = None

    def use(self) -> Relation:
        if self._relation is None:
            self._relation = self._plan()
            return self._relation
        stage, columns = self._builder.renamed(self._relation.stage, self._relation.columns)
        return Relation(stage, tuple(zip((name for name, _ in self._relation.fields), columns, strict=True)))


class Windowed(Struct, frozen=True):
    """The rows of a time window call, taken apart so that an aggregate over them can do less work."""

    window: Window
    events: AnyStage
    time: str
    keys: tuple[str, ...]
    start: str
    end: str
    arrival: str | None


class Context(Struct, frozen=True):
    builder: Builder
    inputs: Mapping[str, Input]
    """By lower-case name, like `ctes`."""
    windows: Mapping[str, Window]
    """By the alias that marks each call in the expanded SQL."""
    plan: Callable[["Context", Node], Relation]
    """Plans a query that uses no column from outside itself."""
    final: Input | None = None
    """The source of a model with emit = "final"."""
    ctes: Mapping[str, Cte] = field(default_factory=dict)
    windowed: dict[str, Windowed] = field(default_factory=dict)
    """By stage id."""

    def query(self, node: Node) -> Relation:
        return self.plan(self, node)

    def with_cte(self, name: str, cte: Cte) -> "Context":
        return replace(self, ctes={**self.ctes, name.lower(): cte})

    def input_at(self, path: tuple[str, ...]) -> Input | None:
        return self.inputs.get(path[-1]) if path[:-1] in ((), ("main",)) else None
