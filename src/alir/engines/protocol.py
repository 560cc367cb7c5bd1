"""What the rules ask of an engine. Queries are SELECTs in DuckDB's dialect, and no row comes back."""

from collections.abc import Sequence
from typing import Protocol

from alir.change import Bounds, Change, Column, Table


class Engine(Protocol):
    distributed: bool
    """It splits a sort or a grouping between machines by itself."""

    def scratch(self, query: str) -> Table:
        """Keep the rows of `query` until the run ends."""

    def change(self, query: str, *, deletes: bool = True) -> Change:
        """Keep the rows of a weighted query. `deletes=False` promises that it only inserts."""

    def counts(self, relation: str, *conditions: str) -> tuple[int, ...]:
        """How many rows meet each condition."""

    def is_large(self, table: str) -> bool:
        """Whether a scan could skip part of the table."""

    def bounds(self, relation: str, columns: Sequence[Column]) -> Bounds:
        """Ranges that hold every value that `relation` has in `columns`. Any column may be left out."""

    def create(self, table: str, query: str) -> Table:
        """Store the rows of `query`, replacing the table if it exists."""

    def append(self, table: str, query: str) -> int:
        """Returns how many rows were added."""

    def apply(
        self, table: str, change: Change, columns: Sequence[Column], key: Sequence[str] = (), near: Bounds | None = None
    ) -> None:
        """Add a change to a stored table. `key`, if given, is unique in it; `near` holds every deleted row."""
