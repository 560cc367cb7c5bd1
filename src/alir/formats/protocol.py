"""What a format is, if its files are read whole: a module with `read(content: Content) -> Iterator[Piece]`.

`project/file_formats.py` lists the formats. Finding, unpacking and following files, and typing values, are not its job.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from alir.core.change import Columns
from alir.core.errors import SourceError
from alir.engine.session import Session
from alir.formats.footer import Total
from alir.formats.spool import Workspace
from alir.project.file_settings import FileSettings


class Content(Struct, frozen=True):
    """One file. Its bytes can be taken once, through `blocks` or `path`."""

    name: str
    blocks: Iterator[bytes]
    in_place: Path | None
    """Where the engine can read these very bytes."""
    settings: FileSettings
    session: Session
    space: Workspace
    warn: Callable[[str], None]
    careful: bool
    """The engine has failed on some file of this read."""
    sampling: bool
    """The first rows are enough."""

    def path(self) -> Path:
        if self.in_place:
            return self.in_place
        with (copy := self.space.path()).open("wb") as out:
            out.writelines(self.blocks)
        return copy


class Objects(Struct, frozen=True):
    """Rows as the texts of JSON objects."""

    numbers: Sequence[int]
    texts: Sequence[str]
    tagged: bool = True
    """False if a string may hold a number, as a text cell of a sheet does."""


class Names(Struct, frozen=True):
    """The columns of a file that has no rows."""

    names: tuple[str, ...]


class TypedRows(Struct, frozen=True):
    """Rows as a Parquet file that the engine reads exactly."""

    path: Path
    columns: Columns


Piece = Objects | Names | TypedRows | Total


def not_whole(name: str, what: str, reason: object) -> SourceError:
    return SourceError(
        f"{name} is not {what} ({str(reason).strip().partition(chr(10))[0][:200] or 'it ends early'}).\n"
        "  Nothing was loaded from this source. If it is still being written, run again; otherwise replace it."
    )
