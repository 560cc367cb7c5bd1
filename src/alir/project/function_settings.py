"""The settings of a Python source."""

from alir.project.source_settings import SourceSettings


class FunctionSettings(SourceSettings, kw_only=True, frozen=True):
    function: str
