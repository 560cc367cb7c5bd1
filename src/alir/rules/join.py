"""d(A join B) = dA join B_new + A_old join dB, for any number of inputs; and the left join built on it.

With several terms, `dA join B_new` pairs rows that never existed together. The sum is netted before anything
is computed from it, so those pairs are gone by then. A term is left out if A_old has none of the keys of dB,
as when new orders come with their lines.
"""

from msgspec.structs import replace

from alir.core import sql
from alir.core.change import WEIGHT, Bounds, Column, column_list, net, within
from alir.core.plan import VALUE, Implication, Join, LeftJoin
from alir.rules.narrowing import found_in, implied, joinable, spread, was_empty
from alir.rules.select import Select, passing
from alir.rules.work import Rule, StageChange, Work, common, net_change


def _rows(work: Work, stage: Join, bounds: Bounds) -> str:
    wider, sides = spread(bounds, stage.links), []
    for index, id_ in enumerate(stage.inputs):
        rows = work.rows(id_, wider)
        for name, span in bounds.items():  # The engine would match these keys only after the join.
            if span.values and name in work.stages[id_].names:
                rows = span.values.matching(rows, name)
        sides.append(f"{rows} t{index}")
    return Select(passing(stage.names), ", ".join(sides), stage.condition)


def _keys(work: Work, stage: Join, id_: str, among: list[str]) -> list[Column]:
    """The input's columns that say something of the large ones of the inputs `among`."""
    large = {name for other in among if work.is_large(other) for name in work.stages[other].names}
    leading = {link.known for link in stage.links if link.implied in large}
    while further := {link.known for link in stage.links if link.implied in leading} - leading:
        leading |= further
    return [column for column in work.stages[id_].columns if column.name in leading]


def _further(work: Work, stage: Join, others: list[str], bounds: Bounds) -> Bounds:
    """The rows that the change finds in one input give the keys to look for in the next."""
    for id_ in others:
        if origins := found_in(work, id_, bounds):
            rest = [other for other in others if other != id_]
            names = [column.name for column in _keys(work, stage, id_, rest) if column.name not in bounds]
            found = joinable(work.shared_bounds(origins, names))
            return _further(work, stage, rest, spread({**found, **bounds}, stage.links))
    return bounds


def _term(work: Work, stage: Join, changed: str, done: list[str]) -> StageChange | None:
    others = [id_ for id_ in stage.inputs if id_ != changed]
    bounds = spread(joinable(work.change_bounds(changed, _keys(work, stage, changed, others), *others)), stage.links)
    if any(was_empty(work, id_, bounds) for id_ in done) or not (change := work.changes[changed]):
        return None
    bounds = bounds if done else _further(work, stage, others, bounds)
    sides = [f"{(work.before if id_ in done else work.rows)(id_, bounds)} t{i}" for i, id_ in enumerate(others)]
    weight = " * ".join([f"d.{WEIGHT}", *(f"t{i}.{WEIGHT}" for i, id_ in enumerate(others) if id_ in done)])
    tables = ", ".join([f"{change.sql} d", *sides])
    equal = (link for link in stage.links if link.low == link.high == VALUE and link.known in change.origins)
    met = {name: values for id_ in others if id_ not in done for name, values in found_in(work, id_, bounds).items()}
    return StageChange(
        Select(passing(stage.names, weight), tables, stage.condition),
        change.inserts,
        change.deletes,
        origins={**met, **{link.implied: change.origins[link.known] for link in equal}, **change.origins},
    )


def _update(work: Work, stage: Join) -> StageChange | None:
    changed = [id_ for id_ in stage.inputs if work.netted(id_)]
    if len(changed) > 1:
        # The change with the most rows is read first, while the others can be had whole.
        changed = sorted((id_ for id_ in changed if work.kept(id_)), key=lambda id_: -_size(work, id_))
    terms = {id_: term for index, id_ in enumerate(changed) if (term := _term(work, stage, id_, changed[:index]))}
    if list(terms) == changed[:1]:
        return next(iter(terms.values()), None)
    if not terms:
        return None
    origins = common(*(term.origins for term in terms.values()))
    return net_change(net(stage.columns, *(term.sql for term in terms.values())), origins=origins)


def _size(work: Work, id_: str) -> int:
    change = work.changes[id_]
    is_stored = work.stages[id_].stored or not change or not work.is_large(id_)
    return 0 if is_stored or not change else max((values.table.rows for values in change.origins.values()), default=0)


def _left_join(stage: LeftJoin, left: str, right: str, *also: str) -> str:
    on = sql.all_of([*(f"l.{sql.name(a)} = r.{sql.name(b)}" for a, b, _ in stage.keys), stage.guard])
    return f"SELECT {', '.join([column_list(stage.columns), *also])} FROM {left} l LEFT JOIN {right} r ON {on}"


def _to_right(stage: LeftJoin) -> list[Implication]:
    return [Implication(left, right) for left, right, _ in stage.keys]


def _left_rows(work: Work, stage: LeftJoin, bounds: Bounds) -> str:
    left, right, _ = stage.inputs
    query = _left_join(stage, work.rows(left, bounds), work.rows(right, implied(bounds, _to_right(stage))))
    return f"SELECT * FROM ({query}) WHERE {within(bounds)}" if bounds else query


def _left_update(work: Work, stage: LeftJoin) -> StageChange | None:
    """dL left join R_new, plus what the right's change does to the old left rows."""
    left, right, _ = stage.inputs
    reached, own = _reached(work, stage), None
    if work.netted(left):
        keys = work.stages[left].pick(tuple(key[0] for key in stage.keys))
        rows = work.rows(right, implied(joinable(work.change_bounds(left, keys, right)), _to_right(stage)))
        if change := work.changes[left]:
            query = f"({_left_join(stage, change.sql, rows, WEIGHT)})"
            own = StageChange(query, change.inserts, change.deletes, origins=change.origins)
    if reached and work.changes[left] is None and reached.is_net:
        return replace(reached, is_net=False)
    if reached is None:
        return own
    terms = [reached, *([own] if own else [])]
    origins = common(*(term.origins for term in terms))
    return net_change(net(stage.columns, *(term.sql for term in terms)), origins=origins)


def _reached(work: Work, stage: LeftJoin) -> StageChange | None:
    """L_old join (dR, and a row of NULLs for each key that went, less one that came).

    Unless the keys' change is net, it has rows of NULLs that never existed.
    """
    left, right, present = (work.stages[id_] for id_ in stage.inputs)
    # Netting first stops an update that changes nothing here. That pays only if the left is costly to read.
    changes = {side.id: work.kept(side.id, netted=work.is_large(left.id)) for side in (right, present)}
    matches, origins = [], []
    for side, place in ((right, 1), (present, 2)):
        if found := changes[side.id]:
            values = [sql.name(c.name) if side is right else f"CAST(NULL AS {c.type})" for c in right.columns]
            listed = [f"{value} AS {sql.name(c.name)}" for value, c in zip(values, right.columns, strict=True)]
            listed += [f"{sql.name(key[place])} AS _alir_key_{i}" for i, key in enumerate(stage.keys)]
            sign = "" if side is right else "-"
            matches.append(f"SELECT {', '.join(listed)}, {sign}{WEIGHT} AS {WEIGHT} FROM {found.sql}")
            origins.append({key[0]: found.origins[key[place]] for key in stage.keys if key[place] in found.origins})
    if not matches:
        return None
    others = f"({sql.union(matches)})"
    keys = [Column(f"_alir_key_{i}", right.pick((key[1],))[0].type) for i, key in enumerate(stage.keys)]
    links = [Implication(column.name, key[0]) for column, key in zip(keys, stage.keys, strict=True)]
    shared = common(*origins)
    if len(shared) == len(stage.keys) and work.is_large(left.id):
        bounds = joinable(work.shared_bounds(shared, list(shared)))
    else:
        bounds = implied(joinable(work.bounds(others, keys, left.id)), links)
        bounds = {name: replace(span, values=None) for name, span in bounds.items()}
    if work.changes[left.id] and was_empty(work, left.id, bounds):
        return None
    on = sql.all_of([*(f"l.{sql.name(link.implied)} = r.{link.known}" for link in links), stage.guard])
    weighed = passing(stage.names, f"l.{WEIGHT} * r.{WEIGHT}")
    rows, keyed = changes[right.id], changes[present.id]
    return StageChange(
        Select(weighed, f"{work.before(left.id, bounds)} l JOIN {others} r ON {on}"),
        inserts=bool((rows and rows.inserts) or (keyed and keyed.deletes)),
        deletes=bool((rows and rows.deletes) or (keyed and keyed.inserts)),
        is_net=not (keyed and keyed.may_cancel),
        origins=shared,
    )


JOIN = Rule(_rows, _update)
LEFT_JOIN = Rule(_left_rows, _left_update)
