"""Clicks, and per-user windows over them in alir's SQL and in plain SQL."""

from collections.abc import Iterable
from pathlib import Path

import duckdb

from benchmarks import plain
from benchmarks.sizes import Sizes

WINDOWS = {
    "tumble": "tumble(clicks, clicked_at, INTERVAL '60 seconds')",
    "hop": "hop(clicks, clicked_at, size => INTERVAL '60 seconds', slide => INTERVAL '30 seconds')",
    "session": "session(clicks, clicked_at, gap => INTERVAL '20 seconds', partition_by => user_id)",
}
DESCRIPTION = "Tumble is 60 s, hop is 60 s every 30 s, and a session's gap is 20 s. 5% of clicks are up to 10 s late."

_FIXED = """
SELECT user_id, {start} AS window_start, window_start + INTERVAL '60 seconds' AS window_end, count(*) AS clicks
FROM {rows} GROUP BY user_id, window_start"""
_PLAIN_WINDOWS = {
    "tumble": _FIXED.format(start="time_bucket(INTERVAL '60 seconds', clicked_at)", rows="clicks"),
    "hop": _FIXED.format(
        start="time_bucket(INTERVAL '30 seconds', clicked_at) - back",
        rows="clicks, (VALUES (INTERVAL '0 seconds'), (INTERVAL '30 seconds')) slides(back)",
    ),
    "session": plain.sessions("clicks", "user_id", "clicked_at", "20 seconds", "count(*) AS clicks"),
}
_CLICKS = """
SELECT hash(i) % {users} AS user_id,
    strftime(TIMESTAMP '2024-01-01 09:00:00' + to_milliseconds(
        i * 1000 // {rate} - CASE WHEN i % 20 = 0 THEN CAST(1 + hash(-i) % 10000 AS BIGINT) ELSE 0 END
    ), '%Y-%m-%dT%H:%M:%S.%g') AS clicked_at,
    i % 97 AS page
FROM range({count}) t(i)
"""


def model(shape: str) -> str:
    return f"{shape}_clicks"


def write_clicks(path: Path, count: int, sizes: Sizes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    duckdb.execute(f"COPY ({_CLICKS.format(count=count, users=sizes.users, rate=sizes.clicks_per_second)}) TO '{path}'")
    return path


def write_project(folder: Path, clicks: Path, shapes: Iterable[str] = WINDOWS) -> Path:
    (folder / "models").mkdir(parents=True)
    (folder / "alir.toml").write_text(f'[sources.clicks]\npath = "{clicks}"\nevent_time = "clicked_at"\n')
    for shape in shapes:
        keys = "user_id, window_start, window_end"
        query = f"SELECT {keys}, count(*) AS clicks FROM {WINDOWS[shape]} GROUP BY {keys}"
        (folder / "models" / f"{model(shape)}.sql").write_text(query)
    return folder


def plain_tables(clicks: Path) -> dict[str, str]:
    return {"clicks": f"FROM '{clicks}'"} | {model(shape): query for shape, query in _PLAIN_WINDOWS.items()}
