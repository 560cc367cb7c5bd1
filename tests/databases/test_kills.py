"""Writers at work, runs killed at random moments, and a server that restarts."""

import os
import random
import subprocess
import threading
import time
from contextlib import closing, suppress

import psycopg
import pymysql
import pytest

from tests.support import ALIR

KILLS = 100 if os.environ.get("ALIR_TEST_LONG") else 20
TOTALS = "SELECT shop, count(*) AS orders, sum(n) AS n FROM t GROUP BY shop"


def write(database, seed, stop):
    rng = random.Random(seed)
    while not stop.wait(0.02):
        with suppress(psycopg.Error, pymysql.Error), closing(database.connect()) as connection:
            cursor = connection.cursor()
            while not stop.wait(0.01):
                row, shop = rng.randrange(1, 6000), rng.randrange(5)
                cursor.execute("BEGIN")
                cursor.execute(f"INSERT INTO t VALUES ({rng.randrange(10**9)}, {shop}, 1, localtimestamp(6))")
                cursor.execute(f"UPDATE t SET n = n + 1, shop = {shop}, at = localtimestamp(6) WHERE id = {row}")
                time.sleep(rng.choice([0, 0, 0.05]))
                edits = ["DELETE FROM t", "UPDATE t SET n = 0", "UPDATE t SET id = -id"]
                cursor.execute(f"{rng.choice(edits)} WHERE id = {row + 1}")
                cursor.execute(rng.choice(["COMMIT", "COMMIT", "ROLLBACK"]))


@pytest.mark.parametrize(
    ("served", "cdc"), [("postgres", True), ("postgres", False), ("mariadb", False)], indirect=["served"]
)
def test_copy_and_model_end_equal_to_the_source(served, cdc):
    served.execute("CREATE TABLE t (id int PRIMARY KEY, shop int, n int, at <time>); CREATE INDEX t_at ON t (at)")
    served.fill("t", "i, i % 5, i, timestamp '2020-01-01 00:00:00'", 6000)
    served.source(**({"cdc": True, "reconcile": "never"} if cdc else {"cursor": "at"}))
    served.model("totals", TOTALS)
    rng, stop = random.Random(1), threading.Event()
    writers = [threading.Thread(target=write, args=(served.database, seed, stop)) for seed in range(2)]
    for writer in writers:
        writer.start()
    try:
        for kill in range(KILLS):
            command = [*ALIR, "run", "--follow", "--interval", "0.01s", "--json"]
            with subprocess.Popen(command, cwd=served.path, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
                if kill:  # After one cycle, so that the kill lands in work and not in start-up.
                    assert run.stdout.readline()
                if kill == KILLS // 2:
                    served.database.server.restart()
                time.sleep(rng.uniform(0, 0.3))
                run.kill()
    finally:
        stop.set()
        for writer in writers:
            writer.join()
    served.load(reconcile=not cdc)
    assert not cdc or "log" in served.last.reason
    assert served.rows("t") == served.database.rows("SELECT * FROM t ORDER BY id")
    assert served.rows("totals") == served.database.rows(f"{TOTALS} ORDER BY shop")
    assert served.database.rows("SELECT count(*) FROM t WHERE id > 6000")[0][0] > KILLS
