"""What a caller asks of one run."""

from collections.abc import Callable
from datetime import datetime

from msgspec import Struct


class RunOptions(Struct, frozen=True):
    names: tuple[str, ...] = ()
    """Selectors, as `project.selection` reads them. Empty: everything."""
    full_refresh: bool = False
    """Start the named sources and models, or all, from nothing."""
    reconcile: bool = False
    allow_deletes: bool = False
    dry_run: bool = False
    wait: float = 60.0
    following: bool = False
    """A cycle of `--follow`: one that finds nothing leaves no trace in the history."""
    resting: frozenset[str] = frozenset()
    """Sources not to read, and models not to publish, while they back off after a failure."""
    progress: Callable[[str, int], None] | None = None
    """Told the name of each source or model as work on it starts, and then the rows read so far."""
    exclude: tuple[str, ...] = ()
    now: datetime | None = None
    """The run's clock, if not the machine's. Without a zone, it is in the project's."""
    ignore_tests: bool = False
    """Commit even what a test rejects."""
    publish: bool = True
    take_over: bool = False
    """Let a copied warehouse have the targets and replication slots of its original."""
