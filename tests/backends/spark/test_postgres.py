"""PostgreSQL through JDBC, by the same range rules as on one machine."""

import pytest

from alir.backends.spark import jdbc

ORDERS = """
    CREATE TABLE orders (id int PRIMARY KEY, at timestamp, qty int); CREATE INDEX ON orders (at);
    INSERT INTO orders SELECT i, timestamp '2026-01-01' + i * interval '1 minute', i % 7 FROM generate_series(1, {}) i;
    ANALYZE orders;
"""


def same(lake, twin, table, **options):
    ours, theirs = (folder.pipeline.run(**options).to_dict()["sources"][table] for folder in (lake, twin))
    assert {**ours, "seconds": 0, "read": 0} == {**theirs, "seconds": 0, "read": 0}
    assert lake.types(table) == twin.types(table)
    query = f"SELECT COLUMNS(*)::VARCHAR FROM {table} ORDER BY ALL"
    assert lake.pipeline.query(query).to_pylist() == twin.pipeline.query(query).to_pylist()
    return ours


def test_ties_late_rows_moves_and_deletes_load_once(lake, twin, postgres):
    postgres.execute(ORDERS.format(6))
    for folder in (lake, twin):
        folder.settings(f'[sources.orders]\nurl = "{postgres.url}"\ncursor = "at"\ndeletes = "apply"')
    same(lake, twin, "orders")
    postgres.execute(
        "INSERT INTO orders VALUES (7, '2026-01-01 00:06', 1), (8, '2020-01-01', 1), (0, NULL, 1);"
        "UPDATE orders SET at = '2025-01-01' WHERE id = 6; UPDATE orders SET at = '2026-02-01' WHERE id = 1;"
        "DELETE FROM orders WHERE id = 2"
    )
    run = same(lake, twin, "orders")
    assert (run["inserted"], run["updated"], run["deleted"]) == (3, 2, 0)
    check = lake.pipeline.verify().sources["orders"]
    assert (check.missing, check.extra, check.extra_rows) == (0, 1, [[2, "2026-01-01T00:02:00", 2]])
    assert same(lake, twin, "orders", reconcile=True)["deleted"] == 1


def test_types_arrive_as_they_do_on_one_machine(lake, twin, postgres):
    postgres.execute(
        """
        CREATE TABLE t (a int2, b int8, c float4, d float8, e numeric(12,3), f numeric, g text, h char(3), i bool,
            j date, k timestamp, l timestamptz, m time, n uuid, o jsonb, p bytea, q int[], r text[],
            s inet, u interval);
        INSERT INTO t VALUES (1, 9007199254740993, 0.1, 'NaN', -1.5, 0.12345, 'é😀''', 'a', true, '1500-03-01',
            '2025-10-26 02:30:00.000001', '2025-10-26 01:30Z', '23:59:59.5', gen_random_uuid(), '{"a": [1.50]}',
            '\\x00ff', '{1,NULL}', '{"a,b",NULL,""}', '10.0.0.1', '1 year -2 days 00:00:00.5');
        INSERT INTO t (a) VALUES (2), (2);
        """
    )
    for folder in (lake, twin):
        folder.settings(f'timezone = "Europe/Berlin"\n[sources.t]\nurl = "{postgres.url}"')
    assert same(lake, twin, "t")["inserted"] == 3


def test_times_that_fit_are_loaded_in_one_pass(lake, postgres, caplog):
    postgres.execute("CREATE TABLE t AS SELECT now() AS a, now()::timestamp AS b, current_date AS c")
    lake.settings(f'[sources.t]\nurl = "{postgres.url}"')
    with caplog.at_level("DEBUG", "alir"):
        assert lake.run().sources["t"].inserted == 1
    assert sum(message.startswith("Spark writes") for message in caplog.messages) == 1


def test_identical_rows_a_wider_number_and_a_bad_value(lake, twin, postgres):
    postgres.execute("CREATE TABLE t (n numeric, code text); INSERT INTO t VALUES (1.5, '1'), (2, '2'), (2, '2')")
    for folder in (lake, twin):
        folder.settings(f'[sources.t]\nurl = "{postgres.url}"\ncolumns = {{ code = "INTEGER" }}')
    same(lake, twin, "t")
    postgres.execute("DELETE FROM t WHERE ctid = '(0,2)'; INSERT INTO t VALUES (1e-7, '3')")
    assert same(lake, twin, "t")["deleted"] == 1
    postgres.execute("INSERT INTO t VALUES (4, 'four')")
    assert 'column "code": "four"' in same(lake, twin, "t")["error"]


def test_an_infinite_time_is_a_bad_value(lake, postgres):
    postgres.execute("CREATE TABLE t AS VALUES (1, date '9999-12-31'), (2, 'infinity')")
    lake.settings(f'[sources.t]\nurl = "{postgres.url}"\non_error = "quarantine"')
    lake.run()
    assert [row[0] for row in lake.rows("t")] == [1]
    ((reason,),) = lake.sql("SELECT reason FROM t__rejected")
    assert reason.startswith('column "column2": "out of range on Spark: infinity"')


@pytest.mark.parametrize("origin", ['table = "orders"', 'query = "SELECT * FROM orders"\ncursor = "at"'])
def test_parts_are_read_side_by_side_in_one_snapshot(lake, postgres, monkeypatch, origin):
    postgres.execute(ORDERS.format(2000) + "UPDATE orders SET at = NULL WHERE id = 5")
    lake.settings(f'[sources.orders]\nurl = "{postgres.url}"\n{origin}', file_rows=600)
    parts, counts = jdbc.JdbcConnection._parts, []

    def after_a_write(connection, source):
        postgres.execute("UPDATE orders SET qty = 100, at = at + interval '20 hours' WHERE id % 2 = 0")
        found = parts(connection, source)
        counts.append(len(found[1]))
        return found

    monkeypatch.setattr(jdbc.JdbcConnection, "_parts", after_a_write)
    lake.run()
    assert counts[0] >= 4
    assert lake.sql("SELECT count(*), count(DISTINCT id), max(qty) FROM orders") == [(2000, 2000, 6)]


def test_parts_do_not_overlap_where_the_clocks_go_back(lake, postgres):
    postgres.execute(
        "CREATE TABLE t AS SELECT timestamp '2025-10-26' + i * interval '1 minute' AS at FROM generate_series(1, 120) i"
    )
    source = f'[sources.t]\nurl = "{postgres.url}"\nquery = "SELECT * FROM t"\ncursor = "at"'
    lake.settings(f'timezone = "Europe/London"\n{source}', file_rows=30)
    assert lake.run().sources["t"].inserted == 120


def test_a_type_that_delta_lacks_is_named_and_can_be_loaded_as_text(lake, postgres):
    postgres.execute("CREATE TABLE t AS SELECT timetz '10:00+07' AS at")
    lake.settings(f'[sources.t]\nurl = "{postgres.url}"')
    assert 'the column "at", of the type TIME WITH TIME ZONE,' in lake.pipeline.run().sources["t"].error
    lake.settings(f'[sources.t]\nurl = "{postgres.url}"\ncolumns = {{ at = "VARCHAR" }}')
    lake.run()
    assert lake.rows("t") == [("10:00:00+07",)]


def test_a_password_reaches_the_executors_and_no_message(lake, postgres):
    postgres.execute(
        f"CREATE ROLE reader_{postgres.name} LOGIN PASSWORD 's3cr@t word'; CREATE VIEW v AS SELECT 1 / (i - 2) AS n "
        f"FROM generate_series(1, 3) i; CREATE TABLE t AS SELECT 1 AS n; GRANT SELECT ON t, v TO reader_{postgres.name}"
    )
    url = postgres.url.replace("postgres@", f"reader_{postgres.name}:s3cr@t word@")
    lake.settings(f'[sources.t]\nurl = "{url}"\n[sources.v]\nurl = "{url}"')
    result = lake.pipeline.run()
    assert lake.rows("t") == [(1,)]
    assert "division by zero" in result.sources["v"].error
    stored = b"".join(path.read_bytes() for path in (lake.path / "warehouse").rglob("*.json"))
    assert b"s3cr" not in stored + str(result.to_dict()).encode()
