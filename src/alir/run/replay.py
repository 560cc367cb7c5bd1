"""Trying a commit again.

DuckDB has no savepoints. When a step fails, or a test holds a table, all is rolled back and replayed with that step
changed or left out. A replay starts with the models that have not been seen to work, so the others are not repeated
for each failure.
"""

from msgspec import Struct, field

from alir.core.errors import RefusedError, ValueRefusedError
from alir.core.results import TestRun
from alir.run.attempts import Attempt
from alir.run.planning import Planned


class Replay(Exception):
    pass


class Failure(Struct, frozen=True):
    next: Attempt
    message: str
    is_about_rows: bool


class Lessons(Struct):
    """What the earlier tries have shown."""

    failures: dict[str, Failure] = field(default_factory=dict)
    held: dict[str, list[str]] = field(default_factory=dict)
    """The tests that hold each source or model."""
    objections: dict[str, TestRun] = field(default_factory=dict)
    """What tests said of rows that were then rolled back."""
    proven: set[str] | None = None
    """The models and tests that have worked. None in the first try."""
    may_drop: bool = True
    """False once dropping old rows has failed."""


def failure_of(planned: Planned, tried: Attempt, error: Exception) -> Failure:
    is_about_rows = isinstance(error, ValueRefusedError)
    if isinstance(error, RefusedError):
        return Failure(Attempt.FAILED, f"{planned.label}: {error}\n  It keeps its last good rows.", False)
    # The query as written would lack the rows that `retain` has dropped.
    last = Attempt.REBUILD if planned.retained else Attempt.AS_WRITTEN
    if tried < last:
        # Stages would refuse the same value again, so only the query as written can tell whose fault that is.
        return Failure(last if is_about_rows else Attempt(tried + 1), str(error).splitlines()[0], is_about_rows)
    from alir.planner.locate import locate

    message = (
        f"{planned.label}: {locate(planned.model, str(error), has_line=False)}\n"
        "  It keeps its last good rows. Fix the query or the rows, and run again."
    )
    return Failure(Attempt.FAILED, message, is_about_rows)
