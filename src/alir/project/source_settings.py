"""The settings that every kind of source has. `__post_init__` raises ValueError on a bad value."""

from datetime import timedelta
from typing import Literal

import msgspec

from alir.project.durations import parse_duration


class SourceSettings(msgspec.Struct, kw_only=True, frozen=True):
    cursor: str | None = None
    key: str | list[str] | None = None
    columns: dict[str, str] = {}
    deletes: Literal["apply", "keep"] | None = None
    on_error: Literal["stop", "quarantine"] = "stop"
    event_time: str | None = None
    lateness: str | None = None

    def __post_init__(self) -> None:
        if self.lateness is not None:
            parse_duration(self.lateness, "lateness")
            if self.event_time is None:
                raise ValueError("lateness needs event_time. Name the column that holds each event's time")
        if self.event_time is not None and self.deletes == "apply":
            raise ValueError(
                'a source with event_time is an event log, whose rows are only added. Remove deletes = "apply"'
            )

    @property
    def key_names(self) -> tuple[str, ...]:
        return (self.key,) if isinstance(self.key, str) else tuple(self.key or ())

    @property
    def allowed_lateness(self) -> timedelta:
        return parse_duration(self.lateness, "lateness") if self.lateness else timedelta()
