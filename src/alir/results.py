"""What the commands return. `to_dict()` gives the document that `--json` prints."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Action = Literal["incremental", "full", "unchanged", "failed", "skipped"]


@dataclass(frozen=True)
class Result:
    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]


@dataclass(frozen=True)
class SourceRun(Result):
    read: int = 0
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    rejected: int = 0
    watermark: str | int | float | None = None
    error: str | None = None
    previous_watermark: str | int | float | None = None
    event_watermark: str | None = None
    late: int = 0
    """Rows of this run whose event time was behind the event watermark."""
    seconds: float = 0.0
    reason: str | None = None
    """What was done or, when nothing was, why."""


@dataclass(frozen=True)
class ModelRun(Result):
    action: Action
    seconds: float = 0.0
    error: str | None = None
    reason: str | None = None
    inserted: int = 0
    deleted: int = 0
    late: int = 0
    """Rows that this run added to `<model>__late`."""


@dataclass(frozen=True)
class Publication(Result):
    error: str | None = None


@dataclass(frozen=True)
class RunResult(Result):
    ok: bool
    sources: dict[str, SourceRun]
    models: dict[str, ModelRun]
    published: dict[str, Publication] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    seconds: float = 0.0
    dry_run: bool = False

    @property
    def changed(self) -> bool:
        loaded = any(s.inserted or s.updated or s.deleted or s.rejected for s in self.sources.values())
        return loaded or any(m.action in ("incremental", "full") for m in self.models.values())


@dataclass(frozen=True)
class Check(Result):
    """One copy against its source, or one model against a recompute."""

    missing: int = 0
    extra: int = 0
    pending: int = 0
    """Source rows past the position, which the next run will load."""
    columns: list[str] = field(default_factory=list)
    missing_rows: list[list[Any]] = field(default_factory=list)
    extra_rows: list[list[Any]] = field(default_factory=list)
    error: str | None = None
    note: str | None = None

    @property
    def ok(self) -> bool:
        return not (self.missing or self.extra or self.error)


@dataclass(frozen=True)
class VerifyResult(Result):
    ok: bool
    sources: dict[str, Check]
    models: dict[str, Check]


@dataclass(frozen=True)
class SourcePlan(Result):
    incremental: bool
    reason: str


@dataclass(frozen=True)
class StagePlan(Result):
    rule: str
    reason: str
    sql: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ModelPlan(Result):
    incremental: bool
    stages: list[StagePlan]
    reads: list[str] = field(default_factory=list)
    error: str | None = None


@dataclass(frozen=True)
class ExplainResult(Result):
    ok: bool
    sources: dict[str, SourcePlan]
    models: dict[str, ModelPlan]
