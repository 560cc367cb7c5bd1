"""A first load from PostgreSQL against dlt's back ends, and what reconciling ten edited rows transfers.

python -m benchmarks.postgres [ROWS] [ROUNDS]
"""

import json
import shutil
import socket
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

import duckdb

from benchmarks.measure import ALIR, Timing, interleaved, peer, table, timed, verdict, workspace
from tests.servers import HOST, Database, Postgres

ORDERS = """
CREATE TABLE orders AS SELECT i::int8 AS id, timestamp '2025-01-01' + i * interval '0.576 seconds' AS ordered_at,
  (i::int8 * 7919 % 500000)::int AS customer_id, 'product ' || i % 200 AS product, 1 + i % 5 AS qty,
  (i % 10000 / 100.0)::numeric(10,2) AS price FROM generate_series(1, {rows}) i;
ALTER TABLE orders ADD PRIMARY KEY (id);
CREATE INDEX ON orders (ordered_at)
"""
TOTALS = """SELECT count(*), sum(id), sum(customer_id), count(DISTINCT product), sum(qty * price),
  sum(extract(microseconds FROM ordered_at)::int8 + extract(minute FROM ordered_at)::int8) FROM {table}"""

DLT = """
import sys
import dlt
from dlt.sources.sql_database import sql_table

url, backend = sys.argv[1:]
options = {"backend_kwargs": {"conn": url}} if backend == "connectorx" else {"chunk_size": 200_000}
orders = sql_table(url.replace("://", "+psycopg2://"), "orders", backend=backend, **options)
destination = dlt.destinations.duckdb("copy.duckdb")
pipeline = dlt.pipeline("shop", pipelines_dir="state", destination=destination, dataset_name="raw")
pipeline.run(orders, loader_file_format="parquet")
"""


class Meter:
    """A proxy on loopback that counts the bytes that the server sends."""

    def __init__(self, port: int) -> None:
        self.sent = 0
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def _accept(self, port: int) -> None:
        while True:
            client, server = self._listener.accept()[0], socket.create_connection((HOST, port))
            for ends in ((client, server, False), (server, client, True)):
                threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, reader: socket.socket, writer: socket.socket, counted: bool) -> None:
        with suppress(OSError):
            while data := reader.recv(1 << 20):
                self.sent += len(data) if counted else 0
                writer.sendall(data)
            writer.shutdown(socket.SHUT_WR)


def check(database: Database, file: Path, name: str) -> None:
    with duckdb.connect(file, read_only=True) as connection:
        copied = connection.execute(TOTALS.format(table=name)).fetchall()
    if copied != database.rows(TOTALS.format(table="orders")):
        raise SystemExit(f"{file} differs from the source: {copied}")


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def load_with_alir(database: Database, folder: Path, url: str, _round: int = 0) -> Timing:
    (fresh(folder) / "alir.toml").write_text(f'[sources.orders]\nurl = "{url}"\ncursor = "ordered_at"\n')
    timing = timed([*ALIR, "run"], folder)
    check(database, folder / "warehouse.duckdb", "orders")
    return timing


def load_with_dlt(database: Database, folder: Path, backend: str, _round: int) -> Timing:
    home = peer("dlt", "dlt[duckdb,sql-database,parquet]==1.31.*", "connectorx", "psycopg2-binary")
    timing = timed([home / "python", "-c", DLT, database.url, backend], fresh(folder))
    check(database, folder / "copy.duckdb", "raw.orders")
    return timing


def reconcile(database: Database, folder: Path, rows: int) -> None:
    meter = Meter(database.server.port)
    load_with_alir(database, folder, database.url.replace(f":{database.server.port}/", f":{meter.port}/"))
    whole, meter.sent = meter.sent, 0
    database.execute(f"UPDATE orders SET qty = qty + 1 WHERE id % {rows // 10} = 7 AND id <= {rows // 10 * 10}")
    timing = timed([*ALIR, "run", "--reconcile", "--json"], folder)
    check(database, folder / "warehouse.duckdb", "orders")
    found = json.loads(timing.output)["sources"]["orders"]
    share = meter.sent / whole
    table(
        ["Rows repaired", "Rows fetched", "Seconds", "Bytes sent, against a first load", "Target", ""],
        [
            [
                found["updated"],
                f"{found['read']:,}",
                f"{timing.seconds:.1f}",
                f"{share:.2%}",
                "under 2%",
                "met" if share < 0.02 else "missed",
            ]
        ],
    )


def main(rows: int = 4_000_000, rounds: int = 3) -> None:
    with workspace() as home, Postgres.running() as server, server.database() as database:
        database.execute(ORDERS.format(rows=rows))
        database.execute("VACUUM ANALYZE orders")
        contenders = {"alir": partial(load_with_alir, database, home / "alir", database.url)}
        for backend in ("connectorx", "pyarrow"):
            contenders[f"dlt, {backend}"] = partial(load_with_dlt, database, home / "dlt", backend)
        timings = interleaved(contenders, rounds)
        table(
            [f"First load of {rows:,} rows", "Seconds", "Peak MB"],
            [[name, f"{timing.seconds:.2f}", f"{timing.megabytes:.0f}"] for name, timing in timings.items()],
        )
        ours = timings.pop("alir").seconds
        ratio = min(timing.seconds for timing in timings.values()) / ours
        table(["", "Measured", "Target", ""], [["Against dlt's fastest", *verdict(ratio, at_least=1.3)]])
        reconcile(database, home / "alir", rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
