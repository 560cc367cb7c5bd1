"""Stopping at a last row that is the sum of the rows above it, and would double it."""

from collections.abc import Collection, Sequence

from alir.core import sql
from alir.formats.footer import SUMMARY, footer_error
from alir.sources.files.gather import Gathering, Origin
from alir.sources.files.ledger import among
from alir.sources.files.parse import Done
from alir.sources.files.revision import FILE
from alir.sources.files.versions import every_version
from alir.values.columns import ColumnForms
from alir.values.rows import Typed
from alir.values.schema import fold


def check_totals(
    gathering: Gathering, forms: ColumnForms, typed: Typed | None, done: Sequence[Done], resumed: Collection[int]
) -> None:
    """`resumed` are the ids of files whose earlier rows are in the copy."""
    named = {name: forms.forms.get(fold(name)) for _, total in gathering.totals for name in total.figures}
    numbers = {name: form.name for name, form in named.items() if form and form.family == "number"}
    if not (typed and numbers):
        return
    reading, wanted = gathering.reading, {origin.part for origin, _ in gathering.totals}
    ids = {each.entry.id: each.entry.ids for each in done if each.entry.id in wanted}
    sums = ", ".join(f"sum(CAST({sql.name(name)} AS DOUBLE))" for name in numbers.values())
    relations = [(typed.rows.sql, [id_ for own in ids.values() for id_ in own])]
    if earlier := wanted.intersection(resumed):
        relations.append((every_version(reading, forms.columns), list(earlier)))
    is_worded = any(total.worded for _, total in gathering.totals)
    labels = [sql.name(form.name) for form in forms.forms.values() if is_worded and form.family == "text"]
    summarises = " OR ".join(f"regexp_matches({label}, {sql.text(SUMMARY)})" for label in labels) or "false"
    listed = f"{FILE.name}, ({summarises}) IS TRUE, count(*), {sums}"
    found: dict[tuple[int, bool], list[list[float]]] = {}
    for relation, own in relations:
        query = f"SELECT {listed} FROM {relation} WHERE {among(FILE.name, own)} GROUP BY 1, 2"
        for id_, is_summary, *figures in reading.session.rows(query):
            found.setdefault((id_, is_summary), []).append([figure or 0 for figure in figures])

    def summed(origin: Origin, *kinds: bool) -> tuple[int, dict[str, float]]:
        parts = [part for id_ in ids[origin.part] for kind in kinds for part in found.get((id_, kind), ())]
        rows, *figures = [sum(column) for column in zip(*parts, strict=True)] or [0]
        return int(rows), dict(zip(numbers, figures, strict=False))

    # A label that does not fit its column makes the total a bad row, which is then in no sum.
    set_aside = typed.bad is not None and gathering.settings.on_error == "stop"
    for origin, total in gathering.totals:
        every = summed(origin, False, True)
        if (
            total.adds_up(*every, among=True)
            or (set_aside and total.adds_up(*every, among=False))
            or (total.worded and total.adds_up(*summed(origin, False), among=False))
        ):
            raise footer_error(origin.file.name, total.footer, gathering.settings)
