"""The one mechanism: the change that makes a range of the copy equal to that range of the source."""

from dataclasses import dataclass

from alir.change import WEIGHT, Change, Table, column_list, difference, grouping, identical
from alir.sources.database.duplicates import arrival_order, one_per_key
from alir.sources.database.extract import Extract
from alir.sources.database.ranges import WHOLE, Range, value_range
from alir.sources.keyed import rows_with_keys
from alir.sources.schema import conform
from alir.sources.watermark import rank


@dataclass(frozen=True)
class Mirrored:
    change: Change
    rows: Table
    """The source's rows in the range."""
    range: Range


def mirror(extract: Extract, range_: Range) -> Mirrored:
    session = extract.session
    new = extract.fetch(range_.conditions, range_.holds if range_.filtered else "TRUE")
    columns = extract.typist.columns
    old = _counterparts(extract, range_, new)
    if extract.key and not range_.closed and old.rows and not extract.settings.event_time:
        moved = _with_moved(extract, new, old)
        if extract.typist.columns != columns:  # A row that was looked up has widened a column.
            return mirror(extract, range_)
        new = moved
    if (single := one_per_key(extract, new)) is not None:
        new = session.scratch(single)
    query = _by_key(extract, new, old) if extract.key or not old.rows else _as_multisets(extract, new, old)
    change = session.change(f"SELECT * FROM ({query}) ORDER BY {arrival_order(extract)}", deletes=old.rows > 0)
    return Mirrored(change, new, range_)


def _counterparts(extract: Extract, range_: Range, new: Table) -> Table:
    """The stored rows that are in the range, or that have the key of a fetched row, wherever they lie."""
    session, reading, key = extract.session, extract.reading, extract.key
    if range_ is WHOLE:
        return Table(extract.stored, session.count(extract.stored))
    old = session.scratch(range_.of(extract.stored))
    if not key or not new.rows:
        return old
    strays = session.scratch(
        f"SELECT {column_list(key)} FROM {new.sql} n ANTI JOIN {old.sql} o ON {identical(key, 'n', 'o')}"
    )
    if not strays.rows:
        return old
    found = rows_with_keys(reading, extract.stored, strays.sql, extract.typist.columns, [c.name for c in key])
    return Table(old.sql, old.rows + session.execute(f"INSERT INTO {old.sql} {found}"))


def _with_moved(extract: Extract, new: Table, old: Table) -> Table:
    """`new` with what the source has for keys that left the range: their cursor may only have moved back.

    Where keys can repeat, that goes too for a key whose fetched rows are all older than the stored one.
    """
    session, key, cursor = extract.session, extract.key, extract.cursor
    current = identical(key, "n", "o")
    if cursor and not extract.key_is_unique:
        current += f" AND {rank(cursor, 'n')} >= {rank(cursor, 'o')}"
    doubtful = session.scratch(f"SELECT {column_list(key, 'o')} FROM {old.sql} o ANTI JOIN {new.sql} n ON {current}")
    if not doubtful.rows:
        return new
    columns, keys = extract.present, value_range(extract, doubtful.sql, key)
    found = extract.fetch(keys.conditions, keys.holds)
    if extract.present != columns:
        return new
    dropped = session.execute(f"DELETE FROM {new.sql} n USING {doubtful.sql} k WHERE {identical(key, 'n', 'k')}")
    return Table(new.sql, new.rows - dropped + session.execute(f"INSERT INTO {new.sql} FROM {found.sql}"))


def _by_key(extract: Extract, new: Table, old: Table) -> str:
    columns, key = extract.typist.columns, extract.key
    added = f"SELECT n.*, 1 AS {WEIGHT} FROM {conform(new.sql, extract.present, columns)} n"
    if not old.rows:
        return added
    if extract.settings.event_time:
        return f"{added} ANTI JOIN {old.sql} o ON {identical(key, 'n', 'o')}"
    same = identical(extract.present, "n", "o")
    removed = f"SELECT o.*, -1 FROM {old.sql} o ANTI JOIN {new.sql} n ON {same}"
    if unfit := extract.unfit:
        # A row that was edited into a quarantined one has not been deleted: its last good version stays.
        by_key = identical(key, "n", "o")
        removed += f" ANTI JOIN (FROM {unfit} o ANTI JOIN {new.sql} n ON {by_key}) n ON {by_key}"
    return f"{added} ANTI JOIN {old.sql} o ON {same} UNION ALL {removed}"


def _as_multisets(extract: Extract, new: Table, old: Table) -> str:
    """Rows are compared on the columns that the source still has, so old rows keep the values of dropped ones."""
    columns, present = extract.typist.columns, extract.present
    change = f"({difference(present, new.sql, old.sql)})"
    if extract.settings.event_time:
        change = f"(SELECT * FROM {change} WHERE {WEIGHT} > 0)"
    if columns == present:
        return f"SELECT * FROM {change}"
    change = extract.session.scratch(f"SELECT * FROM {change}").sql
    gone = f"{change} WHERE {WEIGHT} < 0"
    counted = f"(SELECT {column_list(present)}, count(*) AS _alir_n FROM {gone} GROUP BY {grouping(present)})"
    removed = (
        f"SELECT o.*, -1 FROM {old.sql} o JOIN {counted} n ON {identical(present, 'n', 'o')} QUALIFY row_number() "
        f"OVER (PARTITION BY {', '.join(c.identity('o') for c in present)}) <= _alir_n"
    )
    return f"SELECT * FROM {conform(change, present, columns, WEIGHT)} WHERE {WEIGHT} > 0 UNION ALL ({removed})"


def retaining(extract: Extract, change: Change, unless: str = "FALSE") -> tuple[Change, int]:
    """`change` without its deletes, bar those of rows that meet `unless`; and how many were left out.

    Without a key an edit looks like a delete and an insert. If the deletes are only put off, the inserts
    beside them wait too, or an edited row would count twice.
    """
    if not change.deletes:
        return change, 0
    stays = f"({unless}) IS NOT TRUE"
    if extract.key:
        stays += f" AND sum({WEIGHT}) OVER (PARTITION BY {grouping(extract.key)}) < 0"
    elif extract.settings.deletes == "keep" or not extract.session.count(
        f"{change.sql} WHERE {stays} AND {WEIGHT} < 0"
    ):
        stays += f" AND {WEIGHT} < 0"
    rest = extract.session.change(
        f"SELECT * EXCLUDE (_alir_stays) FROM (SELECT *, {stays} AS _alir_stays FROM {change.sql}) "
        f"WHERE NOT _alir_stays ORDER BY {arrival_order(extract)}"
    )
    return rest, change.deletes - rest.deletes
