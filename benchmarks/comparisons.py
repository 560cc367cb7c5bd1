"""Tables that set alir's figures beside another's."""

from collections.abc import Iterable, Sequence

from benchmarks.measure import Timing, table, verdict


def figures(timing: Timing) -> str:
    return f"{timing.seconds:.2f} s, {timing.megabytes:,.0f} MB"


def faster(measure: str, ours: Timing, theirs: Timing, at_least: float | None = None) -> list[str]:
    ratio = theirs.seconds / ours.seconds
    cells = verdict(ratio, at_least=at_least) if at_least else untargeted(ratio)
    return [measure, figures(ours), figures(theirs), f"{cells[0]} faster", *cells[1:]]


def as_long(measure: str, ours: Timing, theirs: Timing, at_most: float | None = None) -> list[str]:
    ratio = ours.seconds / theirs.seconds
    cells = verdict(ratio, at_most=at_most) if at_most else untargeted(ratio)
    return [measure, figures(ours), figures(theirs), f"{cells[0]} as long", *cells[1:]]


def untargeted(ratio: float) -> list[str]:
    return [f"{ratio:.2f}x", "", ""]


def outcome(is_met: bool) -> str:
    return "met" if is_met else "missed"


def compare(rows: Iterable[Sequence[str]], *notes: str) -> None:
    table(["Measure", "alir", "Against", "Ratio", "Target", ""], rows)
    if notes:
        print(*(f"- {note}" for note in notes), "", sep="\n", flush=True)
