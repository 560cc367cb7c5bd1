"""Aligned text, and numbers as people read them."""

import unicodedata
from collections.abc import Sequence

import click

from alir.cli.console import printable


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if abs(seconds) >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s" if abs(seconds) >= 10 else f"{seconds:.2f} s"


def columns(rows: Sequence[Sequence[str]], right: Sequence[bool] = ()) -> list[str]:
    """Cells are ready to print, and may be styled. A column that is empty throughout is left out."""
    sizes = [[_width(cell) for cell in row] for row in rows]
    widths = [max(column) for column in zip(*sizes, strict=True)]
    lines = []
    for row, row_sizes in zip(rows, sizes, strict=True):
        cells = []
        for i, cell in enumerate(row):
            if widths[i]:
                padding = " " * (widths[i] - row_sizes[i])
                cells.append(padding + cell if i < len(right) and right[i] else cell + padding)
        lines.append("  ".join(cells).rstrip())
    return lines


def table(header: Sequence[str], rows: Sequence[Sequence[str]], right: Sequence[bool] = ()) -> list[str]:
    """Cells are users' text."""
    titles = [click.style(one_line(title), bold=True) for title in header]
    return columns([titles, *([one_line(cell) for cell in row] for row in rows)], right)


def _width(cell: str) -> int:
    cell = click.unstyle(cell) if "\x1b" in cell else cell
    if cell.isascii():
        return len(cell)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in cell if not unicodedata.combining(c))
