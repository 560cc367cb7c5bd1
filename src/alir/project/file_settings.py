"""The settings of a file source."""

from alir.project.source_settings import SourceSettings


class FileSettings(SourceSettings, kw_only=True, frozen=True):
    path: str
