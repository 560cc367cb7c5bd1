"""Database sources. One mechanism serves them all: a range of the copy is made equal to that range of the source."""

from alir.sources.database.source import DatabaseSource as open_source
from alir.sources.database.upkeep import drop_slot

__all__ = ["drop_slot", "open_source"]
