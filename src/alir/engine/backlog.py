"""A table keeps its changes until every reader has taken them, or until starting again would be cheaper.

A reader is a model, a test or a target. Each knows the version of the table that it has.
"""

from collections.abc import Collection, Mapping

import msgspec

from alir.core import sql
from alir.core.change import Change, Columns, net, weighted
from alir.engine.session import Session
from alir.engine.warehouse import Warehouse

KIND = "backlog"
SMALL = 10_000
"""Kept changes are dropped once they have more rows than their table and than this."""

_STEP = "_alir_step"


class Backlog(msgspec.Struct, kw_only=True, frozen=True):
    since: int
    until: int
    """The changes lead from any version in this range to the last."""
    columns: Columns
    rows: int
    watermarks: dict[int, str | None] = {}
    """Of an event log, at the versions that its readers have."""


class Step(msgspec.Struct, frozen=True):
    """What one commit did to a table."""

    before: int
    after: int
    change: Change | None
    columns: Columns
    rows: int
    """That the table has now."""
    watermark: str | None = None
    """An event log's, at `before`."""


def _table(name: str) -> str:
    return sql.private(f"changes:{name}")


def current(warehouse: Warehouse) -> dict[str, Backlog]:
    return {name: msgspec.json.decode(text, type=Backlog) for name, text in warehouse.committed(KIND).items()}


def extend(warehouse: Warehouse, name: str, old: Backlog | None, step: Step, held: Collection[int]) -> Backlog | None:
    """Keep a step if a reader will need it. `held` are the versions that readers have. The caller saves the result."""
    if old and (old.until, old.columns) != (step.before, step.columns):
        old = discard(warehouse, name)
    old = trim(warehouse, name, old, held) if old else None
    added = step.change.rows if step.change else 0
    if not (old or step.before in held) or added + (old.rows if old else 0) > max(step.rows, SMALL):
        return discard(warehouse, name) if old else None
    new = old or Backlog(since=step.before, until=step.before, columns=step.columns, rows=0)
    if step.change and added:
        rows = f"SELECT *, CAST({step.after} AS BIGINT) AS {_STEP} FROM ({weighted(step.columns, step.change.sql)})"
        (warehouse.session.append if new.rows else warehouse.session.create)(_table(name), rows)
    watermarks = {at: mark for at, mark in {**new.watermarks, step.before: step.watermark}.items() if at in held}
    return msgspec.structs.replace(new, until=step.after, rows=new.rows + added, watermarks=watermarks)


def trim(warehouse: Warehouse, name: str, old: Backlog, held: Collection[int]) -> Backlog | None:
    """Drop the changes that every reader has taken. The caller saves the result."""
    oldest = min((version for version in held if old.since <= version < old.until), default=None)
    if oldest is None:
        return discard(warehouse, name)
    if oldest == old.since or not old.rows:
        return old
    if not warehouse.session.distributed:
        taken = warehouse.session.execute(f"DELETE FROM {_table(name)} WHERE {_STEP} <= {oldest}")
        return msgspec.structs.replace(old, since=oldest, rows=old.rows - taken)
    left = warehouse.session.scratch(f"SELECT * FROM {_table(name)} WHERE {_STEP} > {oldest}")
    warehouse.session.create(_table(name), f"SELECT * FROM {left.sql}")
    return msgspec.structs.replace(old, since=oldest, rows=left.rows)


def discard(warehouse: Warehouse, name: str) -> Backlog | None:
    warehouse.session.drop(_table(name))
    return None


def adopt(warehouse: Warehouse, name: str, since: int, until: int, rows: int) -> Backlog:
    """Take over the changes that the first release kept for a target, in a table of the same form."""
    warehouse.session.create(_table(name), f"SELECT * FROM {sql.private(f'outbox:{name}')}")
    return Backlog(since=since, until=until, columns=warehouse.models[name].columns, rows=rows)


def rename(warehouse: Warehouse, old: str, new: str, backlog: Backlog) -> None:
    if backlog.rows:
        warehouse.session.create(_table(new), f"SELECT * FROM {_table(old)}")
    discard(warehouse, old)


def steps_since(name: str, backlog: Backlog, version: int) -> str | None:
    """The kept changes after `version`, not netted: right for a reader that makes all inserts before the deletes."""
    if not (backlog.since <= version <= backlog.until and backlog.rows):
        return None
    return f"({weighted(backlog.columns, f'{_table(name)} WHERE {_STEP} > {version}')})"


def since(session: Session, name: str, backlog: Backlog, version: int, then: Change | None = None) -> Change | None:
    """The kept changes after `version`, and `then`, as one change. None if they do not reach back so far."""
    if not backlog.since <= version <= backlog.until:
        return None
    relations = filter(None, (steps_since(name, backlog, version), then.sql if then else None))
    parts = [weighted(backlog.columns, relation) for relation in relations]
    return session.change(net(backlog.columns, *parts)) if parts else Change("", 0, 0)


def versions_held(consumed: Collection[Mapping[str, int]], name: str) -> set[int]:
    return {versions[name] for versions in consumed if name in versions}
