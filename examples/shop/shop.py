"""Plays the shop's application: `python shop.py open` starts its database afresh, and `sell` adds three orders."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

STEPS = {
    "open": """
        DROP TABLE IF EXISTS orders;
        CREATE TABLE orders (id INTEGER PRIMARY KEY, ordered_at TEXT, qty INTEGER, price INTEGER);
        CREATE INDEX orders_by_time ON orders (ordered_at);
        INSERT INTO orders (ordered_at, qty, price) VALUES
            ('2026-01-10T09:15:00', 1, 250000), ('2026-01-10T14:30:00', 2, 180000), ('2026-01-10T19:45:00', 1, 120000),
            ('2026-01-11T08:05:00', 1, 210000), ('2026-01-11T13:20:00', 3, 250000), ('2026-01-11T21:10:00', 2, 150000);
    """,
    "sell": """
        INSERT INTO orders (ordered_at, qty, price) VALUES
            ('2026-01-11T22:59:59', 1, 180000), ('2026-01-12T07:40:00', 2, 120000), ('2026-01-12T11:25:00', 1, 150000);
    """,
}

if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in STEPS:
        sys.exit(__doc__)
    with closing(sqlite3.connect(Path(__file__).with_name("shop.db"))) as connection:
        connection.executescript(STEPS[sys.argv[1]])
