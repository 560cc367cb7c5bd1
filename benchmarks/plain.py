"""The baseline: a script that has DuckDB compute and store each result from scratch."""

import sys
from collections.abc import Mapping
from pathlib import Path

from benchmarks.measure import Timing, timed

PLAIN = "plain.duckdb"

_SCRIPT = """
import sys, duckdb
with duckdb.connect(sys.argv[1], config={"preserve_insertion_order": False}) as connection:
    connection.execute(sys.argv[2])
"""


def store(folder: Path, queries: Mapping[str, str], setup: str = "") -> Timing:
    """Writes a table for each query into a new file, PLAIN."""
    (folder / PLAIN).unlink(missing_ok=True)
    statements = "".join(f"CREATE TABLE plain.main.{name} AS {query};" for name, query in queries.items())
    return timed([sys.executable, "-c", _SCRIPT, PLAIN, f"{setup}; BEGIN; {statements} COMMIT"], folder)


def sessions(rows: str, key: str, time: str, gap: str, aggregates: str) -> str:
    order = f"OVER (PARTITION BY {key} ORDER BY {time}"
    return f"""
    SELECT {key}, min({time}) AS window_start, max({time}) + INTERVAL '{gap}' AS window_end, {aggregates}
    FROM (
        SELECT *, max(opens) {order} RANGE UNBOUNDED PRECEDING) AS opened
        FROM (
            SELECT *, CASE WHEN {time} <= lag({time}) {order}) + INTERVAL '{gap}' THEN NULL ELSE {time} END AS opens
            FROM {rows}))
    GROUP BY {key}, opened"""
