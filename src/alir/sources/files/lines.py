"""Reading a CSV or JSON Lines file from where the last read ended."""

import itertools
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from alir.core.errors import SourceError
from alir.formats import footer, records
from alir.formats.csv_batches import may_span_lines, needs_care, suits_bulk
from alir.formats.decoding import Decoder
from alir.formats.header import MOST_TITLE_ROWS, Row, filled_rows
from alir.formats.layout import QUOTE_ADVICE, Layout, detect, merges_rows
from alir.formats.records import line_start
from alir.sources.files.gather import CopyNeededError, Gathering, Origin
from alir.sources.files.ledger import Entry
from alir.sources.files.storage import BLOCK, File
from alir.values.batch import MOST_RECORD
from alir.values.rows import UnlocatedError

_FEW_LINES = 10
_LAST_ROWS = 12


@dataclass
class LineReader:
    """One read of one file."""

    gathering: Gathering
    file: File
    entry: Entry
    large: bool
    """Enough to be worth the engine's own reader."""
    path: Path | None
    """Where the engine can read these very bytes."""

    def read(self, blocks: Iterator[bytes], *, after_cr: bool) -> tuple[Entry, int | None]:
        """The entry but for sizes and digests, and how many bytes are beyond its offset: None if there are no rows."""
        self._settings, self._origin = self.gathering.settings, Origin(self.file, self.entry, self.entry.id)
        self._decoder = Decoder(self.file.name, self.entry.encoding, stated=self._settings.encoding is not None)
        self._texts: Iterator[str] = map(self._decoder.decode, blocks)
        self._line, layouts = self.entry.lines + 1, self.gathering.position.layouts
        self._layout = None if self.entry.layout is None else layouts[self.entry.layout]
        text, fresh = next(self._texts, "").removeprefix("\n" * after_cr), self.entry.size == 0
        if fresh:
            text = text.removeprefix("\ufeff")
            text = self._after_header(text) if self.entry.format == "csv" else text
            while not text.strip() and (more := next(self._texts, None)) is not None:
                self._check_size(text := text + more)
            if self._layout and not (self.large and "\n" in text):
                self.gathering.add(self._origin, self._layout)
            if not text.strip():
                return self.entry, None
        self._last: deque[tuple[int, int, str]] = deque(maxlen=_LAST_ROWS)
        quick = self.large and not self.gathering.careful and not self._settings.footer_rows
        rest = (
            self._bulk(text, self._layout)
            if quick and self._layout and suits_bulk(self._layout)
            else self._careful(text)
        )
        entry = replace(self.entry, lines=self._line - 1, encoding=self._decoder.encoding, tail=None, waiting=None)
        if self._layout:
            if self._settings.footer_rows is None:
                self._check_footer(rest, self._layout, fresh)
            tentative = fresh and self._is_tentative(self._layout, text, rest)
            entry = replace(entry, layout=self.gathering.number(self._layout), tentative=tentative)
        return self._unended(entry, rest), self._decoder.size(rest) + len(self._decoder.held)

    def _after_header(self, text: str) -> str:
        while not (layout := detect(self.file.name, text, self._settings, self.gathering.position.layouts)):
            if (more := next(self._texts, None)) is None:
                self.entry = replace(self.entry, waiting="line 1: the header is not complete" if text.strip() else None)
                return ""
            self._check_size(text := text + more)
        self._layout = layout
        self._line = layout.header_row + 1 + records.count_lines(layout.header)
        return text[line_start(text, self._line) :]

    def _is_tentative(self, layout: Layout, text: str, rest: str) -> bool:
        """No row has ended yet, or the few lines of a single column may be the titles above a table."""
        if self._line > layout.header_row + _FEW_LINES:
            return False
        if not text.removesuffix(rest).strip(layout.delimiter + " \r\n"):
            return True
        return not layout.delimiter and (" " in layout.header or re.match(r"\s*.*[,;\t|]", text) is not None)

    def _bulk(self, text: str, layout: Layout) -> str:
        """Hands the ended records to the engine, and returns the rest."""
        in_place, last = self.path if layout.header_row == 1 else None, deque[tuple[int, str]](maxlen=2)
        with (copy := self.gathering.space.path()).open("wb") as out:
            while True:
                ended = text[: text.rfind("\n") + 1]
                try:
                    data = ended.encode()
                except UnicodeEncodeError:
                    raise UnlocatedError from None
                if may_span_lines(data, layout):
                    ended = ended.removesuffix(self._split(ended).rest)
                    data = ended.encode()
                text = text[len(ended) :]
                if needs_care(ended, layout) or len(text) > BLOCK:
                    raise UnlocatedError
                if ended.lstrip(f"{layout.delimiter}{layout.quote} \t\r\n"):
                    last.append((self._line, ended))
                self._line += records.count_lines(ended)
                if not in_place:
                    out.write(data)
                if (more := next(self._texts, None)) is None:
                    break
                text += more
        if "\r" in text and self._settings.key:
            raise UnlocatedError  # The order of a file's rows is known only within one batch.
        if in_place and (text or self._decoder.held or self._decoder.encoding not in (None, "utf-8")):
            raise CopyNeededError
        for line, ended in last:
            self._remember(records.split(ended, line, layout.dialect))
        self.gathering.add_whole(self._origin, layout, in_place or copy, in_place=bool(in_place))
        return self._careful(text)

    def _careful(self, text: str) -> str:
        """Spools the ended records, and returns the rest."""
        while True:
            more = next(self._texts, None)
            # The other half of a CRLF may be in the next block.
            carried = "\r" if more is not None and text.endswith("\r") else ""
            found = self._split(text.removesuffix(carried))
            if self._settings.footer_rows and self._layout:
                found = self._before_footer(text.removesuffix(carried), found, self._layout)
            if found.records:
                self._check_size(max(found.records, key=len))
                undecodable = self._decoder.undecodable
                self.gathering.add(self._origin, self._layout, found.lines[:-1], found.records, undecodable=undecodable)
            self._remember(found)
            self._line = found.lines[-1]
            self._check_size(found.rest)
            if more is None:
                return found.rest
            text = found.rest + carried + more

    def _split(self, text: str) -> records.Split:
        found = records.split(text, self._line, self._layout.dialect if self._layout else records.LINES)
        if not isinstance(found.lines, range):
            for record, (line, after) in zip(found.records, itertools.pairwise(found.lines), strict=True):
                if after > line + 1:
                    self._check_quote(record, line)
        return found

    def _check_quote(self, record: str, line: int) -> None:
        if self._settings.quote is None and self._layout and merges_rows(record, self._layout):
            raise SourceError(
                f"{self.file.name}, line {line}: a quote opens a field that takes in the next lines, and they look "
                f"like rows.\n  Nothing was loaded from this source. {QUOTE_ADVICE}; or if it is one field, "
                "set quote = '\"' in alir.toml."
            )

    def _before_footer(self, text: str, found: records.Split, layout: Layout) -> records.Split:
        blank = layout.delimiter + " \t\x1a"
        kept, rows = len(found.records), (self._settings.footer_rows or 0) - bool(found.rest.strip(blank))
        while rows and kept:
            kept -= 1
            rows -= bool(found.records[kept].strip(blank))
        rest = text[line_start(text, found.lines[kept] - self._line + 1) :]
        return records.Split(found.records[:kept], found.lines[: kept + 1], rest)

    def _check_size(self, record: str) -> None:
        if len(record) > MOST_RECORD:
            advice = f" Look for a quote that is never closed. {QUOTE_ADVICE}." if self._layout else ""
            raise SourceError(
                f"{self.file.name}, from line {self._line}: a record is longer than {MOST_RECORD:,} characters, "
                f"which is the limit.\n  Nothing was loaded from this source.{advice}"
            )

    def _remember(self, found: records.Split) -> None:
        """Keep the last records that are not blank, with their lines."""
        blank = f"{self._layout.delimiter}{self._layout.quote} \t\x1a" if self._layout else None
        places = (place for place in reversed(range(len(found.records))) if found.records[place].strip(blank))
        for place in reversed(list(itertools.islice(places, _LAST_ROWS))):
            self._last.append((found.lines[place], found.lines[place + 1], found.records[place]))

    def _last_rows(self, layout: Layout, count: int) -> list[Row]:
        lines, cells, after = [], list[Sequence[str]](), None
        for line, end, record in list(self._last)[-count:]:
            gap = after is not None and line > after
            lines += [line] * (1 + gap)
            cells += [*[()] * gap, records.fields(record, layout.dialect) or ()]
            after = end
        return filled_rows(lines, cells)

    def _check_footer(self, rest: str, layout: Layout, fresh: bool) -> None:
        if rest:
            self._remember(records.split(rest + "\n", self._line, layout.dialect))
        if any(footer.ends_table(row, layout.names) for row in self._last_rows(layout, 1)):
            return
        rows = self._last_rows(layout, _LAST_ROWS)
        last = footer.find_footer(rows, whole=fresh and len(layout.names) > 1)
        # The start of an ordinary row can look like a note. As a partial record, it waits anyway.
        if last and not (rest and len(last) == 1 and len(last[0].filled) == 1):
            raise footer.footer_error(self.file.name, last, self._settings)
        totals = footer.possible_totals(rows, layout.names, whole=fresh)
        self.gathering.totals += [(self._origin, total) for total in totals]

    def _unended(self, entry: Entry, rest: str) -> Entry:
        layout = self._layout
        if (layout and self._settings.footer_rows) or not (rest.strip(" \t\x1a") or self._decoder.held):
            return entry
        if self._decoder.held:
            why = "it ends in the middle of a character, or encoding needs to be set"
        elif self._split(rest + "\n").rest:
            self._check_quote(rest, self._line)
            why = 'it has a quote that is not closed (quote = "" would make that ordinary text)'
        elif self._settings.event_time:
            why = "it has no line end, and an event cannot be taken back"
        else:
            origin = Origin(self.file, entry, self.gathering.position.new_id())
            self.gathering.add(
                origin, layout, [self._line], [rest], undecodable=self._decoder.undecodable, unended=True
            )
            return replace(entry, tail=origin.part)
        return replace(entry, waiting=f"line {self._line}: {why}")


def header_moved(gathering: Gathering, file: File, entry: Entry) -> bool:
    """Whether a short file has grown a table below what was taken for one, as below the details of a station."""
    settings, layout = gathering.settings, None if entry.layout is None else gathering.position.layouts[entry.layout]
    if not (layout and layout.delimiter and settings.header_row is None and entry.lines < MOST_TITLE_ROWS):
        return False
    with gathering.files.content(file) as stream:
        text = Decoder(file.name, entry.encoding, stated=True).decode(stream.read(BLOCK // 16))
    found = detect(file.name, text.removeprefix("\ufeff"), replace(settings, delimiter=layout.delimiter), [])
    return found is not None and found.header_row > layout.header_row
