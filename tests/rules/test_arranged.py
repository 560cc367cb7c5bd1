"""Stages that are added by the sizes of the tables: partial results below a join, and stored dimensions."""

import random
from dataclasses import replace

import pytest
from msgspec import structs

from alir.core.plan import Merge
from alir.planner import arrange
from alir.run import arranging
from tests.rules.harness import harness, random_batches
from tests.rules.paths import Paths

BELOW_JOINS = [
    "SELECT u.c, count(*), sum(d), avg(t.b), min(ts), max(t.c) FROM t JOIN u USING (a) GROUP BY 1",
    "SELECT u.c, count(*), sum(d * 2 - b), count(b) FILTER (b > 1) FROM t LEFT JOIN u USING (a) GROUP BY 1",
    "SELECT e, g, sum(d) FROM t JOIN u USING (a) LEFT JOIN v USING (b) WHERE t.c <> 'y' OR d > 0 GROUP BY ALL",
    "SELECT t.a, e + g, sum(d) FROM t JOIN u USING (a) JOIN v USING (b) WHERE e <> g AND d > 0 GROUP BY ALL",
    "SELECT sum(x), max(x) FROM (SELECT d + 1 AS x, e FROM t JOIN u ON t.a + 1 = u.a) WHERE e > 0",
    "SELECT DISTINCT u.c FROM t JOIN u USING (a)",
    "SELECT count(*), sum(d) FROM t WHERE a NOT IN (SELECT e FROM u)",
]
LEFT_ALONE = [
    "SELECT u.c, sum(d * e) FROM t JOIN u USING (a) GROUP BY 1",
    "SELECT u.c, count(e) FROM t LEFT JOIN u USING (a) GROUP BY 1",
    "SELECT ts, count(*) FROM t JOIN u USING (a) GROUP BY 1",
    "SELECT e, sum(t.c::INTEGER) FROM t JOIN u USING (a) WHERE e = 99 GROUP BY 1",
]
DIMENSIONS = [
    "SELECT ts, e FROM t JOIN u USING (a) WHERE e > 0",
    "SELECT ts, e, g FROM t, u, v WHERE t.a = u.a AND t.a = v.b AND g > 0 AND e <> g",
    "SELECT ts, f, g FROM t, u, v WHERE t.a = u.a AND u.e = v.g AND day > '2026-01-31'",
]
FACTS = "INSERT INTO t SELECT i % 4, i % 3, 'x', i / 4, '2026-02-01' FROM range(40) r(i)"


def added(plan):
    return {type(stage).__name__ for stage in plan.stages if stage.stored and stage.id.startswith("_alir_stage_x")}


def test_arranged_plans_stay_exact():
    queries, rng = [*BELOW_JOINS[:2], *BELOW_JOINS[3:], *LEFT_ALONE[:3], *DIMENSIONS], random.Random(1)
    with harness(*queries, BELOW_JOINS[2]) as case:
        case.paths = lambda: replace(Paths.drawn(rng), arranged=True)
        first, *rest = random_batches(11, count=4)
        case.step(f"{first}; {FACTS}")
        kinds = dict(zip(queries, map(added, case.plans()), strict=False))
        for script in rest:
            case.step(script)
        case.verify()
    assert [query for query, found in kinds.items() if "Merge" in found] == queries[:6]
    assert all("Join" in kinds[query] for query in DIMENSIONS)


def test_nothing_that_can_fail_is_computed_for_rows_that_the_join_leaves_out():
    with harness(LEFT_ALONE[3]) as case:
        case.paths = lambda: Paths(arranged=True)
        case.step(f"{FACTS}; INSERT INTO u VALUES (7, 99, 'x', 1)")
        assert "Merge" not in added(case.plans()[0])


@pytest.mark.parametrize(("keys", "pays"), [(5, True), (200, False)])
def test_a_growing_table_gets_partial_results_where_they_are_few_and_with_no_rebuild(keys, pays, monkeypatch):
    monkeypatch.setattr(arranging, "LARGE", 100)
    monkeypatch.setattr(arrange, "FACT_ROWS", 100)
    tables = {"sales": "shop BIGINT, amount BIGINT", "shops": "shop BIGINT, region BIGINT"}
    sales = f"INSERT INTO sales SELECT i % {keys}, i FROM range({{}}) r(i)"
    with harness("SELECT region, sum(amount) FROM sales JOIN shops USING (shop) GROUP BY 1", tables=tables) as case:
        case.step(f"INSERT INTO shops SELECT i, i % 2 FROM range(5) r(i); {sales.format(50)}")
        assert not added(case.plans()[0])
        assert case.step(sales.format(200)).models["m0"].action == "incremental"
        (plan,) = case.plans()
        assert sum(isinstance(stage, Merge) for stage in plan.stages) == 1 + pays
        case.project.models["m0"] = structs.replace(
            case.project.models["m0"], text=f"-- By region.\n{case.queries['m0']}"
        )
        for script in ("UPDATE shops SET region = 7 WHERE shop = 1", "DELETE FROM sales WHERE amount < 20"):
            assert case.step(script).models["m0"].action == "incremental"
        assert added(case.plans()[0]) == added(plan)
        case.verify()
