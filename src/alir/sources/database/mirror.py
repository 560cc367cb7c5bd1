"""The one mechanism: the change that makes a range of the copy equal to that range of the source."""

from msgspec import Struct

from alir.core import sql
from alir.core.change import WEIGHT, Change, Table, column_list, difference, grouping, identical, within
from alir.sources.database.duplicates import arrival_order, one_per_key
from alir.sources.database.extract import Extract
from alir.sources.database.ranges import WHOLE, Range, value_range
from alir.sources.deletes import check_deleted, check_nothing_lost
from alir.sources.keyed import rows_with_keys
from alir.values.schema import conform
from alir.values.watermark import rank

_FEW = 1000


class Mirrored(Struct, frozen=True):
    change: Change
    rows: Table
    """The source's rows in the range, and perhaps others that were looked up."""
    range: Range


def load_whole(extract: Extract, *, retains: bool) -> Table:
    """A first load, or a fresh one. `retains`: the copy may hold rows that the source no longer has."""
    reading = extract.reading
    rows = extract.everything(reading.stage)
    if (single := one_per_key(extract, rows)) is not None:
        rows = reading.stage(single)
    if reading.copy and not reading.allow_deletes:
        if retains:
            check_nothing_lost(reading, rows, extract.present, [column.name for column in extract.key])
        check_deleted(reading, reading.copy.rows - rows.rows)
    return rows


def mirror(extract: Extract, range_: Range) -> Mirrored:
    session = extract.session
    new = fetched = extract.fetch(range_.conditions, range_.holds if range_.filtered else "TRUE")
    columns = extract.forms.columns
    looks_up = not (range_.closed or extract.settings.event_time)
    if range_ is WHOLE:
        old = Table(extract.stored, session.count(extract.stored))
    else:
        old = session.scratch(range_.of(extract.stored))
    if extract.key_is_unique and min(new.rows, old.rows) > new.rows // 4 + _FEW:
        new, old = _unequal(extract, new, old.sql)
    if extract.key and range_ is not WHOLE and new.rows:
        old = _with_strays(extract, new, old, loosely=looks_up)
    if extract.key and looks_up and old.rows:
        new = _with_moved(extract, new, old, range_)
        if extract.forms.columns != columns:  # A row that was looked up has widened a column.
            return mirror(extract, range_)
    if (single := one_per_key(extract, new)) is not None:
        new = session.scratch(single)
    query = _by_key(extract, new, old) if extract.key or not old.rows else _as_multisets(extract, new, old)
    change = session.change(f"SELECT * FROM ({query}) ORDER BY {arrival_order(extract)}", deletes=old.rows > 0)
    return Mirrored(change, fetched, range_)


def _unequal(extract: Extract, new: Table, stored: str) -> tuple[Table, Table]:
    """Fetched and stored rows that have no equal on the other side, by one join on a unique key.

    Most of a long range is unchanged, and the later steps then have only the rest to look at.
    """
    session, present, columns = extract.session, extract.present, extract.forms.columns
    sides = {"n": present, "o": columns}
    listed = (f"{side}.{sql.name(c.name)} AS {side}{i}" for side, has in sides.items() for i, c in enumerate(has))
    marked = [f"(SELECT *, true AS _alir_{side} FROM {rows}) {side}" for side, rows in (("n", new.sql), ("o", stored))]
    pairs = session.scratch(
        f"SELECT {', '.join(listed)}, _alir_n, _alir_o FROM {' FULL JOIN '.join(marked)} "
        f"ON {identical(extract.key, 'n', 'o')} "
        f"WHERE (_alir_n AND _alir_o AND {identical(present, 'n', 'o')}) IS NOT TRUE"
    )
    fetched, kept = (
        session.scratch(
            f"SELECT {', '.join(f'{side}{i} AS {sql.name(c.name)}' for i, c in enumerate(has))} "
            f"FROM {pairs.sql} WHERE _alir_{side}"
        )
        for side, has in sides.items()
    )
    return fetched, kept


def _with_strays(extract: Extract, new: Table, old: Table, *, loosely: bool) -> Table:
    """`old` with the stored rows outside the range that have the key of a fetched row.

    `loosely`: also those whose key may be an earlier spelling of it, such as in another case.
    """
    session, key = extract.session, extract.key
    strays = session.scratch(
        f"SELECT {column_list(key)} FROM {new.sql} n ANTI JOIN {old.sql} o ON {identical(key, 'n', 'o')}"
    )
    if not strays.rows:
        return old
    names = [column.name for column in key]
    found = rows_with_keys(extract.reading, extract.stored, strays.sql, extract.forms.columns, names)
    if loosely and extract.spellings:
        near = within(session.bounds(strays.sql, [column for column in key if column.name not in extract.spellings]))
        pairs = zip(extract.folded_key("t"), extract.folded_key("k"), strict=True)
        found = (
            f"SELECT t.* FROM (SELECT * FROM {extract.stored} WHERE {near}) t SEMI JOIN {strays.sql} k "
            f"ON {sql.all_of(f'{stored} IS NOT DISTINCT FROM {fetched}' for stored, fetched in pairs)} "
            f"ANTI JOIN {old.sql} o ON {identical(key, 't', 'o')}"
        )
    return Table(old.sql, old.rows + session.append(old.sql, found))


def _with_moved(extract: Extract, new: Table, old: Table, range_: Range) -> Table:
    """`new` with what the source has for keys that left the range: their cursor may only have moved back.

    Where keys can repeat, that goes too for a key whose fetched rows are all older than the stored one. And a
    fetched row may be no new version of a stored one, but a second row, if the source does not enforce the key.
    """
    session, key, cursor = extract.session, extract.key, extract.cursor
    current = identical(key, "n", "o")
    if cursor and not extract.key_is_unique:
        current += f" AND {rank(cursor, 'n')} >= {rank(cursor, 'o')}"
    keys = [f"SELECT {column_list(key, 'o')} FROM {old.sql} o ANTI JOIN {new.sql} n ON {current}"]
    if extract.settings.key is None and not extract.key_is_unique:
        shared = "TRUE" if extract.key_is_unenforced else " OR ".join(f"{sql.name(c.name)} IS NULL" for c in key)
        keys.append(f"SELECT {column_list(key)} FROM {old.sql} WHERE ({shared}) AND ({range_.holds}) IS NOT TRUE")
    doubtful = session.scratch(sql.union(keys))
    if not doubtful.rows:
        return new
    columns, wanted = extract.present, value_range(extract, doubtful.sql, key)
    found = extract.fetch(wanted.conditions, wanted.holds)
    if extract.present != columns:
        return new
    others = f"SELECT n.* FROM {new.sql} n ANTI JOIN {doubtful.sql} k ON {identical(key, 'n', 'k')}"
    return session.scratch(f"{others} UNION ALL SELECT * FROM {found.sql}")


def _by_key(extract: Extract, new: Table, old: Table) -> str:
    columns, key = extract.forms.columns, extract.key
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
    columns, present = extract.forms.columns, extract.present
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
        stays += f" AND sum({WEIGHT}) OVER (PARTITION BY {', '.join(extract.folded_key())}) < 0"
    elif extract.settings.deletes == "keep" or not extract.session.count(
        f"{change.sql} WHERE {stays} AND {WEIGHT} < 0"
    ):
        stays += f" AND {WEIGHT} < 0"
    rest = extract.session.change(
        f"SELECT * EXCLUDE (_alir_stays) FROM (SELECT *, {stays} AS _alir_stays FROM {change.sql}) "
        f"WHERE NOT _alir_stays ORDER BY {arrival_order(extract)}"
    )
    return rest, change.deletes - rest.deletes
