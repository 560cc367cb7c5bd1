"""One attempt at a run's read: from an inventory of the files to what is committed."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from alir.core import sql
from alir.core.change import WEIGHT, Columns, Table, column_list, difference, identical, no_rows
from alir.core.errors import SourceError
from alir.project.load import REJECTED
from alir.sources.deletes import check_change
from alir.sources.files import summary
from alir.sources.files.gather import Gathering
from alir.sources.files.inventory import Finding, Inventory
from alir.sources.files.ledger import Entry, among, saving
from alir.sources.files.lines import header_moved
from alir.sources.files.listing import ChangedError
from alir.sources.files.parse import (
    Done,
    Job,
    declare_table,
    engine_setting,
    note_waiting,
    read_file,
    set_aside,
    type_gathered,
)
from alir.sources.files.position import deciding_settings
from alir.sources.files.prefix import Prefixes
from alir.sources.files.revision import FILE, Revision, Rewrite
from alir.sources.files.totals import check_totals
from alir.sources.files.versions import SUPERSEDED, TURN, Versions, every_version, in_turn
from alir.sources.protocol import Edit, Load, Reading
from alir.values.batch import PART
from alir.values.columns import ColumnForms
from alir.values.form import Form
from alir.values.rows import Typed
from alir.values.schema import find_column, fold
from alir.values.watermark import watermark_after

_LARGE = 16 * 2**20


@dataclass
class Loading:
    prefixes: Prefixes
    gathering: Gathering
    stored: dict[int, Entry]
    inventory: Inventory
    agreed: Sequence[Form] = ()
    """Forms to start from in place of the stored ones."""

    def __post_init__(self) -> None:
        self.reading, self.settings = self.gathering.reading, self.gathering.settings
        self.copy, self.position, table = self.reading.copy, self.gathering.position, self.gathering.files.table
        self._schema = table.columns if table else []
        # A table's columns are added in place. Any other change to them has its files read again.
        resettled = self.position.settings != deciding_settings(self.settings) or (
            self.position.table != self._schema[: len(self.position.table)] or bool(table and not self.position.table)
        )
        # While all that is loaded may have been a title or a cut line, it must leave no columns or types behind.
        begun = [entry for entry in self.stored.values() if entry.size]
        grown = [(f.file, f.entry) for f in self.inventory.findings if f.entry and f.grown and not resettled]
        self._tentative = {entry.id for entry in begun if entry.tentative}
        self._tentative |= {entry.id for file, entry in grown if header_moved(self.gathering, file, entry)}
        blank = len(begun) <= 1 and all(entry.id in self._tentative for entry in begun) and not self.inventory.gone
        restarts = blank and any(
            f.grown or not f.intact for f in self.inventory.findings if not begun or f.entry in begun
        )
        self.whole = self.copy is None or self.reading.full_refresh or resettled or restarts
        """Every file is read, and the copy replaced."""
        self._retyping = resettled and not (self.reading.full_refresh or blank or table)
        if self.whole:
            self.position.layouts.clear()
        self.dropping = self.settings.deletes == "apply" or self.reading.full_refresh
        self._again = self.whole or self.reading.reconcile
        self._replaced: list[Entry] = []
        """Files whose rows are kept, though a table's new files may hold them again, as after a compaction."""
        if table and not self.dropping:
            self._replaced = [entry for entry in self.inventory.gone if not entry.gone]
            if self.settings.event_time and (self._replaced or self._again):
                # An event keeps the id of its first file, so only all files together can be compared with the copy.
                self._replaced, self._again = self.inventory.gone, True

    def load(self) -> Load:
        jobs = {finding.file.name: job for finding in self.inventory.findings if (job := self._job(finding))}
        withdrawn = [id_ for entry in self.inventory.gone if self.dropping for id_ in entry.ids]
        withdrawn += [job.entry.tail for job in jobs.values() if job.entry.tail is not None]
        if jobs or self.whole or self._schema != self.position.table:
            declare_table(self.gathering)
        done = [self._read(job) for job in jobs.values()]
        forms = self._forms(withdrawn, jobs)
        direct = self.whole and not self.settings.key
        keep = self.reading.stage if direct else self.reading.session.scratch
        also = self._also()
        large = direct and sum(job.file.size for job in jobs.values()) > _LARGE
        # Keeping the exact order leaves row groups part full, and the next commit would rewrite the table to fill them.
        unordered = engine_setting(self.reading.session, "SESSION", "preserve_insertion_order", "false")
        with unordered if large else nullcontext():
            typed = type_gathered(self.gathering, forms, keep, also)
        done = note_waiting(self.gathering, typed, done)
        resumed = {job.entry.id for job in jobs.values() if job.prefix}
        check_totals(self.gathering, forms, typed, done, resumed)
        rejected = set_aside(forms, typed)
        entries = {f.entry.id: f.confirmed for f in self.inventory.findings if f.entry and f.file.name not in jobs}
        entries |= {each.entry.id: each.entry for each in done}
        entries |= {e.id: replace(e, gone=True) for e in self.inventory.gone if not self.dropping}
        self.entries = entries
        self._note_twins()
        if not forms.forms or self._is_title(forms):
            return self._without_columns()
        load = Load(forms.columns, {}, hidden=self._hidden(), rejected=rejected, key=self._key(forms.columns))
        if done or typed or withdrawn or self.whole or self._replaced:
            typed = typed or self._no_rows(forms.columns, keep)
            load = self._with_rows(load, typed, done, withdrawn)
            self._keep_forms(forms, done)
        elif self.copy:
            load = replace(load, watermark=watermark_after(self.reading, load.columns, None, restart=False))
        forms.announce()
        self.position.path, self.position.settings = self.settings.path, deciding_settings(self.settings)
        self.position.table, table = self._schema, self.gathering.files.table
        details = summary.details(self.reading, entries, self.position.layouts, done) | forms.details
        return replace(
            load,
            position=msgspec.to_builtins(self.position),
            edits=(*load.edits, *saving(self.reading, self.stored, entries)),
            reason=summary.reason(self.inventory, self.whole and self.copy is not None),
            details=details | ({"format": "delta", "version": table.version} if table else {}),
        )

    def _job(self, finding: Finding) -> Job | None:
        file, entry = finding.file, finding.entry
        # Rows take the new name of their file, unless they are events or lie under another entry.
        fixed = entry and entry.size and not self.whole and (self.settings.event_time or entry.overlapped)
        label = self.settings.file_column and (entry.label if entry and fixed else file.name)
        if entry and finding.intact:
            again = (self._again and (self.whole or not entry.overlapped)) or (entry.size and label != entry.label)
            if not again and not (finding.grown and entry.id in self._tentative):
                return Job(file, finding.confirmed, finding.prefix) if finding.grown else None
        return Job(file, Entry(entry.id if entry else self.position.new_id(), file.name, file.stamp, label=label))

    def _note_twins(self) -> None:
        contents = {twin.original: twin.content for twin in self.inventory.twins}
        for id_, entry in self.entries.items():
            if not entry.gone and entry.twin != contents.get(entry.name):
                self.entries[id_] = replace(entry, twin=contents.get(entry.name))
        for twin in self.inventory.twins:
            self.reading.warn(f"{twin.name} is left out, as a copy of the start of {twin.original}.")

    def _read(self, job: Job) -> Done:
        done = read_file(self.gathering, job)
        if self.reading.following:
            self.prefixes.remember(job.file, done.entry, done.hasher, grown=job.prefix is not None)
        # A file may grow while it is read, but must still start with what was read.
        if done.entry.size and self.gathering.files.changed(job.file) and not self.prefixes.match(job.file, done.entry):
            raise ChangedError(job.file.name)
        return done

    def _forms(self, withdrawn: Sequence[int], jobs: dict[str, Job]) -> ColumnForms:
        """Starting from the stored forms if any loaded row stays, and from nothing otherwise."""
        forms: list[Form] = []
        staying, going = None, list(withdrawn)
        if self.copy and self.whole:
            ids = [] if self.dropping else self._unrepeatable()
            staying = among(FILE.name, ids) if ids else None
        elif self.copy:
            reread = [f for f in self.inventory.findings if f.file.name in jobs and not jobs[f.file.name].prefix]
            going += [id_ for f in reread if f.entry and self._deletes(f) == "apply" for id_ in f.entry.ids]
            staying = f"NOT {among(FILE.name, going)}"
        if self.copy and staying:
            undone = self.position.unsettling and set(self.position.unsettling) <= set(going)
            forms = self.position.settled if undone and not self.whole else self.position.forms
            staying = f"(SELECT * FROM {every_version(self.reading, self.copy.columns)} WHERE {staying})"
        earlier = (self.position.settled or self.position.forms) if self._retyping else []
        return ColumnForms(self.reading, self.settings, self.agreed or forms, staying, self.gathering.place, earlier)

    def _unrepeatable(self) -> list[int]:
        """The ids of rows that reading every file might not give again."""
        rewritten = [f.entry for f in self.inventory.findings if f.entry and not f.repeatable]
        return [id_ for entry in (*self.inventory.gone, *rewritten) for id_ in entry.ids]

    def _deletes(self, finding: Finding) -> str | None:
        if finding.intact:
            return "apply" if finding.repeatable else "keep"
        # The rows of a file that was seen to be removed, or copied and truncated, stay whatever takes its name.
        entry = finding.entry
        return self.settings.deletes or ("keep" if entry and (entry.gone or entry.name != finding.file.name) else None)

    def _also(self) -> str:
        return f"{PART} AS {FILE.name}" + ("" if self.whole else f", 1 AS {WEIGHT}")

    def _no_rows(self, columns: Columns, keep: Callable[[str], Table]) -> Typed:
        return Typed(keep(f"SELECT *, {self._also()} FROM ({no_rows(columns)}), (SELECT 0::BIGINT {PART})"))

    def _hidden(self) -> Columns:
        return (FILE, TURN) if self.settings.key and not self.settings.event_time else (FILE,)

    def _key(self, columns: Columns) -> tuple[str, ...]:
        return tuple(dict.fromkeys(find_column(columns, name, "key").name for name in self.settings.key_names))

    def _is_title(self, forms: ColumnForms) -> bool:
        """All there is so far is one cell, and not the column that the settings ask for."""
        named = {*self.settings.key_names, self.settings.cursor, self.settings.event_time}
        lacking = any(fold(name) not in forms.forms for name in named if name)
        return (
            lacking
            and len(forms.forms) == 1 + bool(self.settings.file_column)
            and all(e.tentative or not e.size for e in self.entries.values())
        )

    def _without_columns(self) -> Load:
        if self.copy is None:
            return Load((), {}, reason="no file has shown its columns yet")
        if self.copy.rows:
            raise SourceError("no file has a header, so there is nothing to reload the copy from. Restore the files.")
        old = self.copy
        return Load(old.columns, old.position, self._hidden(), details=old.details, reason="no file has a header")

    def _keep_forms(self, forms: ColumnForms, done: Sequence[Done]) -> None:
        unsettled = forms.forms != forms.settled
        self.position.forms = list(forms.forms.values())
        self.position.settled = list(forms.settled.values()) if unsettled else []
        self.position.unsettling = [d.entry.tail for d in done if d.entry.tail is not None and unsettled]

    def _rewrites(self, done: Sequence[Done]) -> list[Rewrite]:
        findings, rewrites = {finding.file.name: finding for finding in self.inventory.findings}, []

        def archive(old: Entry, head: str) -> Entry:
            return replace(old, id=self.position.new_id(), head=head, tail=None, gone=True, overlapped=True)

        if self._replaced:
            joined = [each.entry for each in done if self.settings.event_time or not findings[each.entry.name].entry]
            before = [entry.id for entry in (*self._replaced, *joined) if entry.id in self.stored]
            after = [entry.id for entry in joined]
            rewrites.append(Rewrite(self.settings.path, before, after, "keep", archive(self._replaced[0], "")))
        for each in () if self._replaced and self.settings.event_time else done:
            old = (found := findings[each.job.file.name]).entry
            if old and old.size and not each.job.prefix and not (self.whole and found.repeatable):
                deletes = "apply" if self.reading.full_refresh else self._deletes(found)
                # Nothing can be a rename of a file that is still there.
                kept = archive(old, "" if old.digest == each.entry.digest else old.head)
                rewrites.append(Rewrite(each.entry.name, old.ids, each.entry.ids, deletes, kept))
        return rewrites

    def _with_rows(self, load: Load, typed: Typed, done: Sequence[Done], withdrawn: list[int]) -> Load:
        rewrites = self._rewrites(done)
        stored = every_version(self.reading, load.columns) if self.stored else ""
        revision = Revision(self.reading, load.columns, load.key, stored, typed.rows, withdrawn, rewrites)
        cursor = self.settings.cursor and find_column(load.columns, self.settings.cursor, "cursor").name
        versions = Versions(revision, cursor)
        order = [id_ for each in done for id_ in each.entry.ids]
        read = typed.rows.rows + (load.rejected.rows if load.rejected else 0)
        # A table's new files may hold the rows of those that went.
        is_compacted = bool(self.gathering.files.table and self.inventory.gone)
        again = [each.entry for each in done if is_compacted or (each.entry.id in self.stored and not each.job.prefix)]
        load = replace(load, read=read, reread=among(FILE.name, [id_ for entry in again for id_ in entry.ids]))
        if self.whole:
            load = self._replacing(load, revision, versions, order)
        else:
            load = self._changing(load, revision, versions, order)
        events = self.settings.event_time and not self.whole
        for entry in () if events else self._replaced:
            del self.entries[entry.id]
        for rewrite in revision.archived:
            self.entries[rewrite.archive.id] = rewrite.archive
        for rewrite in (rewrites if self._replaced else revision.archived) if events else ():
            self.entries |= {id_: replace(self.entries[id_], rolled=True) for id_ in rewrite.after}
        added = load.whole.sql if load.whole else typed.rows.sql
        return replace(load, watermark=watermark_after(self.reading, load.columns, added, restart=self.whole))

    def _numbered(self, rows: Table, columns: Columns, order: Sequence[int]) -> Table:
        numbered = in_turn(self.reading, rows, columns, order, self.position.next_turn)
        self.position.next_turn += numbered.rows
        return numbered

    def _changing(self, load: Load, revision: Revision, versions: Versions, order: Sequence[int]) -> Load:
        assert self.copy
        if load.key:
            change, edits = versions.change(self._numbered(revision.rows, load.columns, order))
        else:
            change, edits = revision.change(), []
        check_change(self.reading, change, load.key)
        corrected = [rewrite.name for rewrite in revision.rewrites if rewrite.deletes != "keep"]
        if corrected and self.copy.rejected and self.settings.on_error == "quarantine":
            edits.append(_forgetting(self.reading, corrected, load.rejected))
        return replace(load, change=change, edits=tuple(edits), blanks=True)

    def _replacing(self, load: Load, revision: Revision, versions: Versions, order: Sequence[int]) -> Load:
        rows = revision.rows
        if self.reading.full_refresh:
            self._check_nothing_is_lost(revision)
        elif self.stored:
            staying = set() if self.dropping else set(self.inventory.gone) - set(self._replaced)
            gone = among(FILE.name, [id_ for entry in staying for id_ in entry.ids])
            listed = column_list((*load.columns, FILE))
            carried = [f"{revision.stored} WHERE {gone} ORDER BY {TURN.name}", *filter(None, [revision.kept()])]
            inserts = (f"INSERT INTO {rows.sql} SELECT {listed} FROM {relation}" for relation in carried)
            rows = Table(rows.sql, rows.rows + sum(map(self.reading.session.execute, inserts)))
        edits = [Edit(self.reading.side_table(SUPERSEDED))]
        if load.key:
            rows, more = versions.whole(self._numbered(rows, load.columns, order))
            edits += more
        return replace(load, whole=rows, edits=tuple(edits))

    def _check_nothing_is_lost(self, revision: Revision) -> None:
        if self.reading.allow_deletes or not (ids := self._unrepeatable()):
            return
        at_risk = f"(SELECT * FROM {revision.stored} WHERE {among(FILE.name, ids)})"
        if revision.key:
            lost = f"{at_risk} o ANTI JOIN {revision.rows.sql} n ON {identical(revision.keyed, 'o', 'n')}"
        else:
            safe = [
                id_ for f in self.inventory.findings if f.entry and f.repeatable for id_ in self.entries[f.entry.id].ids
            ]
            fresh = f"(SELECT * FROM {revision.rows.sql} WHERE NOT {among(FILE.name, safe)})"
            lost = f"({difference(revision.columns, fresh, at_risk)}) WHERE {WEIGHT} < 0"
        if count := self.reading.session.count(lost):
            raise SourceError(
                f"a full refresh would drop {count:,} rows that came from files that were since removed or rewritten."
                "\n  Nothing was changed. To drop them, run again with --allow-deletes."
            )


def _forgetting(reading: Reading, files: Sequence[str], rejected: Table | None) -> Edit:
    """Remove the rejected rows that corrected files no longer have."""
    theirs = f"regexp_replace(place, ', (line|row) [0-9]+$', '') IN ({', '.join(map(sql.text, files))})"
    still = f" AND (place, raw) NOT IN (SELECT (place, raw) FROM {rejected.sql})" if rejected else ""
    table = sql.public(reading.name + REJECTED)
    return Edit(table, change=reading.session.change(f"SELECT *, -1 AS {WEIGHT} FROM {table} WHERE {theirs}{still}"))
