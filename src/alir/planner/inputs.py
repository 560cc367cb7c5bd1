"""The tables that a model may read."""

from msgspec import Struct

from alir.core.change import Columns


class Input(Struct, frozen=True):
    """A table that a model may read, as the planner sees it."""

    name: str
    columns: Columns
    event_time: str | None = None
