"""The chart of a day's run time against the stored history."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.measure import Timing


def draw(path: Path, lines: Mapping[str, Mapping[int, Timing]], daily_orders: int) -> None:
    """The file's ending chooses the format, such as .svg or .png."""
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for (label, timings), colour in zip(lines.items(), ["#777777", "#0b62c4"], strict=True):
        millions, seconds = [stored / 1e6 for stored in timings], [timing.seconds for timing in timings.values()]
        axes.plot(millions, seconds, "o-", color=colour, label=label, clip_on=False)
        end = (millions[-1], seconds[-1])
        axes.annotate(f"{seconds[-1]:.1f} s", end, xytext=(7, -3), textcoords="offset points", color=colour)
    axes.set_title(f"Bringing six models up to date after {daily_orders:,} new orders", loc="left")
    axes.set(xlabel="Stored orders, millions", ylabel="Seconds, whole process", xlim=(0, None), ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e6e6e6")
    axes.legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "alir"}):
        figure.savefig(path, dpi=130)
