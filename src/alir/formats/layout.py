"""Detecting a CSV file's delimiter and header from its first records."""

import re
from collections.abc import Sequence

import msgspec

from alir.core.errors import SourceError
from alir.formats import records
from alir.formats.header import Row, check_header, column_names, filled_rows, find_header, is_value
from alir.formats.records import Dialect, line_start
from alir.project.file_settings import FileSettings

STRAY_QUOTE = "text follows the closing quote of a field"
QUOTE_ADVICE = 'If quotes are ordinary text in this file, set quote = ""; if it writes one as \\", set escape = "\\\\"'
_DELIMITERS = "\t;|,"
_SAMPLE_RECORDS = 200
_SAMPLE_TEXT = 2**15
_HINT = re.compile(r'"?sep=(.)"?[,;\t]*(?:\r\n|\n|\r)', re.IGNORECASE)


class Layout(msgspec.Struct, frozen=True, omit_defaults=True):
    """A dialect and a header. Stored in the position."""

    delimiter: str
    names: tuple[str, ...]
    header_row: int = 1
    header: str = ""
    """The header's own text."""
    padded: bool = False
    quote: str = '"'
    escape: str = ""

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.delimiter, self.quote, self.escape, self.padded)

    @property
    def titles(self) -> list[str]:
        """The header's cells, also the empty ones at its end."""
        return [cell.strip() for cell in records.fields(self.header, self.dialect) or ()] if self.header else []


class _Candidate(msgspec.Struct, frozen=True):
    """The first records, as one delimiter splits them."""

    delimiter: str
    rows: list[Row]
    """The header and what follows it."""
    titles: list[Row]
    texts: dict[int, str]
    malformed: int

    @property
    def score(self) -> tuple[float, int]:
        width, body = len(self.rows[0].cells), self.rows[1:]
        fits = [1 if len(r.cells) == width else 0.9 if len(r.cells) > 1 and r.reach <= width else 0 for r in body]
        return (sum(fits) + 0.5) / (len(body) + self.malformed + 0.5), width


def detect(name: str, text: str, settings: FileSettings, known: Sequence[Layout]) -> Layout | None:
    """`text` is the start of the file. None if the header has not ended in it."""
    for layout in reversed(known):
        starts = (layout.header + "\n", layout.header + "\r")
        if layout.delimiter and layout.header_row == 1 and text.startswith(starts):
            return layout
    hint = _HINT.match(text)
    stated = settings.separator if settings.separator is not None else hint and hint[1]
    start, line = (hint.end(), 2) if hint else (0, 1)
    if settings.header_row:
        start, line = line_start(text, settings.header_row), settings.header_row
    text = text[start:]
    single = _read(text, line, stated or "", settings, titled=False)
    marks = [mark for mark in _DELIMITERS if mark in text and mark not in (settings.quote, settings.escape)]
    if stated is None:
        candidates = [_read(text, line, mark, settings) for mark in marks]
        chosen = _choose(name, [c for c in candidates if c and len(c.rows[0].cells) > 1], known) or single
    else:
        chosen = _read(text, line, stated, settings) if stated else single
    if chosen is None:
        return None
    first, *below = chosen.rows
    if not below and len(first.cells) > 1 and first.reach == 1 and settings.header_row is None:
        return None  # A title that is padded to the width of its table.
    header = chosen.texts[first.line]
    if re.search(r"[\0-\x08]", header):
        raise SourceError(f"{name} is not a text file. Narrow `path` to leave it out, or set format or encoding.")
    mark, dialect = chosen.delimiter, _dialect(chosen.delimiter, settings)
    if any(each in header for each in mark or marks) and records.fields(header, dialect) is None:
        raise SourceError(f"{name}, line {first.line}: {STRAY_QUOTE}. {QUOTE_ADVICE}.")
    if settings.header_row == 0:
        return Layout(mark, tuple(column_names(None, chosen.rows)), line - 1, "", False, dialect.quote, dialect.escape)
    if re.search("[\ud800-\udfff]", header):
        raise SourceError(f"{name}, line {first.line}: the header does not decode. Set encoding in alir.toml.")
    if settings.header_row is None:
        check_header(name, chosen.rows)
    padded = mark not in " " and header.count(mark + " ") >= len(first.cells) - 1 > 0
    padded = padded and all(mark + " " in chosen.texts[row.line] for row in below[:3])
    return Layout(mark, tuple(column_names(first, below)), first.line, header, padded, dialect.quote, dialect.escape)


def merges_rows(record: str, layout: Layout) -> bool:
    """The lines of one record look like rows, as when a file has no quoting and a field starts with a quote."""
    width = len(layout.names)
    if width < 2 or record.count(layout.delimiter) < 2 * (width - 1):
        return False
    lines = [line.split(layout.delimiter) for line in records.LINE_END.split(record) if line]
    rows = [cells for cells in lines if len(cells) in (width, len(layout.titles))]
    if len(rows) < 2 or 3 * len(rows) <= 2 * len(lines):
        return False
    # Commas and semicolons are common in the lines of an address or a note. Tabs and pipes are not.
    rare = layout.delimiter not in ",; " and (len(rows) > 2 or bool(rows[1][0] and not is_value(rows[0][0])))
    return rare or any(all(map(is_value, column)) for column in zip(*rows, strict=False))


def _dialect(delimiter: str, settings: FileSettings) -> Dialect:
    quote = settings.quote_mark
    return Dialect(delimiter, quote, "" if settings.escape in (None, quote) else settings.escape or "", padded=True)


def _read(text: str, line: int, delimiter: str, settings: FileSettings, *, titled: bool = True) -> _Candidate | None:
    dialect = _dialect(delimiter, settings)
    found = records.split(text[:_SAMPLE_TEXT], line, dialect)
    if len(found.records) < 10:
        found = records.split(text, line, dialect)
    sample = found.records[:_SAMPLE_RECORDS]
    split = [records.fields(record, dialect) for record in sample]
    rows = filled_rows(found.lines, [cells or [record] for cells, record in zip(split, sample, strict=True)])
    if not rows:
        return None
    # A last row without a line end may be all the data there is.
    if len(rows) < 10 and (last := records.fields(found.rest, dialect)) and len(last) > 1:
        ended, rows = len(rows), rows + filled_rows([found.lines[-1]], [last])
    else:
        ended = len(rows)
    index = find_header(rows) if titled and settings.header_row is None else 0
    if index == ended:
        index, rows = 0, rows[:ended]
    texts = dict(zip(found.lines, sample, strict=False)) | {found.lines[-1]: found.rest}
    return _Candidate(delimiter, rows[index:], rows[:index], texts, split.count(None))


def _choose(name: str, candidates: list[_Candidate], known: Sequence[Layout]) -> _Candidate | None:
    """None for a single column."""
    candidates = [candidate for candidate in candidates if not candidate.titles or candidate.score[0] > 0.7]
    candidates = [
        candidate for candidate in candidates if not any(_is_row_of(candidate, other) for other in candidates)
    ]
    if not candidates:
        return None
    best = max(candidate.score for candidate in candidates)
    tied = [candidate for candidate in candidates if candidate.score == best]
    earlier = {layout.delimiter for layout in known}
    for prefer in (
        lambda r: r.delimiter in earlier or r.delimiter == "\t",
        lambda r: r.delimiter + " " not in r.texts[r.rows[0].line],
    ):
        tied = [candidate for candidate in tied if prefer(candidate)] or tied
    if len(tied) > 1:
        options = " or ".join(f'delimiter = "{candidate.delimiter}"' for candidate in tied)
        raise SourceError(f"{name}: more than one separator fits the file. Set {options} in alir.toml.")
    return tied[0] if _is_table(name, tied[0]) else None


def _is_row_of(candidate: _Candidate, other: _Candidate) -> bool:
    """Under `id;amount`, the row `x;1,5` is no comma-separated header below a title."""
    line = candidate.rows[0].line
    return any(row.line == line and len(row.cells) == len(other.rows[0].cells) for row in other.rows[1:])


def _is_table(name: str, candidate: _Candidate) -> bool:
    """Under a line with no delimiter, lines that have one are a titled table, or text in a single column."""
    header, *body = candidate.rows
    if not candidate.titles or header.after_blank or any(row.has_values for row in body):
        return True
    if any(len(title.cells) > 1 for title in candidate.titles):
        return True
    prose = candidate.delimiter + " " in candidate.texts[header.line]
    worded = any(" " in title.cells[0] for title in candidate.titles)
    if body and not prose and (worded or len(header.cells) > 2):
        return True
    if len(candidate.titles) > 1 or prose or not body:
        return False
    raise SourceError(
        f"{name}, line {header.line}: this may be a header under a title, or a value of the single column "
        f'"{candidate.titles[0].cells[0][:80]}". Set header_row = {header.line}, or delimiter = "", in alir.toml.'
    )
