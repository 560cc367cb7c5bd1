"""Whoever else uses a target loses nothing, gets no new error and sees no changed setting."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event

import pytest

from alir.publish.postgres import _connect
from tests.commanding import eventually, sales
from tests.publish.targets import SqliteTarget
from tests.publish.test_publish import assert_equal, publishing, sell, sent

SESSION = (
    "SELECT pg_backend_pid(), (SELECT array_agg(name || setting ORDER BY name) FROM pg_settings), "
    "(SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_class WHERE relpersistence = 't'), "
    "(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')"
)


def pooled_sessions(database):
    with closing(database.client()) as one, closing(database.client()) as two, one.transaction(), two.transaction():
        return sorted(client.execute(SESSION).fetchone() for client in (one, two))


def test_nothing_is_left_on_the_connections_of_a_pool(folder, pgbouncer):
    publishing(folder, pgbouncer)
    before = pooled_sessions(pgbouncer)
    for name in ("b", "c", "d"):  # A driver prepares a statement once it has seen it a few times.
        folder.model(name, "FROM totals")
        folder.append("alir.toml", f'\n[models.{name}]\npublish = "{pgbouncer.url}"')
    folder.run()
    for amount in range(1, 4):
        sell(folder, "east", amount)
        assert sent(folder) == ("incremental", 1, 1)
    assert_equal(folder, pgbouncer)
    assert pooled_sessions(pgbouncer) == before


def test_a_statement_that_repeats_is_not_prepared(pgbouncer):
    with closing(_connect(pgbouncer.url)) as connection:
        assert [connection.execute("SELECT %s", [n]).fetchone() for n in range(9)] == [(n,) for n in range(9)]
    assert [prepared for _, _, prepared, *_ in pooled_sessions(pgbouncer)] == [0, 0]


def test_a_client_writes_alters_and_maintains_meanwhile(folder, target):
    publishing(folder, target)
    folder.run()
    target.execute("CREATE TABLE own (n integer)")
    is_sqlite, done = target.kind == "sqlite", Event()
    settings = "FROM pragma_journal_mode, pragma_user_version" if is_sqlite else "FROM pg_db_role_setting"
    before = target.rows(f"SELECT * {settings}")

    def work():
        written = 0
        with closing(target.connect()) as client:
            while not done.wait(0.02):
                client.execute(f"INSERT INTO own (n) VALUES ({written})")
                client.execute("ALTER TABLE own ADD COLUMN extra text")
                client.execute("CREATE INDEX by_shop ON totals (shop)")
                client.execute("VACUUM" if is_sqlite else "VACUUM FULL totals")
                assert client.execute("SELECT count(*) FROM totals").fetchall() == [(2,)]
                client.execute("DROP INDEX by_shop")
                client.execute("ALTER TABLE own DROP COLUMN extra")
                written += 1
        return written

    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        try:
            for amount in range(1, 5):
                sell(folder, "east", amount)
                assert sent(folder) == ("incremental", 1, 1)
            folder.model("totals", "SELECT shop, sum(amount) AS total, count(*) AS n FROM sales GROUP BY shop")
            assert sent(folder)[0] == "full"
        finally:
            done.set()
    assert target.rows("SELECT count(*) FROM own") == [(working.result(),)] != [(0,)]
    assert target.rows(f"SELECT * {settings}") == before
    assert_equal(folder, target)


def test_waiting_for_a_long_reader_keeps_no_other_reader_out(folder, target):
    publishing(folder, target)
    folder.run()
    folder.model("totals", "SELECT shop, sum(amount) AS total, count(*) AS n FROM sales GROUP BY shop")
    with ThreadPoolExecutor() as pool, closing(target.connect()) as long, closing(target.connect()) as short:
        long.execute("BEGIN")
        long.execute("SELECT * FROM totals").fetchall()
        short.execute("PRAGMA busy_timeout = 1000" if target.kind == "sqlite" else "SET lock_timeout = 1000")
        running = pool.submit(sent, folder)
        for _ in range(10):
            assert short.execute("SELECT count(*) FROM totals").fetchall() == [(2,)]
            time.sleep(0.1)
        assert not running.done()
        long.execute("COMMIT")
        assert running.result()[0] == "full"


def test_rows_that_hang_on_a_published_table_are_kept(folder, postgres):
    publishing(folder, postgres)
    folder.run()
    postgres.execute("CREATE TABLE heir () INHERITS (totals); INSERT INTO heir VALUES ('east', 6), ('west', 7)")
    sell(folder, "east", 1)
    assert sent(folder) == ("incremental", 1, 1)
    assert folder.run(full_refresh=True).ok
    assert postgres.rows("SELECT count(*) FROM heir") == [(2,)]
    postgres.execute(
        "CREATE UNIQUE INDEX ON totals (shop); "
        "CREATE TABLE notes (shop text REFERENCES totals (shop) ON DELETE CASCADE); INSERT INTO notes VALUES ('east')"
    )
    sell(folder, "east", 1)
    for full_refresh in (False, True):
        assert "would change the table notes" in folder.pipeline.run(full_refresh=full_refresh).errors[0]
    assert postgres.rows("SELECT * FROM notes") == [("east",)]


def test_a_row_to_delete_is_found_by_the_index(folder, postgres):
    publishing(folder, postgres)
    folder.run()
    sell(folder, "east", 1)
    folder.run()
    assert eventually(
        lambda: postgres.rows("SELECT 1 FROM pg_stat_user_tables WHERE relname = 'totals' AND idx_scan > 0"), 15
    )


def test_the_warehouse_is_no_target_under_any_name(folder):
    sales(folder)
    folder.run()
    os.link(folder.path / "warehouse.duckdb", folder.path / "twin.db")
    sales(folder, '[models.totals]\npublish = "sqlite:///twin.db"')
    assert "that file is the warehouse" in folder.pipeline.run().errors[0]


def test_a_program_that_has_the_target_open_keeps_its_commits(folder):
    target = SqliteTarget(folder)
    publishing(folder, target)
    count = f"import sqlite3; print(*sqlite3.connect({str(target.path)!r}).execute('SELECT count(*) FROM own'))"
    with closing(target.connect()) as program:
        program.executescript("PRAGMA journal_mode = WAL; CREATE TABLE own (n)")
        for written in (1, 2, 3):
            sell(folder, "east", 1)
            folder.run()
            program.execute("INSERT INTO own VALUES (1)")
            # A process that finds no lock takes itself for the last one, and removes the log as it leaves.
            assert subprocess.check_output([sys.executable, "-c", count], text=True) == f"({written},)\n"
            assert Path(f"{target.path}-wal").exists()


OWNER, OTHER, SHARED = 61001, 61002, 61000


@contextmanager
def acting_as(user):
    groups, group = os.getgroups(), os.getegid()
    os.setgroups([SHARED])
    os.setegid(user)
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)
        os.setgroups(groups)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")
@pytest.mark.parametrize("mode", [0o644, 0o664])
def test_another_user_s_file_stays_writable_for_its_owner(folder, monkeypatch, request, mode):
    from alir.publish.sqlite import SqliteTable, SqliteTarget

    path = Path(tempfile.mkdtemp()) / "app.db"
    request.addfinalizer(lambda: shutil.rmtree(path.parent))
    path.parent.chmod(0o777)
    with acting_as(OWNER), closing(sqlite3.connect(path)) as owner:
        owner.executescript("PRAGMA journal_mode = WAL; CREATE TABLE own (n)")
        os.chown(path, -1, SHARED)
        path.chmod(mode)
    sales(folder, f'[models.totals]\npublish = "sqlite:///{path}"')
    send, stamp, groups = SqliteTarget.send, SqliteTable.stamp, set()

    def send_as_another(target, *arguments):
        monkeypatch.setattr(SqliteTarget, "path_to_write", lambda _: path)  # The warehouse is in root's folder.
        with acting_as(OTHER):
            return send(target, *arguments)

    def stamp_and_look(*arguments):
        groups.update(file.stat().st_gid for file in path.parent.iterdir())
        stamp(*arguments)

    monkeypatch.setattr(SqliteTarget, "send", send_as_another)
    monkeypatch.setattr(SqliteTable, "stamp", stamp_and_look)
    errors = folder.pipeline.run().errors
    if mode == 0o664:
        assert (errors, groups) == ([], {SHARED})
    else:
        assert "this user may not write" in errors[0]
    assert list(path.parent.iterdir()) == [path]
    with acting_as(OWNER), closing(sqlite3.connect(path)) as owner:
        owner.executescript("INSERT INTO own VALUES (1)")


def test_a_null_in_a_list_is_published_whatever_the_server_makes_of_the_word(folder, postgres):
    publishing(folder, postgres)
    postgres.execute(f"ALTER DATABASE {postgres.name} SET array_nulls = off")
    folder.model("totals", "SELECT ['NULL', NULL] AS texts, [NULL, 1] AS numbers FROM sales LIMIT 1")
    folder.run()
    assert postgres.rows("SELECT texts, numbers FROM totals") == [(["NULL", None], [None, 1])]
