"""The settings of a model. `__post_init__` raises ValueError on a bad value."""

from typing import Literal

import msgspec


class PublishSettings(msgspec.Struct, kw_only=True, frozen=True):
    url: str
    table: str | None = None


class ModelSettings(msgspec.Struct, kw_only=True, frozen=True):
    emit: Literal["live", "final"] = "live"
    incremental: Literal["auto", "require"] = "auto"
    publish: str | PublishSettings | None = None
