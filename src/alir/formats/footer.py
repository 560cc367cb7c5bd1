"""Totals and notes below a table, which must not load as rows."""

import re
from collections.abc import Sequence

from msgspec import Struct

from alir.core.errors import SourceError
from alir.formats.header import Row, is_value
from alir.project.file_settings import FileSettings

_TOTAL = re.compile(r"(?i)(?:grand |sub ?-?)?(?:totals?|sum|jumlah)(?: total| keseluruhan| semua| rows| records)? ?:?")
_TOTAL_WORD = re.compile(
    r"(?i)total|totaal|gesamt|jumlah|toplam|итого|всего|[合总總]计|[合総]計|합계|\b(?:sum(?:me|a|ma)?|overall|^all)\b"
)
_OTHER_FIGURE = re.compile(r"(?i)(?:average|avg|mean|median|rata(?:an)?|count|m(?:in|ax)(?:imum)?|st\.? ?d(?:ev)?)s?\b")
SUMMARY = f"{_TOTAL_WORD.pattern}|^{_OTHER_FIGURE.pattern}"
"""For the engine: the label of a row that may be worked out from others."""


class Total(Struct, frozen=True):
    """A last row that is a total if its figures are the sums of their columns. Only the typed rows can tell."""

    footer: Sequence[Row]
    figures: dict[str, str]
    """By column."""
    worded: bool
    """Its label has a word such as "total"."""
    gapped: bool
    """It has an empty cell where the rows above it have none."""

    def adds_up(self, rows: int, sums: dict[str, float], *, among: bool) -> bool:
        """`among`: the row itself is one of the `rows` that gave the sums."""
        slack = 1e-3 if self.worded else 1e-9
        found = [
            any(
                figure and abs(abs(sums.get(name, 0)) - figure * (1 + among)) <= slack * figure
                for figure in _sizes(cell)
            )
            for name, cell in self.figures.items()
        ]
        if self.worded and (self.gapped or rows - among > 2):
            return any(found)
        labelled = len(self.footer[0].filled) > len(found)
        return all(found) and rows - among > (2 if labelled and not self.worded else 1)


def _sizes(cell: str) -> list[float]:
    """Without its sign, under either decimal mark."""
    texts = (re.sub(f"[^0-9{mark}]", "", cell).strip(mark).replace(mark, ".") for mark in ".,")
    return [float(text) for text in texts if text and text.count(".") < 2]


def footer_error(name: str, footer: Sequence[Row], settings: FileSettings) -> SourceError:
    shown = "this" if settings.concealed else f'"{" ".join(footer[0].filled)[:80]}"'
    return SourceError(
        f"{name}, line {footer[0].line}: {shown} looks like a footer and not like data.\n"
        f"  Nothing was loaded from this source. Set footer_rows = {len(footer)} in alir.toml to leave it out, "
        "or footer_rows = 0 to load it."
    )


def ends_table(row: Row, names: Sequence[str]) -> bool:
    """A full row with figures and no word of a footer. If it is the last, the rows above it need no look."""
    is_full = len(row.cells) == len(row.filled) == len(names) > 1
    is_worded = any(map(_TOTAL_WORD.search, row.cells)) or _TOTAL.fullmatch(row.cells[0])
    return is_full and not (is_worded or _OTHER_FIGURE.match(row.cells[0])) and row.has_values


def find_footer(rows: Sequence[Row], *, whole: bool) -> Sequence[Row]:
    """Those of the last data rows that are a total or a note. `whole`: the file was read from its start."""
    for start in range(max(len(rows) - 5, 1 if whole else 0), len(rows)):
        above, first = rows[:start], rows[start]
        begins = _is_total(first, above) or (whole and _is_note(first, above))
        if begins and all(_is_total(row, above) or len(row.filled) == 1 for row in rows[start:]):
            return rows[start:]
    return ()


def possible_totals(rows: Sequence[Row], names: Sequence[str], *, whole: bool = True) -> list[Total]:
    """Last rows with figures and at most a label, which has a word for total, or with a gap that other rows lack.

    In a file that grows, a label that recurs is taken for data: each check reads all of the file's rows.
    """
    found = []
    for start in range(len(rows) - 1, max(len(rows) - 5, -1), -1):
        above, row = rows[:start], rows[start]
        figures = {name: cell for name, cell in zip(names, row.cells, strict=False) if is_value(cell)}
        labels = [cell for cell in row.filled if not is_value(cell) and cell.strip("-")]
        worded = any(_TOTAL_WORD.search(c) and (whole or not any(c in r.cells for r in above)) for c in labels)
        gaps = (p for p in range(len(names) if above or worded else 1) if not row.at(p) and all(r.at(p) for r in above))
        gap = next(gaps, len(names))
        if figures and (worded or (len(labels) < 2 and gap < row.reach)):
            found.append(Total(rows[start:], figures, worded, gap < len(names)))
        elif figures and len(row.filled) == len(names) and not _OTHER_FIGURE.match(row.filled[0]):
            break
    return found


def _is_total(row: Row, above: Sequence[Row]) -> bool:
    label, *figures = row.filled
    if not _TOTAL.fullmatch(label) or not figures or not all(map(is_value, figures)):
        return False
    return not any(label in earlier.cells for earlier in above)


def _is_note(row: Row, above: Sequence[Row]) -> bool:
    if row.reach != 1 or is_value(row.cells[0]) or not all(len(earlier.filled) > 1 for earlier in above):
        return False
    if row.cells[0] == "```":  # The end of a table that was copied from Markdown.
        return True
    if row.after_blank and not any(earlier.after_blank for earlier in above):
        return True
    words = len(row.cells[0].split())
    coded = all(is_value(earlier.cells[0]) or " " not in earlier.cells[0] for earlier in above)
    return words > 1 and coded and (words > 2 or all(re.search("[0-9]", earlier.cells[0]) for earlier in above))
