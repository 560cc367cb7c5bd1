"""Records that share a set of fields, before they are typed."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from alir.core import sql
from alir.core.errors import SourceError
from alir.values.form import Form
from alir.values.schema import fold

PART = "_alir_part"
"""An integer for where a record is from: a file, or a partition."""
LINE = "_alir_line"
RAW = "_alir_raw"
PROBLEM = "_alir_problem"
"""Why the record could not be split into fields, or NULL."""

MOST_COLUMNS = 2000
MOST_RECORD = 16 * 2**20
"""In characters."""


class Cell(Struct, frozen=True):
    """One field of some records, as SQL over their relation."""

    name: str
    value: str
    kind: str | None = None
    """Where each value has a type of its own: SQL for what the text in `value` stands for.

    One of string, number (as it was written), integer, real, boolean, time, blob, nested (JSON), array (JSON, for
    `declared` or a list of it) and other.
    """
    type: str | None = None
    """The type of `value`, where the source gives values in the engine's types. Otherwise `value` is text."""
    declared: str | None = None
    """The type that the source gives the column, if `value` is its text. With `kind`, only a preference."""
    blob: str | None = None
    """SQL for the bytes of a value of the kind blob."""
    fault: str | None = None
    """SQL that is true where `value` is not what the source holds."""
    fault_reason: str | None = None
    """SQL for what to say of such a value, which it should show."""
    written: str | None = None
    """SQL for the source's own text, where `value` may have lost it. A text column loads this."""

    @property
    def promised(self) -> str | None:
        """The column's type, if that is known without looking at its values."""
        return None if self.kind else self.declared or self.type

    @property
    def text(self) -> str:
        return self.value if self.type in (None, "VARCHAR") else f"CAST({self.value} AS VARCHAR)"

    def unless_listed(self, nulls: Sequence[str], text: str | None = None) -> str:
        """The cell's text, or NULL if it is one of `nulls`."""
        text, listed = text or self.text, ", ".join(sql.text(value.strip()) for value in nulls)
        return f"CASE WHEN trim({text}) NOT IN ({listed}) THEN {text} END" if nulls else text

    @property
    def tag(self) -> str | None:
        """`kind`, or the kind of the promised type. None for plain text, such as a field of a CSV file."""
        return self.kind or (self.promised and ("'number'" if Form("", self.promised).is_number else "'string'"))


class Batch(Struct, frozen=True):
    sql: str
    """A relation with PART, LINE, RAW and PROBLEM, in reading order. It can be scanned again."""
    cells: tuple[Cell, ...]
    located: bool = True
    """False if LINE and RAW are NULL, so that a bad row cannot be shown."""
    unended: bool = False
    """The records had no line end, so they may have been cut."""
    open_field: str | None = None
    """The name of the field that such a cut would shorten."""
    commas: bool = False
    """Fields are separated by commas, which makes a point the likely decimal mark."""
    telling: bool = True
    """False if the values only point at other rows, and so have no say in a column's type."""


def table_batch(relation: str, cells: Sequence[Cell]) -> Batch:
    """Rows that have no lines, as those of a database or a function."""
    check_names([cell.name for cell in cells])
    return Batch(f"(SELECT *, 0 AS {PART}, 0 AS {LINE}, CAST(NULL AS VARCHAR) AS {PROBLEM} FROM {relation})", (*cells,))


def check_names(names: Iterable[str]) -> None:
    seen: set[str] = set()
    for name in names:
        if not fold(name):
            raise SourceError("a column has no name. Give it one.")
        if fold(name) in seen:
            raise SourceError(f'two columns are named "{name}", if case and outer spaces are ignored. Rename one.')
        seen.add(fold(name))


def distinct_names(cells: Iterable[str]) -> list[str]:
    """Column names for a header: an empty cell is named by its place, and a repeated one is numbered."""
    names: dict[str, str] = {}
    for place, cell in enumerate(cells, 1):
        name = base = cell.replace("\0", "").strip() or f"column{place}"
        number = 1
        while fold(name) in names:
            number += 1
            name = f"{base}_{number}"
        names[fold(name)] = name
        check_width(len(names))
    return list(names.values())


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise SourceError(
            f"there are over {MOST_COLUMNS:,} columns, which is the limit. Split the data, or nest some of the fields."
        )
