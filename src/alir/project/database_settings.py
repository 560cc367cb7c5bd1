"""The settings of a database source."""

from alir.project.source_settings import SourceSettings


class DatabaseSettings(SourceSettings, kw_only=True, frozen=True):
    url: str
