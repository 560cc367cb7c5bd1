"""What each table is, and how it has changed, while a commit is being written."""

from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from alir.core import sql
from alir.core.change import ARRIVAL, Change, Columns
from alir.engine import backlog
from alir.engine.records import ModelRecord, SourceRecord
from alir.engine.warehouse import Warehouse, home
from alir.project.definition import HISTORY, REJECTED
from alir.publish import outbox
from alir.rules.findings import Feed

NO_CHANGE = Change("", 0, 0)


class Version(Struct, frozen=True):
    """A table that models read, before and after this commit."""

    feed: Feed
    before: int | None
    after: int
    replaced: bool = False
    """Its change is not known."""
    columns: Columns = ()
    """Those of its change."""


def source_versions(
    name: str, old: SourceRecord | None, new: SourceRecord, change: Change | None
) -> dict[str, Version]:
    """`change` is None if the copy was replaced."""
    before = old.version if old else None
    watermarks = (old.event_watermark if old else None, new.event_watermark)
    feed = Feed(new.table, new.rows, change if change and change.rows else None, watermarks)
    columns = (*new.columns, *(column for column in new.hidden if column.name == ARRIVAL))
    rejected = Feed(sql.public(name + REJECTED), new.rejected)
    return {
        name: Version(feed, before, new.version, change is None and before != new.version, columns),
        name + REJECTED: Version(rejected, before, new.version, before != new.version),
    }


def model_version(name: str, old: ModelRecord | None, new: ModelRecord, change: Change | None) -> Version:
    """`change` is None if it is not known."""
    before = old.version if old else None
    feed = Feed(home(name, new.shown.store_as), new.rows, change if change and change.rows else None)
    return Version(feed, before, new.version, change is None and before != new.version, new.columns)


def stored_versions(warehouse: Warehouse) -> dict[str, Version]:
    versions: dict[str, Version] = {}
    for name, copy in warehouse.sources.items():
        versions |= source_versions(name, copy, copy, None)
    for name, model in warehouse.models.items():
        versions[name] = model_version(name, model, model, None)
    for name, history in warehouse.histories.items():
        feed = Feed(sql.public(name + HISTORY), history.rows)
        versions[name + HISTORY] = Version(feed, history.version, history.version, False, history.columns)
    return versions


class Changes:
    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse, self.versions = warehouse, stored_versions(warehouse)
        self._stored = warehouse.records(backlog.KIND, backlog.Backlog)
        self._kept = dict(self._stored)
        self._missed: dict[tuple[str, int], Feed | None] = {}

    def moved(self, table: str) -> bool:
        version = self.versions.get(table)
        return version is not None and (version.replaced or version.feed.change is not None)

    def feeds(self, tables: Iterable[str], consumed: Mapping[str, int]) -> tuple[dict[str, Feed], str | None]:
        """Each table with its change since the version `consumed`, and why one of these is not known, if so."""
        feeds, gap = {}, None
        for table in tables:
            version = self.versions[table]
            feed = None if version.replaced or gap else self._since(table, version, consumed.get(table))
            if feed is None and gap is None:
                gap = f'"{table}" was loaded or built anew' if version.replaced else f'it missed a change to "{table}"'
            feeds[table] = feed or version.feed
        return feeds, gap

    def _since(self, table: str, version: Version, had: int | None) -> Feed | None:
        kept, feed = self._kept.get(table), version.feed
        if had == version.before:
            return feed
        if had is None or kept is None or (kept.until, kept.columns) != (version.before, version.columns):
            return None
        if (table, had) not in self._missed:
            change = backlog.since(self.warehouse.session, table, kept, had, feed.change)
            watermarks = (kept.watermarks.get(had), feed.watermarks[1])
            missed = replace(feed, change=change if change and change.rows else None, watermarks=watermarks)
            self._missed[table, had] = missed if change else None
        return self._missed[table, had]

    def adopt_outboxes(self) -> None:
        """The first release kept a target's changes in a table of its own."""
        for name, record in self.warehouse.records(outbox.KIND, outbox.PublishRecord).items():
            if record.waiting and record.earlier and self.warehouse.exists("_alir", f"outbox:{name}"):
                self._kept[name] = backlog.adopt(
                    self.warehouse, name, record.earlier[0][1], record.version, record.waiting
                )
        self.warehouse.drop_private("outbox:")

    def rename(self, old: str, new: str) -> None:
        if kept := self._kept.pop(old, None):
            backlog.rename(self.warehouse, old, new, kept)
            self._kept[new] = kept

    def keep(self, readers: Iterable[ModelRecord], targets: Mapping[str, Collection[int]]) -> None:
        """Keep each change that a reader has not taken, and drop those that all have. `targets` are their versions."""
        held = {table: set(versions) for table, versions in targets.items()}
        for reader in readers:
            for table, had in reader.consumed.items():
                held.setdefault(table, set()).add(had)
        kept: dict[str, backlog.Backlog | None] = dict.fromkeys(self._stored)
        for table in held.keys() | self._kept.keys():
            version, old = self.versions.get(table), self._kept.get(table)
            if version is None or version.replaced or version.before is None:
                kept[table] = old and backlog.discard(self.warehouse, table)
            elif version.before != version.after:
                feed = version.feed
                step = backlog.Step(
                    version.before, version.after, feed.change, version.columns, feed.rows, feed.watermarks[0]
                )
                kept[table] = backlog.extend(self.warehouse, table, old, step, held.get(table, ()))
            elif old:
                kept[table] = backlog.trim(self.warehouse, table, old, held.get(table, ()))
        self.warehouse.save(backlog.KIND, {name: new for name, new in kept.items() if new != self._stored.get(name)})
