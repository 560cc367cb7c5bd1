"""A dbt project as an ordinary `Project`. dbt renders it in a child process, and the result is kept for later runs."""

import dataclasses
from functools import partial

from msgspec.structs import replace

from alir.core.errors import ProjectError
from alir.project.dbt.freshness import is_fresh
from alir.project.dbt.launch import render
from alir.project.dbt.lookups import revise
from alir.project.dbt.rendering import load, save
from alir.project.dbt.settings import make_request
from alir.project.definition import SETTINGS_FILE, Project


def add_dbt(project: Project, table: object) -> Project:
    """Add dbt's seeds, sources, models, snapshots and tests. `table` is the `[dbt]` of the settings."""
    if project.lake:
        raise ProjectError(f'{SETTINGS_FILE}: [dbt] cannot be carried over to engine = "spark". Remove one of the two.')
    request = make_request(project, table)
    rendering = load(request)
    seeds = dict(rendering.seeds) if rendering else {}
    if rendering is None or not is_fresh(request, rendering):
        rendering = render(replace(request, columns=rendering.columns if rendering else {}))
    elif rendering.seeds != seeds:
        save(request, rendering)
    return dataclasses.replace(
        project,
        sources={**project.sources, **rendering.scans, **rendering.tables},
        models={model.name: model for model in rendering.models},
        tests={test.name: test for test in rendering.tests},
        aliases=dict(rendering.aliases),
        revise=partial(revise, request, rendering),
    )
