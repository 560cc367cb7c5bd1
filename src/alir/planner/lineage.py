"""Digests of where rows and columns come from. They stay the same through edits that do not touch those."""

import hashlib
import re
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct

from alir.core import sql
from alir.core.plan import AnyStage, Map, Plan, Scan, Union

_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_NUMBERED = re.compile(r"(?<=#)\d+$|(?<=\b_alir_stage_)\w+")
_NO_MEANING = ("id", "inputs", "columns", "reason", "links", "stored", "leeway", "edges")


class Lineage(Struct, frozen=True):
    rows: str
    columns: Mapping[str, str]


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:24]


def of_table(name: str, columns: Sequence[str]) -> Lineage:
    return Lineage(digest(name), {column: digest(name, column.lower()) for column in columns})


def of_stage(stage: AnyStage, inputs: Sequence[Lineage], main: int | None = None) -> Lineage:
    """For any stage but a scan. The columns of the input at `main` keep their digests through a join."""
    if isinstance(stage, Union):
        columns = {name: digest([found.columns[name] for found in inputs]) for name in stage.names}
        return Lineage(digest([found.rows for found in inputs]), columns)
    known = {name: found for below in inputs for name, found in below.columns.items()}
    if isinstance(stage, Map):
        return _of_map(stage, inputs[0].rows, known)
    fields = msgspec.to_builtins(stage)
    roles: dict[str, str] = {}
    for place, below in enumerate(inputs if len(inputs) > 1 else ()):
        # One table may be joined twice, so its columns also say what part they play in the join.
        role = _plain(fields, {**known, **{name: f"this {found}" for name, found in below.columns.items()}})
        roles |= {name: digest(found, role) for name, found in below.columns.items() if place != main}
    known |= roles
    rows = digest([found.rows for found in inputs], _plain(fields, known))
    own = [name for name in stage.names if name not in known]
    return Lineage(rows, {name: known.get(name) or digest(rows, own.index(name)) for name in stage.names})


def _of_map(stage: Map, rows: str, known: Mapping[str, str]) -> Lineage:
    values, steps = (
        {output.name: str(_plain(output.sql, known)) for output in stage.outputs},
        _plain(stage.steps, known),
    )
    copies = set(known.values())
    columns = {name: value if value in copies else digest(value, steps) for name, value in values.items()}
    if stage.where != "TRUE" or stage.steps or stage.expands:
        rows = digest(rows, _plain(stage.where, known), steps, stage.expands and list(values.values()))
    return Lineage(rows, columns)


def _plain(value: object, known: Mapping[str, str]) -> object:
    """A stage's fields, with digests for the names of its inputs' columns, and no other numbering."""

    def spelled(quoted: re.Match[str]) -> str:
        name = quoted[1].replace('""', '"')
        return known.get(name) or _NUMBERED.sub("", name)

    if isinstance(value, dict):
        return {key: _plain(item, known) for key, item in value.items() if key not in _NO_MEANING}
    if isinstance(value, list | tuple):
        return [_plain(item, known) for item in value]
    if isinstance(value, str):
        return known.get(value) or _NUMBERED.sub("", _QUOTED.sub(spelled, value))
    return value


def copied(plan: Plan, inputs: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """`inputs` gives some columns of some tables a label. Returns the plan's columns that are plain copies of those."""
    found: dict[str, dict[str, str]] = {}
    for stage in plan.stages:
        below = [found[id_] for id_ in stage.inputs]
        labels = {name: label for one in below for name, label in one.items()}
        if isinstance(stage, Scan):
            known = inputs.get(stage.table, {})
            labels = {name: known[theirs] for name, theirs in stage.reads.items() if theirs in known}
        elif isinstance(stage, Map):
            quoted = {sql.name(name): label for name, label in labels.items()}
            labels = {output.name: quoted[output.sql] for output in stage.outputs if output.sql in quoted}
        elif isinstance(stage, Union):
            labels = {name: label for name, label in labels.items() if all(one.get(name) == label for one in below)}
        found[stage.id] = {name: label for name, label in labels.items() if name in stage.names}
    return found[plan.stages[-1].id]
