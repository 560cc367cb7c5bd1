"""`retain`, against an oracle that keeps every row."""

import random
from datetime import datetime, timedelta

import duckdb
import pytest

import alir

START = datetime(2026, 1, 1)
MODELS = {
    "clean": "SELECT id, ts, who, shop, n FROM events WHERE n > 0",
    "named": "SELECT c.*, s.region FROM clean c LEFT JOIN shops s USING (shop)",
    "total": "SELECT count(*) AS n, sum(n) AS s, min(n) AS lo, max(n) AS hi, avg(n) AS mean FROM events",
    "regions": "SELECT region, sum(n) AS s, count(DISTINCT who) AS people FROM named GROUP BY region",
    "daily": "SELECT ts::DATE AS day, count(DISTINCT who) AS people, count(*) AS n FROM clean GROUP BY day",
    "medians": "SELECT date_trunc('week', ts) AS week, shop, median(n) AS m FROM events GROUP BY ALL",
    "running": "SELECT day, sum(n) OVER (ORDER BY day) AS so_far FROM daily",
    "last_seen": "SELECT who, id FROM events QUALIFY row_number() OVER (PARTITION BY who ORDER BY id DESC) <= 2",
    "hops": "SELECT window_start, sum(n) AS s FROM hop(events, ts, size => '4 days', slide => '2 days') GROUP BY 1",
}
ROWS = ("clean", "named")


@pytest.fixture
def log(folder):
    folder.sqlite("CREATE TABLE events (id INTEGER PRIMARY KEY, ts TIMESTAMP, who TEXT, shop INTEGER, n INTEGER)")
    folder.sqlite("CREATE INDEX by_time ON events (ts)")
    folder.write("shops.csv", "shop,region\n0,east\n1,west\n")
    folder.settings(
        '[sources.shops]\npath = "shops.csv"\ndeletes = "apply"\n'
        '[sources.events]\nurl = "sqlite:///shop.db"\ncursor = "ts"\nlookback = "2 days"\nretain = "5 days"\n'
    )

    def add(day, who="a", shop=0, n=1):
        values = f"'{START + timedelta(days=day)}', '{who}', {shop}, {n}"
        folder.sqlite(f"INSERT INTO events (ts, who, shop, n) VALUES ({values})")

    folder.add = add
    return folder


def kept_rows(folder, model):
    tables = folder.sql(f"SELECT table_name FROM duckdb_tables() WHERE table_name LIKE 'kept:{model}/%'")
    return sum(folder.sql(f'SELECT count(*) FROM _alir."{name}"')[0][0] for (name,) in tables)


@pytest.mark.slow
def test_aggregates_equal_their_sql_over_every_row_ever_loaded(log):
    for name, query in MODELS.items():
        log.model(name, query)
    rng, oracle, events = random.Random(3), duckdb.connect(), {}
    oracle.execute("CREATE TABLE shops AS FROM (VALUES (0, 'east'), (1, 'west')) t(shop, region)")
    oracle.execute("CREATE TABLE events (id BIGINT, ts TIMESTAMP, who TEXT, shop BIGINT, n BIGINT)")
    start = "time_bucket(INTERVAL 2 DAY, ts, TIMESTAMP '1970-01-01') - to_days(d)"
    hops = f"SELECT {start}, sum(n) FROM events, (VALUES (0), (2)) t(d) GROUP BY 1"
    for name, query in {**MODELS, "hops": hops}.items():
        oracle.execute(f"CREATE VIEW {name} AS {query}")
    for step in range(12):
        newest = START + timedelta(days=3 * step + 3)
        for key in range(6 * step, 6 * step + 6):
            ts = newest - timedelta(hours=rng.randrange(60) * (key % 6 > 0))
            events[key] = (key, ts, rng.choice("abcde"), rng.randrange(3), rng.randrange(-1, 9))
        if step % 3 == 2:  # An edit and a delete, of rows that are still retained.
            events[6 * step - 6] = (*events[6 * step - 6][:4], 20)
            del events[6 * step - 5]
        listed = ", ".join(f"({k}, '{ts}', '{who}', {shop}, {n})" for k, ts, who, shop, n in events.values())
        log.sqlite(f"DELETE FROM events; INSERT INTO events VALUES {listed}")
        oracle.execute(f"DELETE FROM events; INSERT INTO events VALUES {listed}")
        log.run(reconcile=step % 3 == 2, full_refresh=step % 5 == 4, exclude=["daily"] * (step == 6))
        horizon = newest - timedelta(days=5)
        for name in ("events", *MODELS) if step != 6 else ():
            where = f"WHERE ts >= '{horizon}'" if name in ("events", *ROWS) else ""
            assert log.rows(name) == oracle.execute(f"FROM {name} {where} ORDER BY ALL").fetchall(), (step, name)
    assert log.rows("events__rejected") == []
    assert kept_rows(log, "total") == 1
    assert kept_rows(log, "daily") <= 2 * len(log.rows("daily")) + 5
    assert kept_rows(log, "medians") <= len(log.rows("medians")) + 14
    log.verify()


@pytest.fixture
def settled(log):
    log.model("by_region", "SELECT region, sum(n) AS n FROM events JOIN shops USING (shop) GROUP BY region")
    log.add(0, n=10)
    log.add(9)
    assert log.run(dry_run=True).sources["events"].dropped == 1
    assert log.run().sources["events"].dropped == 1
    return log


def test_a_later_change_to_a_joined_table_leaves_the_dropped_share(settled):
    settled.write("shops.csv", "shop,region\n0,north\n1,west\n")
    settled.run()
    assert settled.rows("by_region") == [("east", 10), ("north", 1)]


def test_a_far_future_event_does_not_move_the_horizon(settled):
    settled.add(40_000)
    assert settled.run().sources["events"].dropped == 0


def test_a_row_behind_the_horizon_is_set_aside(folder):
    folder.settings('[sources.e]\npath = "e.csv"\nevent_time = "ts"\nretain = "5 days"')
    folder.model("total", "SELECT sum(n) FROM e")
    folder.write("e.csv", "ts,n\n2026-01-01 00:00:00,1\n2026-01-10 00:00:00,2\n")
    folder.run()
    folder.append("e.csv", "2026-01-02 00:00:00,4\n2026-01-09 00:00:00,8\n")
    assert folder.run().sources["e"].rejected == 1
    assert "2026-01-02" in folder.rows("e__rejected")[0][1]
    for options in ({"reconcile": True}, {"full_refresh": True}):
        folder.run(**options)
        assert (folder.rows("total"), len(folder.rows("e")), len(folder.rows("e__rejected"))) == ([(11,)], 2, 1)
    folder.verify()


def test_a_rewritten_file_brings_no_dropped_row_back_as_a_rejected_one(folder):
    folder.settings('[sources.e]\npath = "*.csv"\ncursor = "ts"\nretain = "5 days"\ndeletes = "apply"')
    folder.model("total", "SELECT sum(n) FROM e")
    rows = "ts,n\n2026-01-01 00:00:00,1\n2026-01-09 00:00:00,2\n2026-01-10 00:00:00,{}\n"
    folder.write("a.csv", rows.format(4))
    folder.run()
    folder.write("a.csv", rows.format(8))
    folder.write("b.csv", "ts,n\n2026-01-02 00:00:00,16\n")
    folder.run()
    ((raw,),) = folder.sql("SELECT raw FROM e__rejected")
    assert "2026-01-02" in raw
    assert folder.rows("total") == [(11,)]


def test_an_edit_keeps_settled_results_or_asks(settled):
    settled.sqlite("ALTER TABLE events ADD more TEXT")
    settled.model("by_region", "SELECT sum(e.n) * 2 AS twice, region FROM events e JOIN shops USING (shop) GROUP BY 2")
    settled.add(10)
    settled.run()
    assert settled.rows("by_region") == [(24, "east")]
    settled.model("by_region", "SELECT region, max(n) AS n FROM events JOIN shops USING (shop) GROUP BY region")
    for _ in range(2):
        with pytest.raises(alir.ProjectError, match=r"(?s)by_region.*--allow-deletes"):
            settled.pipeline.run()
        (settled.path / "models/by_region.sql").unlink(missing_ok=True)
    assert settled.rows("by_region") == [(24, "east")]
    settled.model("by_region", "SELECT max(n) AS n FROM events")
    assert "lacks the rows" in settled.run(allow_deletes=True).warnings[0]
    assert settled.rows("by_region") == [(1,)]


def test_starting_over_without_retain_brings_the_rows_back(settled):
    settled.write("alir.toml", (settled.path / "alir.toml").read_text().replace('retain = "5 days"', ""))
    settled.run(full_refresh=True)
    assert (len(settled.rows("events")), settled.rows("by_region")) == (1, [("east", 11)])
    settled.run("events", full_refresh=True, allow_deletes=True)
    assert (len(settled.rows("events")), settled.rows("by_region")) == (2, [("east", 11)])


@pytest.mark.parametrize(
    "query",
    [
        "SELECT shop, median(n) FROM events GROUP BY shop",
        "SELECT id, sum(n) OVER (ORDER BY ts, id) FROM events",
        "SELECT count(*) FROM events a JOIN events b USING (who)",
        "SELECT * FROM shops LEFT JOIN events USING (shop)",
        "SELECT count(*) FROM session(events, ts, gap => '1 hour')",
        "SELECT count(*) FROM events WHERE random() < 2",
        "SELECT count(*) FROM events WHERE n = (SELECT max(n) FROM events)",
        "SELECT count(*) FROM events WHERE ts >= date_trunc('year', current_date)",
    ],
)
def test_a_model_that_needs_the_old_rows_is_named_before_any_is_dropped(log, query):
    log.model("needy", query)
    log.add(0)
    log.add(9)
    with pytest.raises(alir.ProjectError, match='"needy"'):
        log.pipeline.run(now=START + timedelta(days=10))


def test_nothing_is_dropped_while_a_model_has_yet_to_take_it_in(log):
    log.model("numbers", "SELECT sum(who::INTEGER) FROM events")
    log.add(0, who="x")
    log.add(9, who="2")
    assert log.pipeline.run().sources["events"].dropped == 0
    log.sqlite("UPDATE events SET who = '1' WHERE who = 'x'")
    assert log.run(reconcile=True).sources["events"].dropped == 1
    assert log.rows("numbers") == [(3,)]


def test_history_outlives_dropped_rows(log):
    log.append("alir.toml", "history = true\n")
    log.add(0)
    log.add(9)
    log.run()
    log.run(full_refresh=True)
    assert log.sql("SELECT count(*), count(_valid_to) FROM events__history") == [(2, 0)]


def test_retain_needs_a_time(log):
    log.add(0)
    log.settings('[sources.events]\nurl = "sqlite:///shop.db"\ncursor = "id"\nretain = "5 days"')
    with pytest.raises(alir.ProjectError, match='"id" is not a column of times'):
        log.pipeline.run()


def test_a_table_that_is_joined_twice_keeps_its_two_parts_apart(log):
    joins = "FROM events e JOIN shops a ON a.shop = e.shop JOIN shops b ON b.shop = 1 - e.shop GROUP BY ALL"
    log.model("trips", f"SELECT a.region AS here, sum(n) AS n {joins}")
    log.add(0, n=100)
    log.add(9)
    log.run()
    log.model("trips", f"SELECT b.region AS here, sum(n) AS n {joins}")
    with pytest.raises(alir.ProjectError, match="--allow-deletes"):
        log.pipeline.run()


def test_a_narrower_type_does_not_round_what_was_kept(folder):
    folder.settings('[sources.e]\npath = "e/*.csv"\nevent_time = "ts"\nretain = "5 days"')
    folder.model("total", "SELECT min(n) AS n FROM e")
    folder.write("e/1.csv", "ts,n\n2026-01-01,0.4\n")
    folder.write("e/2.csv", "ts,n\n2026-01-09,2\n")
    folder.run()
    (folder.path / "e/1.csv").unlink()
    with pytest.raises(alir.ProjectError, match="new type"):
        folder.pipeline.run(full_refresh=True)
    assert float(folder.rows("total")[0][0]) == 0.4


def test_dropped_rows_are_not_counted_again_under_other_settings(settled):
    settings = (settled.path / "alir.toml").read_text()
    settled.sqlite("ALTER TABLE events ADD seen TIMESTAMP DEFAULT '2026-01-10 00:00:00'")
    settled.write("alir.toml", settings.replace('"ts"', '"seen"'))
    assert "counted twice" in settled.pipeline.run().sources["events"].error
    settled.write("alir.toml", settings.replace('retain = "5 days"', ""))
    settled.run("+events", full_refresh=True, allow_deletes=True)
    settled.write("alir.toml", settings)
    settled.run(allow_deletes=True)
    assert settled.rows("by_region") == [("east", 11)]
