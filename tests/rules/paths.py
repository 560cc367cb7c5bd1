"""Forcing each way that a run can take, so that a few rows exercise what only large tables would reach."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest import mock

from msgspec.structs import replace

from alir.backends.duckdb import session as engine
from alir.engine import session as protocols
from alir.planner import arrange
from alir.rules import build, cost, findings, maintain
from alir.run import arranging

_COSTS = {
    "follow": {"STEP_ROWS": 0, "SMALL": 0},
    "rebuild": {"STEP_ROWS": 0, "SMALL": 0, "RECOMPUTE_ABOVE": 0},
    "plain": {"TINY": 0},
    "auto": {},
}
_ALWAYS_PAYS = {"FACT_ROWS": 0, "DIMENSION_ROWS": 0, "SHRINKS": 0, "SMALLER": 0}


@dataclass(frozen=True)
class Paths:
    large: bool = True
    """Every table can skip rows, and is built in parts."""
    tiny: bool = False
    """Aggregates are written anew, and not edited."""
    selective: int | None = None
    """With one, all keys count as scattered, and rows are fetched by them if they are at most this share of a table."""
    cost: str = "follow"
    arranged: bool = False
    """Every further stage that a plan can have is taken to pay."""

    @classmethod
    def drawn(cls, rng, costs=("follow",)):
        return cls(rng.random() < 0.8, rng.random() < 0.4, rng.choice([None, 1, 1, 2]), rng.choice(costs))

    @contextmanager
    def forced(self):
        plain = protocols.find_bounds

        def scattered(*arguments):
            return {name: replace(span, scattered=True) for name, span in plain(*arguments).items()}

        patches = [(cost, name, value) for name, value in _COSTS[self.cost].items()]
        patches += [(engine, "ROW_GROUP", 0), (protocols, "ROW_GROUP", 0), (build, "PART_ROWS", 4)] * self.large
        patches += [(maintain, "FEW_ROWS", 0)] * (self.selective == 2)
        patches += [(engine, "TINY", -1)] * (not self.tiny)
        patches += [(findings, "SELECTIVE", self.selective), (protocols, "find_bounds", scattered)] * bool(
            self.selective
        )
        patches += [(arrange, name, value) for name, value in _ALWAYS_PAYS.items()] * self.arranged
        patches += [(arranging, "LARGE", 0)] * self.arranged
        with ExitStack() as stack:
            for module, name, value in patches:
                stack.enter_context(mock.patch.object(module, name, value))
            yield
