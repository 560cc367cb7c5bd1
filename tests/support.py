"""A project folder for tests to fill, run and look into."""

import json
import os
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

import alir

ROOT = Path(__file__).resolve().parent.parent
ALIR = [sys.executable, "-m", "alir"]


def outside_data(name):
    """A public data file that is kept beside the checkout, not in it."""
    path = Path(os.environ.get("ALIR_TEST_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        pytest.skip(f"{name} is not in the test data folder (ALIR_TEST_DATA)")
    return path


def not_installed(program):
    """Skip visibly for want of a program, or fail where everything is meant to be installed."""
    if os.environ.get("ALIR_TEST_REQUIRE_ALL"):
        pytest.fail(f"{program} is not installed, and ALIR_TEST_REQUIRE_ALL is set")
    pytest.skip(f"{program} is not installed")


class Folder:
    def __init__(self, path):
        self.path = Path(path)
        self.pipeline = alir.Pipeline(self.path)

    def write(self, name, content, mode="w"):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode + "b") as file:
            file.write(content.encode() if isinstance(content, str) else content)
        return path

    def append(self, name, content):
        return self.write(name, content, "a")

    def settings(self, toml):
        self.write("alir.toml", textwrap.dedent(toml))

    def model(self, name, sql):
        self.write(f"models/{name}.sql", textwrap.dedent(sql))

    def sqlite(self, script, name="shop.db"):
        with closing(sqlite3.connect(self.path / name)) as connection:
            connection.executescript(script)

    def run(self, *names, **options):
        """A run that must succeed."""
        result = self.pipeline.run(*names, **options)
        assert result.ok, result.to_dict()
        return result

    def verify(self):
        """A verify that must find nothing."""
        result = self.pipeline.verify()
        assert result.ok, result.to_dict()
        return result

    def sql(self, query):
        """Rows from the warehouse, as any DuckDB client sees them."""
        with duckdb.connect(self.path / "warehouse.duckdb") as connection:
            connection.execute("SET TimeZone = 'UTC'")
            return connection.execute(query).fetchall()

    def rows(self, table):
        return self.sql(f'SELECT * FROM "{table}" ORDER BY ALL')

    def types(self, table):
        return {row[0]: row[1] for row in self.sql(f'DESCRIBE "{table}"')}

    def cli(self, *arguments, env=None):
        """The command in a process of its own. A traceback fails the test."""
        done = subprocess.run(
            [*ALIR, *map(str, arguments)],
            cwd=self.path,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *arguments, env=None):
        return json.loads(self.cli(*arguments, "--json", env=env).stdout)
