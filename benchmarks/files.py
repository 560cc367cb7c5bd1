"""File sources against DuckDB's own reader: a first load, an append, and one new file among many.

python -m benchmarks.files [--megabytes 1000] [--files 10000] [--rounds 3]
"""

import argparse
import json
import sys
from pathlib import Path

import duckdb

from benchmarks.checks import require
from benchmarks.measure import ALIR, Timing, interleaved, table, timed, verdict, workspace

BYTES_PER_ROW = 58
ORDERS = """
SELECT i AS id, TIMESTAMP '2020-01-01' + to_seconds(i) AS ordered_at, 'customer' || hash(i) % 100000 AS customer,
    1 + hash(i, 1) % 9 AS qty, CAST(hash(i, 2) % 100000 / 100 AS DECIMAL(10,2)) AS price,
    ['paid', 'new', 'sent, late'][1 + i % 3] AS status
FROM range({}, {}) t(i)
"""
PLAIN = """
import duckdb
with duckdb.connect("plain.duckdb", config={"memory_limit": "1GB"}) as connection:
    connection.execute("CREATE TABLE orders AS FROM 'orders.csv'")
"""
COUNTING_OPENS = """
import atexit, runpy, sys
opened = set()
sys.addaudithook(lambda event, details: event == "open" and opened.add(str(details[0])))
atexit.register(lambda: print(sum(name.endswith(".csv") for name in opened)))
runpy.run_module("alir", run_name="__main__")
"""


def write_orders(path: Path, first: int, end: int) -> None:
    duckdb.sql(f"COPY ({ORDERS.format(first, end)}) TO '{path}' (HEADER {first == 0})")


def summary(database: Path) -> tuple[object, ...]:
    with duckdb.connect(database, read_only=True) as connection:
        row = "hash(id, ordered_at, customer, qty, CAST(price AS DECIMAL(18,2)), status)"
        return connection.execute(f"SELECT count(*), sum({row}) FROM orders").fetchall()[0]


def run_alir(folder: Path, inserted: int) -> Timing:
    timing = timed([*ALIR, "run", "--json"], folder)
    if (found := json.loads(timing.output)["sources"]["orders"]["inserted"]) != inserted:
        raise SystemExit(f"alir inserted {found} rows, and not {inserted}")
    return timing


def one_large_file(folder: Path, megabytes: int, rounds: int) -> None:
    rows, path = megabytes * 10**6 // BYTES_PER_ROW, folder / "orders.csv"
    write_orders(path, 0, rows)
    (folder / "alir.toml").write_text('memory = "1GB"\n[sources.orders]\npath = "orders.csv"\n')

    def plain(_round: int) -> Timing:
        (folder / "plain.duckdb").unlink(missing_ok=True)
        return timed([sys.executable, "-c", PLAIN], folder)

    def first(_round: int) -> Timing:
        (folder / "warehouse.duckdb").unlink(missing_ok=True)
        return run_alir(folder, rows)

    def append(round_: int) -> Timing:
        added = rows // 250
        write_orders(folder / "more", rows + round_ * added, rows + (round_ + 1) * added)
        with path.open("ab") as file:
            file.write((folder / "more").read_bytes())
        return run_alir(folder, added)

    size, found = path.stat().st_size, interleaved({"plain": plain, "first": first}, rounds)
    if summary(folder / "plain.duckdb") != summary(folder / "warehouse.duckdb"):
        raise SystemExit("alir and DuckDB loaded different rows")
    found |= interleaved({"append": append}, rounds)
    cells = {name: [f"{timing.seconds:.2f}", f"{timing.megabytes:.0f}"] for name, timing in found.items()}
    slower, share = (found[a].seconds / found[b].seconds for a, b in (("first", "plain"), ("append", "first")))
    table(
        [f"A CSV file of {size / 1e6:,.0f} MB", "Seconds", "Peak MB", "Ratio", "Target", ""],
        [
            ["DuckDB, CREATE TABLE AS", *cells["plain"], "", "", ""],
            ["alir, first load, against DuckDB", *cells["first"], *verdict(slower, at_most=1.5)],
            ["alir, 0.4% appended, against its first load", *cells["append"], *verdict(share, at_most=0.1)],
        ],
    )


def many_small_files(folder: Path, count: int, rounds: int) -> None:
    (folder / "alir.toml").write_text('[sources.orders]\npath = "in/*.csv"\n')
    (folder / "in").mkdir()

    def write(number: int) -> None:
        lines = "".join(f"{number * 100 + n},2026-01-01,{n}.50\n" for n in range(100))
        (folder / "in" / f"{number:06}.csv").write_text(f"id,day,amount\n{lines}")

    def one_more(round_: int) -> Timing:
        write(count + round_)
        timing = timed([sys.executable, "-c", COUNTING_OPENS, "run", "--json"], folder)
        result, _ = json.JSONDecoder().raw_decode(timing.output)
        require(result["sources"]["orders"]["inserted"] == 100, "the new file's rows were not loaded")
        return timing

    for number in range(count):
        write(number)
    first, later = run_alir(folder, count * 100), interleaved({"later": one_more}, rounds)["later"]
    table(
        [f"{count:,} CSV files of 100 rows", "Seconds", "Peak MB", "Files opened"],
        [
            ["first load", f"{first.seconds:.2f}", f"{first.megabytes:.0f}", ""],
            ["one new file", f"{later.seconds:.2f}", f"{later.megabytes:.0f}", later.output.split()[-1]],
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with workspace() as folder:
        one_large_file(folder, arguments.megabytes, arguments.rounds)
    with workspace() as folder:
        many_small_files(folder, arguments.files, arguments.rounds)


if __name__ == "__main__":
    main()
