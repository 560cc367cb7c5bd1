"""Carrying bounds down a plan, to the tables whose rows they let a rule skip."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from alir.core import sql
from alir.core.change import Bounds, Column, Span, Table, Values
from alir.core.plan import VALUE, Implication, Join, LeftJoin, Lookup, Map, Merge, Regroup, Scan, Top, Union
from alir.rules.work import Origins, Work


def implied(bounds: Bounds, links: Iterable[Implication]) -> Bounds:
    """What `bounds` say of the columns that `links` lead to, in one step."""
    found: dict[str, Span] = {}
    for link in links:
        span = bounds.get(link.known)
        if span and (link.strict or not span.nulls):
            other = found.get(link.implied)
            found[link.implied] = _closed(other, _through(span, link)) if other else _through(span, link)
    return found


def _through(span: Span, link: Implication) -> Span:
    if link.low == link.high == VALUE:
        return span
    ranges = [
        (low and link.low.replace(VALUE, low), high and link.high.replace(VALUE, high)) for low, high in span.ranges
    ]
    return Span(tuple(dict.fromkeys(ranges)), span.nulls)


def _closed(first: Span, second: Span) -> Span:
    """Two spans that each hold the same values. If one has only lower ends and the other upper ones, join them."""
    for lower, upper in ((first, second), (second, first)):
        if not any(high for _, high in lower.ranges) and not any(low for low, _ in upper.ranges):
            lows, highs = [low for low, _ in lower.ranges], [high for _, high in upper.ranges]
            if lows and highs and all(lows) and all(highs):
                return Span(((f"least({', '.join(lows)})", f"greatest({', '.join(highs)})"),), first.nulls)
    return first if all(low and high for low, high in first.ranges) else second


def spread(bounds: Bounds, links: Sequence[Implication]) -> Bounds:
    """`bounds`, and what follows from them through any chain of `links`."""
    while len(wider := {**implied(bounds, links), **bounds}) > len(bounds):
        bounds = wider
    return bounds


def joinable(bounds: Bounds) -> Bounds:
    """A NULL key joins nothing."""
    return {name: replace(span, nulls=False) for name, span in bounds.items()}


def copied(stage: Map, origins: Origins) -> Origins:
    """The origins of the columns that a map passes on as they are."""
    quoted = {sql.name(name): values for name, values in origins.items()}
    return {output.name: quoted[output.sql] for output in stage.outputs if output.sql in quoted}


def origins_in(stage: Scan, table: Table) -> Origins:
    return {column.name: Values(table, Column(stage.reads[column.name], column.type)) for column in stage.columns}


def narrowed(work: Work, stage: Scan, bounds: Bounds) -> Table | None:
    """A scratch table that has all of the scan's rows within `bounds`, if there is one."""
    scans = (other for other in work.plan.stages if isinstance(other, Scan) and other.table == stage.table)
    feed, columns = work.feeds[stage.table], {column for scan in (stage, *scans) for column in scan.reads.values()}
    # A range that skips rows by itself is better than fetching by a scattered key.
    tried = {name: span for name, span in bounds.items() if not span.scattered} or bounds
    found = (work.findings.holding(feed, stage.reads[name], span, columns) for name, span in tried.items())
    return next(filter(None, found), None)


def found_in(work: Work, id_: str, bounds: Bounds) -> Origins:
    """Where the values of the stage's rows within `bounds` are, if those rows are read from a scratch table."""
    stage = work.stages[id_]
    bounds = {name: span for name, span in bounds.items() if name in stage.names}
    if isinstance(stage, Map) and not stage.stored:
        return copied(stage, found_in(work, stage.inputs[0], implied(bounds, stage.links)))
    return origins_in(stage, table) if isinstance(stage, Scan) and (table := narrowed(work, stage, bounds)) else {}


def was_empty(work: Work, id_: str, bounds: Bounds) -> bool:
    """Whether the stage is known to have had no row within `bounds` before the change."""
    stage = work.stages[id_]
    names = stage.keys if isinstance(stage, Merge | Regroup | Top) else stage.names
    bounds = {name: span for name, span in bounds.items() if name in names}
    if not bounds:
        return False
    if isinstance(stage, Scan):
        feed = work.feeds[stage.table]
        return any(work.findings.is_new(feed, stage.reads[name], span) for name, span in bounds.items())
    if isinstance(stage, Map):
        return was_empty(work, stage.inputs[0], implied(bounds, stage.links))
    if isinstance(stage, Join):
        return any(was_empty(work, side, spread(bounds, stage.links)) for side in stage.inputs)
    if isinstance(stage, Union):
        return all(was_empty(work, branch, bounds) for branch in stage.inputs)
    return isinstance(stage, Merge | Regroup | Top | LeftJoin | Lookup) and was_empty(work, stage.inputs[0], bounds)
