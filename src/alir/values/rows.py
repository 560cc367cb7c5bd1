"""Typing batches into a table.

Most data fits the forms that its columns have, or that a sample suggests. So one pass checks and casts every
value, and stops at the first that does not fit. Only then are columns examined in full.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct

from alir.core import sql
from alir.core.change import Table
from alir.core.errors import EngineError, SourceError
from alir.values.batch import LINE, PART, PROBLEM, RAW, Batch, Cell, table_batch
from alir.values.casts import Conversion, conversion, reason
from alir.values.columns import MAYBE_CUT, ColumnForms
from alir.values.concealing import WITHHELD, as_json, shown_texts
from alir.values.form import matches
from alir.values.schema import fold

_SAMPLE, _SAMPLE_VALUES = 4096, 400_000
MISFIT = "_alir_misfit"
"""The error of a statement that met a value which does not fit. Whoever catches it reads again, with care."""
_STOP = f"error('{MISFIT}')"


class UnlocatedError(Exception):
    """There is a bad row in a batch that cannot say where its rows are from."""


class Typed(Struct, frozen=True):
    rows: Table
    bad: Table | None = None
    """PART, LINE, RAW, `reason`, and `waits`: whether the rest of the record may be yet to come."""


def type_rows(forms: ColumnForms, batches: Sequence[Batch], store: Callable[[str], Table], also: str) -> Typed:
    """The good rows, as the forms' columns and then the expressions `also`, in a table that `store` makes."""
    _guess(forms, batches, forms.admit(batches))
    with suppress(_MisfitError):
        return Typed(_store(forms, batches, store, also, strict=True))
    forms.learn(batches, _misfitting(forms, batches))
    with suppress(_MisfitError):
        return Typed(_store(forms, batches, store, also, strict=True))
    bad = forms.reading.session.scratch(sql.union(_bad_rows(forms, batch) for batch in batches))
    if forms.reading.session.count(f"{bad.sql} WHERE {LINE} IS NULL"):
        raise UnlocatedError
    return Typed(_store(forms, batches, store, also, strict=False), bad)


class _MisfitError(Exception):
    pass


def _guess(forms: ColumnForms, batches: Sequence[Batch], names: Collection[str]) -> None:
    """Choose forms from the first rows or, if those leave a doubt, from all."""
    if names:
        with suppress(SourceError):
            forms.learn(batches, names, min(_SAMPLE, max(200, _SAMPLE_VALUES // len(names))))
            if forms.forms == forms.settled:
                return
        forms.learn(batches, names)


def _conversions(forms: ColumnForms, cells: Sequence[Cell]) -> dict[str, Conversion]:
    named, timezone = {fold(cell.name): cell for cell in cells}, forms.reading.project.timezone
    return {name: conversion(form, named.get(name), forms.settings, timezone) for name, form in forms.forms.items()}


def _listed(forms: ColumnForms, conversions: dict[str, Conversion], strict: bool) -> str:
    listed = []
    for name, each in conversions.items():
        checked = f"coalesce({each.value}, CASE WHEN NOT {each.absent} THEN {_STOP} END)"
        value = checked if strict and each.absent else each.value
        listed.append(f"CAST({value} AS {forms.forms[name].type}) AS {sql.name(forms.forms[name].name)}")
    return ", ".join(listed)


def strictly(forms: ColumnForms, cells: Sequence[Cell], relation: str) -> str:
    """A query for a stream's rows in the present forms, in one pass. It fails with MISFIT on any surprise."""
    return f"SELECT {_listed(forms, _conversions(forms, cells), True)} FROM {relation}"


class Fitted(Struct, frozen=True):
    """Queries for the rows that fit and, if there are any, for the others."""

    good: str
    bad: str | None = None
    """What does not fit is NULL."""
    rejected: str | None = None
    """The same rows for `Load.rejected`."""


def fit_rows(forms: ColumnForms, cells: Sequence[Cell], relation: str, known_by: Sequence[str], *also: str) -> Fitted:
    """`type_rows` for rows that have no lines. Messages name a row by the columns `known_by`."""
    batches = [table_batch(relation, cells)]
    new = forms.admit(batches)
    _guess(forms, batches, {*new, *forms.untyped})
    if misfitting := _misfitting(forms, batches):
        forms.learn(batches, misfitting)
    forms.settle()
    conversions = _conversions(forms, cells)
    rows = f"SELECT {', '.join([_listed(forms, conversions, False), *also])} FROM {relation}"
    cases = [
        f"WHEN {conversions[name].misfit} THEN {reason(forms.forms[name], cell, forms.settings)}"
        for cell in cells
        if (name := fold(cell.name)) in misfitting
    ]
    if not cases:
        return Fitted(rows)
    why, texts = f"CASE {' '.join(cases)} END", shown_texts(cells, forms.settings)
    named = [name for name in texts if fold(name) in map(fold, known_by)] or list(texts)[:1]
    place = ", ".join(f"{sql.text(f'{name} = ')} || coalesce(left({texts[name]}, 80), 'NULL')" for name in named)
    rejected = (
        f"SELECT 'row ' || concat_ws(', ', {place}) AS place, {as_json(texts)} AS raw, "
        f"{why} AS reason FROM {relation} WHERE {why} IS NOT NULL"
    )
    for place, _, first in forms.reading.session.rows(f"{rejected} LIMIT 1"):
        if forms.settings.on_error == "quarantine":
            return Fitted(f"{rows} WHERE {why} IS NULL", f"{rows} WHERE {why} IS NOT NULL", rejected)
        zero = ' If zero dates mean NULL, set zero_dates = "null".' if '"0000-00-00' in first else ""
        raise SourceError(
            f"{place}, {first}.\n  Nothing was loaded from this source. Fix the value, give the column a wider "
            f'type with the setting columns, or set on_error = "quarantine" in alir.toml.{zero}'
        )
    return Fitted(rows)


def _store(
    forms: ColumnForms, batches: Sequence[Batch], store: Callable[[str], Table], also: str, *, strict: bool
) -> Table:
    first, *rest = (_select(forms, batch, also, strict) for batch in batches)
    try:
        table = store(first)
        added = sum(forms.reading.session.execute(f"INSERT INTO {table.sql} {query}") for query in rest)
    except EngineError as error:
        if strict and MISFIT in str(error):
            raise _MisfitError from None
        raise
    return Table(table.sql, table.rows + added)


def _select(forms: ColumnForms, batch: Batch, also: str, strict: bool) -> str:
    conversions = _conversions(forms, batch.cells)
    if strict:
        rows = (
            f"(SELECT * REPLACE (CASE WHEN {PROBLEM} IS NULL THEN {PART} ELSE {_STOP} END AS {PART}) FROM {batch.sql})"
        )
    else:
        good = [f"{PROBLEM} IS NULL", *(f"NOT {each.misfit}" for each in conversions.values() if each.absent)]
        rows = f"{batch.sql} WHERE {sql.all_of(good)}"
    return f"SELECT {', '.join(filter(None, [_listed(forms, conversions, strict), also]))} FROM {rows}"


def _misfitting(forms: ColumnForms, batches: Sequence[Batch]) -> list[str]:
    found: set[str] = set()
    for batch in batches:
        if checked := {name: each.misfit for name, each in _conversions(forms, batch.cells).items() if each.absent}:
            tests = ", ".join(f"bool_or({misfit} AND {PROBLEM} IS NULL)" for misfit in checked.values())
            answers = forms.reading.session.row(f"SELECT {tests} FROM {batch.sql}")
            found.update(name for name, misfits in zip(checked, answers, strict=True) if misfits)
    return [name for name in forms.forms if name in found]


def _bad_rows(forms: ColumnForms, batch: Batch) -> str:
    conversions = _conversions(forms, batch.cells)
    cases = [f"WHEN {PROBLEM} IS NOT NULL THEN {{reason: {PROBLEM}, waits: {batch.unended}}}"]
    raw = RAW
    if forms.settings.concealed:
        fields = as_json(shown_texts(batch.cells, forms.settings))
        raw = f"CASE WHEN {PROBLEM} IS NULL THEN {fields} ELSE '{WITHHELD}' END AS {RAW}"
    for cell in (cell for cell in batch.cells if fold(cell.name) in conversions):
        form, each = forms.forms[fold(cell.name)], conversions[fold(cell.name)]
        waits = matches(cell.text, MAYBE_CUT) if cell.name == batch.open_field else "false"
        if each.absent:
            cases.append(f"WHEN {each.misfit} THEN {{reason: {reason(form, cell, forms.settings)}, waits: {waits}}}")
    return (
        f"SELECT {PART}, {LINE}, {RAW}, unnest(fault) FROM "
        f"(SELECT {PART}, {LINE}, CASE {' '.join(cases)} END AS fault, {raw} FROM {batch.sql}) WHERE fault IS NOT NULL"
    )


def rejected_rows(forms: ColumnForms, typed: Typed | None, *, editable: bool) -> Table | None:
    """For `Load.rejected`. Unless the source quarantines, the first bad row stops it."""
    session = forms.reading.session
    rows = f"(SELECT * FROM {typed.bad.sql} WHERE NOT waits)" if typed and typed.bad else None
    if rows is None or not (count := session.count(rows)):
        return None
    # Without a column there is no copy, and so nowhere to keep rejected rows.
    if forms.settings.on_error == "quarantine" and not forms.forms:
        forms.reading.warn(f"none of the first {count:,} records is a JSON object. They are rejected once one is.")
    elif forms.settings.on_error != "quarantine":
        part, line, why = session.row(f"SELECT {PART}, {LINE}, reason FROM {rows} ORDER BY 1, 2 LIMIT 1")
        more = f" It is one of {count:,} bad rows." if count > 1 else ""
        valued = why.startswith('column "')
        fixes = [
            *(["correct the file"] if editable else []),
            *(["list a missing-value marker in null_values", "declare the column under columns"] if valued else []),
            *(["set delimiter or header_row if they were misjudged"] if why.startswith("the row has") else []),
            f'{"or " * (editable or valued)}set on_error = "quarantine" in alir.toml',
        ]
        raise SourceError(
            f"{forms.place(part, line)}{',' if valued else ':'} {why}.{more}\n"
            f"  Nothing was loaded from this source. {', '.join(fixes).capitalize()}."
        )
    # A place ends in its number, so the rest of it is the same for a whole part.
    parts = [part for (part,) in session.rows(f"SELECT DISTINCT {PART} FROM {rows}")]
    prefixes = json_table(
        [{PART: part, "prefix": forms.place(part, 0)[:-1]} for part in parts], {PART: "BIGINT", "prefix": "VARCHAR"}
    )
    return session.scratch(
        f"SELECT prefix || {LINE} AS place, {RAW} AS raw, reason FROM {rows} JOIN {prefixes} USING ({PART}) "
        f"ORDER BY {PART}, {LINE}"
    )


def json_table(rows: Sequence[object], types: dict[str, str]) -> str:
    """A relation of a few thousand rows at most. It is much quicker to parse than a VALUES list."""
    data, structure = (sql.text(msgspec.json.encode(value).decode()) for value in (rows, [types]))
    return f"(SELECT unnest(from_json({data}, {structure}), recursive := true))"
