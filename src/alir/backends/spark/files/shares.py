"""Splitting new files between executors, and joining what they read into one load.

Each share is read as if the other new files were not there yet. That is the same as one read of all, as long as no
file has a bearing on another and all shares choose the same types. Otherwise they are read again, in one task.
"""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from alir.backends.spark.files.task import Outcome, Task, keep, reading_for
from alir.core import sql
from alir.core.change import Change, Table
from alir.sources.files import summary
from alir.sources.files.ledger import Entry, saving
from alir.sources.files.position import Position, stored_position
from alir.sources.files.share import Share
from alir.sources.files.storage import File
from alir.sources.protocol import Load, Reading
from alir.values.form import Form
from alir.values.schema import decimal_shape, find_column, fold, widen
from alir.values.watermark import watermark_after

SHARE_BYTES = 32 << 20
_MOST_SHARES = 2000
_IDS_PER_FILE = 3


def split(new: Sequence[File], next_id: int) -> list[Share]:
    wanted = max(SHARE_BYTES, sum(file.size for file in new) // _MOST_SHARES)
    groups: list[list[str]] = []
    size = wanted
    for file in new:
        if size >= wanted:
            groups.append([])
            size = 0
        groups[-1].append(file.name)
        size += file.size
    shares = []
    for names in groups:
        shares.append(Share(frozenset(names), range(next_id, next_id := next_id + _IDS_PER_FILE * len(names))))
    return shares


def load_of(outcome: Outcome) -> Load:
    assert isinstance(outcome.result, Load)
    return outcome.result


def position_of(outcome: Outcome) -> Position:
    return stored_position(load_of(outcome).position)


def is_separate(task: Task, outcome: Outcome, stored: dict[int, Entry]) -> bool:
    """Whether the share only added the rows of its own files."""
    load = outcome.result
    if not (task.share and isinstance(load, Load) and load.columns) or (load.change and load.change.deletes):
        return False
    position = position_of(outcome)
    return (
        (load.whole is None) == bool(task.given["copy"])
        and not position.unsettling
        and not position.twins
        and position.next_id <= task.share.ids.stop
        and all(_as_read(outcome.entries.get(id_)) == _as_read(entry) for id_, entry in stored.items())
    )


def _as_read(entry: Entry | None) -> Entry | None:
    return entry and replace(entry, stamp=None, gone=False)


def widest_forms(outcomes: Sequence[Outcome]) -> tuple[Form, ...]:
    """For each column, the form that the others' values are likeliest to fit."""
    chosen: dict[str, Form] = {}
    for form in (form for outcome in outcomes for form in position_of(outcome).forms):
        old = chosen.setdefault(fold(form.name), form)
        best = form if _is_wider(form, old) else old
        if best.family == form.family == old.family:
            best = replace(best, dressed=form.dressed or old.dressed, quoted=form.quoted or old.quoted)
        chosen[fold(form.name)] = replace(best, name=old.name)
    return tuple(chosen.values())


def _is_wider(form: Form, other: Form) -> bool:
    if form.untyped or other.untyped or "text" in (form.family, other.family):
        return not form.untyped and (other.untyped or form.family == "text")
    mine, theirs = decimal_shape(form.type), decimal_shape(other.type)
    return mine[::-1] > theirs[::-1] if mine and theirs else widen(other.type, form.type) == form.type != other.type


def joined(task: Task, outcomes: Sequence[Outcome], stored: dict[int, Entry]) -> Outcome:
    """`task` is the one for all the files. The outcomes are separate, and have the same forms."""
    loads, whole = list(map(load_of, outcomes)), Outcome()
    whole.warnings += [warning for outcome in outcomes for warning in outcome.warnings]
    position, entries = position_of(outcomes[0]), {}
    for outcome in outcomes:
        own = position_of(outcome)
        position.next_id = own.next_id
        position.layouts += [layout for layout in own.layouts if layout not in position.layouts]
        for id_, entry in outcome.entries.items():
            place = None if entry.layout is None else position.layouts.index(own.layouts[entry.layout])
            entries[id_] = replace(entry, layout=place)

    def together(part: str) -> Table | None:
        found = [o.rows[table.sql] for o in outcomes if (table := getattr(load_of(o), part))]
        if not found:
            return None
        whole.rows[part] = (found[0][0], [file for _, files in found for file in files])
        return Table(part, sum(file.rows for file in whole.rows[part][1]))

    with reading_for(task, whole) as reading:
        edits = saving(reading, stored, entries)
        for relation in filter(None, (edit.relation for edit in edits)):
            keep(task, reading, whole, relation, task.scratch)
        added, details = together("change"), summary.details(reading, entries, position.layouts, ())
        whole.result = replace(
            loads[0],
            position=msgspec.to_builtins(position),
            whole=together("whole"),
            change=Change(added.sql, added.rows, 0) if added else None,
            rejected=together("rejected"),
            edits=tuple(edits),
            read=sum(load.read for load in loads),
            watermark=_greatest(reading, loads),
            reason=f"{len(entries) - len(stored):,} new files",
            details=loads[0].details | details | ({"format": "delta"} if position.table else {}),
        )
    return whole


def _greatest(reading: Reading, loads: Sequence[Load]) -> str | int | float | None:
    watermarks = [str(load.watermark) for load in loads if load.watermark is not None]
    if not (watermarks and reading.settings.cursor):
        return None
    cursor = find_column(loads[0].columns, reading.settings.cursor, "cursor")
    rows = sql.union(f"SELECT {sql.typed(each, cursor.type)} AS {sql.name(cursor.name)}" for each in set(watermarks))
    return watermark_after(reading, loads[0].columns, f"({rows})", restart=True)
