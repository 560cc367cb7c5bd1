"""Asking again, without dbt, what its macros asked of the database. Another answer means that dbt must render again."""

import tempfile
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from alir.core.errors import EngineError
from alir.project.dbt.launch import render
from alir.project.dbt.rendering import Lookup, Rendering, save
from alir.project.dbt.settings import Request
from alir.project.dbt.stand_in import StandIn, stamp
from alir.project.inputs import Inputs

FAILED = "failed"
"""The answer to a query that raised."""


def revise(request: Request, rendering: Rendering, inputs: Inputs) -> bool:
    """Whether dbt has rendered again. Raises ProjectError."""
    fed = {view.source for view in rendering.views if view.source}
    found = {name: columns for name in {*fed, *rendering.columns} if (columns := inputs.columns(name))}
    request = replace(request, columns={**rendering.columns, **found})
    moved = [file for file, (was, _) in rendering.catalogs.items() if stamp(file) != was]
    read = {name for lookup in rendering.lookups for name in lookup.sources}
    versions = {name: inputs.version(name) for name in read}
    # A version also differs if the rows that were asked about never got into the warehouse.
    changed = inputs.changed | {name for name in read if versions[name] != rendering.versions.get(name)}
    today = str(datetime.now(ZoneInfo(request.timezone)).date()) if rendering.lookups else ""
    asked = [
        lookup
        for lookup in rendering.lookups
        if not changed.isdisjoint(lookup.sources)
        or any(rendering.views[at].file in moved for at in lookup.views)
        or lookup.reads == "anything"
        or (lookup.reads == "date" and today != rendering.date)
    ]
    is_stale = rendering.has_looked and request.columns != rendering.columns
    is_stale |= rendering.has_written and bool(inputs.changed or moved)
    if is_stale or asked or moved:
        with tempfile.TemporaryDirectory(dir=request.folder) as folder:
            request = _with_rows(request, inputs, {name for lookup in asked for name in lookup.sources} & fed, folder)
            if is_stale := is_stale or not _is_same(request, rendering, inputs, moved, asked):
                rendering = render(_with_rows(request, inputs, fed, folder))
    for message in (*rendering.warnings, *rendering.notices):
        inputs.warn(message)
    noted = versions, today, rendering.columns if is_stale else request.columns
    if moved or rendering.notices or noted != (rendering.versions, rendering.date, rendering.columns):
        rendering.notices, (rendering.versions, rendering.date, rendering.columns) = [], noted
        with suppress(OSError):
            save(request, rendering)
    return is_stale


def _with_rows(request: Request, inputs: Inputs, sources: Iterable[str], folder: str) -> Request:
    rows = dict(request.rows)
    for name in sources:
        if name not in rows and inputs.columns(name):
            path = Path(folder, f"{len(rows)}.parquet")
            with suppress(EngineError):  # The commit meets the same error, and reports it for that source.
                inputs.export(name, path)
                rows[name] = str(path)
    return replace(request, rows=rows)


def _is_same(request: Request, rendering: Rendering, inputs: Inputs, moved: list[str], asked: list[Lookup]) -> bool:
    with inputs.scratch() as rows:
        database = StandIn(rows, request, rendering.database)
        for file in moved:
            now, digest = stamp(file), rendering.catalogs[file][1]
            try:
                if database.tables_of(file, rendering.own)[1] != digest:
                    return False
            except EngineError:
                return True  # It is locked. Its sources say so, and the next run looks again.
            rendering.catalogs[file] = now, digest
        for at in sorted({at for lookup in asked for at in lookup.views}):
            with suppress(EngineError, KeyError):
                database.add(rendering.views[at], check=False)
        return all(_answer(database, lookup) == lookup.answer for lookup in asked)


def _answer(database: StandIn, lookup: Lookup) -> str:
    try:
        return database.answer(lookup.query)
    except EngineError:
        return FAILED
