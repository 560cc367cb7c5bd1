"""Every translated function against DuckDB, on values at the edges."""

import math
import re
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from msgspec import structs

from alir.backends.opening import open_warehouse
from alir.backends.spark.embedded import embedded, export
from alir.backends.spark.tables import SCRATCH
from alir.backends.spark.types import UntranslatableError
from alir.core.errors import EngineError
from alir.project.load import Project
from tests.backends.spark.support import lake

COLUMNS = {
    "i INTEGER": "1; -7; 2; 0; NULL; 3; -1; 15; 2",
    "j INTEGER": "2; 2; -3; 0; 1; NULL; -2; 4; 2",
    "b BIGINT": "9007199254740993; -5; 4611686018427387904; 0; 7; NULL; 4611686018427387904; 1; 2",
    "d DECIMAL(9,2)": "2.5; -2.5; 0.05; 0; NULL; 1234.55; -0.45; 15; 3.5",
    "f DOUBLE": "'nan'; 'inf'; '-inf'; '-0.0'; 2e23; NULL; 0.00001; -2.5; 1e300",
    "g DOUBLE": "2.5; -3.5; 1.005; 0; 0.49999999999999994; 100; NULL; 0.1; 2.675",
    "r FLOAT": "0.1; -2.5; 16777216; 0; NULL; 1e-7; 3.3333333; 1e10; 0.25",
    "ok BOOLEAN": "true; false; NULL; true; false; true; NULL; false; true",
    "s VARCHAR": r"'abc'; ''; ' a b '; 'Straße İΣ ﬁ'; NULL; 'é😀,b%'; 'NULL'; 'it''s \ b'; 'abc' || chr(10)",
    "n VARCHAR": "'12'; ' -2.5 '; '1.25'; 'one'; NULL; '99999999999'; '+.5'; 'true'; '0'",
    "w VARCHAR": "'2026-02-01'; '2026-02-30'; '2025-10-26 02:30:00'; '2026-01-01T10:00:00.1234567+05:30'; NULL; "
    "'2026-1-5 7:05'; '2025-03-30 02:30:00'; '2026-06-01 23:59:59Z'; 'soon'",
    "o VARCHAR": r"""'{"a": 1.50, "b": [1, "x"]}'; '{"a": "null", "c": {"d e": true}}'; '{"a": null}'; '[1]'; NULL; """
    r"""'{"a": "q\"é\n"}'; '{"c": {"d e": [1, {"f": null}]}}'; '7'; '{"a": 0.00001, "b": [-12, 12345678.5]}'""",
    "day DATE": "'2026-01-31'; '2024-02-29'; '1969-12-31'; '2021-01-03'; NULL; '1500-03-01'; '2025-10-26'; "
    "'2024-12-30'; '2000-01-01'",
    "day2 DATE": "'2026-02-01'; '2023-03-01'; '1970-01-01'; NULL; '2020-01-01'; '2026-01-01'; '2025-10-26'; "
    "'2025-01-06'; '1999-12-31'",
    "ts TIMESTAMP": "'2026-01-31 23:59:59.999999'; '1969-12-31 23:30:00.5'; '2025-10-26 02:30'; '2025-03-30 02:30'; "
    "NULL; '2021-01-03 12:00'; '2024-02-29'; '2025-11-02 01:30'; '2026-03-31 00:00:00.0005'",
    "ts2 TIMESTAMP": "'2026-02-01'; '1970-01-01 00:10'; '2025-10-27 02:00'; '2025-03-29 02:45'; '2020-01-01'; NULL; "
    "'2023-03-01 05:00'; '2025-11-02 01:30'; '2026-03-01'",
    "tz TIMESTAMPTZ": "'2025-10-26 00:30Z'; '2025-10-26 01:30Z'; '2025-10-25 00:30Z'; '2025-03-29 01:30Z'; NULL; "
    "'2025-03-31 00:30Z'; '1969-12-31 23:59:59.5Z'; '2025-10-27 01:30Z'; '2025-12-31 23:30Z'",
    "span INTERVAL": "'1 month'; '30 days'; '-1 day -00:00:01'; '14 months 3 days 26:00:00.5'; NULL; '0 days'; "
    "'10 minutes'; '1 day'; '-1 month'",
    "l INTEGER[]": "[1, 2]; []; [NULL, 3]; [2, 2, 1]; NULL; [1, NULL]; [-1]; [15, 1, 2, 3]; [NULL]",
    "id UUID": "; ".join(f"'{digit}0000000-0000-0000-0000-00000000000a'" for digit in "0f87a1b9") + "; NULL",
}
_TEXT = Path(__file__).with_name("expressions.sql").read_text()
GROUPS = {name: lines.splitlines() for name, lines in re.findall(r"^-- ([a-z ]+)\n((?:[^-\n].*\n)+)", _TEXT, re.M)}
ZONED = ("casts to text", "casts from text", "parts of times", "moving times", "cutting times")


@contextmanager
def engines(path, zone="UTC"):
    """A function from a query of the table `x` to its columns' names and values, on DuckDB and on Spark."""
    project = replace(Project(path, path, zone, None, {}, {}, frozenset()), lake=lake(path / "warehouse", quick=False))
    with open_warehouse(project, write=False, wait=0) as warehouse:
        spark = warehouse.session
        with embedded(project, spark.store, ()) as duck:
            columns = [
                f"unnest([{', '.join(f'CAST({value} AS {type_})' for value in values.split('; '))}]) AS {name}"
                for column, values in COLUMNS.items()
                for name, type_ in [column.split(" ")]
            ]
            duck.create("x", f"SELECT unnest(range(9)) AS k, {', '.join(columns)}")
            given = spark.adopt(*export(duck, spark.store, "x", spark.new_batch(SCRATCH), 100))
            spark.put(structs.replace(spark.table(given.sql), sql='main."x"'))

            def both(query):
                result = spark.table(spark.scratch(query).sql)
                with embedded(project, spark.store, [structs.replace(result, sql="result")]) as read:
                    return _by_column(duck, f"({query})"), _by_column(read, "result")

            yield both


def _by_column(session, relation):
    columns = session.columns(f"FROM {relation}")
    listed = ", ".join(f"#{p}" if c.is_float else f"#{p}::VARCHAR" for p, c in enumerate(columns, 1))
    values = zip(*session.rows(f"SELECT {listed} FROM {relation} ORDER BY #1"), strict=True)
    return {column: list(map(_comparable, found)) for column, found in zip(columns, values, strict=True)}


def _comparable(value):
    return ("nan" if math.isnan(value) else float(f"{value:.13g}")) if isinstance(value, float) else value


@pytest.mark.parametrize(("group", "zone"), [*((g, "Europe/Berlin") for g in GROUPS), *((g, "UTC") for g in ZONED)])
def test_expressions_mean_what_they_do_in_duckdb(tmp_path, group, zone):
    listed = ", ".join(GROUPS[group])
    query = f"SELECT k, {listed} FROM x"
    if group.endswith("by group"):
        query = f"SELECT g0, {listed} FROM x JOIN (VALUES (0, 0, 8), (1, 0, 3), (2, 4, 4), (3, 5, 7)) v(g0, low, high) "
        query += "ON k BETWEEN low AND high GROUP BY g0"
    with engines(tmp_path, zone) as both:
        expected, found = both(query)
    assert list(found) == list(expected)
    wrong = [f"{c.name}\n  DuckDB {expected[c]}\n  Spark  {found[c]}" for c in expected if found[c] != expected[c]]
    assert not wrong, "\n".join(wrong)


def test_zones_follow_duckdb_where_java_has_other_rules_or_another_name(tmp_path):
    zones = ("America/Vancouver", "Africa/Casablanca", "Europe/Amsterdam", "Pacific/Apia", "asia/tehran", "utc", "IST")
    listed = ", ".join(f"t AT TIME ZONE '{zone}', t AT TIME ZONE 'UTC' AT TIME ZONE '{zone}'" for zone in zones)
    times = "SELECT k * 1000 + p AS k, to_timestamp(-2e9 + (k * 1000 + p) * 799_000) AS t FROM x, range(1000) r(p)"
    with engines(tmp_path) as both:
        expected, found = both(f"SELECT k, {listed} FROM ({times})")
    assert [column.name for column in expected if found[column] != expected[column]] == []


@pytest.mark.parametrize(
    "expression",
    [
        "coalesce(day, error('no day'))",
        "coalesce(ts, CASE WHEN k > 0 THEN error('no time') END)",
        "i // j",
        "b * b",
        "s::INTEGER",
        "f::INTEGER",
        "(i - 20)::UINTEGER",
        "(SELECT y.i FROM x y WHERE y.j = x.j)",
    ],
)
def test_what_fails_in_duckdb_fails_on_spark(tmp_path, expression):
    with engines(tmp_path) as both, pytest.raises(EngineError) as failure:
        both(f"SELECT k, {expression} FROM x")
    assert "pyspark" in type(failure.value.__cause__).__module__
    assert "\n" not in str(failure.value)


def test_a_filter_on_lists_leaves_out_no_file(tmp_path):
    with engines(tmp_path) as both:
        expected, found = both("SELECT k FROM x WHERE l IN ([1, NULL], [1, 2])")
    assert list(found.values()) == list(expected.values()) == [["0", "5"]]


def test_text_that_only_duckdb_can_read_is_an_error_and_never_null(tmp_path):
    with engines(tmp_path) as both, pytest.raises(EngineError, match='"0x12" cannot be read as INTEGER on Spark'):
        both("SELECT k, TRY_CAST('0x' || n AS INTEGER) FROM x WHERE k = 0")


@pytest.mark.parametrize(
    ("expression", "named"),
    [
        ("levenshtein(s, n)", r"the function levenshtein\(VARCHAR, VARCHAR\)"),
        ("regexp_matches(s, n)", "regexp_matches.* not a constant"),
        ("regexp_extract_all(s, '(b)?.', 1)", "the group 1"),
        (r"regexp_split_to_array(s, '\b')", "matches empty text"),
        ("to_json(o::JSON)", "writing a JSON as JSON"),
        ("strftime(ts, '%Z')", "the format %Z"),
        ("ts::TIMESTAMP_NS", "TIMESTAMP_NS"),
        ("coalesce(ts, 'infinity')", "an infinite date or time"),
        ("s COLLATE NOCASE = n", "COLLATE"),
        ("sum(i) OVER (ORDER BY k ROWS 1 PRECEDING EXCLUDE CURRENT ROW)", "EXCLUDE"),
    ],
)
def test_what_has_no_translation_is_refused_by_name(tmp_path, expression, named):
    with engines(tmp_path) as both, pytest.raises(UntranslatableError, match=named):
        both(f"SELECT k, {expression} FROM x")
