"""What the commit asks for one model, and what comes of it."""

from enum import IntEnum

from msgspec import Struct

from alir.core.change import Change
from alir.core.plan import Plan
from alir.core.results import ModelRun
from alir.engine.records import Shape


class Attempt(IntEnum):
    """Each failure moves a model down. Only an error from the user's own SQL fails it."""

    UPDATE = 0
    REBUILD = 1
    AS_WRITTEN = 2
    FAILED = 3


class Orders(Struct, frozen=True):
    attempt: Attempt = Attempt.UPDATE
    forced: str | None = None
    """A reason to rebuild."""
    doubted: bool = False
    """Its stored rows may have been damaged, so their difference from new ones says nothing about its readers."""
    moves_clock: bool = True
    horizons: dict[str, str] | None = None
    """If set, its inputs' changes are the rows that `retain` drops, up to this time for each source."""


class Outcome(Struct, frozen=True):
    result: ModelRun
    rows: int
    change: Change | None
    """None if it is not known."""
    built: Plan | None = None
    """The plan to store, if the stored one no longer holds."""
    staged: bool = True
    shape: Shape | None = None
