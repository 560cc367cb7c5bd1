"""The settings of sources whose values arrive as text: files and Kafka."""

import re
from typing import Literal

from alir.project.source_settings import SourceSettings

_PICTURE = {"YYYY": "%Y", "YY": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "DD": "%d", "D": "%d"}


class TextSettings(SourceSettings, kw_only=True, frozen=True):
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    null_values: str | list[str] | None = None
    epoch_unit: Literal["seconds", "milliseconds", "microseconds"] | None = None
    epoch_cut: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.date_format is not None and not re.search("%[Yy]", self.date_pattern or ""):
            raise ValueError(f'date_format = "{self.date_format}" has no year. Write it like "%d/%m/%Y"')
        if (self.epoch_unit or self.epoch_cut) and not self.event_time:
            setting = "epoch_unit" if self.epoch_unit else "epoch_cut"
            raise ValueError(f"{setting} needs event_time. Name the column that holds each event's time")

    @property
    def date_pattern(self) -> str | None:
        """`date_format` for strptime. It may also be written like DD/MM/YYYY."""
        if self.date_format is None or "%" in self.date_format:
            return self.date_format
        return re.sub("|".join(_PICTURE), lambda match: _PICTURE[match[0]], self.date_format.upper())

    @property
    def nulls(self) -> list[str]:
        return [self.null_values] if isinstance(self.null_values, str) else self.null_values or []
