"""What a read does to the rows already loaded: which are taken back, and which vanished from their files."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from alir.core import sql
from alir.core.change import WEIGHT, Change, Column, Columns, Table, column_list, difference, identical, weighted
from alir.core.errors import SourceError
from alir.sources.files.ledger import Entry, among
from alir.sources.protocol import Reading
from alir.values.rows import json_table
from alir.values.schema import conform

FILE = Column("_alir_file", "BIGINT")
"""The id of the entry, or of the unended line, that a row is from."""
OWNER = Column("_alir_owner", "BIGINT")


class Rewrite(Struct, frozen=True):
    """A file that was read from its start again, or the files that replace others in a table."""

    name: str
    before: Sequence[int]
    after: Sequence[int]
    """The ids on the rows that it gave, and on those that it gives."""
    deletes: str | None
    """What to do about rows that vanished from it. None: ask."""
    archive: Entry
    """For those rows, if they are kept."""

    @property
    def owner(self) -> int:
        return self.after[0] if self.after else self.archive.id


@dataclass
class Revision:
    reading: Reading
    columns: Columns
    key: tuple[str, ...]
    stored: str
    """Every loaded version of a row, as `columns` and the hidden ones."""
    rows: Table
    """The rows just read, as `columns` and FILE."""
    withdrawn: list[int]
    """Ids whose rows go: unended lines that grew, and removed files."""
    rewrites: Sequence[Rewrite]
    archived: list[Rewrite] = field(default_factory=list)
    """Those from which rows vanished, and were kept."""

    @property
    def keyed(self) -> Columns:
        return tuple(column for column in self.columns if column.name in self.key)

    def _owned(self, relation: str, ids: dict[int, Sequence[int]]) -> str:
        owners = [{FILE.name: id_, OWNER.name: owner} for owner, owned in ids.items() for id_ in owned]
        table = json_table(owners, {FILE.name: FILE.type, OWNER.name: OWNER.type})
        held = among(FILE.name, (owner[FILE.name] for owner in owners))
        return f"(SELECT * FROM (SELECT * FROM {relation} WHERE {held}) JOIN {table} USING ({FILE.name}))"

    def before(self) -> str:
        """What the rewritten files gave before, with OWNER."""
        return self._owned(self.stored, {rewrite.owner: rewrite.before for rewrite in self.rewrites})

    def after(self, rows: str) -> str:
        return self._owned(rows, {rewrite.owner: rewrite.after for rewrite in self.rewrites})

    def others(self, rows: str) -> str:
        """The part of `rows` that is from other files than the rewritten ones."""
        ids = [id_ for rewrite in self.rewrites for id_ in rewrite.after]
        return f"(SELECT * FROM {rows} WHERE NOT {among(FILE.name, ids)})"

    def taken_back(self) -> str:
        return f"(SELECT * FROM {self.stored} WHERE {among(FILE.name, self.withdrawn)})"

    def kept(self) -> str | None:
        """The vanished rows that stay, under their new FILE. Raises SourceError where the user has to choose."""
        rewrites = [rewrite for rewrite in self.rewrites if rewrite.deletes != "apply"]
        if not rewrites:
            return None
        session, before = self.reading.session, self._owned(self.stored, {r.owner: r.before for r in rewrites})
        after = self.after(self.rows.sql)
        if self.key:
            same = identical((*self.keyed, OWNER), "b", "a")
            query = f"SELECT b.* EXCLUDE ({FILE.name}) FROM {before} b ANTI JOIN {after} a ON {same}"
        else:
            query = f"SELECT * FROM ({difference((*self.columns, OWNER), after, before)}) WHERE {WEIGHT} < 0"
        vanished = session.scratch(query)
        counts = dict(session.rows(f"SELECT {OWNER.name}, count(*) FROM {vanished.sql} GROUP BY 1"))
        self.archived = [rewrite for rewrite in rewrites if rewrite.owner in counts]
        for rewrite in self.archived:
            if rewrite.deletes is None:
                raise self._undecided(rewrite, vanished, counts[rewrite.owner])
        if not self.archived:
            return None
        pairs = [{OWNER.name: rewrite.owner, FILE.name: rewrite.archive.id} for rewrite in self.archived]
        archives = json_table(pairs, {OWNER.name: OWNER.type, FILE.name: FILE.type})
        return f"(SELECT * FROM {vanished.sql} JOIN {archives} USING ({OWNER.name}))"

    def _undecided(self, rewrite: Rewrite, vanished: Table, count: int) -> SourceError:
        shown = ", ".join(f"coalesce(CAST({sql.name(c.name)} AS VARCHAR), '')" for c in self.keyed or self.columns[:8])
        example = self.reading.session.value(
            f"SELECT min(concat_ws(', ', {shown})) FROM {vanished.sql} WHERE {OWNER.name} = {rewrite.owner}"
        )
        keep = 'deletes = "keep" if it is a rolling export or a rotated log'
        choices = keep if self.reading.settings.event_time else f'deletes = "apply" if it was edited, or {keep}'
        return SourceError(
            f"{rewrite.name} was rewritten, and no longer has {count:,} of the {'keys' if self.key else 'rows'} "
            f"that it gave before, such as ({example[:200]}).\n  Nothing was loaded from this source. "
            f"In alir.toml, set {choices}."
        )

    def change(self) -> Change:
        """For a source without a key. `rows` has the weight already."""
        if not self.withdrawn and not self.rewrites:
            return Change(self.rows.sql, self.rows.rows, 0)
        columns, kept = (*self.columns, FILE), self.kept()
        parts = [weighted(columns, self.others(self.rows.sql), 1), weighted(columns, self.taken_back(), -1)]
        if self.rewrites:
            after, before = self.after(self.rows.sql), self.before()
            if self.reading.settings.event_time:
                # An event log's rows never change, so those that vanished stay under the id that they have.
                changed = difference((*self.columns, OWNER), after, before)
                added = f"{column_list(self.columns)}, {OWNER.name} AS {FILE.name}, {WEIGHT}"
                parts.append(f"SELECT {added} FROM ({changed}) WHERE {WEIGHT} > 0")
            else:
                parts += [difference(columns, after, before), *([weighted(columns, kept, 1)] if kept else [])]
        return self.reading.session.change(sql.union(parts))


def leniently(table: str, has: Columns, wanted: Columns) -> str:
    """`table` as it will be under the `wanted` columns.

    What a new type does not take is emptied. That is only ever '' or the cut value of a row that is being undone.
    """
    return conform(table, has, wanted, lenient=True)
