"""Parquet files."""

from pathlib import Path

from alir import sql
from alir.change import Columns, column_list
from alir.engines.duckdb.session import Session


def write_parquet(session: Session, relation: str, columns: Columns, path: Path) -> int:
    return session.execute(
        f"COPY (SELECT {column_list(columns)} FROM {relation}) TO {sql.text(str(path))} (FORMAT parquet)"
    )
