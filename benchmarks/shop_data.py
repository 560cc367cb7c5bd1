"""The shop: a SQLite database of orders that grows by the day, and the project that reads it.

python -m benchmarks.shop_data FOLDER ORDERS    writes a database and a project, for profiling
python -m benchmarks.shop_data FOLDER clean     appends a day; `untidy` appends one with late rows and edits
"""

import sqlite3
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import BUILD

DAILY_ORDERS = 150_000
CUSTOMERS = 500_000
PRODUCTS = 1_000
DAY = 86_400
WEEK = 7 * DAY
HISTORY_ENDS = 1_704_067_200  # 2024-01-01, in seconds since 1970

MODELS = {
    "daily_totals": """SELECT CAST(ordered_at AS DATE) AS day, count(*) AS orders, sum(qty * price) AS revenue
FROM orders GROUP BY day""",
    "day_by_product": """SELECT CAST(ordered_at AS DATE) AS day, product_id, sum(qty) AS units,
    sum(qty * price) AS revenue
FROM orders GROUP BY day, product_id""",
    "daily_buyers": """SELECT CAST(ordered_at AS DATE) AS day, count(DISTINCT customer_id) AS buyers
FROM orders GROUP BY day""",
    "customer_totals": """SELECT customer_id, count(*) AS orders, sum(qty * price) AS revenue
FROM orders GROUP BY customer_id""",
    "category_revenue": """SELECT p.category, sum(o.qty * o.price) AS revenue
FROM orders o JOIN products p ON p.id = o.product_id GROUP BY p.category""",
    "customer_sessions": """SELECT customer_id, window_start, window_end, count(*) AS orders,
    sum(qty * price) AS revenue
FROM session(orders, ordered_at, gap => INTERVAL '30 minutes', partition_by => customer_id)
GROUP BY customer_id, window_start, window_end""",
}
FIRST_THREE = tuple(MODELS)[:3]

_SCHEMA = f"""
CREATE TABLE orders (id INTEGER PRIMARY KEY, ordered_at TEXT NOT NULL, customer_id INTEGER NOT NULL,
    product_id INTEGER NOT NULL, qty INTEGER NOT NULL, price INTEGER NOT NULL);
CREATE TABLE before_edits (id INTEGER PRIMARY KEY, ordered_at TEXT, qty INTEGER);
CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL, category TEXT NOT NULL);
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT {PRODUCTS})
INSERT INTO products SELECT i, 'product ' || i, 'category ' || (i % 20) FROM n;
"""
# Squaring modulo a prime scatters consecutive ids, and stays inside 64 bits.
_ORDERS = f"""
WITH RECURSIVE n(id) AS (SELECT :first UNION ALL SELECT id + 1 FROM n LIMIT :count),
    scattered(id, r) AS (SELECT id, (id * 2654435761 % 2147483647) * (id * 40503 % 2147483629) % 2147483587 FROM n)
INSERT INTO orders
SELECT id,
    strftime('%Y-%m-%dT%H:%M:%S', :opening + (id - 1) * {DAY} / :daily - iif(:late AND id % 100 = 0, r % {WEEK}, 0),
        'unixepoch'),
    r % :customers, r / 2003 % {PRODUCTS}, 1 + r / 7 % 5, 100 + r / 2003 % {PRODUCTS} * 37 % 9900
FROM scattered
"""


@dataclass(frozen=True)
class Shop:
    path: Path
    stored: int
    """The orders that it starts with. Their last day ends at midnight."""
    daily: int = DAILY_ORDERS
    customers: int = CUSTOMERS

    def create(self) -> None:
        unfinished = self.path.with_suffix(".part")
        unfinished.parent.mkdir(parents=True, exist_ok=True)
        unfinished.unlink(missing_ok=True)
        with closing(sqlite3.connect(unfinished)) as connection, connection:
            connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;" + _SCHEMA)
            self._insert(connection, self.stored)
            connection.execute("CREATE INDEX orders_by_time ON orders (ordered_at)")
        unfinished.replace(self.path)

    def append(self, count: int | None = None) -> None:
        """The next orders in time order: by default, a day's."""
        with self._transaction() as connection:
            self._insert(connection, count or self.daily)

    def append_untidy_day(self, *, restamp: bool = True) -> None:
        """A day of which 1% is dated in the last week, and as many edits to the orders of that week.

        With `restamp` an edit also moves the order to the new day, where the cursor sees it. Without, only a
        `lookback` of a week does.
        """
        with self._transaction() as connection:
            last = self._insert(connection, self.daily, late=True)
            edited = (
                f"id > {last - 7 * self.daily} AND id <= {last} AND id % 700 = {1 + last // self.daily % 99} "
                f"AND ordered_at >= (SELECT strftime('%Y-%m-%dT%H:%M:%S', ordered_at, '-7 days', '+1 second') "
                f"FROM orders WHERE id = {last - (last % 100 == 0)})"
            )
            stamp = "(SELECT max(ordered_at) FROM orders)" if restamp else "ordered_at"
            connection.execute(
                f"INSERT OR IGNORE INTO before_edits SELECT id, ordered_at, qty FROM orders WHERE {edited}"
            )
            connection.execute(f"UPDATE orders SET qty = qty + 1, ordered_at = {stamp} WHERE {edited}")

    def rewind(self) -> None:
        """Undo all appends and edits."""
        with self._transaction() as connection:
            connection.execute("DELETE FROM orders WHERE id > ?", [self.stored])
            connection.execute(
                "UPDATE orders SET (ordered_at, qty) = (SELECT ordered_at, qty FROM before_edits WHERE id = orders.id) "
                "WHERE id IN (SELECT id FROM before_edits)"
            )
            connection.execute("DELETE FROM before_edits")

    def write_project(
        self, folder: Path, models: Iterable[str] = MODELS, *, memory: str | None = None, lookback: str | None = None
    ) -> Path:
        models, url = list(models), f'url = "sqlite:///{self.path.resolve()}"'
        lines = [f'memory = "{memory}"'] if memory else []
        lines += ["[sources.orders]", url, 'cursor = "ordered_at"']
        lines += [f'lookback = "{lookback}"'] if lookback else []
        lines += ["[sources.products]", url] if "category_revenue" in models else []
        (folder / "models").mkdir(parents=True, exist_ok=True)
        (folder / "alir.toml").write_text("\n".join(lines) + "\n")
        for name in models:
            (folder / "models" / f"{name}.sql").write_text(MODELS[name] + "\n")
        return folder

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path)) as connection, connection:
            yield connection

    def _insert(self, connection: sqlite3.Connection, count: int, *, late: bool = False) -> int:
        """Returns the highest id before the insert."""
        (last,) = connection.execute("SELECT coalesce(max(id), 0) FROM orders").fetchone()
        opening = HISTORY_ENDS - self.stored * DAY // self.daily
        shape = {"opening": opening, "daily": self.daily, "customers": self.customers}
        connection.execute(_ORDERS, {"first": last + 1, "count": count, "late": late, **shape})
        return last


@contextmanager
def cached_shop(stored: int, daily: int = DAILY_ORDERS, customers: int = CUSTOMERS) -> Iterator[Shop]:
    """A shop that is generated once and kept under BUILD. It holds just its stored orders on entry and on exit."""
    shop = Shop(BUILD / "shops" / f"{stored}-{daily}-{customers}.db", stored, daily, customers)
    if not shop.path.exists():
        shop.create()
    shop.rewind()
    try:
        yield shop
    finally:
        shop.rewind()


def main(folder: str, what: str) -> None:
    path = Path(folder) / "shop.db"
    stored = path.with_suffix(".stored")
    if what.isdigit():
        shop = Shop(path, int(what))
        shop.create()
        shop.write_project(path.parent)
        stored.write_text(what)
    else:
        shop = Shop(path, int(stored.read_text()))
        {"clean": shop.append, "untidy": shop.append_untidy_day}[what]()


if __name__ == "__main__":
    main(*sys.argv[1:])
