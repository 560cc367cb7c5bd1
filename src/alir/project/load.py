"""Reading a project folder."""

import dataclasses
import os
import tomllib
from pathlib import Path, PurePath

import msgspec
from msgspec.structs import replace

from alir.core.errors import ProjectError
from alir.project.data_tests import gather_tests
from alir.project.definition import HISTORY, LATE, REJECTED, SETTINGS_FILE, DataTest, Lake, Model, Project
from alir.project.environment import expand
from alir.project.model_settings import ModelSettings
from alir.project.names import check_names, claim_names
from alir.project.overrides import check_warehouse, in_environment
from alir.project.project_settings import ProjectSettings
from alir.project.secrets import find_secrets, redact
from alir.project.source_kinds import read_source
from alir.project.spark_settings import check_settings, check_source
from alir.project.validation import convert, nearest

__all__ = ["HISTORY", "LATE", "REJECTED", "SETTINGS_FILE", "DataTest", "Lake", "Model", "Project", "load_project"]


def load_project(folder: str | Path, env: str | None = None) -> Project:
    """Without `env`, the environment is the one that ALIR_ENV names, if any."""
    root, env = Path(folder).resolve(), (os.environ.get("ALIR_ENV") if env is None else env) or None
    if not (root / SETTINGS_FILE).is_file():
        raise ProjectError(
            f"there is no {SETTINGS_FILE} in {root}. Point -C at a project, or start one with `alir init DIR`."
        )
    try:
        written = tomllib.loads(_read(root, root / SETTINGS_FILE))
    except tomllib.TOMLDecodeError as error:
        raise ProjectError(f"{SETTINGS_FILE}: {error}. Fix the TOML there.") from None
    document = expand(in_environment(written, env), SETTINGS_FILE)
    if env:
        check_warehouse(written, env, root)
    secrets = frozenset(find_secrets(document))
    try:
        settings = convert(document, ProjectSettings, SETTINGS_FILE)
        return _complete(_outline(root, settings, secrets, env), settings)
    except ProjectError as error:
        raise ProjectError(redact(str(error), secrets)) from None


def _outline(root: Path, settings: ProjectSettings, secrets: frozenset[str], env: str | None) -> Project:
    """All that alir.toml alone says."""
    sources = {name: read_source(name, table) for name, table in settings.sources.items()}
    warehouse, lake = (root / Path(settings.place).expanduser()).resolve(), None
    if settings.engine == "spark":
        lake = Lake(settings.place.rstrip("/") if "://" in settings.place else str(warehouse), settings.spark)
        if root.is_relative_to(warehouse):
            raise ProjectError(
                f'{SETTINGS_FILE}: warehouse holds the project. Give it a folder of its own, like "warehouse".'
            )
        check_settings(settings, SETTINGS_FILE)
        for name, source in sources.items():
            check_source(source, f"{SETTINGS_FILE}, [sources.{name}]")
    snapshot = None if settings.snapshot is None else (root / Path(settings.snapshot).expanduser()).resolve()
    if snapshot == warehouse:
        raise ProjectError(f'{SETTINGS_FILE}: snapshot is the warehouse. Give it a file like "reports.duckdb".')
    return Project(
        root, warehouse, settings.timezone, settings.memory, sources, {}, secrets, lake, snapshot=snapshot, env=env
    )


def _complete(project: Project, settings: ProjectSettings) -> Project:
    """Add what the folders hold. Beside a dbt_project.yml, they are dbt's."""
    root, is_dbt = project.root, (project.root / "dbt_project.yml").is_file()
    if settings.dbt is not None:
        from alir.project.dbt import add_dbt

        project = add_dbt(project, settings.dbt)
    files = {} if is_dbt and settings.dbt is not None else _sql_files(root, "models")
    models = [*project.models.values()]
    models += [Model(PurePath(file).stem, file, text, ModelSettings()) for file, text in files.items()]
    claim_names([(model.name, model.file) for model in models])
    named = {model.name: model for model in models}
    for name, table in settings.models.items():
        where = f"{SETTINGS_FILE}, [models.{name}]"
        if name not in named:
            raise ProjectError(f"{where}: there is no {name}.sql under models/. {nearest(name, named)}")
        given = {**msgspec.to_builtins(named[name].settings), **table} if isinstance(table, dict) else table
        named[name] = replace(named[name], settings=convert(given, ModelSettings, where))
    project = dataclasses.replace(project, models=named, macros={} if is_dbt else _sql_files(root, "macros"))
    check_names(project)
    for name, model in named.items() if project.lake else ():
        check_settings(model.settings, f"{SETTINGS_FILE}, [models.{name}]")
    files = {} if is_dbt else _sql_files(root, "tests")
    tests = [DataTest(PurePath(file).stem, file, text) for file, text in files.items()]
    return dataclasses.replace(project, tests=gather_tests(project, tests, settings.tests))


def _read(root: Path, path: Path) -> str:
    try:
        data = path.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise ProjectError(f"{path.relative_to(root)}: the file is not UTF-8. Save it as UTF-8.") from None
    except OSError as error:
        raise ProjectError(f"{path.relative_to(root)}: {error.strerror}. Make the file readable.") from None
    return text.replace("\r\n", "\n")


def _sql_files(root: Path, name: str) -> dict[str, str]:
    """The text of each SQL file under a folder, by its path in the project."""
    folder = root / name
    # Editors keep lock and swap files, such as `.#daily.sql`, beside the real ones.
    return {
        path.relative_to(root).as_posix(): _read(root, path)
        for path in sorted(folder.rglob("*.[sS][qQ][lL]"))
        if not path.is_dir() and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    }
