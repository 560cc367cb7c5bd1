"""A project that is not written yet."""

import json
import os
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import Struct

from alir.core.change import Columns


class Draft(Struct, frozen=True):
    files: dict[str, str]
    notes: list[str] = msgspec.field(default_factory=list)
    """What the user has to do or know before the first run."""


@dataclass
class Proposal:
    """One table of `alir.toml`."""

    name: str
    columns: Columns = ()
    rows: int | None = None
    cursor: str | None = None
    lines: list[str] = field(default_factory=list)

    def comment(self, text: str) -> None:
        visible = "".join(character if character.isprintable() else " " for character in text)
        self.lines += textwrap.wrap(visible, 100, initial_indent="# ", subsequent_indent="# ", break_long_words=False)

    def set(self, setting: str, value: str | list[str], why: str = "") -> None:
        self.comment(why)
        self.lines.append(f"{setting} = {json.dumps(value, ensure_ascii=False)}")


def left_out(name: str) -> str:
    return f"{name} is left out, because alir published it."


def seen_from(root: Path, path: Path) -> str:
    """Relative if the data lies in or beside the project, so that the two can move together."""
    return Path(os.path.relpath(path, root)).as_posix() if path.is_relative_to(root.parent) else path.as_posix()
