"""Publishing models to other databases and to files."""

from collections.abc import Callable, Collection

from alir.change import Change
from alir.engines.duckdb.warehouse import Warehouse
from alir.engines.records import ModelRecord
from alir.project.load import Model, Project
from alir.results import Publication


def record(warehouse: Warehouse, model: Model, new: ModelRecord, change: Change | None) -> None:
    """Called inside the commit whenever a model's version rises. `change` is None if it was rebuilt."""


def forget(warehouse: Warehouse, name: str) -> None:
    """Called inside the commit when a model is removed."""


def deliver(
    project: Project,
    warehouse: Warehouse,
    models: dict[str, ModelRecord],
    names: Collection[str],
    wait: float,
    warn: Callable[[str], None],
) -> dict[str, Publication]:
    """Called after every commit, with the committed records. Catches up the targets of the models `names`."""
    return {}
