"""A query's rows as text or as a file. The engine formats them; Python only moves bytes."""

import csv
import io
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Literal

from msgspec import Struct

from alir.commands.query import BoundQuery, ResultColumn, open_query
from alir.core import sql
from alir.engine.json_text import NESTED, json_array, json_object, json_text
from alir.project.load import Project
from alir.publish.parquet import write_parquet

Format = Literal["csv", "jsonl", "json", "parquet"]

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"


class Export(Struct, frozen=True):
    """Finished output. The warehouse is free again, so a slow reader holds up no run."""

    rows: int
    columns: list[str]
    head: bytes
    body: Path
    tail: bytes = b""

    def write(self, stream: IO[bytes]) -> None:
        stream.write(self.head)
        with self.body.open("rb") as body:
            shutil.copyfileobj(body, stream)
        stream.write(self.tail)


class Cells(Struct, frozen=True):
    """Rows as text, for a table on the screen."""

    columns: list[str]
    numeric: list[bool]
    rows: list[tuple[str | None, ...]]


@contextmanager
def export(project: Project, text: str, wait: float, format_: Format, *, raw: bool) -> Iterator[Export]:
    with ExitStack() as stack:
        body = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="alir-"))) / "rows"
        with open_query(project, text, wait) as query:
            exported = _write(query, body, format_, raw)
        yield exported


def cells(project: Project, text: str, wait: float, limit: int | None) -> Cells:
    with open_query(project, text, wait) as query:
        select = query.select(*(f"CAST({column.sql} AS VARCHAR)" for column in query.columns))
        rows = query.session.rows(select if limit is None else f"{select} LIMIT {limit}")
    numeric = [column.plain.is_exact_number or column.plain.is_float for column in query.columns]
    return Cells([column.name for column in query.columns], numeric, rows)


def _write(query: BoundQuery, body: Path, format_: Format, raw: bool) -> Export:
    names = [column.name for column in query.columns]
    if format_ == "parquet":
        kept = query.session.scratch(f"FROM ({query.named()})").sql  # The writer reads the rows twice.
        return Export(write_parquet(query.session, kept, query.session.columns(f"FROM {kept}"), body), names, b"", body)
    if format_ == "csv":
        header = io.StringIO()
        titles = ["'" + name if not raw and re.match(_FORMULA, name) else name for name in names]
        csv.writer(header).writerow(titles)
        rows = _copy(query, body, [_csv_value(column, raw) for column in query.columns])
        return Export(rows, names, header.getvalue()[:-2].encode() + b"\n", body)
    values = [json_text(column.sql, column.type) for column in query.columns]
    unquoted = ", QUOTE '', ESCAPE ''"
    if format_ == "jsonl":
        keys = [column.name for column in query.session.columns(f"FROM ({query.named()})")]
        return Export(_copy(query, body, [json_object(zip(keys, values, strict=True))], unquoted), names, b"", body)
    rows = _copy(query, body, [f"{json_array(values)} || ','"], unquoted)
    if rows:
        with body.open("r+b") as file:
            file.truncate(body.stat().st_size - len(b",\n"))
    head = f'{{"columns": {json.dumps(names)}, "rows": ['
    return Export(rows, names, head.encode(), body, b"]}\n")


def _copy(query: BoundQuery, body: Path, expressions: list[str], options: str = "") -> int:
    return query.session.execute(
        f"COPY ({query.select(*expressions)}) TO {sql.text(str(body))} "
        f"(FORMAT csv, HEADER false, NEW_LINE '\\n'{options})"
    )


def _csv_value(column: ResultColumn, raw: bool) -> str:
    if column.type.id in NESTED:
        text = f"nullif({json_text(column.sql, column.type)}, 'null')"
    else:
        text = f"CAST({column.sql} AS VARCHAR)"
    stored = column.plain
    number = stored.is_exact_number or stored.is_float or stored.type in ("BIGNUM", "INTERVAL")
    if raw or number or stored.is_time:
        return text
    return f"CASE WHEN regexp_matches({text}, {sql.text(_FORMULA)}) THEN '''' || {text} ELSE {text} END"
