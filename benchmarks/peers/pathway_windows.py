"""pathway_windows.py SHAPE CLICKS_CSV: per-user windows in Pathway, written to result.csv."""

import os
import sys

os.environ.setdefault("PATHWAY_THREADS", str(os.cpu_count()))

import pathway as pw

shape, path = sys.argv[1:]
# Pathway sends telemetry only under a licence key or to a monitoring server.
pw.set_license_key(None)
pw.set_monitoring_config(server_endpoint=None)

clicks = pw.io.csv.read(path, schema=pw.schema_from_types(user_id=int, clicked_at=str), mode="static")
since_1970 = pw.this.clicked_at.dt.strptime("%Y-%m-%dT%H:%M:%S%.f") - pw.DateTimeNaive("1970-01-01")
clicks = clicks.select(pw.this.user_id, at=since_1970.dt.milliseconds())
# Pathway's gap is exclusive, and its sessions end at their last event.
window, tail = {
    "tumble": (pw.temporal.tumbling(duration=60_000), 0),
    "hop": (pw.temporal.sliding(hop=30_000, duration=60_000), 0),
    "session": (pw.temporal.session(max_gap=20_001), 20_000),
}[shape]
counts = clicks.windowby(clicks.at, window=window, instance=clicks.user_id).reduce(
    user_id=pw.this._pw_instance,
    window_start=pw.this._pw_window_start,
    window_end=pw.this._pw_window_end + tail,
    clicks=pw.reducers.count(),
)
pw.io.csv.write(counts, "result.csv")
pw.run(monitoring_level=pw.MonitoringLevel.NONE)
