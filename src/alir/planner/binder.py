"""What the planner asks of the engine. It never sees a row or a stored table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from alir.change import Columns


class Binder(Protocol):
    """Each method raises EngineError for SQL that the engine refuses."""

    timezone: str

    def statements(self, text: str) -> list[str]:
        """The kind of each statement, such as SELECT."""

    def parse(self, query: str) -> dict[str, Any]:
        """The engine's own syntax tree, without source positions."""

    def render(self, query: dict[str, Any]) -> str: ...

    def describe(self, query: str) -> Columns: ...

    def constants(self, query: str) -> tuple[Any, ...]:
        """The one row of a query that reads no table."""

    def functions(self) -> Mapping[str, tuple[str, str]]:
        """Aggregates, volatile functions and macros by name: the kind, and a macro's definition."""


@dataclass(frozen=True)
class Input:
    """A table that a model may read, as the planner sees it."""

    name: str
    columns: Columns
    event_time: str | None = None


class Decline(Exception):
    """No rule understands this SQL, so the query around it is recomputed in full."""

    def __init__(self, reason: str, instead: str = "") -> None:
        super().__init__(f"{reason}. {instead}" if instead else reason)
