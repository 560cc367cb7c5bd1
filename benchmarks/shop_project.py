"""One warehouse of a shop, and the timed steps that the sections take with it."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import duckdb

from benchmarks import plain
from benchmarks.checks import WAREHOUSE, agree, first_run, run_alir, same_tables
from benchmarks.measure import Timing
from benchmarks.shop_data import MODELS, Shop

_PLAIN_MODELS = MODELS | {
    "customer_sessions": plain.sessions(
        "orders", "customer_id", "ordered_at", "30 minutes", "count(*) AS orders, sum(qty * price) AS revenue"
    )
}
_TOTALS = "SELECT count(*), sum(id), sum(customer_id), sum(product_id), sum(qty * price), sum({}) FROM orders"


@dataclass
class ShopProject:
    shop: Shop
    folder: Path
    models: Iterable[str] = tuple(MODELS)

    def __post_init__(self) -> None:
        self.configure()

    @property
    def warehouse(self) -> Path:
        return self.folder / WAREHOUSE

    def configure(self, **settings: str) -> None:
        self.shop.write_project(self.folder, self.models, **settings)

    def first_load(self, _round: int = 0) -> Timing:
        return first_run(self.folder, orders=self.shop.stored)

    def clean_day(self, _round: int = 0) -> Timing:
        self.shop.append()
        return run_alir(self.folder, orders=self.shop.daily)

    def untidy_day(self, _round: int = 0, *, restamp: bool = True) -> Timing:
        self.shop.append_untidy_day(restamp=restamp)
        return run_alir(self.folder, orders=self.shop.daily)

    def full_refresh(self, _round: int = 0) -> Timing:
        return run_alir(self.folder, "--full-refresh")

    def recompute(self, _round: int = 0) -> Timing:
        queries = {name: _PLAIN_MODELS[name] for name in self.models}
        return plain.store(self.folder, queries, f"ATTACH '{WAREHOUSE}' (READ_ONLY); USE warehouse")

    def check(self, *, is_recomputed: bool = False) -> None:
        """The copy against SQLite, and the models against DuckDB's recompute."""
        with closing(sqlite3.connect(self.shop.path)) as source, duckdb.connect(self.warehouse, read_only=True) as copy:
            theirs = source.execute(_TOTALS.format("CAST(strftime('%s', ordered_at) AS INTEGER)")).fetchone()
            ours = copy.execute(_TOTALS.format("CAST(epoch(ordered_at) AS BIGINT)")).fetchall()[0]
        agree("orders", {"SQLite": theirs, "alir": ours})
        if not is_recomputed:
            self.recompute()
        same_tables(self.models, self.warehouse, self.folder / plain.PLAIN)
