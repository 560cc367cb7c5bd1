"""`alir query`: one statement that only reads."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType
from msgspec import Struct
from msgspec.structs import replace

from alir.backends.duckdb.session import DuckDBSession, translated
from alir.backends.opening import open_warehouse
from alir.core import sql
from alir.core.change import Column
from alir.core.errors import EngineError, ProjectError
from alir.project.load import Project

_WINDOW = re.compile(r"\b(tumble|hop|cumulate|session)\b", re.IGNORECASE)
# Table functions that write files or change the engine's state from inside a SELECT.
_ACTING = re.compile(
    rb'"?((en|dis)able_(logging|profiling)|(force_)?checkpoint|\w+_external_resource(_type)?'
    rb'|(add|remove)_grammar_extension|json_execute_serialized_sql)"?\s*\(',
    re.IGNORECASE,
)
_ONLY_READS = "A query only reads: give one SELECT (or FROM, VALUES, PIVOT, DESCRIBE, SHOW or SUMMARIZE)."


class ResultColumn(Struct, frozen=True):
    name: str
    """As the query gives it. Names may repeat."""
    sql: str
    type: DuckDBPyType

    @property
    def plain(self) -> Column:
        return Column(self.name, str(self.type))


class BoundQuery(Struct, frozen=True):
    """The user's statement, checked and ready to read from."""

    session: DuckDBSession
    relation: str
    columns: list[ResultColumn]

    def select(self, *expressions: str) -> str:
        return f"SELECT {', '.join(expressions)} FROM {self.relation}"

    def named(self) -> str:
        return self.select(*(f"{column.sql} AS {sql.name(column.name)}" for column in self.columns))

    def arrow(self) -> Any:
        with translated():
            return self.session.connection.sql(self.named()).to_arrow_table()


@contextmanager
def open_query(project: Project, text: str, wait: float) -> Iterator[BoundQuery]:
    with open_warehouse(project, write=False, wait=wait) as warehouse, warehouse.embedded() as session:
        assert isinstance(session, DuckDBSession)
        try:
            query = _bind(project, session, text)
        except EngineError as error:
            unloaded = "does not exist" in str(error) and not warehouse.sources and not warehouse.models
            hint = "\n  Nothing has been loaded yet. Run `alir run` first." if unloaded else ""
            raise ProjectError(f"{error}{hint}") from None
        yield replace(query, relation=warehouse.computed(query.select("*"), session) or query.relation)


def _bind(project: Project, session: DuckDBSession, text: str) -> BoundQuery:
    text = _bare(text)
    if project.macros:
        from alir.backends.duckdb.binder import DuckDBBinder
        from alir.planner.catalog import Catalog
        from alir.planner.expand_macros import expand_query

        text = _bare(
            expand_query(text, Catalog(project), DuckDBBinder(session))
        )  # A macro's body passes the guard too.
    if _WINDOW.search(text):
        from alir.backends.duckdb.binder import DuckDBBinder
        from alir.planner.windows.rewrite import expand_windows

        text = expand_windows(text, DuckDBBinder(session))
    with translated():
        statements = session.connection.extract_statements(text)
        if len(statements) != 1:
            raise ProjectError(f"the query has {len(statements)} statements. {_ONLY_READS}")
        if statements[0].type.name not in ("SELECT", "MULTI"):
            raise ProjectError(f"this is a statement of the kind {statements[0].type.name}. {_ONLY_READS}")
        # The parentheses are the guard: `WITH x AS (COPY ...) SELECT` is a SELECT, but not as a subquery.
        try:
            bound = session.connection.sql(f"FROM ({text}\n)")
        except duckdb.Error as error:
            if isinstance(error, duckdb.ParserException) or "must be at the top level" in str(error):
                raise ProjectError(f"this statement would write. {_ONLY_READS}") from None
            raise
        names = bound.columns
        if any(re.search(r"_\d+$", name) for name in names):  # A subquery numbers repeated names.
            names = session.connection.sql(text).columns
    columns = [ResultColumn(name, f"_alir_c{i}", bound.types[i]) for i, name in enumerate(names)]
    relation = f"({text}\n)"
    if statements[0].type.name == "MULTI":  # A PIVOT: a statement that holds one does not count what it wrote.
        relation = session.scratch(f"FROM {relation}").sql
    return BoundQuery(session, f"{relation} AS _alir_query({', '.join(column.sql for column in columns)})", columns)


def _bare(text: str) -> str:
    """The text without its closing semicolons."""
    try:
        data = text.encode()
    except UnicodeEncodeError:
        raise ProjectError("the query is not UTF-8 text. Check the encoding of your terminal or file.") from None
    starts = [start for start, kind in duckdb.tokenize(text) if kind != duckdb.token_type.comment]
    for start in starts:
        if acting := _ACTING.match(data, start):
            raise ProjectError(f"{acting[1].decode()}() does more than read. {_ONLY_READS}")
    while starts and data[starts[-1] :].startswith(b";"):
        data = data[: starts.pop()]
    return data.decode()
