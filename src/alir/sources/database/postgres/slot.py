"""A source's own replication slot, and the publication of the same name."""

import re
import time
from contextlib import suppress

from msgspec import Struct

from alir.core import sql
from alir.core.errors import SourceError
from alir.drivers.adbc import DriverError
from alir.project.load import Project
from alir.sources.database.connection import Origin
from alir.sources.database.position import LogPosition, digest
from alir.sources.database.postgres.connection import PostgresConnection, milliseconds

# The table and its partitions, as `_Part`.
_PARTS = """
SELECT c.oid::int8, c.oid::regclass::text, relkind::text, EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
  relpersistence::text, relfilenode::int8,
  (SELECT xmin::text FROM pg_inherits WHERE inhrelid = c.oid AND c.oid <> {oid}),
  CASE WHEN relreplident <> 'f' THEN ARRAY(
    SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid
    WHERE indrelid = c.oid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]) AND indimmediate AND indisvalid
      AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END) END,
  EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate AND indisvalid),
  ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v' AND NOT attisdropped)
FROM pg_class c WHERE c.oid = {oid} OR c.oid IN (SELECT relid FROM pg_partition_tree({oid})) ORDER BY c.oid
"""
# These catalog tables are read as JSON where their columns vary by version.
_MEMBERS = """
SELECT prrelid::int8, concat(r.oid, ' ', r.xmin, ' ', p.xmin) FROM pg_publication p JOIN pg_publication_rel r
ON prpubid = p.oid WHERE pubname = {name} AND pubinsert AND pubupdate AND pubdelete AND pubtruncate
  AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NULL AND ({generated}) ORDER BY 1
"""
# A default fills a new column, and a rewrite changes values. A renamed label or a new field shows in every row that has
# it, however deep in the column's type.
_COLUMNS = """
WITH RECURSIVE columns AS (SELECT * FROM pg_attribute WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped),
inside(number, type) AS (
  SELECT attnum, atttypid FROM columns
  UNION
  SELECT number, part FROM inside JOIN pg_type t ON t.oid = type, LATERAL (
    VALUES (typelem), (typbasetype)
    UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
    UNION ALL SELECT rngsubtype FROM pg_range r WHERE type IN (rngtypid, (to_jsonb(r) ->> 'rngmultitypid')::oid)
  ) parts(part) WHERE part <> 0)
SELECT concat_ws(' ', attnum, attname, atttypid, atttypmod,
  (SELECT string_agg(enumlabel, ' ' ORDER BY oid) FROM inside JOIN pg_enum ON enumtypid = type WHERE number = attnum),
  (SELECT string_agg(concat(f.attnum, ':', f.atttypid), ' ' ORDER BY type, f.attnum)
    FROM inside JOIN pg_type t ON t.oid = type JOIN pg_attribute f ON f.attrelid = typrelid AND f.attnum > 0
    WHERE number = c.attnum),
  (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE (adrelid, adnum, 'v') = (attrelid, attnum, attgenerated)))
FROM columns c ORDER BY attnum
"""
# These decide which rows the user sees.
_POLICIES = """
SELECT concat_ws(' ', 'policies', string_agg(concat(p.oid, ':', p.xmin), ' ' ORDER BY p.oid)) FROM pg_policy p
WHERE polrelid = {oid} HAVING row_security_active({oid})
"""
# From version 18, a table whose identity has a generated column can only be edited if that column is published.
_HAS_GENERATED = """
to_jsonb(p) ->> 'pubgencols' IS DISTINCT FROM 'n' OR NOT EXISTS (
  SELECT FROM pg_attribute WHERE attrelid = prrelid AND attgenerated = 's' AND NOT attisdropped)
"""


class UnfollowableError(SourceError):
    """The table cannot be published, or not without harm."""


class _Part(Struct, frozen=True):
    oid: int
    name: str
    kind: str
    has_heirs: bool
    persistence: str
    file: int
    attached: str | None
    """The transaction that made it a partition."""
    identity: list[str] | None
    """None for FULL, where the log has all of an old row."""
    has_key: bool
    virtual: list[str]

    def check(self) -> None:
        table, harm = self.name, "so publishing it would make the source's own UPDATE and DELETE fail"
        if self.kind != "r" or self.has_heirs:
            raise UnfollowableError(
                f"cdc = true follows plain and partitioned tables, and {table} is a view, a foreign table or inherited "
                "from. Name the tables beneath it, or use a cursor."
            )
        if self.persistence != "p":
            raise UnfollowableError(
                f"{table} is unlogged, so cdc = true cannot follow it. Run:\n  ALTER TABLE {table} SET LOGGED;"
            )
        if self.identity == []:
            problem, cure = "has no replica identity", "FULL"
        elif self.identity is None and self.virtual:
            problem, cure = f'has REPLICA IDENTITY FULL and the virtual column "{self.virtual[0]}"', "DEFAULT"
        else:
            return
        step = "Run" if self.has_key else f"Give it a primary key, {'or' if cure == 'FULL' else 'and'} run"
        raise UnfollowableError(
            f"{table} {problem}, {harm}.\n  Nothing was loaded from this source. {step}:\n"
            f"  ALTER TABLE {table} REPLICA IDENTITY {'DEFAULT' if self.has_key else cure};"
        )


class SlotState(Struct, frozen=True):
    confirmed: int
    retained: int
    lost: bool
    holder: int | None


class Published(Struct, frozen=True):
    identity: set[str] | None
    """Columns that the log has for every old row. None: all of them."""
    shape: str


class Slot:
    def __init__(
        self, connection: PostgresConnection, source: str, project: Project, position: LogPosition | None
    ) -> None:
        """A stored name is kept, so that a project can be moved. Another warehouse gets another slot."""
        self._connection = connection
        self.place = digest(connection.place)
        readable = re.sub(r"[^a-z0-9]+", "_", source.lower())[:40]
        derived = f"alir_{readable}_{digest(str(project.warehouse), source, connection.place.partition('/')[2])[:12]}"
        self.name = position.slot if position and position.place == self.place else derived
        self._text = connection.text(self.name)

    def state(self) -> SlotState | None:
        found = self._connection.rows(
            "SELECT coalesce(confirmed_flush_lsn - '0/0', 0)::int8, "
            "coalesce(pg_current_wal_lsn() - restart_lsn, 0)::int8, "
            "wal_status IS NOT DISTINCT FROM 'lost' OR restart_lsn IS NULL OR confirmed_flush_lsn IS NULL, active_pid "
            f"FROM pg_replication_slots WHERE slot_name = {self._text} AND database = current_database()"
        )
        return SlotState(*found[0]) if found else None

    def idle_state(self) -> SlotState | None:
        """The state once nobody uses the slot: the server can take a moment to notice that a run was killed."""
        deadline = time.monotonic() + self._connection.wait
        while (state := self.state()) and state.holder:
            if time.monotonic() > deadline:
                raise SourceError(
                    f"the replication slot {self.name} is in use by the server's process {state.holder}. "
                    "End that, or wait longer with --wait."
                )
            time.sleep(0.05)
        return state

    def _parts(self, origin: Origin) -> tuple[list[_Part], list[_Part]]:
        """The table with its partitions, and those of them to publish. Refuses a table that cannot be followed.

        A new partition gets the table's key, but no other identity. So without a key the partitions are published
        one by one, and a new one is left alone until a run has checked it.
        """
        connection, oid = self._connection, self._connection.oid(origin)
        parts = [_Part(*row) for row in connection.rows(_PARTS.format(oid=oid))]
        leaves = [part for part in parts if part.kind != "p"]
        for leaf in leaves:
            leaf.check()
        return parts, [part for part in parts if part.attached is None and part.has_key] or leaves

    def published(self, origin: Origin) -> Published | None:
        """None unless the publication carries all of the table's changes, and is as alir would make it."""
        connection, (parts, wanted) = self._connection, self._parts(origin)
        members = connection.rows(_MEMBERS.format(name=self._text, generated=_HAS_GENERATED))
        if not wanted or [oid for oid, _ in members] != [part.oid for part in wanted]:
            return None
        listed = [set(part.identity) for part in parts if part.kind != "p" and part.identity is not None]
        identity = set.intersection(*listed) if listed else None
        # A partition may be edited while it is detached, and come back in the same file.
        files = [*(part.file for part in parts), *(part.attached for part in parts if part.attached)]
        oid = connection.oid(origin)
        columns = [row for query in (_COLUMNS, _POLICIES) for row in connection.rows(query.format(oid=oid))]
        return Published(identity, digest([row[1:] for row in members], files, columns, identity and sorted(identity)))

    def prepare(self, origin: Origin) -> None:
        """Make both anew if either is missing. The publication comes first: a log is read by its own catalog."""
        connection = self._connection
        level, is_standby, version = connection.rows(
            "SELECT current_setting('wal_level'), pg_is_in_recovery(), current_setting('server_version_num')::int"
        )[0]
        if is_standby:
            raise SourceError("cdc = true cannot follow a standby. Point url at the primary, or use a cursor.")
        if level != "logical":
            raise SourceError(
                f'cdc = true needs wal_level = logical, and the server has "{level}". Run this, then restart it:\n'
                "  ALTER SYSTEM SET wal_level = logical;"
            )
        try:
            published, state = self.published(origin), self.idle_state()
            if published and state and not state.lost:
                return
            tables = ", ".join(f"ONLY {part.name}" for part in self._parts(origin)[1])
        except UnfollowableError as error:
            if not self.drop():
                raise
            raise SourceError(f"the publication and slot {self.name} have been dropped, because {error}") from None
        self.drop()
        if not tables:  # No partition yet.
            return
        options = "publish_via_partition_root" + (", publish_generated_columns = stored" if version >= 180000 else "")
        limit = f"SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = {milliseconds(max(connection.wait, 1))}"
        try:
            connection.execute(limit, f"CREATE PUBLICATION {sql.name(self.name)} FOR TABLE {tables} WITH ({options})")
            connection.execute(limit, f"SELECT pg_create_logical_replication_slot({self._text}, 'pgoutput')")
        except DriverError as error:
            with suppress(DriverError):
                connection.execute(f"DROP PUBLICATION IF EXISTS {sql.name(self.name)}")
            raise self._not_created(str(error), origin) from error

    def _not_created(self, message: str, origin: Origin) -> SourceError:
        connection = self._connection
        if "statement timeout" in message:
            return SourceError(
                "a replication slot can only start once the server's open transactions have ended, and some had not "
                f"after {connection.wait:g} s.\n  Nothing was loaded from this source. End them, or raise --wait."
            )
        if re.search("permission denied|must be ", message):
            user, database = map(sql.name, connection.rows("SELECT current_user::text, current_database()::text")[0])
            return SourceError(
                "cdc = true makes a publication and a replication slot, and the user in url may not. Have these run:\n"
                f"  ALTER ROLE {user} REPLICATION;\n  GRANT CREATE ON DATABASE {database} TO {user};\n"
                f"  ALTER TABLE {origin.sql} OWNER TO {user};  -- or grant it the owner's role"
            )
        if "all replication slots are in use" in message:
            return SourceError("the server has no replication slot free. Drop one, or raise max_replication_slots.")
        return connection.explain_failure(message)

    def advance(self, lsn: int) -> None:
        if (state := self.idle_state()) and state.confirmed < lsn:
            self._connection.execute(f"SELECT pg_replication_slot_advance({self._text}, {lsn_literal(lsn)})")

    def drop(self) -> bool:
        """Returns whether there was anything to drop."""
        connection = self._connection
        published = connection.rows(f"SELECT 1 FROM pg_publication WHERE pubname = {self._text}")
        if published:
            connection.execute(f"DROP PUBLICATION {sql.name(self.name)}")
        if state := self.idle_state():
            connection.execute(f"SELECT pg_drop_replication_slot({self._text})")
        return bool(state or published)


def lsn_literal(lsn: int) -> str:
    return f"'{lsn >> 32:X}/{lsn & 0xFFFFFFFF:X}'"
