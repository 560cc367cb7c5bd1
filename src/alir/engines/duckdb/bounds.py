"""Literal ranges around a set of values. DuckDB skips row groups by them, which keeps a run proportional."""

from collections.abc import Callable, Sequence
from typing import Any

from alir import sql
from alir.change import Bounds, Column, Span

_MOST_COLUMNS = 3
_MOST_RANGES = 8
_BUCKETS = 1024
_WIDE_GAP = _BUCKETS // 64


def find_bounds(rows: Callable[[str], list[tuple[Any, ...]]], relation: str, columns: Sequence[Column]) -> Bounds:
    # Times, then integers, are the columns most likely to follow arrival order.
    chosen = sorted((c for c in columns if c.is_ordered), key=lambda c: (not c.is_time, not c.is_integer))
    chosen = chosen[:_MOST_COLUMNS]
    if not chosen:
        return {}
    found = rows(sql.union(_buckets(index, relation, column) for index, column in enumerate(chosen)))
    return {
        column.name: _span(column, [row[1:] for row in found if row[0] == index]) for index, column in enumerate(chosen)
    }


def _buckets(index: int, relation: str, column: Column) -> str:
    """The least and greatest value in each equal part of the column's extent."""
    value = sql.name(column.name)
    if column.is_time:
        infinite = f"CASE WHEN {value} < '1970-01-01' THEN -1e18 ELSE 1e18 END"
        place = f"coalesce(epoch({value}), {infinite})"
    else:
        place = f"CAST({value} AS DOUBLE)" if column.is_exact_number else "0"
    values = f"(SELECT {value} AS v, {place} AS p FROM {relation})"
    return (
        f"SELECT {index}, CASE WHEN v IS NOT NULL THEN floor((p - low) / width * {_BUCKETS}) END AS bucket, "
        f"CAST(min(v) AS VARCHAR), CAST(max(v) AS VARCHAR) FROM {values}, "
        f"(SELECT min(p) AS low, greatest(max(p) - min(p), 1) AS width FROM {values} WHERE v IS NOT NULL) "
        "GROUP BY bucket"
    )


def _span(column: Column, buckets: list[tuple[Any, ...]]) -> Span:
    filled = sorted(bucket for bucket in buckets if bucket[0] is not None)
    gaps = sorted(((filled[i][0] - filled[i - 1][0], i) for i in range(1, len(filled))), reverse=True)
    cuts = sorted(i for width, i in gaps[: _MOST_RANGES - 1] if width >= _WIDE_GAP)
    ranges = [
        (sql.typed(filled[first][1], column.type), sql.typed(filled[after - 1][2], column.type))
        for first, after in zip([0, *cuts], [*cuts, len(filled)], strict=True)
        if filled
    ]
    return Span(tuple(ranges), nulls=len(filled) < len(buckets))
