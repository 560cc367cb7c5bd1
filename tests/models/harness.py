"""The equivalence harness: a query, batches of changes, and after each batch DuckDB's answer from scratch.

It drives the real commit, planner and rules. Only the sources are its own: tables in a second database.
"""

import math
import random
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import duckdb

from alir.change import difference
from alir.engines.duckdb import session as engine
from alir.engines.duckdb.connect import in_memory
from alir.engines.duckdb.warehouse import Warehouse
from alir.project.load import Model, Project
from alir.project.model_settings import ModelSettings
from alir.project.source_settings import SourceSettings
from alir.run.commit import Commit
from alir.run.options import RunOptions
from alir.run.planning import open_planner, stored_copies
from alir.run.reading import Read, Reader
from alir.run.verify import check_model
from alir.sources.protocol import Load

TABLES = {
    "t": "a INTEGER, b INTEGER, c VARCHAR, d DECIMAL(9,2), ts TIMESTAMP",
    "u": "a INTEGER, e BIGINT, c VARCHAR, f DOUBLE",
    "v": "b INTEGER, g INTEGER, day DATE, tags INTEGER[]",
}
_VALUES = {
    "INTEGER": ["0", "1", "2", "3", "-1"],
    "BIGINT": ["0", "1", "2", "5"],
    "VARCHAR": ["'x'", "'y'", "'Y'", "''"],
    "DECIMAL(9,2)": ["0.10", "1.25", "-1.25", "3"],
    "DOUBLE": ["0.5", "1", "-2.25", "8"],
    "TIMESTAMP": [
        "'2026-01-31 23:59:59.999999'",
        "'2026-02-01'",
        "'2026-02-01 00:20'",
        "'2026-02-01 00:50'",
        "'2026-02-02 12:00'",
        "'1969-12-31 23:30'",
    ],
    "DATE": ["'2026-01-31'", "'2026-02-01'", "'2026-02-02'"],
    "INTEGER[]": ["[]", "[1]", "[1, 1, 2]", "[NULL, 3]"],
}


def random_batches(seed, count=4, tables=TABLES):
    """Scripts of inserts, updates and deletes, with NULLs and duplicate rows, on several tables at once."""
    rng = random.Random(seed)

    def value(type_):
        return "NULL" if rng.random() < 0.15 else rng.choice(_VALUES[type_])

    def statement(table, inserts_only):
        columns = [column.split(" ") for column in tables[table].split(", ")]
        some = f"hash(rowid + {rng.randrange(1000)}) % {rng.choice([1, 2, 3, 3, 4, 4, 6])} = 0"
        kind = "insert" if inserts_only else rng.choice(["insert", "update", "update", "delete"])
        if kind == "insert":
            rows = [f"({', '.join(value(type_) for _, type_ in columns)})" for _ in range(rng.randint(1, 6))]
            return f"INSERT INTO {table} VALUES {', '.join(rows + rows[: rng.randint(0, 1)])}"
        if kind == "update":
            name, type_ = rng.choice(columns)
            return f"UPDATE {table} SET {name} = {value(type_)} WHERE {some}"
        return f"DELETE FROM {table} WHERE {some}"

    batches = [";".join(statement(table, True) for table in tables if rng.random() < 0.9)]
    for _ in range(count):
        inserts_only = rng.random() < 0.35
        touched = rng.choices(list(tables), k=rng.randint(1, 2 * len(tables)))
        batches.append(";".join(statement(table, inserts_only) for table in touched))
    return batches


def comparable(rows):
    def plain(value):
        if isinstance(value, float):
            return "nan" if math.isnan(value) else float(f"{value:.11g}") + 0.0
        return (
            tuple(map(plain, value))
            if isinstance(value, list | tuple)
            else repr(value)
            if isinstance(value, dict)
            else value
        )

    return Counter(map(plain, rows))


class Harness:
    def __init__(self, stack, query, tables, timezone, settings, emit):
        model = Model("model", "models/model.sql", query, ModelSettings(emit=emit))
        sources = {name: SourceSettings(**settings) for name in tables}
        self.project = Project(Path(), Path("none"), timezone, None, sources, {"model": model}, frozenset())
        self.session = stack.enter_context(in_memory(self.project))
        self.truth = stack.enter_context(duckdb.connect(config={"threads": 1}))
        self.query = query
        self.session.execute("SET threads = 1; CREATE SCHEMA origin")
        self.truth.execute(f"SET TimeZone = '{timezone}'")
        for name, columns in tables.items():
            self.truth.execute(f"CREATE TABLE {name} ({columns})")
            self.session.execute(f"CREATE TABLE origin.{name} ({columns})")

    def run(self, script):
        """Change the sources by a SQL script, and run. Returns the model's result."""
        if script:
            self.session.execute(f"SET schema = 'origin'; {script}; SET schema = 'main'")
            self.truth.execute(script)
        warehouse = Warehouse(self.session, self.project, write=True)
        with open_planner(self.project, warehouse) as planner:
            commit = Commit(Reader(self.project, warehouse, RunOptions()), planner, planner.choose(()), {})
            for name in self.project.sources:
                reading, origin = commit.reader.reading(name), f"origin.{name}"
                columns = self.session.columns(f"FROM {origin}")
                if reading.copy:
                    load = Load(columns, {}, change=self.session.change(difference(columns, origin, f"main.{name}")))
                else:
                    load = Load(columns, {}, whole=reading.stage(f"FROM {origin}"))
                commit.reads[name] = Read(reading, load, 0)
            commit.run()
        assert not any(source.error for source in commit.sources.values()), commit.sources
        self.record = commit.records.get("model")
        return commit.models["model"]

    def rows(self, table="model"):
        return self.session.rows(f"SELECT * FROM main.{table} ORDER BY ALL")

    def inspect(self):
        """The model's plan, and what `alir verify` says of it."""
        warehouse = Warehouse(self.session, self.project, write=False)
        with open_planner(self.project, warehouse) as planner:
            planned = planner.plan(stored_copies(warehouse), ["model"])["model"]
        return planned.plan, check_model(warehouse, "model", planned, planned.plan)

    def step(self, script, *, exact=True, may_rebuild=False):
        """Run, and compare with the query from scratch. `exact=False` leaves it to verify, where SQL has a choice."""
        is_first = not hasattr(self, "record") or self.record is None or self.failed
        result = self.run(script)
        self.failed = result.action == "failed"
        try:
            relation = self.truth.sql(f"FROM ({self.query}\n)")
            expected = relation.fetchall()
        except duckdb.Error:
            if not may_rebuild:
                raise
            return result
        assert not result.error, result.error
        if not may_rebuild:
            assert self.record.staged, "the stages could not be built"
            assert is_first or "updating it failed" not in (result.reason or ""), result.reason
        stored = self.session.connection.sql("FROM main.model")
        types = [str(type_).replace('"NULL"', "INTEGER") for type_ in relation.types]
        assert (stored.columns, [str(type_) for type_ in stored.types]) == (relation.columns, types)
        if exact:
            assert comparable(stored.fetchall()) == comparable(expected), f"after: {script}"
        else:
            assert (check := self.inspect()[1]).ok, check
        return result


@contextmanager
def harness(query, tables=TABLES, *, timezone="UTC", ranges=True, emit="live", **settings):
    """With `ranges`, every table counts as large, so that small cases exercise the skipping too."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(engine, "ROW_GROUP", 0 if ranges else engine.ROW_GROUP))
        yield Harness(stack, query, tables, timezone, settings, emit)


def rules_of(plan):
    """The rules that `alir explain` lists, each once, in order."""
    return list(dict.fromkeys(stage.rule for stage in plan.stages if stage.reason))
