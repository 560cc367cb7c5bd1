"""Python sources: a function of the project's that is given the watermark and yields rows."""

from alir.sources.function.source import FunctionSource as open_source

__all__ = ["open_source"]
