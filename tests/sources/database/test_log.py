"""`cdc = true`: following PostgreSQL's replication log."""

from contextlib import closing

import pytest

from alir.sources.database.postgres import changes
from alir.sources.database.slots import SlotKeeper

NOTHING = (0, 0, 0)
LONG = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) i)"


@pytest.fixture
def followed(pg):
    pg.execute("CREATE TABLE t (note text, id int PRIMARY KEY, n int)")
    pg.execute(f"INSERT INTO t VALUES ({LONG}, 1, 1), ('b', 2, 2), ('c', 3, 3)")
    pg.source(cdc=True)
    assert pg.load() == (3, 0, 0)
    return pg


def slots(pg, column="slot_name"):
    found = pg.database.rows(f"SELECT {column} FROM pg_replication_slots WHERE database = current_database()")
    return [value for (value,) in found]


def assert_equal(pg):
    assert sorted(pg.rows("t"), key=str) == sorted(pg.database.rows("SELECT * FROM t"), key=str)


def test_updates_deletes_key_changes_and_toasted_values(followed):
    assert (followed.load(), followed.last.read) == (NOTHING, 0)
    followed.execute("UPDATE t SET n = 5 WHERE id = 1; UPDATE t SET id = 7 WHERE id = 2")
    followed.execute("INSERT INTO t VALUES ('', 9, 0); UPDATE t SET n = 1 WHERE id = 9; DELETE FROM t WHERE id = 9")
    assert followed.check() == (0, 0, 3)
    assert (followed.load(), followed.last.read) == ((1, 1, 1), 2)
    assert_equal(followed)


@pytest.mark.parametrize(
    "script",
    [
        "TRUNCATE t; INSERT INTO t VALUES ('new', 2, 0)",
        "UPDATE t SET n = 0 WHERE id = 2; ALTER TABLE t ADD extra text DEFAULT 'x'",
        "ALTER TABLE t ALTER n TYPE bigint USING n * 100",
        "DROP TABLE t; CREATE TABLE t (note text, id int PRIMARY KEY, n int); INSERT INTO t VALUES ('z', 1, 0)",
    ],
)
def test_changes_that_write_no_rows_to_the_log(followed, script):
    followed.execute(script)
    followed.load()
    assert_equal(followed)
    followed.execute("INSERT INTO t VALUES ('next', 50, 0)")
    assert (followed.load(), followed.last.read) == ((1, 0, 0), 1)


@pytest.mark.parametrize(
    "script", ["ALTER TYPE mood RENAME VALUE 'low' TO 'down'", "ALTER TYPE pair ADD ATTRIBUTE more int"]
)
def test_a_change_deep_inside_a_type(pg, script):
    pg.execute(
        "CREATE TYPE mood AS ENUM ('low'); CREATE DOMAIN inner_ AS mood; CREATE TYPE pair AS (m inner_[], n int)"
    )
    pg.execute("CREATE DOMAIN outer_ AS pair; CREATE TABLE t (id int PRIMARY KEY, v outer_)")
    pg.execute("INSERT INTO t VALUES (1, '({low},1)')")
    pg.source(cdc=True)
    pg.load()
    pg.execute(script)
    assert pg.load() == (0, 1, 0)
    assert pg.rows("t") == pg.database.rows("SELECT id, v::text FROM t")


@pytest.mark.slow
def test_a_commit_that_is_not_yet_on_disk_arrives_in_the_next_run(followed):
    with closing(followed.database.connect()) as hasty:
        try:
            for step in ("ALTER SYSTEM SET wal_writer_delay = '2s'", "SELECT pg_reload_conf()"):
                hasty.execute(step)
            hasty.execute("SET synchronous_commit = off")
            for id_ in range(10, 13):
                hasty.execute(f"INSERT INTO t VALUES ('', {id_}, 0)")
                assert followed.load() == (1, 0, 0)
        finally:
            for step in ("ALTER SYSTEM RESET wal_writer_delay", "SELECT pg_reload_conf()"):
                hasty.execute(step)


def test_a_transaction_that_is_open_during_a_run_arrives_later(followed):
    with closing(followed.database.connect()) as slow:
        slow.execute("BEGIN; DELETE FROM t WHERE id = 1")
        followed.execute("DELETE FROM t WHERE id = 2")
        assert followed.load() == (0, 0, 1)
        slow.execute("COMMIT")
    assert followed.load() == (0, 0, 1)


def test_a_commit_between_the_snapshot_and_the_reading_of_the_log_is_not_passed(followed, monkeypatch):
    read_log = changes.read_log

    def late(*arguments, **options):
        followed.execute("UPDATE t SET n = n + 1 WHERE id = 2")
        return read_log(*arguments, **options)

    for options in ({}, {"full_refresh": True}):
        with monkeypatch.context() as patched:
            patched.setattr(changes, "read_log", late)
            followed.load(**options)
        assert followed.load() == (0, 1, 0)


def test_the_slot_advances_only_after_a_commit_and_also_when_the_table_is_quiet(followed, monkeypatch):
    lsn = "confirmed_flush_lsn - '0/0'"
    before = slots(followed, lsn)
    followed.execute("DELETE FROM t WHERE id = 1")
    assert followed.load(dry_run=True) == (0, 0, 1)
    with monkeypatch.context() as killed:
        killed.setattr(SlotKeeper, "advance", lambda *_: None)
        assert followed.load() == (0, 0, 1)
    assert slots(followed, lsn) == before
    assert (followed.load(), followed.warnings) == (NOTHING, "")
    before = slots(followed, lsn)
    followed.execute("CREATE TABLE other AS SELECT generate_series(1, 20000)")
    status = followed.pipeline.status()["sources"]["t"]
    assert status["details"]["retained_wal_bytes"] > 1_000_000
    followed.load()
    assert slots(followed, lsn)[0] - before[0] > 1_000_000


@pytest.mark.parametrize(
    "loss",
    [
        "SELECT pg_drop_replication_slot('{}')",
        "DROP PUBLICATION {}",
        "SELECT pg_replication_slot_advance('{}', pg_current_wal_lsn())",
    ],
)
def test_a_lost_slot_leads_to_a_reconcile(followed, loss):
    followed.execute("DELETE FROM t WHERE id = 1")
    followed.execute(loss.format(*slots(followed)))
    assert followed.load() == (0, 0, 1)
    assert "reconciled" in followed.warnings
    followed.execute("DELETE FROM t WHERE id = 2")
    assert (followed.load(), followed.last.read) == ((0, 0, 1), 0)


def test_the_slot_goes_on_request_or_with_the_setting(followed):
    assert "Dropped" in followed.pipeline.drop_slot("t")
    assert slots(followed) == followed.database.rows("SELECT 1 FROM pg_publication") == []
    followed.load()
    assert len(slots(followed)) == 1
    followed.source()
    followed.load()
    assert slots(followed) == []


@pytest.mark.parametrize("id_", ["id int", "id int PRIMARY KEY DEFERRABLE"])
def test_a_table_without_an_identity_is_refused_with_the_cure(pg, id_):
    pg.execute(f"CREATE TABLE t ({id_}, v json); INSERT INTO t VALUES (1, '1'), (2, '2'), (3, '3')")
    pg.source(cdc=True)
    cure = pg.failure().splitlines()[-1]
    pg.execute("UPDATE t SET v = '0'")
    pg.execute(cure)
    pg.load()
    pg.execute("UPDATE t SET id = 5 WHERE id = 1; DELETE FROM t WHERE id = 2")
    assert (pg.load(), pg.last.read) == ((1, 0, 2), 1)


def test_partitions_and_keys_of_several_types(pg):
    pg.execute(
        "CREATE TABLE t (at timestamptz, name text, n int, PRIMARY KEY (at, name)) PARTITION BY RANGE (at);"
        "CREATE TABLE early PARTITION OF t FOR VALUES FROM (MINVALUE) TO ('2026-01-01');"
        "CREATE TABLE late PARTITION OF t DEFAULT;"
        r"INSERT INTO t VALUES ('2025-05-05 10:00:00.5', 'it''s é\', 1), ('2025-05-06', 'b', 2)"
    )
    pg.source(cdc=True, top='timezone = "Asia/Kolkata"')
    pg.load()
    pg.execute("UPDATE t SET at = '2026-05-05' WHERE n = 1")
    assert (pg.load(), pg.last.read) == ((1, 0, 1), 1)
    pg.execute("ALTER TABLE t DETACH PARTITION early")
    assert pg.load() == (0, 0, 1)


def test_a_dry_run_or_a_failed_first_load_leaves_no_slot(pg):
    pg.execute("CREATE TABLE t (id text PRIMARY KEY); INSERT INTO t VALUES ('x')")
    pg.source(cdc=True)
    assert pg.load(dry_run=True) == (1, 0, 0)
    assert slots(pg) == []
    pg.source(cdc=True, columns={"id": "BIGINT"})
    pg.failure()
    assert slots(pg) == []
