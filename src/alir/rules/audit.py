"""Comparing stored rows with fresh ones, when some columns may rightly differ."""

import re
from collections.abc import Mapping

from alir import sql
from alir.change import WEIGHT, Columns, column_list, difference, identical
from alir.plan import Leeway


def helper(column: str) -> str:
    return sql.name(f"{column} helper")


def helpers(leeways: Mapping[str, Leeway]) -> list[str]:
    return [f"{leeway.helper} AS {helper(name)}" for name, leeway in leeways.items()]


def wrong_rows(columns: Columns, stored: str, fresh: str, leeways: Mapping[str, Leeway]) -> str:
    """`fresh` also has the `helpers`. Rows pair up by their other columns."""
    if not leeways:
        return difference(columns, fresh, stored)
    exact = [column for column in columns if column.name not in leeways]
    partition = ", ".join(column.identity() for column in exact) or "NULL"
    numbered = f"SELECT *, row_number() OVER (PARTITION BY {partition} ORDER BY {sql.names(leeways)}) AS _alir_n FROM"
    agree = [identical(exact, "s", "f"), "s._alir_n = f._alir_n"]
    for name, leeway in leeways.items():
        values = {"stored": f"s.{sql.name(name)}", "fresh": f"f.{sql.name(name)}", "helper": f"f.{helper(name)}"}
        test = "".join(values.get(part, part) for part in re.split(r"\b(stored|fresh|helper)\b", leeway.test))
        agree.append(f"{values['stored']} IS NOT DISTINCT FROM {values['fresh']} OR {test}")
    listed, on = column_list(columns), sql.all_of(agree)
    return (
        f"WITH s AS MATERIALIZED ({numbered} {stored}), f AS MATERIALIZED ({numbered} {fresh}) "
        f"SELECT {listed}, 1 AS {WEIGHT} FROM f ANTI JOIN s ON {on} "
        f"UNION ALL SELECT {listed}, -1 FROM s ANTI JOIN f ON {on}"
    )
