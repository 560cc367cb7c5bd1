"""Ways in which a server, a role or another session could make a copy wrong without a word."""

import math
import random
import struct
import threading
import time
from contextlib import closing, contextmanager

import pytest

from alir.sources.database.connection import TableName
from alir.sources.database.mysql import connection as mysql
from alir.sources.database.read import SourceRead
from tests.servers import HOST

NOTHING = (0, 0, 0)
MYSQLS = ["mariadb", "mysql84", "mysql9"]


@pytest.fixture
def guarded(pg):
    """Forty rows, which a role without special rights reads."""
    user = f"u_{pg.database.name}"
    pg.execute(f"CREATE TABLE t AS SELECT generate_series(1, 40) id; CREATE USER {user} PASSWORD 'secret'")
    pg.execute(f"GRANT SELECT ON t TO {user}")
    pg.user, pg.url = user, f"postgresql://{user}:secret@{HOST}:{pg.database.server.port}/{pg.database.name}"
    return pg


@pytest.mark.parametrize("settings", [{}, {"query": "SELECT * FROM t"}])
def test_row_security_stops_a_run_and_verify_until_it_is_asked_for(guarded, settings):
    guarded.source(url=guarded.url, **settings)
    guarded.load()
    guarded.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id < 5)")
    assert "row_security = true" in guarded.failure()
    assert "BYPASSRLS" in guarded.pipeline.verify().sources["t"].error
    assert len(guarded.rows("t")) == 40
    guarded.source(url=guarded.url, row_security=True, **settings)
    assert guarded.load() == (0, 0, 36)


def test_an_edited_policy_is_noticed_though_the_log_has_no_row(guarded):
    guarded.execute(
        f"ALTER USER {guarded.user} REPLICATION; ALTER DATABASE {guarded.database.name} OWNER TO {guarded.user}"
    )
    guarded.execute(f"ALTER TABLE t ADD PRIMARY KEY (id), OWNER TO {guarded.user}, FORCE ROW LEVEL SECURITY")
    guarded.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id < 5)")
    guarded.source(url=guarded.url, row_security=True, cdc=True)
    assert guarded.load() == (4, 0, 0)
    guarded.execute("ALTER POLICY few ON t USING (id BETWEEN 2 AND 6)")
    assert guarded.load() == (2, 0, 1)


def test_a_setting_that_blinds_the_driver_is_named(guarded):
    guarded.execute(f"ALTER USER {guarded.user} SET quote_all_identifiers = on")
    guarded.source(url=guarded.url)
    assert "SET quote_all_identifiers = off" in guarded.failure()


def test_money_as_a_cursor(pg):
    pg.execute("CREATE TABLE t (paid money); INSERT INTO t VALUES (1.25), (3)")
    pg.source(cursor="paid")
    pg.load()
    pg.execute("INSERT INTO t VALUES (10.5)")
    assert (pg.load(), pg.last.read) == ((1, 0, 0), 2)


def test_policies_that_hide_nothing_need_no_setting(guarded):
    guarded.execute(f"ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t TO {guarded.user} USING (true)")
    guarded.source(url=guarded.url)
    assert guarded.load() == (40, 0, 0)
    guarded.execute("CREATE POLICY few ON t AS RESTRICTIVE FOR SELECT USING (id < 5)")
    assert "row-level security" in guarded.failure()


@pytest.mark.parametrize("settings", [{}, {"query": "SELECT * FROM t"}])
def test_a_name_that_the_search_path_now_finds_elsewhere(guarded, settings):
    guarded.source(url=guarded.url, **settings)
    guarded.load()
    guarded.execute(f"CREATE SCHEMA AUTHORIZATION {guarded.user} CREATE TABLE t (id int)")
    assert 'search_path, for "t" now gives' in guarded.failure()
    assert "search_path" in guarded.pipeline.verify().sources["t"].error
    guarded.load(full_refresh=True)
    assert guarded.rows("t") == []


@contextmanager
def globally(shop, **settings):
    shop.execute("; ".join(f"SET GLOBAL {name} = {value}" for name, value in settings.items()))
    try:
        yield
    finally:
        shop.execute("; ".join(f"SET GLOBAL {name} = DEFAULT" for name in settings))


@pytest.mark.parametrize("server", ["mariadb", "mysql84"])
def test_no_setting_of_mysql_limits_or_changes_rows(on, server, monkeypatch):
    shop = on(server)
    shop.execute("CREATE TABLE t (id int, code char(3), b longblob)")
    shop.fill("t", "i, IF(i = 1, '', 'a'), NULL", 40)
    shop.source()
    modes = "PAD_CHAR_TO_FULL_LENGTH" + ("" if shop.database.server.variable else ",EMPTY_STRING_IS_NULL,ORACLE")
    with globally(shop, sql_select_limit=10, sql_mode=f"'{modes}'"):
        assert shop.load() == (40, 0, 0)
        assert (shop.rows("t")[:2], shop.check()) == ([(1, "", None), (2, "a", None)], NOTHING)
        with monkeypatch.context() as faulty:
            faulty.setattr(mysql, "_SESSION", "time_zone = '+00:00'")
            faulty.setattr(mysql.MysqlConnection, "tables", lambda _: [TableName(shop.database.name, "t", True, True)])
            shop.load()
            assert "counts 40 rows, but sent 10" in shop.pipeline.verify().sources["t"].error
    shop.execute("UPDATE t SET b = repeat('x', 40000) WHERE id = 1")
    with globally(shop, max_allowed_packet=65536):
        assert "max_allowed_packet" in shop.failure()


def test_mariadb_is_read_as_it_is_now_and_in_full(maria):
    if maria.database.server.variable:
        pytest.skip("MySQL has neither setting")
    maria.execute("CREATE TABLE t (id int PRIMARY KEY) WITH SYSTEM VERSIONING; INSERT INTO t VALUES (1)")
    maria.source()
    with globally(maria, system_versioning_asof="'2001-01-01 00:00:00'"):
        assert maria.load() == (1, 0, 0)
    maria.source(query="WITH RECURSIVE s(i) AS (SELECT 1 UNION SELECT i + 1 FROM s WHERE i < 5000) SELECT i FROM s")
    assert "max_recursive_iterations" in maria.failure()


def commit_once_awaited(pg, other):
    deadline = time.monotonic() + 30
    while not pg.database.rows("SELECT 1 FROM pg_locks WHERE NOT granted") and time.monotonic() < deadline:
        time.sleep(0.02)
    other.execute("LOCK first; COMMIT")  # A reader that waited with `first` locked would deadlock this.


@pytest.mark.parametrize(
    ("settings", "script"),
    [
        ({}, "TRUNCATE t; INSERT INTO t SELECT generate_series(1, 900)"),
        ({"query": "SELECT * FROM t"}, "ALTER TABLE t ALTER id TYPE bigint"),
        ({}, "CREATE TABLE u AS TABLE t; DROP TABLE t; ALTER TABLE u RENAME TO t"),
    ],
)
def test_a_table_that_is_being_refilled_is_not_seen_empty(pg, settings, script):
    pg.execute("CREATE TABLE first (id int); CREATE TABLE t AS SELECT generate_series(1, 900) id")
    pg.source(top=f'[sources.first]\nurl = "{pg.database.url}"\n', **settings)
    pg.load()
    with closing(pg.database.connect()) as other:
        other.execute(f"BEGIN; {script}")
        (thread := threading.Thread(target=commit_once_awaited, args=(pg, other))).start()
        assert pg.load() == NOTHING
        thread.join()
    assert len(pg.rows("t")) == 900


def test_a_table_that_cannot_be_locked_is_checked_afterwards(guarded, monkeypatch):
    guarded.execute(f"REVOKE SELECT ON t FROM {guarded.user}; GRANT SELECT (id) ON t TO {guarded.user}")
    guarded.source(url=guarded.url)
    guarded.load()
    load = SourceRead.load
    monkeypatch.setattr(
        SourceRead, "load", lambda *given: (guarded.execute("TRUNCATE t; INSERT INTO t VALUES (1)"), load(*given))[1]
    )
    assert "was rewritten" in guarded.failure()


def test_a_locked_table_fails_its_own_source_only(pg):
    pg.execute("CREATE TABLE first (id int); CREATE TABLE t AS SELECT 1 id")
    pg.source("first", "t")
    pg.pipeline = type(pg.pipeline)(pg.path, wait=0.1)
    with closing(pg.database.connect()) as other:
        other.execute("BEGIN; LOCK first")
        first, second = pg.pipeline.run().sources.values()
    assert ("holds a lock" in first.error, second.inserted) == (True, 1)


@pytest.mark.parametrize("server", ["mariadb", "mysql84"])
def test_no_table_is_swapped_between_the_snapshot_and_its_read(on, server, monkeypatch):
    shop = on(server)
    shop.execute("CREATE TABLE first (id int); CREATE TABLE t (id int); CREATE TABLE u (id int)")
    shop.source("first", "t")
    load, refused = SourceRead.load, []

    def then_swap(*given):
        found = load(*given)
        if not refused:
            with pytest.raises(Exception, match="Lock wait") as error:
                shop.execute("SET lock_wait_timeout = 1; RENAME TABLE t TO old, u TO t")
            refused.append(error)
        return found

    monkeypatch.setattr(SourceRead, "load", then_swap)
    shop.load()
    assert refused


@pytest.mark.parametrize(
    "script",
    [
        "ALTER TABLE t DETACH PARTITION part; UPDATE part SET id = 7 WHERE id = 1; ALTER TABLE t ATTACH PARTITION part "
        "DEFAULT",
        "CREATE UNIQUE INDEX by_n ON part (n); ALTER TABLE part REPLICA IDENTITY USING INDEX by_n;"
        "UPDATE t SET id = 7 WHERE id = 1; ALTER TABLE part REPLICA IDENTITY DEFAULT",
    ],
)
def test_edits_that_the_log_does_not_name_arrive(pg, script):
    pg.execute(
        "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL) PARTITION BY LIST (id);"
        "CREATE TABLE part PARTITION OF t DEFAULT; INSERT INTO t VALUES (1, 1), (2, 2)"
    )
    pg.source(cdc=True)
    pg.load()
    pg.execute(script)
    assert pg.load() == (1, 0, 1)


def test_a_key_that_inheritance_does_not_enforce(pg):
    pg.execute("CREATE TABLE t (id int PRIMARY KEY, at int); CREATE TABLE heir () INHERITS (t)")
    pg.execute("INSERT INTO t VALUES (1, 1), (2, 2); INSERT INTO heir VALUES (3, 3)")
    pg.source(cursor="at")
    pg.load()
    pg.execute("UPDATE t SET at = 4 WHERE id = 2")
    assert pg.load() == (0, 1, 0)
    pg.execute("INSERT INTO heir VALUES (1, 5)")
    assert "several rows have id = 1" in pg.failure()
    assert "key = []" in pg.failure(full_refresh=True)
    pg.source(cursor="at", key=[])
    assert pg.load()[0] == 4


def test_a_primary_key_that_null_repeats_is_reported(lite):
    lite.execute("CREATE TABLE t (k TEXT PRIMARY KEY, at); INSERT INTO t VALUES (NULL, 1), ('a', 2)")
    lite.source(cursor="at")
    lite.load()
    lite.execute("INSERT INTO t VALUES (NULL, 3)")
    lite.load()
    assert "key = []" in lite.warnings


def nine(shop, **settings):
    shop.execute("CREATE TABLE t (id integer PRIMARY KEY, at integer); CREATE INDEX t_at ON t (at)")
    shop.fill("t", "i, i", 9)
    shop.source(**{"cursor": "id", **settings})
    shop.load()


@pytest.mark.parametrize("cursor", ["id", "at"])
def test_a_source_that_started_again_is_reconciled(shop, cursor):
    nine(shop, cursor=cursor, deletes="apply")
    shop.execute("DELETE FROM t; INSERT INTO t VALUES (1, 21), (2, 22), (3, 23)")
    assert shop.load() == (0, 3, 6)
    assert "behind its watermark" in shop.last.reason
    shop.execute("INSERT INTO t VALUES (4, 24)")
    assert (shop.load(), shop.last.read) == ((1, 0, 0), 2)


def test_until_the_user_decides_on_the_old_rows_no_new_one_is_missed(lite):
    nine(lite)
    lite.execute("DELETE FROM t")
    lite.load()
    assert "no longer has 8" in lite.warnings
    lite.fill("t", "i, 0", 12)
    assert (lite.load(), lite.warnings) == ((4, 8, 0), "")
    assert (lite.load(), "reconciled" in lite.last.reason) == (NOTHING, False)


def test_a_source_whose_rows_are_kept_says_that_it_is_behind(lite):
    nine(lite, deletes="keep")
    lite.execute("DELETE FROM t")
    assert (lite.load(), lite.warnings) == (NOTHING, "")
    lite.execute("INSERT INTO t VALUES (1, 0)")
    lite.load()
    assert "--reconcile" in lite.warnings
    assert lite.load(reconcile=True) == (0, 1, 0)
    lite.execute("INSERT INTO t VALUES (2, 0)")
    assert (lite.load(), lite.warnings) == ((0, 1, 0), "")


def test_deleting_the_newest_row_costs_no_reconcile(lite):
    nine(lite, cursor="at")
    lite.execute("DELETE FROM t WHERE id = 9")
    assert (lite.load(), lite.last.reason, lite.warnings) == ((0, 0, 1), "read from the watermark on", "")


@pytest.mark.parametrize(
    ("type_", "first", "later", "lookback"),
    [
        ("<time>", "2025-11-02 01:40:00", "2025-11-02 01:10:00", "0"),
        ("<text>", "2025-11-02 01:40:00", "2025-11-02 01:10:00", "0"),
        ("<time>", "2025-03-09 03:10:00", "2025-03-09 01:50:00", "30 minutes"),
    ],
)
def test_a_zoneless_cursor_when_the_clocks_change(shop, type_, first, later, lookback):
    shop.execute(f"CREATE TABLE t (at {type_}); INSERT INTO t VALUES ('{first}')")
    shop.source(cursor="at", lookback=lookback, top='timezone = "America/Chicago"')
    shop.load()
    shop.execute(f"INSERT INTO t VALUES ('{later}')")
    assert [shop.load(), shop.load()] == [(1, 0, 0), NOTHING]


def test_a_cursor_of_digits_in_text_gains_a_digit(shop):
    shop.execute("CREATE TABLE t (at <text>); INSERT INTO t VALUES ('98'), ('99')")
    shop.source(cursor="at")
    shop.load()
    shop.execute("INSERT INTO t VALUES ('100'), ('250')")
    assert (shop.load(), shop.last.watermark) == ((2, 0, 0), "250")
    shop.execute("INSERT INTO t VALUES ('251')")
    assert (shop.load(), shop.last.read) == ((1, 0, 0), 2)


@pytest.mark.parametrize("server", MYSQLS)
def test_doubles_are_exact_and_a_large_table_is_compared_by_its_sums(on, server):
    shop, rng = on(server), random.Random(3)
    numbers = [-2.4868467434706447e-10, -1.2345678901234567e-5, 5e-324, -1.7976931348623157e308, 1e15, 1e22]
    numbers += filter(math.isfinite, struct.unpack("100d", rng.randbytes(800)))
    shop.execute("CREATE TABLE t (id int PRIMARY KEY, d double, f float)")
    shop.execute(f"INSERT INTO t VALUES {', '.join(f'({i}, {n:.17e}, -1.17549e-10)' for i, n in enumerate(numbers))}")
    shop.fill("t", "i, i / 4, 0.1", 6000, first=200)
    shop.source(cursor="id")
    shop.load()
    assert [d for _, d, _ in shop.rows("t")[: len(numbers)]] == numbers
    assert shop.check() == NOTHING
    shop.execute("UPDATE t SET d = -2.486846743470645e-10 WHERE id = 0; UPDATE t SET d = 0 WHERE id = 3000")
    assert shop.load(reconcile=True) == (0, 2, 0)
    assert shop.last.read < 300


@pytest.mark.parametrize(
    ("server", "type_", "bad", "good", "loaded"),
    [
        ("postgres18", "interval", "-infinity", "3000000 hours", "3000000:00:00"),
        ("postgres", "timestamp", "294276-12-31 00:00:00", "294247-01-09", "294247-01-09 00:00:00"),
        ("postgres", "timestamptz", "294276-01-01 00:00:00+00", "-infinity", "-infinity"),
    ],
)
def test_a_value_that_the_engine_cannot_hold_is_a_bad_row(on, server, type_, bad, good, loaded):
    pg = on(server)
    pg.execute(f"CREATE TABLE t (id int PRIMARY KEY, v {type_}); INSERT INTO t VALUES (1, '{bad}'), (2, '{good}')")
    pg.fill("t (id)", "i", 5002, first=3)
    pg.source()
    assert f'row id = 1, column "v": "{bad}"' in pg.failure()
    pg.source(on_error="quarantine")
    assert (pg.load(), pg.last.rejected, pg.check()) == ((5001, 0, 0), 1, NOTHING)
    assert pg.sql("SELECT v::VARCHAR FROM t WHERE id < 3") == [(loaded,)]
    pg.source(columns={"v": "VARCHAR"})
    pg.load()
    assert pg.sql("SELECT v FROM t WHERE id < 3 ORDER BY id") == [(bad,), (loaded,)]


@pytest.mark.parametrize("deletes", ["apply", "keep"])
def test_a_key_that_changes_only_in_case_is_one_row(shop, deletes):
    if shop.kind == "postgresql":
        shop.execute("CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false)")
    type_ = "text COLLATE blind" if shop.kind == "postgresql" else "<caseless>"
    shop.execute(f"CREATE TABLE t (k {type_} PRIMARY KEY, at integer); INSERT INTO t VALUES ('ann', 1), ('bob', 2)")
    shop.source(cursor="at", deletes=deletes)
    shop.load()
    shop.execute("UPDATE t SET k = 'Ann', at = 3 WHERE at = 1")
    shop.load()
    assert shop.rows("t") == [("Ann", 3), ("bob", 2)]


def test_keys_that_the_source_tells_apart_stay_apart(lite):
    lite.execute("CREATE TABLE t (k TEXT, at, PRIMARY KEY (k COLLATE NOCASE)); INSERT INTO t VALUES ('é', 1), ('b', 2)")
    lite.source(cursor="at")
    lite.load()
    lite.execute("INSERT INTO t VALUES ('É', 3)")
    lite.load()
    lite.execute("UPDATE t SET k = 'B', at = 4 WHERE k = 'b'")
    lite.load()
    assert lite.column("k") == ["B", "É", "é"]


def test_excluded_columns_are_not_fetched_and_hashed_keys_are_followed(guarded):
    guarded.execute("ALTER TABLE t ADD PRIMARY KEY (id), ADD ssn text DEFAULT 'x', ADD n int")
    guarded.execute(f"REVOKE SELECT ON t FROM {guarded.user}; GRANT SELECT (id, n) ON t TO {guarded.user}")
    guarded.source(url=guarded.url, exclude=["id"])
    assert "in the primary key" in guarded.failure()
    guarded.source(url=guarded.url, exclude=["ssn"])
    assert guarded.load() == (40, 0, 0)
    guarded.source(cdc=True, exclude=["ssn"], hash=["id"], hash_key="a key of some length")
    guarded.load()
    guarded.execute("UPDATE t SET n = 1 WHERE id = 2; DELETE FROM t WHERE id = 3")
    assert (guarded.load(), guarded.check()) == ((0, 1, 1), NOTHING)
