"""What a project consists of, once it is read."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from msgspec import Struct

from alir.project.inputs import Inputs
from alir.project.model_settings import ModelSettings
from alir.project.secrets import redact
from alir.project.source_settings import SourceSettings
from alir.project.spark_settings import SparkSettings

SETTINGS_FILE = "alir.toml"
LATE = "__late"
REJECTED = "__rejected"
HISTORY = "__history"

_COMPARISONS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Lake(Struct, frozen=True):
    """A warehouse on Spark."""

    url: str
    """A folder's full path, or an s3:// URL."""
    spark: SparkSettings


class Model(Struct, frozen=True):
    name: str
    file: str
    """Relative to the project, for messages."""
    text: str
    settings: ModelSettings
    refusal: str | None = None
    """Why it cannot be built, for one that an import could not carry over. It fails with these words."""


@dataclass(frozen=True)
class DataTest:
    """Making one raises ValueError on a bad threshold."""

    name: str
    file: str
    """Where it is written, for messages."""
    text: str
    """A SELECT of the offending rows."""
    severity: Literal["error", "warn"] = "error"
    holds: tuple[str, ...] | None = None
    """The tables that a failure holds. None: those that `text` names."""
    warn_if: str = "!= 0"
    error_if: str = "!= 0"
    """Conditions on the number of offending rows."""

    def __post_init__(self) -> None:
        _meets(0, self.warn_if)
        _meets(0, self.error_if)

    def status(self, failures: int) -> Literal["pass", "warn", "fail"]:
        if self.severity == "error" and _meets(failures, self.error_if):
            return "fail"
        return "warn" if _meets(failures, self.warn_if) else "pass"


def _meets(failures: int, condition: str) -> bool:
    found = re.fullmatch(r"\s*([=!<>]+)\s*([0-9]{1,18})\s*", condition)
    if not found or found[1] not in _COMPARISONS:
        raise ValueError(f'"{condition}" is no condition on the number of offending rows. Write it like "> 10"')
    return bool(_COMPARISONS[found[1]](failures, int(found[2])))


@dataclass(frozen=True)
class Project:
    root: Path
    warehouse: Path
    timezone: str
    memory: str | None
    sources: dict[str, SourceSettings]
    models: dict[str, Model]
    secrets: frozenset[str] = field(repr=False)
    lake: Lake | None = None
    tests: dict[str, DataTest] = field(default_factory=dict)
    macros: dict[str, str] = field(default_factory=dict)
    """The text of each file under `macros/`, by its path in the project."""
    snapshot: Path | None = None
    env: str | None = None
    aliases: dict[tuple[str, ...], str] = field(default_factory=dict)
    """Further qualified names, in lower case, by which SQL reaches a source or model."""
    revise: Callable[[Inputs], bool] | None = field(default=None, compare=False, repr=False)
    """For SQL that was written from the inputs. A run calls it once they are read. True: load the project again."""

    @property
    def tables(self) -> dict[str, SourceSettings | ModelSettings]:
        """The settings of every source and model."""
        return {**self.sources, **{name: model.settings for name, model in self.models.items()}}

    def redact(self, message: str) -> str:
        return redact(message, self.secrets)
