"""What differs between databases: the catalog, how values travel, and how conditions are written."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from alir.core import sql
from alir.core.change import ZONED, Column
from alir.core.errors import AlirError, EngineError, SourceError
from alir.drivers.adbc import DriverError
from alir.engine.session import Session
from alir.project.database_settings import DatabaseSettings
from alir.project.validation import nearest
from alir.sources.database.wire import Wire
from alir.sources.protocol import Reading
from alir.values.schema import fold
from alir.values.watermark import DATED

_STREAM_FAILED = "reading the stream registered as"


class SourceColumn(Struct, frozen=True):
    """A column of the source."""

    name: str
    sql: str
    native: str
    """Its type in the database's own words."""
    type: str | None
    """The engine's type for it, if the catalog suggests one."""
    required: bool = False


class Origin(Struct, frozen=True):
    """A table, view or query of the source."""

    sql: str
    """What follows FROM."""
    fields: tuple[SourceColumn, ...]
    key: tuple[str, ...] = ()
    indexed: tuple[str, ...] | None = None
    """The first column of each index. None for a view or a query."""
    key_is_unique: bool = True

    def field(self, name: str) -> SourceColumn:
        return next(field for field in self.fields if fold(field.name) == fold(name))

    def without(self, folded: Collection[str]) -> "Origin":
        return replace(self, fields=tuple(field for field in self.fields if fold(field.name) not in folded))

    def has_index(self, name: str) -> bool:
        return fold(name) in map(fold, self.indexed or ())


class TableName(Struct, frozen=True):
    schema: str
    name: str
    at_hand: bool
    """It is found without its schema."""
    listed: bool = True
    """Worth proposing as a source, unlike a partition or a table of another database."""

    def __str__(self) -> str:
        return self.name if self.at_hand else f"{self.schema}.{self.name}"


class Bound(Struct, frozen=True):
    """The lower end of a range of the cursor. A time is given both in the project's zone and in UTC."""

    column: Column
    text: str
    local: str | None = None
    utc: str | None = None
    day_before: str | None = None
    """For times held as text: a date that sorts before every spelling of a later instant."""


class Connection(ABC):
    """A connection that sees one snapshot of a database, and only reads.

    A condition may select more rows than were asked for, but never fewer: the engine filters them again.
    """

    checksum: str | None = None
    """The engine's name for the hash function of `hashed`, if the database should sum rows rather than send them."""
    caseless = "strip_accents(replace(lower({0}), 'ß', 'ss'))"
    """A collation that ignores case may ignore accents too."""

    def __init__(self, session: Session, url: str, wait: float, root: Path) -> None:
        """`wait` is the longest wait for a lock, in seconds. A relative path in `url` starts at `root`."""
        self.session, self.wait = session, wait
        self.waiting: set[str] = set()
        """The sources that have yet to take their turn."""
        self.failures: dict[str, AlirError] = {}
        """By source: what went wrong for it alone while the snapshot was prepared."""
        self.known: list[TableName] = []
        """`tables`, once a name has been looked for."""

    @classmethod
    def open(cls, reading: Reading, url: str) -> "Connection":
        return cls(reading.session, url, reading.wait, reading.project.root)

    @abstractmethod
    def begin(self, sources: Mapping[str, DatabaseSettings]) -> None:
        """Take the snapshot that `sources` will share."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def tables(self) -> list[TableName]: ...

    @abstractmethod
    def describe_table(self, table: TableName) -> Origin: ...

    @abstractmethod
    def describe_query(self, relation: str) -> Origin: ...

    @abstractmethod
    def estimate(self, table: TableName, origin: Origin) -> int | None:
        """Roughly how many rows a table has, without reading it."""

    @abstractmethod
    def wire(self, field: SourceColumn, origin: Origin, expected: str | None) -> Wire:
        """With no `expected` type the wire carries any value. Otherwise it may fail, and `is_misfit` says so."""

    @abstractmethod
    def stream(self, wires: Sequence[Wire], sources: Sequence[str]) -> AbstractContextManager[str]:
        """An engine relation, to be read once, of the slots as s0, s1... Each of `sources` follows a FROM."""

    @abstractmethod
    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """For a handful of plain values."""

    @abstractmethod
    def explain_failure(self, message: str) -> SourceError: ...

    @abstractmethod
    def as_bytes(self, field: SourceColumn) -> str | None:
        """The field as text that compares by its UTF-8 bytes, if the database can do that."""

    def name(self, identifier: str) -> str:
        return sql.name(identifier)

    def text(self, value: str) -> str:
        return sql.text(value)

    def is_misfit(self, message: str) -> bool:
        """Whether a stream failed only because a value was not of the expected type."""
        return False

    @contextmanager
    def turn(self, settings: DatabaseSettings) -> Iterator[None]:
        """One source's use of the connection. If it fails, the others still have the snapshot."""
        yield

    @contextmanager
    def explained(self) -> Iterator[None]:
        """The database's failures, also those in the middle of a stream, become errors with advice."""
        try:
            yield
        except DriverError as error:
            raise self.explain_failure(str(error)) from error
        except EngineError as error:
            if _STREAM_FAILED not in str(error):
                raise
            raise self.explain_failure(str(error).partition(" failed: ")[2]) from error

    def unfinished(self, earlier: set[str]) -> tuple[set[str], set[str]]:
        """Of the transactions open at this snapshot: those among `earlier`, and those first seen now."""
        return set(), set()

    def describe(self, table: str, query: str | None) -> Origin:
        if query is not None:
            return self.describe_query(self.relation(table, query))
        return self.describe_table(self.find(table))

    def relation(self, table: str, query: str | None) -> str:
        """What follows FROM."""
        if query is None:
            return self.qualified(self.find(table))
        bare = re.sub(r"(;\s*(--[^\n']*\s*)*)+\Z", "", query)
        return f"(\n{bare}\n) AS alir_query"

    def qualified(self, table: TableName) -> str:
        return f"{self.name(table.schema)}.{self.name(table.name)}"

    def meaning(self, table: str, query: str | None) -> dict[str, str]:
        """What settings of the server or the role make of the table's name or the query, by what they decide."""
        return {}

    def find(self, written: str) -> TableName:
        """The table that `name` or `schema.name` means. Either part may be quoted, and the exact case wins."""
        tables = self.known = self.known or self.tables()
        unquoted = re.sub(r'(["`])((?:(?!\1).|\1\1)*)\1', lambda m: m[2].replace(m[1] * 2, m[1]), written)
        for spell in (str, str.lower):
            for wanted in map(spell, (written, unquoted)):
                found = [t for t in tables if wanted in (spell(str(t)), spell(f"{t.schema}.{t.name}"))]
                if len(found) == 1:
                    return found[0]
        known = [str(table) for table in tables]
        raise SourceError(f'the database has no table or view "{written}". {nearest(written, known[:200])}')

    def at_least(self, field: SourceColumn, bound: Bound) -> list[str]:
        """Conditions, each of which can use an index, that together select the rows from `bound` on."""
        column, held = bound.column, Column(field.name, field.type or "")
        if column.type == "VARCHAR":
            text = self.as_bytes(field) if held.type == "VARCHAR" else None
            if text and bound.day_before:
                return [f"{text} >= {self.text(bound.day_before)} OR {text} NOT LIKE {DATED}"]
            return [f"{text} >= {self.text(bound.text)}" if text else "1 = 1"]
        if column.is_time and held.type == "VARCHAR" and bound.day_before and (text := self.as_bytes(field)):
            return [f"{text} >= {self.text(bound.day_before)} OR {text} NOT LIKE {DATED}"]
        if column.is_time and held.is_time and bound.local and bound.utc:
            return [f"{field.sql} >= {self.utc(bound.utc) if held.type == ZONED else self.text(bound.local)}"]
        if _is_number(column) and _is_number(held):
            return [f"{field.sql} >= {just_below(column, bound.text)}"]
        return ["1 = 1"]

    def utc(self, time: str) -> str:
        return self.text(time)

    def literals(self, field: SourceColumn, column: Column, values: Sequence[str]) -> list[str] | None:
        """Values of `column`, given as the engine's text, for `field IN (...)`. None if that could miss a row."""
        held = Column(field.name, field.type or "")
        if column.is_exact_number and held.is_exact_number:
            return list(values)
        if column.type == held.type and column.type in ("VARCHAR", "UUID"):
            return [self.text(value) for value in values]
        if column.type == held.type and column.type in ("DATE", "TIMESTAMP"):
            return None if any("BC" in value for value in values) else [self.text(value) for value in values]
        return None

    def can_seek(self, origin: Origin, column: str) -> bool:
        """Whether a range of the column is found without reading every row."""
        return origin.has_index(column)

    def create_index(self, origin: Origin, column: str) -> str:
        name = "_".join([*re.findall(r"\w+", origin.sql)[-1:], column])
        return f"CREATE INDEX {self.name(name)} ON {origin.sql} ({origin.field(column).sql})"

    def keeps_apart(self, field: SourceColumn, column: Column) -> bool:
        """Whether values that the source holds to be different still are as `column`."""
        return field.type == column.type or column.is_exact_number

    def folding(self, origin: Origin, field: SourceColumn) -> str | None:
        """Engine SQL over {0} that is equal for texts that the field's collation holds equal, if it is a loose one.

        A UNION with the column compares by its collation.
        """
        kinds = [
            f"(SELECT count(*) FROM (SELECT {field.sql} FROM {origin.sql} WHERE 1 = 0 "
            f"UNION SELECT 'a' UNION SELECT '{other}') AS spellings)"
            for other in ("A", "a ")
        ]
        by_case, by_spaces = self.rows(f"SELECT {', '.join(kinds)}")[0]
        value = "rtrim({0}, ' ')" if by_spaces == 1 else "{0}"
        return self.caseless.format(value) if by_case == 1 else value if by_spaces == 1 else None

    def digest(self, field: SourceColumn) -> str:
        """SQL for the field as the text that `checksums.render` makes of its copy."""
        raise NotImplementedError

    def hashed(self, parts: Sequence[str], sized: Sequence[bool]) -> str:
        """SQL for the first 60 bits of the hash of `parts`, joined as in `checksums.hashed`."""
        raise NotImplementedError

    def quotient(self, value: str, divisor: int) -> str:
        """SQL for integer division, rounding toward zero."""
        return f"{value} / {divisor}"


def _is_number(column: Column) -> bool:
    return column.is_exact_number or column.is_float


def just_below(column: Column, number: str) -> str:
    """A numeric literal that no database reads as more than `number`, however it rounds."""
    if column.is_integer:
        return number
    value = float(number)
    return repr(value - abs(value) * (1e-6 if column.type == "FLOAT" else 1e-14))
