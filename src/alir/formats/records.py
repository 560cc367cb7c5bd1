"""Cutting text into records. A line ends in LF, CRLF or CR; in a CSV file, a quoted field can hold line ends."""

import itertools
import operator
import re
from collections.abc import Sequence
from functools import cache

from msgspec import Struct

LINE_END = re.compile(r"\r\n|\n|\r")


class Dialect(Struct, frozen=True):
    """How a CSV file marks its fields. Its patterns serve both Python, with `star` as `*+`, and the engine."""

    delimiter: str
    """Empty for a single column."""
    quote: str = '"'
    escape: str = ""
    """Takes the meaning from a quote, a delimiter, a line end or itself, inside quotes and outside."""
    padded: bool = False
    """A space follows each delimiter, and is no part of the value."""

    def is_plain(self, text: str) -> bool:
        return not any(mark and mark in text for mark in (self.quote, self.escape))

    @property
    def opening(self) -> str:
        return re.escape(self.quote) or r"[^\s\S]"

    @property
    def spaces(self) -> str:
        """What may come before an opening quote."""
        return "" if self.delimiter == " " else " *" if self.padded else " ?"

    def other(self, characters: str, star: str = "") -> str:
        """Any character but these, unless it is escaped."""
        plain = f"[^{re.escape(characters + self.escape)}]" if characters or self.escape else r"[\s\S]"
        escaped = rf"{re.escape(self.escape)}(?:\r\n|[\s\S])"
        return f"(?:{plain}|{escaped}){star}" if self.escape else plain + star

    def quoted(self, star: str) -> str:
        quote, inside = self.opening, self.other(self.quote, star)
        return f"{quote}{inside}(?:{quote}{quote}{inside}){star}{quote}"

    def unescaping(self, *, quoted: bool) -> str:
        """Replacing its matches with their two groups gives a field's value."""
        special = re.escape(self.quote + self.escape + self.delimiter)
        escaped = rf"{re.escape(self.escape)}([{special}\r\n])" if self.escape else r"([^\s\S])"
        return f"{self.opening}({self.opening})|{escaped}" if quoted else f"(){escaped}"


LINES = Dialect("", quote="")


class Split(Struct, frozen=True):
    records: list[str]
    """Those that have ended, without their line ends."""
    lines: Sequence[int]
    """The line on which each starts, and last the line on which `rest` does."""
    rest: str


def count_lines(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def line_start(text: str, line: int) -> int:
    ends = enumerate(LINE_END.finditer(text), 2)
    return 0 if line == 1 else next((end.end() for number, end in ends if number == line), len(text))


@cache
def _patterns(dialect: Dialect) -> tuple[re.Pattern[str], re.Pattern[str]]:
    mark, space = re.escape(dialect.delimiter), dialect.spaces and dialect.spaces + "+"
    bare = dialect.other(dialect.delimiter + "\r\n", "*+")
    field = f"(?:{space}{dialect.quoted('*+')}|(?!{space}{dialect.opening})){bare}"
    record = f"{field}(?:{mark}{field})*+" if mark else field
    plain = rf"[^{re.escape(dialect.quote + dialect.escape)}\r\n]*+"
    return re.compile(rf"({plain}|{record})(?:\r\n|\n|\r)|([\s\S]+)"), re.compile(f"({field})(?:{mark or '$'})")


def split(text: str, line: int, dialect: Dialect) -> Split:
    """`text` starts on `line`."""
    if dialect.is_plain(text):
        unified = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
        *records, rest = unified.split("\n")
        return Split(records, range(line, line + len(records) + 1), rest)
    found = _patterns(dialect)[0].findall(text)
    rest = found.pop()[1] if found[-1][1] else ""
    records = list(map(operator.itemgetter(0), found))
    if count_lines(text) == len(records):
        return Split(records, range(line, line + len(records) + 1), rest)
    heights = (count_lines(record) + 1 for record in records)
    return Split(records, list(itertools.accumulate(heights, initial=line)), rest)


def fields(record: str, dialect: Dialect) -> list[str] | None:
    """For the few records that Python looks at. None if text follows a closing quote."""
    delimiter = dialect.delimiter
    if dialect.is_plain(record):
        return record.split(delimiter) if delimiter else [record]
    padded = Dialect(delimiter, dialect.quote, dialect.escape, padded=True)
    cells = _patterns(padded)[1].findall(record + delimiter) if delimiter else [record]
    for index, cell in enumerate(cells):
        if quoted := bool(dialect.quote) and cell.lstrip(" ").startswith(dialect.quote):
            if not re.fullmatch(dialect.quoted("*+"), cell := cell.strip(" ")):
                return None
            cell = cell[1:-1]
        if not dialect.is_plain(cell):
            cell = re.sub(dialect.unescaping(quoted=quoted), r"\1\2", cell)
        cells[index] = cell
    return cells
