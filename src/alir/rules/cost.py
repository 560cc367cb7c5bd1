"""The choice between following a change and recomputing. It depends on row counts and the plan alone."""

from collections import Counter
from collections.abc import Mapping
from enum import Enum

from msgspec import Struct
from msgspec.structs import replace

from alir.core.plan import Ends, Full, Join, LeftJoin, Lookup, Map, Plan, Scan, Stamp, Union
from alir.engine.records import Shape
from alir.rules.findings import Feed

STEP_ROWS = 50_000
"""Following one step of a plan has a fixed cost, in statements. Reading this many rows is clearly cheaper."""

_CHANGED_ROW = 20
"""Taking one changed row through several joins costs as much as reading this many."""

SMALL = 3_000_000
"""Up to here, stages are dropped for one large change. Building them again for the next small one takes little."""

TINY = 2_000
"""On fewer rows than this, either way takes no time, so only a large change is a reason to recompute."""

LARGE_CHANGE = 50
RECOMPUTE_ABOVE = 100_000
"""Fewer changed rows than these never count as a large change: on small tables, and on large ones."""

_DELETE = 3
"""Taking a row out costs this many times as much as putting one in."""


class TooMuchError(Exception):
    """A small change has turned out to reach so many rows that a rebuild is cheaper."""


def most_rows(feeds: Mapping[str, Feed]) -> int:
    return max(RECOMPUTE_ABOVE, sum(feed.rows for feed in feeds.values()) // _DELETE)


def check_reach(rows: int, most: int | None, cause: str) -> None:
    if most is not None and rows > most:
        raise TooMuchError(f"{cause} reaches {rows:,} rows, so recomputing is cheaper")


class Way(Enum):
    FOLLOW = "follow the change"
    REBUILD = "build the stages again"
    PLAIN = "run the query as written, and store no stage"


class Choice(Struct, frozen=True):
    way: Way
    reason: str = ""


def shape_of(plan: Plan) -> Shape:
    """A step is a join or an aggregate. The keys that a left join keeps belong to that join."""
    keys = {stage.inputs[2] for stage in plan.stages if isinstance(stage, LeftJoin)}
    steps = sum(
        not isinstance(stage, Scan | Map | Union | Stamp | Ends) and stage.id not in keys for stage in plan.stages
    )
    scans = Counter(stage.table for stage in plan.stages if isinstance(stage, Scan))
    scans.update(table for stage in plan.stages if isinstance(stage, Full) for table in stage.tables)
    return Shape(steps, dict(scans))


def without_stages(plan: Plan) -> Plan:
    """All that running the query as written needs."""
    stage = Full(id="plain", rule="full", inputs=(), columns=(), query="", volatile=plan.volatile)
    return replace(plan, stages=(stage,), plain=(), mirrored=None, mirror={})


def choose(plan: Plan, stored: Shape | None, feeds: Mapping[str, Feed]) -> Choice:
    """`stored` is the plan's shape if the model has no stages so far."""
    shape = stored or shape_of(plan)
    read = sum(times * feeds[table].rows for table, times in shape.scans.items())
    changed = sum(times * change.rows for table, times in shape.scans.items() if (change := feeds[table].change))
    tables = sum(shape.scans.values())
    is_simple = shape.steps <= 3 or (shape.steps <= 6 and tables <= 2)
    # A model with no stages keeps that way for longer, so that one at the limit does not go back and forth.
    fixed = STEP_ROWS * shape.steps * (2 if stored else 1)
    is_small = (stored or not is_simple) and read < fixed
    if is_small and (stored or read >= TINY or (changed >= LARGE_CHANGE and 4 * changed > read)):
        return Choice(Way.PLAIN, f"recomputing it from {read:,} rows is cheaper than following its {shape.steps} steps")
    is_wide = not is_simple or (tables > 3 and shape.steps > 1)
    if is_wide and read >= TINY and read < min(_CHANGED_ROW * changed + fixed * (not is_simple), SMALL):
        return Choice(Way.PLAIN, f"recomputing it from {read:,} rows is cheaper than following {changed:,} changes")
    if stored:
        return Choice(Way.REBUILD, "its tables have grown, so it follows their changes from now on")
    following, recomputing = _work(plan, feeds)
    if following > RECOMPUTE_ABOVE * _DELETE and 2 * following > 3 * recomputing:
        return Choice(Way.REBUILD, "so much of what it reads changed that recomputing is cheaper")
    return Choice(Way.FOLLOW)


def _work(plan: Plan, feeds: Mapping[str, Feed]) -> tuple[float, int]:
    """Rows handled by following and by recomputing. A change to one side of a join reaches its share of the other."""
    sizes: dict[str, tuple[float, int]] = {}
    following, recomputing = 0.0, 0
    for stage in plan.stages:
        below = [sizes[id_] for id_ in stage.inputs]
        changed, rows = sum(found[0] for found in below), sum(found[1] for found in below)
        if isinstance(stage, Scan):
            feed = feeds[stage.table]
            changed, rows = feed.change.inserts + _DELETE * feed.change.deletes if feed.change else 0, feed.rows
        elif isinstance(stage, Join | LeftJoin | Lookup):
            rows = max(found[1] for found in below)
            changed = rows * sum(min(part / whole, 1 + _DELETE) for part, whole in below if whole)
        if not isinstance(stage, Map | Union):
            following, recomputing = following + changed, recomputing + rows
        # How far a stored stage shrinks its input is not known, so nothing above it counts.
        sizes[stage.id] = (0, 0) if stage.stored else (changed, rows)
    return following, recomputing
