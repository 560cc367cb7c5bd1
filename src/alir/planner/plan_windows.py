"""Stages for time windows, and the shortcuts that a mergeable aggregate over one allows."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from alir.core import sql
from alir.core.change import ARRIVAL, ZONED, Column
from alir.core.plan import AnyStage, Closed, Partial, Sessions, Slices
from alir.planner import syntax
from alir.planner.blocks import Block
from alir.planner.builder import Builder, Relation
from alir.planner.context import Context, Windowed
from alir.planner.decline import Decline
from alir.planner.inputs import Input
from alir.planner.pin_clock import pin
from alir.planner.plan_aggregates import with_arguments
from alir.planner.plan_merges import Partials, is_distinct, is_mergeable, merge_again
from alir.planner.ranges import time_link
from alir.planner.syntax import Node
from alir.planner.windows.assign import Clock, assign
from alir.planner.windows.calls import Length, Window

_BOUNDS = ("window_start", "window_end")


def bound_type(time: Column) -> str:
    return ZONED if time.type == ZONED else "TIMESTAMP"


def with_arrival(source: Input) -> Input:
    time = next(column for column in source.columns if column.name == source.event_time)
    return replace(source, columns=(*source.columns, Column(ARRIVAL, bound_type(time))))


def plan_window(context: Context, window: Window) -> Relation:
    builder = context.builder
    if source := context.final:
        context = replace(context, inputs={source.name.lower(): with_arrival(source)})
    added = [window.time, *window.keys]
    events = builder.binder.parse(f"SELECT *, {', '.join(added)} FROM {window.table}")
    rows = context.query(pin(events, context.inputs, builder.binder))
    time, *keys = rows.columns[-len(added) :]
    if not builder.column(time).is_time:
        raise Decline(f"{window.time} is not a time")
    type_ = bound_type(builder.column(time))
    start, end = (builder.new_column(name, type_).name for name in _BOUNDS)
    arrival = dict(rows.fields).get(ARRIVAL)
    windowed = Windowed(window, rows.stage, time, tuple(dict.fromkeys(keys)), start, end, arrival)
    stage = (
        _sessions(builder, windowed, rows.stage) if window.kind == "session" else fixed(builder, windowed, rows.stage)
    )
    context.windowed[stage.id] = windowed
    kept = [field for field in rows.fields[: -len(added)] if field[0].lower() not in (*_BOUNDS, ARRIVAL)]
    return Relation(stage, (*kept, *zip(_BOUNDS, (start, end), strict=True)))


def fixed(builder: Builder, windowed: Windowed, events: AnyStage) -> AnyStage:
    window, time = windowed.window, builder.column(windowed.time)
    assignment = assign(window, Clock(sql.name(time.name), time.type, builder.binder.timezone))
    where = assignment.where
    if windowed.arrival:
        arrival = sql.name(windowed.arrival)
        where = sql.all_of([where, f"{arrival} IS NULL OR {assignment.end} > {arrival}"])
    size, none = f"to_microseconds({window.size.most})", "INTERVAL 0 DAY"
    return builder.with_columns(
        events,
        {windowed.start: assignment.start, windowed.end: assignment.end},
        where,
        steps=assignment.steps,
        links=(time_link(windowed.start, time, none, size), time_link(windowed.end, time, size, none)),
        reason=f"each changed row is given its {window.kind} window{'' if window.kind == 'tumble' else 's'}",
    )


def _sessions(builder: Builder, windowed: Windowed, events: AnyStage, partials: Sequence[Partial] = ()) -> Sessions:
    time = builder.column(windowed.time)
    clock = Clock(sql.name(time.name), time.type, builder.binder.timezone)
    where = f"isfinite({clock.time})"
    if windowed.arrival:
        where += f" AND ({sql.name(windowed.arrival)} IS NULL OR {clock.time} >= {sql.name(windowed.arrival)})"
    if time.type == bound_type(time):
        events, at = builder.filter(events, where), time.name
    else:
        at = builder.new_column(builder.label(time.name), bound_type(time)).name
        link = time_link(at, time, "INTERVAL 0 DAY", "INTERVAL 0 DAY")
        events = builder.with_columns(events, {at: clock.timestamp(clock.micros)}, where, links=(link,))
    own = [*windowed.keys, *(partial.column.name for partial in partials)] if partials else events.names
    each = f" of its {builder.label(*windowed.keys)}" if windowed.keys else ""
    return builder.add(
        Sessions,
        [events],
        builder.columns([*own, windowed.start, windowed.end]),
        rule="session",
        reason=f"a changed event reopens only the sessions{each} within the gap of it"
        + ("; their stored results are merged" if partials else ""),
        stored=True,
        keys=windowed.keys,
        time=at,
        gap=windowed.window.size.fixed,
        start=windowed.start,
        end=windowed.end,
        partials=tuple(partials),
    )


def group_windows(context: Context, block: Block, calls: list[Node]) -> tuple[AnyStage, list[str], list[str]] | None:
    """Aggregate the events before they get their windows: the grouped stage, its keys, and each call's SQL."""
    builder = context.builder
    windowed = context.windowed.get(block.inputs[0].id) if len(block.inputs) == 1 else None
    if windowed is None or syntax.contains([block.where, block.groups, calls], "SUBQUERY"):
        return None
    bounds = {windowed.start, windowed.end}
    if syntax.references(calls) & bounds or any(is_distinct(c) or not is_mergeable(builder, c) for c in calls):
        return None
    late = [node for node in (*block.where, *block.groups) if syntax.references(node) & bounds]
    early = [condition for condition in block.where if condition not in late]
    is_session = windowed.window.kind == "session"
    if is_session and syntax.references([block.where, block.groups]) - {*bounds, *windowed.keys}:
        return None
    if not is_session and not _slice_length(builder, windowed):
        return None
    events = builder.filter(windowed.events, builder.condition(early))
    events, arguments = with_arguments(builder, events, calls)
    partials = Partials(builder)
    results = [partials.result(call, argument) for call, argument in zip(calls, arguments, strict=True)]
    groups = block.groups
    if is_session:
        stage: AnyStage = _sessions(builder, windowed, events, partials.all)
    else:
        events, names = builder.extend(events, [key for key in groups if key not in late])
        own = iter(names)
        groups = [key if key in late else syntax.column(next(own)) for key in groups]
        stage = _slices(builder, windowed, events, [*names, *sorted(syntax.references(late) - bounds)], partials.all)
    stage = builder.filter(stage, builder.condition(condition for condition in block.where if condition in late))
    stage, keys = builder.extend(stage, groups)
    if is_session and set(keys) & bounds and set(keys) >= set(windowed.keys):
        return stage, keys, results
    closing = [windowed.end] if context.final else []
    return merge_again(builder, stage, [*keys, *closing], partials.all), keys, results


def _slice_length(builder: Builder, windowed: Windowed) -> int | None:
    """The longest slices that no window's edge cuts, if that saves anything."""
    window = windowed.window
    clock = Clock("", builder.types[windowed.time], builder.binder.timezone)
    if window.per_row == 1 or any(length.months or clock.shifts(length) for length in (window.size, window.slide)):
        return None
    return math.gcd(window.size.fixed, window.slide.fixed)


def _slices(
    builder: Builder, windowed: Windowed, events: AnyStage, keys: list[str], partials: Sequence[Partial]
) -> AnyStage:
    length = Length(micros=_slice_length(builder, windowed) or 0)
    start, end = (builder.new_column("slice", builder.types[windowed.start]).name for _ in _BOUNDS)
    cut = replace(windowed.window, kind="tumble", size=length, slide=length)
    events = fixed(builder, replace(windowed, window=cut, start=start, end=end, arrival=None), events)
    columns = builder.columns([start, *keys, *([windowed.arrival] if windowed.arrival else [])])
    slices = builder.add(
        Slices,
        [builder.variant(events, reason="")],
        columns + tuple(partial.column for partial in partials),
        rule="merge",
        reason=f"the change is summed into slices of {length.micros / 1e6:g} s, which stand in for their rows",
        keys=tuple(column.name for column in columns),
        partials=tuple(partials),
    )
    return fixed(builder, replace(windowed, time=start), slices)


def close_windows(context: Context, block: Block, stage: AnyStage) -> AnyStage:
    """For a final model, only the groups whose window has closed."""
    if context.final is None:
        return stage
    windowed = context.windowed[block.inputs[0].id]
    kind, keys = windowed.window.kind, {syntax.column_name(key) for key in block.groups}
    by_start = windowed.start in keys and kind != "cumulate" and keys >= set(windowed.keys)
    if len(block.sets) != 1 or not (windowed.end in keys or by_start):
        raise Decline("it does not group by its window", "Add window_start and window_end to a plain GROUP BY")
    return context.builder.add(
        Closed,
        [stage],
        stage.columns,
        rule="map",
        reason="a window is emitted once, when the event watermark closes it",
        source=context.final.name,
        end=windowed.end,
        comparison="<" if kind == "session" else "<=",
    )
