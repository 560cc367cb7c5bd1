"""What a replication log tells a source: which rows to look at again."""

from dataclasses import dataclass

from alir.sources.database.position import LogPosition
from alir.sources.database.ranges import Range


@dataclass(frozen=True)
class Logged:
    position: LogPosition | None
    """None if there is no slot, and this run may not make one."""
    range: Range | None
    """None if the log cannot say, so that the whole table must be compared."""
    reason: str
    behind: bool = False
    """The slot has yet to be advanced to `position`."""
