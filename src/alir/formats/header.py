"""Where a table starts among the rows of a sheet or a CSV file."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

from msgspec import Struct

from alir.core.errors import SourceError
from alir.values import numbers, times
from alir.values.batch import distinct_names
from alir.values.profile import NULL_LIKE

MOST_TITLE_ROWS = 50
_VALUE = re.compile(
    r"[-+(]?(?:Rp\.? ?|[$€£] ?)?\d[\d.,:/ TZ+-]*(?:[eE][-+]?\d+)?[)%€]?|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}"
)
_DIGIT, _NUMBERED = re.compile("[0-9]"), re.compile(r"(?!IDR|USD|EUR|GBP)[A-Za-z_]+[0-9]+")
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d)?")
_MISSING = re.compile(NULL_LIKE)
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}")


class Row(Struct, frozen=True):
    line: int
    cells: list[str]
    after_blank: bool

    @property
    def filled(self) -> list[str]:
        return list(filter(None, self.cells))

    @property
    def reach(self) -> int:
        reach = len(self.cells)
        while reach and not self.cells[reach - 1]:
            reach -= 1
        return reach

    @property
    def has_values(self) -> bool:
        return any(is_value(cell) for cell in self.cells)

    @property
    def could_head(self) -> bool:
        return len(self.filled) > 1 and all(map(_could_name, self.cells))

    @property
    def block(self) -> range:
        """The places of its first run of filled cells. A legend may stand to the right of it."""
        start = next(place for place, cell in enumerate(self.cells) if cell)
        return range(start, [*self.cells, ""].index("", start))

    @property
    def is_labelled(self) -> bool:
        """A title, or a detail such as `Printed:, today`."""
        label, value, *_ = (*self.filled, ":")
        return value.startswith(":") or (label.endswith(":") and not value.endswith(":"))

    def at(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""


def is_value(cell: str) -> bool:
    """A number or a date, roughly: something that a column is unlikely to be named."""
    if len(cell) >= 64 or not _DIGIT.search(cell):
        return False
    return bool(_VALUE.fullmatch(cell) or (not _NUMBERED.fullmatch(cell) and _other_spellings().fullmatch(cell)))


@cache
def _other_spellings() -> re.Pattern[str]:
    return re.compile(f"{numbers.any_number()}|(?i:{times.SPELLED})")


def _is_date(cell: str) -> bool:
    return bool(_DATE.match(cell) or re.fullmatch(times.SPELLED, cell.lower()))


def _could_name(cell: str) -> bool:
    return not is_value(cell) or _PERIOD.fullmatch(cell) is not None


def filled_rows(lines: Sequence[int], rows: Sequence[Sequence[str]]) -> list[Row]:
    found, blank = [], False
    for line, cells in zip(lines, rows, strict=False):
        stripped = [cell.strip().strip("\x1a") for cell in cells]
        if any(stripped):
            found.append(Row(line, stripped, blank))
        blank = not any(stripped)
    return found


def find_header(rows: Sequence[Row]) -> int:
    """The index of the header."""
    index = _below_titles(rows)
    while (later := _later_header(rows[index:])) and later[1]:
        index += later[0]
    return index


def _below_titles(rows: Sequence[Row]) -> int:
    """The first row that could be the header. Titles are narrower than the table, or set apart from it."""
    comments = next((index for index, row in enumerate(rows) if not re.match("# ?[^ ]", row.cells[0])), 0)
    if 0 < comments < len(rows) - 1 and not rows[comments].has_values and rows[comments + 1].has_values:
        # A header may itself start with #, but then data follows it and not a full row of names.
        names = rows[comments]
        if len(names.filled) == names.reach >= max(rows[comments + 1].reach, 2) and _stands_out(rows[comments:]):
            return comments
    widths = Counter(row.reach for row in rows[1:] if row.reach > 1)
    usual = max(widths, key=lambda reach: (widths[reach], reach), default=1)
    for index, row in enumerate(rows[:MOST_TITLE_ROWS]):
        if not row.could_head or row.reach < usual:
            continue
        below = rows[index + 1 : index + 3]
        # "Sales, October" above a blank line splits into as many cells as a narrow table has.
        if [(r.after_blank, r.has_values) for r in below] == [(True, False), (False, True)] and below[0].could_head:
            continue
        if _labels_groups(row, below):
            continue
        if index and below and not row.after_blank and _is_between_rows(rows[index - 1], row, below[0]):
            break
        above = [t for i, t in enumerate(rows[:index]) if len(t.filled) > 1 and not _labels_groups(t, rows[i + 1 :])]
        apart = row.after_blank and bool(below) and not below[0].after_blank
        valued = any(later.has_values for later in rows[index + 1 : index + 6])
        rivalled = any(title.reach >= row.reach and title.could_head for title in above)
        narrower = all(len(title.block) < len(row.block) for title in above)
        details = all(title.is_labelled for title in above) or (narrower and not above[0].could_head)
        if not above or (
            (apart or details or (valued and not rivalled)) and not any(is_value(t.cells[0]) for t in above)
        ):
            return index
        break
    first = next((index for index, row in enumerate(rows[:MOST_TITLE_ROWS]) if len(row.filled) > 1), 0)
    return first if rows[first].could_head and all(title.reach == 1 for title in rows[:first]) else 0


def _stands_out(rows: Sequence[Row]) -> bool:
    """Some column has a name in the first row, and values in all of the next few."""
    columns = zip(*(row.cells for row in rows[:6]), strict=False)
    return any(not _MISSING.fullmatch(name) and all(map(is_value, below)) for name, *below in columns)


def _labels_groups(row: Row, below: Sequence[Row]) -> bool:
    """The upper row of a two-row header has gaps where its cells were merged, and the lower one names each column."""
    if len(below) < 2 or all(row.cells[1 : row.reach]):
        return False
    names = below[0]
    return len(names.filled) == names.reach >= row.reach and not names.has_values and below[1].has_values


def _is_between_rows(above: Row, row: Row, below: Row) -> bool:
    """The row is data, which happens to have words where its neighbours have values."""
    places = [place for place in below.block if is_value(below.at(place))]
    if not places or above.block != below.block or any(is_value(above.at(p)) != (p in places) for p in below.block):
        return False
    return len(below.block) > 2 or any(_MISSING.fullmatch(row.at(place)) for place in places)


def _under(place: int, rows: Sequence[Row]) -> list[str]:
    return [cell for row in rows if (cell := row.at(place)) and not _MISSING.fullmatch(cell)]


def _later_header(rows: Sequence[Row]) -> tuple[int, bool] | None:
    """A row that heads a table better than the first, which would then be a detail such as `Station, Bogor`.

    Returns its index, and whether that is beyond doubt.
    """
    for index, row in enumerate(rows[1:MOST_TITLE_ROWS], 1):
        block, above, below = row.block, rows[:index], rows[index + 1 : index + 6]
        names = row.cells[block.start : block.stop]
        if len(block) < 2 or not below or below[0].after_blank or not all(map(_could_name, names)):
            continue
        if len(set(names)) < len(names) or any(map(_MISSING.fullmatch, names)):
            continue
        columns = {place: _under(place, below) for place in block}
        places = [place for place, cells in columns.items() if 2 * sum(map(is_value, cells)) > len(cells)]
        spare = len(block) - max(sum(bool(other.at(place)) for place in block) for other in above)
        is_below_detail = len(above[-1].filled) > 1 and all(other.is_labelled for other in above)
        if not places and ((index > 1 and spare > 1) or (is_below_detail and not row.is_labelled)):
            return index, False
        years = all(_PERIOD.fullmatch(cell) for place in places for cell in (row.cells[place], *columns[place]))
        if years or any(other.at(place) == row.cells[place] for other in (*above, *below) for place in places):
            continue
        if all(other.is_labelled for other in above) or spare > (0 if row.after_blank else 1):
            return index, not any(is_value(other.filled[0]) for other in above)
        fresh = sum(not any(is_value(other.at(place)) for other in above) for place in places)
        if fresh and (row.after_blank or (index > 1 and fresh > 1)):
            return index, False
    return None


def check_header(name: str, rows: Sequence[Row]) -> None:
    """Raises SourceError unless the first row is clearly the header."""
    if later := _later_header(rows):
        line = rows[later[0]].line
        raise SourceError(
            f"{name}: both line {rows[0].line} and line {line} may be the header.\n  Set header_row = {line} in "
            f"alir.toml if the lines above it are not part of the table, or else header_row = {rows[0].line}."
        )
    if _looks_like_data(rows[0], rows[1:6]):
        raise SourceError(
            f"{name}, line {rows[0].line}: the first row looks like data and not like a header.\n  Set header_row = 0 "
            "in alir.toml if the file has no header, or header_row to the number of the header's line."
        )


def _looks_like_data(first: Row, below: Sequence[Row]) -> bool:
    """The row has values wherever the next ones do, or a date above dates."""
    if not below:
        return len(first.filled) > 1 and not _could_name(first.filled[0]) and not _counts_up(first.filled)
    pairs = [
        (cell, under[0])
        for place, cell in enumerate(first.cells)
        if _under(place, [first]) and (under := _under(place, below)) and is_value(under[0])
    ]
    above = [cell for cell, _ in pairs]
    if dated := [under for cell, under in pairs if _is_date(cell)]:
        return any(map(_is_date, dated))  # Dates may name columns of numbers.
    years = [cell for cell in first.cells if _PERIOD.fullmatch(cell)]
    named = (len(years) > 1 and _counts_up(years)) or not all(_PERIOD.fullmatch(under) for _, under in pairs)
    periods = all(map(_PERIOD.fullmatch, above)) and named
    counting = len(above) > 2 and _counts_up(above) and not is_value(first.cells[0])
    return bool(above) and all(map(is_value, above)) and not periods and not counting


def _counts_up(cells: Sequence[str]) -> bool:
    """As the names 0, 1, 2 or 2025, 2026 do."""
    start = int(cells[0]) if all(re.fullmatch("[0-9]{1,9}", cell) for cell in cells) else None
    return start is not None and list(map(int, cells)) == list(range(start, start + len(cells)))


def column_names(header: Row | None, below: Sequence[Row]) -> list[str]:
    """Empty cells at the end of a header name no column, unless there are values under them."""
    if header is None:
        return distinct_names([""] * max((len(row.cells) for row in below), default=0))
    width = max(header.reach, *(min(row.reach, len(header.cells)) for row in (header, *below)))
    return distinct_names(header.cells[:width])
