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

    @property
    def errors(self) -> list[str]:
        """The message of each source, model and target that failed."""
        parts = [part for group in vars(self).values() if isinstance(group, dict) for part in group.values()]
        failed = [part for part in parts if getattr(part, "action", None) != "skipped"]
        return [message for part in failed if (message := getattr(part, "error", None))]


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

    @property
    def changed(self) -> bool:
        return bool(self.inserted or self.updated or self.deleted or self.rejected)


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
    target: str | None = None
    action: Action = "unchanged"
    inserted: int = 0
    deleted: int = 0
    seconds: float = 0.0
    reason: str | None = None

    @property
    def changed(self) -> bool:
        return self.action in ("incremental", "full")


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
        moved = any(s.changed for s in self.sources.values()) or any(p.changed for p in self.published.values())
        return moved or any(m.action in ("incremental", "full") for m in self.models.values())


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
