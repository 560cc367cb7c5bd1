"""The one format in which rows move: a relation with a signed count on every row."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from msgspec import Struct

from alir.core import sql

RESERVED = "_alir"
"""Columns and tables whose names start with this are bookkeeping."""

WEIGHT = "_alir_weight"
"""+1 for an inserted row and -1 for a deleted one; an update is both."""

ROW = "_alir_row"
"""In a change that was worked out from a stored table: the `rowid` there of each deleted row."""

KEY_HASH = "_alir_hash_"
"""In a large copy with a text key: how the name starts of a column that no record lists."""

ARRIVAL = "_alir_watermark"
"""In the copy of an event log: the event watermark that the row arrived under."""

ZONED = "TIMESTAMP WITH TIME ZONE"
INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")
UNSIGNED = ("UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT", "UHUGEINT")


class Column(Struct, frozen=True):
    name: str
    type: str
    """As the engine spells it, so that equal types are equal text."""

    @property
    def is_integer(self) -> bool:
        return self.type in INTEGERS or self.type in UNSIGNED

    @property
    def is_exact_number(self) -> bool:
        return self.is_integer or (self.type.startswith("DECIMAL(") and self.type.endswith(")"))

    @property
    def is_float(self) -> bool:
        return self.type in ("FLOAT", "DOUBLE")

    @property
    def is_time(self) -> bool:
        return self.type.startswith(("DATE", "TIMESTAMP")) and not self.type.endswith("]")

    @property
    def is_ordered(self) -> bool:
        """A range of values can be written as literals, and skips stored rows."""
        return self.is_exact_number or self.is_time or self.type in ("VARCHAR", "UUID")

    def holding(self, value: str) -> str:
        """A select item that gives `value` this name and exactly this type. A cast alone keeps a collation."""
        cast = f"CAST({value} AS {self.type})"
        return f"{f'decode(encode({cast}))' if self.type == 'VARCHAR' else cast} AS {sql.name(self.name)}"

    def identity(self, alias: str = "") -> str:
        """An expression that is equal only for identical values.

        SQL holds '1 month' equal to '30 days', and text inside a list or struct may carry a collation.
        """
        column = sql.names([self.name], alias)
        is_loose = self.type != "VARCHAR" and any(word in self.type for word in ("INTERVAL", "VARIANT", "VARCHAR"))
        return f"CAST({column} AS VARCHAR)" if is_loose else column

    def as_bytes(self, alias: str) -> str:
        return f"encode({self.identity(alias)})" if self.type == "VARCHAR" else self.identity(alias)


Columns: TypeAlias = tuple[Column, ...]


class Table(Struct, frozen=True):
    """A relation that can follow FROM, and its row count."""

    sql: str
    rows: int


class Change(Struct, frozen=True):
    """Rows with a WEIGHT column. Each -1 row was there before the change, and each +1 row is there after."""

    sql: str
    rows: int
    deletes: int

    @property
    def inserts(self) -> int:
        return self.rows - self.deletes


class Values(Struct, frozen=True):
    """The values of one column of a scratch table."""

    table: Table
    column: Column

    def matching(self, relation: str, column: str) -> str:
        """The rows of `relation` whose `column` is one of them."""
        on = f"t.{sql.name(column)} IS NOT DISTINCT FROM v.{sql.name(self.column.name)}"
        return f"(SELECT t.* FROM {relation} t SEMI JOIN {self.table.sql} v ON {on})"


class Span(Struct, frozen=True):
    """Closed ranges, as constant SQL expressions, that hold some values of one column. An empty end is no limit."""

    ranges: tuple[tuple[str, str], ...]
    nulls: bool = False
    scattered: bool = False
    """The ranges are mostly gaps, so they skip little."""
    count: int | None = None
    """At most how many values it stands for, if that is known."""
    values: Values | None = None
    """Exactly which values are meant, if that is known."""

    def holds(self, expression: str) -> str:
        tests = [_between(expression, low, high) for low, high in self.ranges]
        return " OR ".join([*tests, f"{expression} IS NULL"] if self.nulls else tests) or "FALSE"


def _between(expression: str, low: str, high: str) -> str:
    if low and high:
        return f"{expression} BETWEEN {low} AND {high}"
    return f"{expression} >= {low}" if low else f"{expression} <= {high}" if high else "TRUE"


Bounds: TypeAlias = Mapping[str, Span]
"""By column name. A hint: rows outside it are not wanted, but may still be returned."""


def within(bounds: Bounds, alias: str = "") -> str:
    return sql.all_of(span.holds(sql.names([column], alias)) for column, span in bounds.items())


def column_list(columns: Iterable[Column], alias: str = "") -> str:
    return sql.names((column.name for column in columns), alias)


def no_rows(columns: Iterable[Column]) -> str:
    return f"SELECT {', '.join(f'CAST(NULL AS {c.type}) AS {sql.name(c.name)}' for c in columns)} LIMIT 0"


def identical(columns: Iterable[Column], left: str, right: str, *, as_bytes: bool = False) -> str:
    """`as_bytes` suits a small table. To filter a scan by a join's text key, DuckDB first fills 16 MB."""
    return sql.all_of(
        " IS NOT DISTINCT FROM ".join(c.as_bytes(side) if as_bytes else c.identity(side) for side in (left, right))
        for c in columns
    )


def grouping(columns: Sequence[Column]) -> str:
    """A GROUP BY list that puts only identical rows together."""
    return ", ".join(dict.fromkeys(part for c in columns for part in (sql.name(c.name), c.identity())))


def weighted(columns: Sequence[Column], relation: str, weight: str | int = WEIGHT) -> str:
    return f"SELECT {column_list(columns)}, {weight} AS {WEIGHT} FROM {relation}"


def net(columns: Sequence[Column], *queries: str, unique: bool = False) -> str:
    """The sum of weighted queries, with no row both inserted and deleted. `unique`: the table repeats no row."""
    listed = column_list(columns)
    summed = f"FROM ({sql.union(queries)}) GROUP BY {grouping(columns)}"
    if unique:
        return f"SELECT {listed}, CAST(sum({WEIGHT}) AS INTEGER) AS {WEIGHT} {summed} HAVING sum({WEIGHT}) <> 0"
    return (
        f"SELECT {listed}, unnest(repeat([sign(_alir_n)::INTEGER], abs(_alir_n))) AS {WEIGHT} "
        f"FROM (SELECT {listed}, CAST(sum({WEIGHT}) AS BIGINT) AS _alir_n {summed}) WHERE _alir_n <> 0"
    )


def difference(columns: Sequence[Column], new: str, old: str, *, unique: bool = False) -> str:
    """The change that turns the relation `old` into `new`, as multisets."""
    return net(columns, weighted(columns, new, 1), weighted(columns, old, -1), unique=unique)
