"""Finding the rows around some places in an order, without reading the rest.

A place is a whole number that never falls as the order rises. Rows of one key with one place are never parted.
The last places of each key are stored, so an append finds its neighbours there. Any other change looks in wider and
wider ranges around itself.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct

from alir.core import sql
from alir.core.change import Bounds, Column, Columns, Span, weighted
from alir.core.plan import VALUE, Ends
from alir.rules.partials import grouped
from alir.rules.work import Work, matching

FAR = 10**30
"""Beyond every place."""

ZONE = ("_alir_from", "_alir_start", "_alir_stop", "_alir_to")
"""A zone's ends, and between them the ends of the part that a change can reach."""


class Around(Struct, frozen=True):
    zones: str
    """The keys and ZONE. Zones of one key do not overlap."""
    rows: str
    """A weighted query of the rows that were in the zones before the change."""


def place(ends: Ends, column: str) -> str:
    return ends.place.replace(VALUE, sql.name(column))


def listed(keys: Sequence[str], *more: str) -> str:
    return ", ".join([*map(sql.name, keys), *more])


def by(keys: Sequence[str], *more: str) -> str:
    return f"PARTITION BY {listed(keys, *more)}" if keys or more else ""


def inside(rows: str, at: str, keys: Sequence[str], zones: str, low: str, high: str, also: Sequence[str] = ()) -> str:
    """The rows whose place `at` is in a zone of their key, with that place as `_alir_at`, and the zone's `also`."""
    selected = ", ".join(["t.*", *(f"z.{name}" for name in also)])
    on = " AND ".join([*[sql.same(keys, "t", "z")] * bool(keys), f"t._alir_at >= z.{low}"])
    placed = f"(SELECT *, {at} AS _alir_at FROM {matching(rows, keys, zones) if keys else rows})"
    return f"(SELECT {selected} FROM {placed} t ASOF JOIN {zones} z ON {on} WHERE t._alir_at <= z.{high})"


def covering(work: Work, ends: Ends, column: Column, zones: str, low: str, high: str) -> Bounds:
    """Bounds on `column` that hold its places in the zones."""
    if not ends.value:
        return {}
    first, last = (Column(name, column.type) for name in ("_alir_least", "_alir_most"))
    least, most = (ends.value.replace(VALUE, f"({end})") for end in (f"{low} - 1", f"{high} + 1"))
    spans = f"(SELECT {least} AS {first.name}, {most} AS {last.name} FROM {zones})"
    if (starts := work.engine.bounds(spans, [first]).get(first.name)) is None:
        return {}
    clusters = [(start, Span(((start, end),))) for start, end in starts.ranges]
    ranges = []
    for start, cluster in clusters + [("", Span((), nulls=True))] * starts.nulls:
        found = work.engine.bounds(f"(SELECT * FROM {spans} WHERE {cluster.holds(first.name)})", [last]).get(last.name)
        ranges.append((start, found.ranges[-1][1] if found and found.ranges and not found.nulls else ""))
    return {column.name: Span(tuple(ranges), nulls=not all(map(all, ranges)))}


def own_columns(ends: Ends) -> Columns:
    return ends.columns[:-1]


def around(
    work: Work, ends: Ends, points: str, read: Callable[[Bounds], str], reach: tuple[int, int] = (0, 0)
) -> Around:
    """Zones that hold the `points`, and `ends.depth` more places on each side, if the key has that many.

    `points` is a scratch table with the keys, `_alir_first` and `_alir_last`. `read` gives the old rows, weighted.
    `reach` is how many of the places before and after the points the change can reach.
    """
    keys, (source,), order = ends.keys, ends.inputs, ends.pick((ends.order,))[0]
    by_key = work.bounds(points, ends.pick(keys), ends.id, source)
    tails = work.engine.scratch(f"FROM {matching(work.stored(ends, by_key), keys, points)}").sql
    known = grouped(
        keys, [f"max({place(ends, ends.order)}) AS _alir_end", f"max({sql.name(ends.cut)}) AS _alir_cut"], tails
    )
    points = (
        f"(SELECT p.*, _alir_end, coalesce(_alir_cut, {-FAR}) AS _alir_cut "
        f"FROM {points} p LEFT JOIN ({known}) k ON {sql.same(keys, 'p', 'k')})"
    )

    def rows_in(rows: str, zones: str) -> str:
        found = inside(rows, place(ends, ends.order), keys, zones, "_alir_from", "_alir_to")
        return weighted(own_columns(ends), found)

    def within(zones: str, low: str, high: str) -> str:
        if not work.is_large(source):
            return read({})
        return read({**work.bounds(zones, ends.pick(keys), source), **covering(work, ends, order, zones, low, high)})

    spanned = ["min(_alir_first) AS _alir_first", "max(_alir_last) AS _alir_last", "max(_alir_end) AS _alir_end"]
    tried = grouped(keys, [*spanned, "max(_alir_cut) AS _alir_low", f"{FAR} AS _alir_high"], points)
    zones = work.engine.scratch(_zones(ends, f"({tried})", tails, reach)).sql
    near, far = _sure(zones), []
    for width in (*(ends.widths if work.is_large(source) else ()), 2 * FAR):
        unsure, long = work.engine.counts(zones, "NOT _alir_is_sure", f"NOT _alir_is_sure AND abs(_alir_end) > {width}")
        if not unsure:
            break
        if not long and width < FAR:  # Among small numbers, such a range holds every row.
            continue
        rest = matching(points, keys, f"(SELECT * FROM {zones} WHERE NOT _alir_is_sure)")
        tried = work.engine.scratch(_widened(keys, rest, spanned, width)).sql
        zones = work.engine.scratch(_zones(ends, tried, within(tried, "_alir_low", "_alir_high"), reach)).sql
        far.append(_sure(zones))
    rows = [rows_in(f"({weighted(own_columns(ends), tails, 1)})", f"({near})")]
    if far:
        others = work.engine.scratch(sql.union(far)).sql
        rows.append(rows_in(within(others, "_alir_from", "_alir_to"), others))
    return Around(f"({sql.union([near, *far])})", sql.union(rows))


def _sure(zones: str) -> str:
    return f"SELECT * FROM {zones} WHERE _alir_is_sure"


def _widened(keys: Sequence[str], points: str, spanned: list[str], width: int) -> str:
    """Ranges that reach `width` beyond the points. Those that would overlap are one."""
    order = f"{by(keys)} ORDER BY _alir_first, _alir_last"
    reached = f"max(_alir_last) OVER ({order} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    marked = (
        f"SELECT *, CASE WHEN _alir_first - {width} > {reached} + {width} THEN 1 ELSE 0 END AS _alir_new FROM {points}"
    )
    numbered = f"(SELECT *, sum(_alir_new) OVER ({order}) AS _alir_range FROM ({marked}))"
    high = f"CASE WHEN _alir_last >= {FAR} THEN _alir_first ELSE _alir_last + {width} END AS _alir_high"
    ranges = grouped([*keys, "_alir_range"], spanned, numbered)
    return f"SELECT *, greatest(_alir_first - {width}, {-FAR}) AS _alir_low, {high} FROM ({ranges})"


def _zones(ends: Ends, tried: str, rows: str, reach: tuple[int, int]) -> str:
    """A zone for each range, from the rows in it. A key is sure if each of its ranges had enough of them."""
    keys, before, after = ends.keys, "_alir_at < _alir_first", "_alir_at > _alir_first"
    found = inside(rows, place(ends, ends.order), keys, tried, "_alir_low", "_alir_high", ("_alir_first", "_alir_last"))
    outside = "_alir_at NOT BETWEEN _alir_first AND _alir_last"
    places = f"SELECT DISTINCT {listed(keys, '_alir_first', '_alir_at')} FROM {found} WHERE {outside}"
    steps = f"row_number() OVER ({by(keys, '_alir_first', before)} ORDER BY abs(_alir_at - _alir_first))"
    picked = [
        f"min(_alir_at) FILTER ({before} AND _alir_steps = {ends.depth}) AS _alir_from",
        f"min(_alir_at) FILTER ({before} AND _alir_steps <= {reach[0]}) AS _alir_start",
        f"max(_alir_at) FILTER ({after} AND _alir_steps <= {reach[1]}) AS _alir_stop",
        f"max(_alir_at) FILTER ({after} AND _alir_steps = {ends.depth}) AS _alir_to",
    ]
    cuts = grouped([*keys, "_alir_first"], picked, f"(SELECT *, {steps} AS _alir_steps FROM ({places}))")
    has_end = f"c._alir_to IS NOT NULL OR greatest(r._alir_high, r._alir_last) >= coalesce(r._alir_end, {-FAR})"
    is_sure = f"CASE WHEN (c._alir_from IS NOT NULL OR r._alir_low = {-FAR}) AND ({has_end}) THEN 1 ELSE 0 END"
    theirs = [f"r.{sql.name(key)}" for key in keys]
    otherwise = (-FAR, "r._alir_first", "r._alir_last", FAR)
    selected = [
        *theirs,
        *(f"coalesce(c.{name}, {value}) AS {name}" for name, value in zip(ZONE, otherwise, strict=True)),
        "r._alir_end",
        f"min({is_sure}) OVER ({by((), *theirs)}) = 1 AS _alir_is_sure",
    ]
    on = sql.same([*keys, "_alir_first"], "r", "c")
    return f"SELECT {', '.join(selected)} FROM {tried} r LEFT JOIN ({cuts}) c ON {on}"
