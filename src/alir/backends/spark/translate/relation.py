"""A Spark query that is still being put together. Every column in it has a name of its own, so none needs an alias."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct, field
from msgspec.structs import replace

from alir.backends.spark.translate.skipping import Test
from alir.backends.spark.translate.values import Order, Value, fresh, named
from alir.backends.spark.types import Type


class Tables(Protocol):
    def view(self, table: str, tests: Sequence[Test]) -> str:
        """What follows FROM for a table. Files that fail a test may be left out."""

    def keep(self, query: str, names: Sequence[str], types: Sequence[Type]) -> str:
        """What follows FROM for the rows that a Spark query gives now."""


class Scan(Struct):
    table: str
    tests: list[Test] = field(default_factory=list)
    mark: str = field(default_factory=lambda: f"\0{fresh('s')}\0")
    """Stands for the view until all tests are known."""


class Relation(Struct, frozen=True):
    source: str
    """What follows FROM."""
    values: Sequence[Value]
    conditions: tuple[str, ...] = ()
    scans: tuple[Scan, ...] = ()
    """Set while its rows are those of one table, so that a condition on them is one on that."""
    repeatable: bool = True
    """Computing it twice gives the same rows."""
    orders: tuple[Order, ...] = ()
    """Of a subquery's ORDER BY. DuckDB hands rows on in that order, and list() or row_number() may rely on it."""

    def query(self, names: Sequence[Value | str], tail: str = "", head: str = "") -> str:
        listed = ", ".join(f"{value} AS {name}" for value, name in zip(self.values, names, strict=True))
        where = f" WHERE {' AND '.join(self.conditions)}" if self.conditions else ""
        return f"SELECT {head}{listed or 1} FROM {self.source}{where}{tail}"

    def closed(self, tail: str = "", head: str = "") -> "Relation":
        """As a subquery, whose values are plain names. `tail` follows the WHERE clause, and `head` the SELECT."""
        whole = self.giving([*self.values, *(order.value for order in self.orders)])
        names = [replace(named(v.type), stored=v.stored, binding=v.binding) for v in whole.values]
        width, scans = len(self.values), () if tail or head else self.scans
        orders = tuple(replace(order, value=name) for order, name in zip(self.orders, names[width:], strict=True))
        return Relation(f"({whole.query(names, tail, head)})", names[:width], (), scans, self.repeatable, orders)

    def plain(self) -> "Relation":
        """One whose values can be used more than once."""
        return self if all(value.is_name for value in self.values) else self.closed()

    def sealed(self) -> "Relation":
        """One that can be a side of a join, or the input of anything else that is not row by row."""
        return replace(self.closed() if self.conditions else self.plain(), scans=())

    def giving(self, values: Sequence[Value]) -> "Relation":
        return replace(self, values=values)

    def picking(self, places: Sequence[int] | None) -> "Relation":
        return self.giving([self.values[place] for place in places]) if places else self

    def binding(self, table: int) -> "Relation":
        return self.giving([replace(value, binding=(table, place)) for place, value in enumerate(self.values)])

    def unordered(self) -> "Relation":
        return replace(self, orders=())

    def unrepeatable(self) -> "Relation":
        return replace(self, repeatable=False)


def combined(operator: str, parts: Sequence[Relation]) -> Relation:
    names = [named(value.type) for value in parts[0].values]
    source = f" {operator} ".join(f"({part.query(names)})" for part in parts)
    return Relation(f"({source})", names, repeatable=all(part.repeatable for part in parts))
