"""Files as a source."""

from typing import Any

from alir import sql
from alir.change import Columns, difference
from alir.engines.duckdb.values import json_expression
from alir.engines.records import SourceRecord
from alir.errors import SourceError
from alir.project.file_settings import FileSettings
from alir.project.load import Project
from alir.results import SourcePlan
from alir.sources.protocol import Comparison, Load, Reading, Source
from alir.sources.schema import conform, find_column


class FileSource:
    def __init__(self, settings: FileSettings, project: Project) -> None:
        self.settings, self.root = settings, project.root

    def _query(self) -> str:
        if not any(self.root.glob(self.settings.path)):
            raise SourceError(f"no file matches {self.settings.path}. Check `path` in alir.toml.")
        return f"SELECT * FROM read_csv({sql.text(str(self.root / self.settings.path))}, sample_size = -1)"

    def read(self, reading: Reading) -> Load:
        session, old, columns = reading.session, reading.copy, self.columns(reading)
        rows, watermark = reading.stage(self._query()), None
        if self.settings.cursor:
            cursor = find_column(columns, self.settings.cursor, "cursor")
            newest = json_expression(cursor, f"max({sql.name(cursor.name)})")
            watermark = session.value(f"SELECT {newest} FROM {rows.sql}")
        if old is None or reading.full_refresh:
            return Load(columns, {}, whole=rows, read=rows.rows, watermark=watermark)
        change = session.change(difference(columns, rows.sql, conform(old.table, old.columns, columns)))
        return Load(columns, {}, change=change, read=rows.rows, watermark=watermark)

    def committed(self, load: Load) -> None:
        pass

    def compare(self, reading: Reading) -> Comparison:
        assert reading.copy
        found = difference(reading.copy.columns, f"({self._query()})", reading.copy.table)
        return Comparison(reading.copy.columns, reading.session.change(found))

    def columns(self, reading: Reading) -> Columns:
        return reading.session.columns(self._query())

    def explain(self, copy: SourceRecord | None) -> SourcePlan:
        return SourcePlan(False, "the files are read in full, and models see the difference")

    def probe(self, copy: SourceRecord) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        pass


def open_source(name: str, settings: FileSettings, project: Project) -> Source:
    return FileSource(settings, project)
