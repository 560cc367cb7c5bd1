"""Following PostgreSQL's log. The slot never passes a transaction that the snapshot cannot see."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from alir.core.errors import AlirError
from alir.project.database_settings import DatabaseSettings
from alir.sources.database.connection import Connection
from alir.sources.database.extract import Extract
from alir.sources.database.log import ALTERED, NAMED, UNNAMED, Logged, locators, typed_values
from alir.sources.database.position import LogPosition, Position, stored_position
from alir.sources.database.postgres.connection import PostgresConnection
from alir.sources.database.postgres.pgoutput import Unreadable, changed_values
from alir.sources.database.postgres.slot import Slot, lsn_literal
from alir.sources.database.ranges import NOTHING, Range, value_range
from alir.sources.protocol import Reading

_BATCH = 20_000
_MOST_MESSAGES = 2_000_000
"""Beyond this, comparing the table costs less than holding the keys."""


def prepare(connection: Connection, reading: Reading, sources: Mapping[str, DatabaseSettings]) -> None:
    assert isinstance(connection, PostgresConnection)
    if reading.dry_run or not reading.warehouse.writable:
        return
    for name, settings in sources.items():
        copy = reading.warehouse.sources.get(name)
        slot = Slot(connection, name, reading.project, stored_position(copy.position).log if copy else None)
        try:
            with connection.explained():
                slot.prepare(connection.describe(settings.table or name, None))
        except AlirError as error:
            connection.failures[name] = error


def read_log(extract: Extract, stored: Position, *, afresh: bool) -> Logged:
    connection, reading, old = extract.connection, extract.reading, stored.log
    assert isinstance(connection, PostgresConnection)
    slot = Slot(connection, reading.name, reading.project, old)
    if old and old.slot != slot.name:
        reading.warn(f"url has changed. If the old database still has the replication slot {old.slot}, drop it there.")
    published, state = slot.published(extract.origin), slot.idle_state()
    if not published or not state or state.lost:
        return Logged(None, None, "reconciled, because there is no replication slot")
    end, why = connection.log_end(), None
    if old is None or old.slot != slot.name or not state.confirmed <= old.lsn <= end:
        why = "reconciled, because the replication slot is new"
        if old and not afresh:
            reading.warn("the replication slot was lost, or moved on by another reader, so the copy is reconciled.")
    elif old.shape != published.shape:
        why = ALTERED
    start = old.lsn if old and not why else state.confirmed
    messages, lsn = _peek(connection, slot, start, end, with_rows=not (why or afresh))
    if (after := slot.state()) is None or after.confirmed > start:
        why = "reconciled, because another reader moved the replication slot"
    position = LogPosition(slot.name, slot.place, max(lsn, start), published.shape)
    logged = Logged(position, None, why or UNNAMED, position if lsn > state.confirmed else None)
    if why or afresh or (range_ := _range(extract, messages, published.identity)) is None:
        return logged
    return replace(logged, range=range_, reason=NAMED)


def _peek(connection: PostgresConnection, slot: Slot, start: int, end: int, *, with_rows: bool) -> tuple[str, int]:
    """A table of the messages of transactions from `start` on that the snapshot sees, and how far the slot may go."""
    session, snapshot, name = connection.session, connection.snapshot, connection.text(slot.name)
    assert snapshot
    kinds = ", ".join(str(ord(kind)) for kind in ("BRIUDT" if with_rows else "B"))
    with connection.query(
        "SELECT n, xid::text::int8 AS xid, chr(get_byte(data, 0)) AS kind, data, CASE get_byte(data, 0) WHEN 66 THEN "
        "('x' || encode(substr(data, 2, 8), 'hex'))::bit(64)::int8 END AS committed "
        f"FROM pg_logical_slot_peek_binary_changes({name}, {lsn_literal(end)}, NULL, 'proto_version', '1', "
        f"'publication_names', {name}) WITH ORDINALITY m(lsn, xid, data, n) WHERE get_byte(data, 0) IN ({kinds})"
    ) as view:
        log = session.scratch(f"SELECT * FROM {view}").sql
    wanted = f"(SELECT xid, committed FROM {log} WHERE committed >= {start})"
    unseen = snapshot.unseen("xid")
    lsn = session.value(f"SELECT least(min(committed) FILTER ({unseen}), {end}) FROM {wanted}")
    rows = f"kind <> 'B' AND xid IN (SELECT xid FROM {wanted} WHERE NOT ({unseen}))"
    return session.scratch(f"SELECT kind, data FROM {log} WHERE kind = 'R' OR ({rows}) ORDER BY n").sql, lsn


def _range(extract: Extract, messages: str, identity: set[str] | None) -> Range | None:
    session = extract.session
    total, changes = session.row(f"SELECT count(*), count(*) FILTER (kind <> 'R') FROM {messages}")
    if not changes:
        return NOTHING
    columns = locators(extract, identity)
    if not columns or total > _MOST_MESSAGES:
        return None

    def read() -> Iterator[bytes]:
        for first in range(0, total, _BATCH):
            within = f"rowid >= {first} AND rowid < {first + _BATCH}"
            yield from (data for (data,) in session.rows(f"SELECT data FROM {messages} WHERE {within} ORDER BY rowid"))

    try:
        names = [extract.origin.field(column.name).name for column in columns]
        values = changed_values(read(), names, as_identity=identity is not None)
    except Unreadable:
        return None
    table = typed_values(extract, values, columns)
    return value_range(extract, table, columns) if table else None
