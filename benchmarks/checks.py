"""No figure is reported unless the run did the expected work and the contenders' results agree."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import duckdb

from benchmarks.measure import ALIR, Timing, timed

WAREHOUSE = "warehouse.duckdb"


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise SystemExit(complaint)


def run_alir(folder: Path, *options: str, **inserted: int) -> Timing:
    """Time `alir run`, and check how many rows each named source inserted."""
    timing = timed([*ALIR, "run", "--json", *options], folder)
    sources = json.loads(timing.output)["sources"]
    found = {name: sources[name]["inserted"] for name in inserted}
    require(found == inserted, f"alir inserted {found} in {folder.name}, and not {inserted}")
    return timing


def first_run(folder: Path, **inserted: int) -> Timing:
    (folder / WAREHOUSE).unlink(missing_ok=True)
    return run_alir(folder, **inserted)


def digest(query: str, database: Path | None = None) -> tuple[int, int]:
    """A count and a hash of the rows. Their order, the columns' names and the widths of types play no part."""
    with duckdb.connect(database or ":memory:", read_only=database is not None) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        values = []
        for name, kind, *_ in connection.execute(f"DESCRIBE {query}").fetchall():
            common = "TIMESTAMP" if kind.startswith(("DATE", "TIME")) else "VARCHAR" if kind == "VARCHAR" else "DOUBLE"
            values.append(f'CAST("{name}" AS {common})')
        return connection.execute(f"SELECT count(*), sum(hash({', '.join(values)})) FROM ({query})").fetchall()[0]


def agree(subject: str, results: Mapping[str, tuple[int, ...]]) -> None:
    """Each result starts with its number of rows. Empty results prove nothing, so they fail too."""
    require(len(set(results.values())) == 1, f"the results for {subject} disagree: {dict(results)}")
    require(all(result[0] for result in results.values()), f"the results for {subject} are empty")


def same_tables(names: Iterable[str], ours: Path, theirs: Path, schema: str = "main") -> None:
    for name in names:
        agree(name, {str(ours): digest(f"FROM {name}", ours), str(theirs): digest(f"FROM {schema}.{name}", theirs)})
