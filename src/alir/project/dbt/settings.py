"""`[dbt]` in the settings, and all that the child process is told."""

from pathlib import Path
from typing import Any

import msgspec

from alir.core.change import Columns
from alir.core.errors import ProjectError
from alir.project.definition import SETTINGS_FILE, Project
from alir.project.validation import convert

PROJECT_FILE = "dbt_project.yml"


class DbtSettings(msgspec.Struct, kw_only=True, frozen=True):
    project: str = "."
    profiles_dir: str | None = None
    target: str | None = None
    vars: dict[str, Any] = {}


class Request(msgspec.Struct, frozen=True):
    """Paths are full ones."""

    root: str
    warehouse: str
    project: str
    profiles_dir: str | None
    target: str | None
    vars: dict[str, Any]
    timezone: str
    memory: str | None
    sources: dict[str, str]
    """alir's own sources, and where each is stored."""
    columns: dict[str, Columns] = msgspec.field(default_factory=dict)
    """Those of sources, as far as they are known."""
    rows: dict[str, str] = msgspec.field(default_factory=dict)
    """A Parquet file for each of alir's sources whose rows are at hand. The others look empty to dbt."""

    @property
    def folder(self) -> Path:
        """Where all that dbt writes goes."""
        return Path(f"{self.warehouse}.dbt")


def make_request(project: Project, table: object) -> Request:
    where = f"{SETTINGS_FILE}, [dbt]"
    settings = convert(table, DbtSettings, where)

    def full(path: str) -> str:
        return str((project.root / Path(path).expanduser()).resolve())

    if not Path(full(settings.project), PROJECT_FILE).is_file():
        raise ProjectError(
            f"{where}: there is no {PROJECT_FILE} in {full(settings.project)}. Set project to its folder."
        )
    return Request(
        str(project.root),
        str(project.warehouse),
        full(settings.project),
        settings.profiles_dir and full(settings.profiles_dir),
        settings.target,
        settings.vars,
        project.timezone,
        project.memory,
        {name: source.store_as or name for name, source in project.sources.items()},
    )
