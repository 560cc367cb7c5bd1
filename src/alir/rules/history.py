"""Row history: a table fed by another's change. A key that changed closes its open version and starts the next."""

from collections.abc import Sequence

from msgspec import Struct

from alir.core import sql
from alir.core.change import WEIGHT, Change, Column, Columns, column_list, identical, within
from alir.engine.session import Engine

VALID_FROM = "_valid_from"
VALID_TO = "_valid_to"

_AT = "_alir_at"
_INSTANT = "INTERVAL 1 MICROSECOND"


class Versions(Struct, frozen=True):
    """A history table, and how versions are told apart."""

    table: str
    columns: Columns
    """All of them, the two ends last."""
    key: Columns
    tracked: Columns
    cursor: str | None
    clock: str
    """SQL for the run's time, in the type of the ends."""

    @property
    def key_names(self) -> list[str]:
        return [column.name for column in self.key]


def latest(engine: Engine, versions: Versions, keys: str | None) -> str:
    """A scratch table with the last version of each key in the scratch relation `keys`, or of all."""
    rows = versions.table
    if keys:
        near = engine.bounds(keys, versions.key) if engine.is_large(rows) else {}
        same = sql.same(versions.key_names, "t", "k")
        rows = f"(SELECT t.* FROM (SELECT * FROM {rows} WHERE {within(near)}) t SEMI JOIN {keys} k ON {same})"
    last = f"row_number() OVER (PARTITION BY {column_list(versions.key)} ORDER BY {VALID_FROM} DESC) = 1"
    return engine.scratch(f"SELECT * FROM {rows} QUALIFY {last}").sql


def advance(engine: Engine, versions: Versions, rows: str, last: str, may_close: str = "TRUE") -> Change:
    """Bring the keys of `rows` and of `last` up to date. `rows` holds those of them that exist, as they are now.

    A version that `rows` lacks stays open unless it meets `may_close`, a condition on `o`.
    """
    values, clock = versions.columns[:-2], versions.clock
    same_key = sql.same(versions.key_names, "n", "o")
    cursor = f"CAST({sql.names([versions.cursor], 'n')} AS {versions.columns[-1].type})" if versions.cursor else clock
    # No version is empty, and none starts before the last one of its key has ended.
    earliest = f"coalesce(o.{VALID_TO}, o.{VALID_FROM} + {_INSTANT})"
    start = (
        f"CASE WHEN isfinite({cursor}) AND coalesce({cursor} >= {earliest}, true) THEN {cursor} "
        f"ELSE greatest({clock}, {earliest}) END"
    )
    is_same = f"o.{VALID_FROM} IS NOT NULL AND o.{VALID_TO} IS NULL AND {identical(versions.tracked, 'n', 'o')}"
    started = engine.scratch(
        f"SELECT {column_list(values, 'n')}, {start} AS {_AT} FROM {rows} n LEFT JOIN {last} o ON {same_key} "
        f"WHERE NOT ({is_same})"
    ).sql
    still_open = f"(SELECT * FROM {last} WHERE {VALID_TO} IS NULL)"
    closed = sql.union(
        [
            f"SELECT o.*, n.{_AT} FROM {still_open} o JOIN {started} n ON {same_key}",
            f"SELECT o.*, greatest({clock}, {earliest}) FROM {still_open} o ANTI JOIN {rows} n ON {same_key} "
            f"WHERE {may_close}",
        ]
    )
    listed = column_list(values)
    query = sql.union(
        [
            f"SELECT {listed}, {VALID_FROM}, {VALID_TO}, -1 AS {WEIGHT} FROM ({closed})",
            f"SELECT {listed}, {VALID_FROM}, {_AT}, 1 FROM ({closed})",
            f"SELECT {listed}, {_AT}, NULL, 1 FROM {started}",
        ]
    )
    return engine.update(versions.table, query, versions.columns, [*versions.key_names, VALID_FROM])


def repeated(key: Sequence[Column], *weighted_rows: str) -> str:
    """A relation of the keys whose weights add up to more than one."""
    listed = column_list(key)
    return f"(SELECT {listed} FROM ({sql.union(weighted_rows)}) GROUP BY {listed} HAVING sum({WEIGHT}) > 1)"
