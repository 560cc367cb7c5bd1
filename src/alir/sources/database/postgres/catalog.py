"""Questions to PostgreSQL's catalog."""

# Follows domains, and arrays to their elements. `given` yields (number, name, type, modifier, required).
TYPES = """
WITH RECURSIVE walk(number, name, type, modifier, required, is_array, depth) AS (
    SELECT *, false, 0 FROM ({given}) given
    UNION ALL
    SELECT number, name, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
           CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END, required, is_array OR typtype <> 'd', depth + 1
    FROM walk JOIN pg_type t ON t.oid = type WHERE typtype = 'd' OR (typcategory = 'A' AND NOT is_array))
SELECT DISTINCT ON (number) name, CASE WHEN typtype = 'e' THEN 'enum' WHEN typnamespace = 'pg_catalog'::regnamespace
       THEN typname::text ELSE 'user ' || typname END, modifier, is_array, required
FROM walk JOIN pg_type t ON t.oid = type ORDER BY number, depth DESC
"""

# Every transaction locks its own virtual id, also before it writes, and anyone may see that.
OPEN = """
SELECT 'process ' || l.pid || ', transaction ' || l.virtualxid FROM pg_locks l JOIN pg_stat_activity a USING (pid)
WHERE l.locktype = 'virtualxid' AND l.mode = 'ExclusiveLock' AND l.pid <> pg_backend_pid()
  AND a.datname = current_database() AND a.usesysid IS NOT NULL
UNION ALL SELECT 'prepared ' || transaction FROM pg_prepared_xacts WHERE database = current_database()
"""

LOG_WRITTEN = """
SELECT (pg_current_wal_insert_lsn() - '0/0')::int8, setting::int FROM pg_settings WHERE name = 'wal_writer_delay'
"""
LOG_FLUSHED = "SELECT (pg_current_wal_flush_lsn() - '0/0')::int8"

_LOCKED = "FROM pg_locks JOIN pg_class c ON c.oid = relation WHERE pid = pg_backend_pid() AND c.oid >= 16384"
LOCKABLE = f"""
SELECT c.oid::regclass::text {_LOCKED} AND relkind IN ('r', 'p', 'v')
  AND has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')
"""
# The function, unlike the column, does not look through the snapshot.
REWRITTEN = f"SELECT c.oid::regclass::text {_LOCKED} AND relkind = 'r' AND relfilenode <> pg_relation_filenode(c.oid)"

# Whether the policies on reading that bind this user let every row through.
HIDE_NOTHING = """
SELECT coalesce(bool_or(polpermissive AND is_true) AND bool_and(polpermissive OR is_true), false)
FROM pg_policy, LATERAL (SELECT pg_get_expr(polqual, polrelid) IS NOT DISTINCT FROM 'true' AS is_true) q
WHERE polrelid = {oid} AND polcmd IN ('r', '*')
  AND EXISTS (SELECT FROM unnest(polroles) r WHERE CASE WHEN r = 0 THEN true ELSE pg_has_role(r, 'USAGE') END)
"""
