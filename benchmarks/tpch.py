"""A query of each TPC-H shape: its maintenance after 0.1% new orders, beside DuckDB recomputing it."""

import argparse
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import duckdb

import alir
from benchmarks.measure import table, verdict, workspace

QUERIES = Path(__file__).with_name("tpch_queries")
TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem")
ORDER_KEYS = {"orders": "o_orderkey", "lineitem": "l_orderkey"}


def generate(folder: Path, scale: float) -> None:
    """Parquet files in `folder`/generated, and a project that reads `folder`/TABLE/*.parquet."""
    program = Path(sys.executable).with_name("tpchgen-cli")
    command = [program, "parquet", "--scale-factor", str(scale), "--output-dir", folder / "generated"]
    subprocess.run(command, check=True, capture_output=True)
    shutil.copytree(QUERIES, folder / "models")
    settings = [f'[sources.{name}]\npath = "{name}/*.parquet"\ndeletes = "apply"\n' for name in TABLES]
    (folder / "alir.toml").write_text("\n".join(settings))
    for name in TABLES:
        (folder / name).mkdir()


def deliver(folder: Path, name: str, file: str, query: str = "FROM generated") -> None:
    generated = f"WITH generated AS (FROM '{folder}/generated/{name}.parquet')"
    duckdb.execute(f"COPY ({generated} {query}) TO '{folder}/{name}/{file}.parquet'")


def recompute_seconds(folder: Path) -> dict[str, float]:
    """On a new connection, in the same order: as in a run, the first query to need a column reads it from disk."""
    seconds = {}
    with duckdb.connect(folder / "warehouse.duckdb", read_only=True) as connection:
        for path in sorted(QUERIES.glob("*.sql")):
            started = time.perf_counter()
            connection.execute(f"CREATE OR REPLACE TEMP TABLE result AS {path.read_text()}")
            seconds[path.stem] = time.perf_counter() - started
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with workspace() as folder:
        generate(folder, options.scale)
        shares = [1 - 0.001 * left for left in range(options.rounds, -1, -1)]
        (cuts,) = duckdb.execute(
            f"SELECT quantile_disc(o_orderkey, {shares}::DOUBLE[]) FROM '{folder}/generated/orders.parquet'"
        ).fetchall()[0]
        for name in TABLES:
            deliver(folder, name, "0", f"FROM generated WHERE {ORDER_KEYS.get(name, 0)} <= {cuts[0]}")
        pipeline, runs, recomputes = alir.Pipeline(folder), [], []
        assert pipeline.run().ok
        for round_ in range(1, options.rounds + 1):
            for name, key in ORDER_KEYS.items():
                deliver(
                    folder,
                    name,
                    str(round_),
                    f"FROM generated WHERE {key} > {cuts[round_ - 1]} AND {key} <= {cuts[round_]}",
                )
            runs.append(pipeline.run())
            recomputes.append(recompute_seconds(folder))
        verified = pipeline.verify(*recomputes[0])
        if not (verified.ok and all(run.ok for run in runs)):
            raise SystemExit(f"the results disagree: {verified}")
    rows, ratios = [], []
    for name in recomputes[0]:
        mine = statistics.median(run.models[name].seconds for run in runs)
        theirs = statistics.median(seconds[name] for seconds in recomputes)
        is_touched = runs[-1].models[name].action != "unchanged"
        ratios += [theirs / mine] * is_touched
        rows.append(
            [
                name,
                f"{mine * 1e3:.0f}",
                f"{theirs * 1e3:.0f}",
                f"{theirs / mine:.1f}x" if is_touched else "reads no orders",
            ]
        )
    table(["Query", "Maintenance, ms", "Recompute, ms", "Faster by"], rows)
    summary = [
        [
            f"Geometric mean of the {len(ratios)} that read orders",
            *verdict(statistics.geometric_mean(ratios), at_least=5),
        ],
        ["The slowest, against its recompute", *verdict(1 / min(ratios), at_most=1.5)],
    ]
    table(["Measure", "Result", "Target", ""], summary)


if __name__ == "__main__":
    main()
