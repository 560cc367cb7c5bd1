"""bytewax_windows.py SHAPE CLICKS_CSV: per-user windows in Bytewax, written to result.csv."""

import sys
from datetime import UTC, datetime, timedelta
from operator import add
from pathlib import Path

from bytewax import operators
from bytewax.connectors.files import FileSink, FileSource
from bytewax.dataflow import Dataflow
from bytewax.operators import windowing
from bytewax.testing import run_main

shape, path = sys.argv[1:]
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
SIZE, SLIDE, GAP = 60_000, 30_000 if shape == "hop" else 60_000, 20_000


def parse(lines):
    fields = (line.split(",") for line in lines)
    return [(user, datetime.fromisoformat(at + "Z")) for user, at, _page in fields if user != "user_id"]


def fixed_line(closed):
    user, (number, count) = closed
    return "result", f"{user},{number * SLIDE},{number * SLIDE + SIZE},{count}"


def session_line(closed):
    user, (_number, times) = closed
    first, last = ((at - EPOCH) // MILLISECOND for at in (min(times), max(times)))
    return "result", f"{user},{first},{last + GAP},{len(times)}"


flow = Dataflow("windows")
clicks = operators.flat_map_batch("parse", operators.input("read", flow, FileSource(path, batch_size=100_000)), parse)
# With the system clock held still, only event time moves the watermark, so no click is dropped as late.
clock = windowing.EventClock(lambda at: at, timedelta(seconds=11), lambda: EPOCH, lambda _: None)
if shape == "session":
    closed = windowing.collect_window("collect", clicks, clock, windowing.SessionWindower(GAP * MILLISECOND))
else:
    windower = windowing.SlidingWindower(SIZE * MILLISECOND, SLIDE * MILLISECOND, EPOCH)
    closed = windowing.fold_window("count", clicks, clock, windower, int, lambda n, _: n + 1, add, ordered=False)
lines = operators.map("format", closed.down, session_line if shape == "session" else fixed_line)
operators.output("write", lines, FileSink(Path("result.csv")))
run_main(flow, epoch_interval=timedelta(hours=1))
