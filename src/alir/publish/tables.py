"""Catching up a table in another database: its rows and its version change in one transaction."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from msgspec import Struct

from alir.core import sql
from alir.core.change import WEIGHT, Column, Columns
from alir.core.errors import AlirError
from alir.core.results import Publication
from alir.publish.delivery import Delivery
from alir.publish.encoding import Encoding, choose

VERSIONS = "_alir_published"
"""In the target, beside the published tables: the version that each holds."""

MARK = "made_by_alir"
"""A constraint that is always true. It goes when the table goes, so a later table of that name is not ours."""


class Held(Struct, frozen=True):
    """What the target holds under the table's name."""

    ours: bool
    token: str | None = None
    columns: Columns = ()
    has_rows: bool = False


class PublishedTable(Protocol):
    """One table, over an open connection."""

    table: str
    quoted: str
    most_columns: int

    def encoding(self, column: Column) -> Encoding: ...

    def look(self) -> Held | None: ...

    def transaction(self) -> AbstractContextManager[object]: ...

    def execute(self, statement: str) -> int:
        """Returns how many rows the statement changed."""

    def clear(self, *, to_alter: bool) -> int:
        """Delete every row, and return how many there were. `to_alter`: the columns are about to change."""

    def index(self, encodings: Sequence[Encoding]) -> None:
        """Let `delete` find a row without reading the table."""

    def insert(self, relation: str, encodings: Sequence[Encoding]) -> None: ...

    def delete(self, relation: str, encodings: Sequence[Encoding]) -> int:
        """Delete one copy for each row of `relation`. Returns how many were found."""

    def stamp(self, token: str) -> None: ...


class Comparing(Struct, frozen=True):
    """A published table and a temporary one, over one connection."""

    published: PublishedTable
    expected: PublishedTable
    rows: Callable[[str], list[tuple[Any, ...]]]
    plain: str = "{}"
    """Turns a column into a value that can be grouped, and that is equal only if it is the same."""


def definitions(encodings: Sequence[Encoding]) -> list[str]:
    return [f"{sql.name(encoding.name)} {encoding.type}" for encoding in encodings]


def send_to_table(delivery: Delivery, target: PublishedTable) -> Publication:
    if len(delivery.model.columns) > target.most_columns:
        raise AlirError(
            f"the model has {len(delivery.model.columns):,} columns, and a table there can have "
            f"{target.most_columns:,}. Select fewer, or publish to a .parquet file."
        )
    # Looking first takes no write lock, so a run with nothing to send does not disturb the application.
    if _is_current(delivery, _look(target)):
        return Publication(reason="up to date")
    with target.transaction():
        held = _look(target)
        if _is_current(delivery, held):
            return Publication(reason="up to date")
        if held and held.token:
            delivery.check_replaced(held.token)
        sent = _send_change(delivery, target, held) if held else None
        sent = sent or _send_all(delivery, target, held)
        target.stamp(delivery.record.token)
    return sent


def _look(target: PublishedTable) -> Held | None:
    held = target.look()
    if held and not held.ours:
        raise AlirError(
            f'it has a table "{target.table}" that alir did not create, which is left as it is. '
            'Choose another name, with publish = { url = "...", table = "..." }.'
        )
    return held


def _is_current(delivery: Delivery, held: Held | None) -> bool:
    return held is not None and (held.token, held.has_rows) == (delivery.record.token, delivery.model.rows > 0)


def _columns(encodings: Sequence[Encoding]) -> Columns:
    return tuple(Column(encoding.name, encoding.type) for encoding in encodings)


def _send_change(delivery: Delivery, target: PublishedTable, held: Held) -> Publication | None:
    """None if the change is not enough to make the table right."""
    change = delivery.since(held.token or "")
    if change is None:
        return None
    usual = map(target.encoding, delivery.model.columns)
    in_use = [e.otherwise if e.otherwise and Column(e.name, e.type) not in held.columns else e for e in usual]
    encodings = choose(delivery.session, change.sql, in_use)
    if _columns(encodings) != held.columns:
        return None
    gone = f"(SELECT * FROM {change.sql} WHERE {WEIGHT} < 0)"
    emptied = not held.has_rows and delivery.model.rows - change.inserts + change.deletes > 0
    if emptied or (change.deletes and target.delete(gone, encodings) != change.deletes):
        delivery.warn("the published table was edited by something else, so all its rows are written again.")
        return None
    if change.inserts:
        target.insert(f"(SELECT * FROM {change.sql} WHERE {WEIGHT} > 0)", encodings)
    return Publication(action="incremental", inserted=change.inserts, deleted=change.deletes)


def _send_all(delivery: Delivery, target: PublishedTable, held: Held | None) -> Publication:
    relation = delivery.rows()
    encodings = choose(delivery.session, relation, [target.encoding(c) for c in delivery.model.columns])
    deleted = target.clear(to_alter=_columns(encodings) != held.columns) if held else 0
    # Where it can, the table stays, and with it the views, grants and indexes that users have added.
    if held and _columns(encodings)[: len(held.columns)] == held.columns:
        for definition in definitions(encodings[len(held.columns) :]):
            target.execute(f"ALTER TABLE {target.quoted} ADD COLUMN {definition}")
    else:
        if held:
            target.execute(f"DROP TABLE {target.quoted}")
        listed = ", ".join(definitions(encodings))
        target.execute(f"CREATE TABLE {target.quoted} ({listed}, CONSTRAINT {MARK} CHECK (1 = 1))")
    target.insert(relation, encodings)
    if held is None or _columns(encodings) != held.columns:
        target.index(encodings)
    reason = "all rows are written again" if held else "the table is new"
    return Publication(action="full", inserted=delivery.model.rows, deleted=deleted, reason=reason)
