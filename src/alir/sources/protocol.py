"""What a source is. It reads, and describes a commit; it never writes to the warehouse itself.

So a failing source leaves nothing behind, and a commit can be replayed without reading again.
"""

from collections.abc import Callable
from typing import Any, Protocol

from msgspec import Struct, field

from alir.core import sql
from alir.core.change import RESERVED, Change, Columns, Table
from alir.core.results import SourcePlan
from alir.engine.records import SourceRecord
from alir.engine.session import Session
from alir.engine.warehouse import Warehouse
from alir.project.load import Project
from alir.project.source_settings import SourceSettings

DELETED = "deleted"
"""The side table in which change events leave a digest of each key that they deleted."""


class Reading(Struct, frozen=True):
    """What one source is given for one run."""

    name: str
    project: Project
    warehouse: Warehouse
    copy: SourceRecord | None
    """The last commit; None before the first. Set under `full_refresh` too, to see what would be lost."""
    now: float
    """Epoch seconds."""
    warn: Callable[[str], None]
    progress: Callable[[int], None]
    """Takes the number of rows read so far. Any thread may call it."""
    shared: dict[str, Any] = field(default_factory=dict)
    """One dictionary for all sources of the run, such as for a snapshot that several tables share.

    Values with a `close` method are closed once every source has been read.
    """
    reconcile: bool = False
    full_refresh: bool = False
    allow_deletes: bool = False
    dry_run: bool = False
    """The load will not be committed, so leave nothing behind at the source either."""
    following: bool = False
    wait: float = 60.0
    offered: set[str] = field(default_factory=set)
    """The folded names of the columns that the source turned out to have, also the excluded ones."""
    stand_ins: dict[str, str] = field(default_factory=dict)
    """Scratch tables to take for side tables, by purpose."""

    @property
    def session(self) -> Session:
        return self.warehouse.session

    @property
    def settings(self) -> SourceSettings:
        return self.project.sources[self.name]

    def stage(self, query: str) -> Table:
        """Rows for `Load.whole`. They stream to disk, and more may be inserted into the table."""
        hidden = any(column.name.startswith(RESERVED) for column in self.session.columns(query))
        return self.warehouse.stage(self.name, query, private=hidden or self.settings.event_time is not None)

    def side_table(self, purpose: str) -> str:
        """The name for a table of the source's own, which `Load.edits` create and change."""
        return self.stand_ins.get(purpose) or sql.private(f"source:{self.name}:{purpose}")

    def has_side_table(self, purpose: str) -> bool:
        return self.warehouse.exists("_alir", f"source:{self.name}:{purpose}")


class Edit(Struct, frozen=True):
    """What to do to a table other than the copy. With neither `whole` nor `change`, it is dropped."""

    table: str
    whole: str | None = None
    """A relation that replaces it."""
    change: Change | None = None
    key: tuple[str, ...] = ()

    @property
    def relation(self) -> str | None:
        return self.change.sql if self.change else self.whole


class Concealed(Struct, frozen=True):
    """Stored values have to go, because their columns are newly under `exclude` or `hash`."""

    copy: SourceRecord
    """The copy without them, in a scratch table. The load is a change to this."""
    mask: Callable[[str], str]
    """Gives a query for any other relation with the copy's columns, without those values."""


class Load(Struct, frozen=True):
    """What to commit for one source."""

    columns: Columns
    """The copy's columns from now on. Existing ones are cast, and new ones added, before `change` applies.

    Empty while the source has never shown any: no copy is made, and its models wait.
    """
    position: dict[str, Any]
    """JSON, handed back in `Reading.copy.position`."""
    hidden: Columns = ()
    """Further stored columns, named `_alir_...`, that users and models do not see."""
    whole: Table | None = None
    """From `Reading.stage`: all of `columns` and `hidden`, replacing the copy. Models are rebuilt."""
    change: Change | None = None
    """Otherwise: a scratch table of `columns`, `hidden` and the weight. For an event log, only inserts."""
    key: tuple[str, ...] = ()
    """Columns that are unique in the copy, if any. Updates are counted by them."""
    rejected: Table | None = None
    """Text columns `place`, `raw` and `reason`, to add to `<source>__rejected` unless already there."""
    reread: str = "false"
    """A condition on the rows of `change` that an earlier read may have given too."""
    edits: tuple[Edit, ...] = ()
    """Made in order, in the commit, before the copy changes."""
    blanks: bool = False
    """A stored value that its column's new type does not take becomes NULL."""
    read: int = 0
    watermark: str | int | float | None = None
    reason: str | None = None
    """One phrase on what was done or, when nothing was, why."""
    details: dict[str, Any] = field(default_factory=dict)
    """JSON for `alir status`, such as a detected dialect or `reconciled_at` (ISO 8601)."""
    more: bool = False
    """Under `following`: rows are already waiting, so the next cycle should start at once."""
    concealed: Concealed | None = None


class Comparison(Struct, frozen=True):
    """A copy against its source."""

    columns: Columns
    difference: Change | None = None
    """+1 for rows that the copy lacks and -1 for rows that it should not have."""
    pending: int = 0
    note: str | None = None


class Source(Protocol):
    """Making one is free: connections and imports wait for first use. Under `--follow` it spans cycles."""

    def read(self, reading: Reading) -> Load:
        """Raises SourceError."""

    def committed(self, load: Load) -> None:
        """The load is durable, so the source may forget it."""

    def compare(self, reading: Reading) -> Comparison:
        """For `alir verify`. The warehouse is read-only, and `reading.copy` is set."""

    def columns(self, reading: Reading) -> Columns:
        """For `alir explain` before a first load: a cheap guess, from a sample if need be."""

    def explain(self, copy: SourceRecord | None) -> SourcePlan: ...

    def probe(self, copy: SourceRecord) -> dict[str, Any]:
        """Live figures to add to `alir status`, such as retained log bytes. Most kinds have none."""

    def close(self) -> None: ...
