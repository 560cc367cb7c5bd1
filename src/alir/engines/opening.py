"""Opening a project's warehouse, on whichever engine it names."""

from collections.abc import Iterator
from contextlib import contextmanager

from alir.engines.duckdb.connect import connect
from alir.engines.duckdb.warehouse import DuckDBWarehouse
from alir.engines.warehouse import Warehouse
from alir.project.load import Project


@contextmanager
def open_warehouse(project: Project, *, write: bool, wait: float, create: bool = True) -> Iterator[Warehouse]:
    """Without `create`, nothing will be committed."""
    if project.lake is None:
        with connect(project, write=write, wait=wait, create=create) as session:
            yield DuckDBWarehouse(session, project, write=write)
        return
    from alir.engines.spark.requirements import check_installed

    check_installed(project.lake)
    from alir.engines.spark.warehouse import open_lake

    with open_lake(project, project.lake, write=write and create, wait=wait) as warehouse:
        yield warehouse
