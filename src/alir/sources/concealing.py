"""Keeping a loaded source true to `exclude` and `hash` when those settings change.

New rows are concealed as they are typed. Stored ones are concealed here, from the copy itself, since the source
may no longer have them. The source then reads as if they always had been.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from alir.core import sql
from alir.core.change import KEY_HASH, Column, Columns
from alir.core.errors import EngineError, SourceError
from alir.core.results import SourcePlan
from alir.engine.records import SourceRecord
from alir.project.database_settings import DatabaseSettings
from alir.project.file_settings import FileSettings
from alir.project.load import REJECTED
from alir.project.source_settings import SourceSettings
from alir.sources.protocol import DELETED, Comparison, Concealed, Edit, Load, Reading, Source
from alir.values.batch import Cell
from alir.values.concealing import WITHHELD, hashed
from alir.values.schema import fold

_IN_POSITION = "concealed"
_SUPERSEDED = "superseded"


class _State(msgspec.Struct, frozen=True, omit_defaults=True):
    """Stored in the position."""

    excluded: list[str] = []
    hashed: list[str] = []
    key: str | None = None
    """The start of the hash of a fixed text, which tells one `hash_key` from another."""


class Concealing:
    """Any source."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def read(self, reading: Reading) -> Load:
        old, new = _states(reading)
        with _without_sql(reading):
            load = self._source.read(reading) if old == new else self._read_after_change(reading, old, new)
        if reading.settings.concealed and not isinstance(reading.settings, DatabaseSettings):
            _check_repeats(reading.settings, load.columns)
        position = {name: part for name, part in load.position.items() if name != _IN_POSITION}
        return replace(load, position=position | ({_IN_POSITION: msgspec.to_builtins(new)} if new != _State() else {}))

    def _read_after_change(self, reading: Reading, old: _State, new: _State) -> Load:
        added = (set(new.excluded) - set(old.excluded)) | (set(new.hashed) - set(old.hashed))
        if reading.copy and not reading.full_refresh:
            _check_hashes_hold(reading.copy, old, new)
            reading = _catching_up(reading, reading.copy, old, new)
        reading.offered.update(fold(column.name) for column in (reading.copy.columns if reading.copy else ()))
        load = (
            self._read_concealed(reading, reading.copy, added) if reading.copy and added else self._source.read(reading)
        )
        _check_names(reading, added - {*old.excluded, *old.hashed}, load.columns)
        return load

    def _read_concealed(self, reading: Reading, copy: SourceRecord, names: set[str]) -> Load:
        session, mask = reading.session, partial(_masked, reading, names)
        rows = session.scratch(mask(copy.table)).sql
        columns = tuple(column for column in session.columns(f"FROM {rows}") if column not in copy.hidden)
        copy = replace(copy, table=rows, columns=columns)
        kept: dict[str, Callable[[str], str]] = {_SUPERSEDED: mask}
        if names & set(map(fold, reading.settings.key_names)):  # Its digests are of the plain keys.
            kept[DELETED] = "FROM {} LIMIT 0".format
        sides = {purpose: reading.side_table(purpose) for purpose in kept if reading.has_side_table(purpose)}
        stand_ins = {purpose: session.scratch(kept[purpose](table)).sql for purpose, table in sides.items()}
        load = self._source.read(replace(reading, copy=copy, stand_ins=stand_ins))
        real = {stand_ins[purpose]: table for purpose, table in sides.items()}
        edits = [Edit(table, stand_in) for stand_in, table in real.items()]
        edits += [replace(edit, table=real.get(edit.table, edit.table)) for edit in load.edits]
        if copy.rejected and not load.whole:
            edits.append(_withholding(reading, names))
        return replace(load, edits=tuple(edits), concealed=Concealed(copy, mask))

    def compare(self, reading: Reading) -> Comparison:
        old, new = _states(reading)
        if old != new:
            raise SourceError("exclude, hash or hash_key changed since the last run. Run `alir run` first.")
        with _without_sql(reading):
            return self._source.compare(reading)

    def committed(self, load: Load) -> None:
        self._source.committed(load)

    def columns(self, reading: Reading) -> Columns:
        return self._source.columns(reading)

    def explain(self, copy: SourceRecord | None) -> SourcePlan:
        return self._source.explain(copy)

    def probe(self, copy: SourceRecord) -> dict[str, Any]:
        return self._source.probe(copy)

    def close(self) -> None:
        self._source.close()


@contextmanager
def _without_sql(reading: Reading) -> Iterator[None]:
    """The engine quotes the statement that failed, and `hash_key` can be worked out from that."""
    try:
        yield
    except EngineError as error:
        if not reading.settings.hash_key:
            raise
        raise EngineError(str(error).partition("\nLINE ")[0].strip()) from None


def _states(reading: Reading) -> tuple[_State, _State]:
    """As the copy was stored, and as the settings are."""
    settings, key = reading.settings, None
    if settings.hash_key:
        import hmac

        key = hmac.digest(settings.hash_key.encode(), b"alir", "sha256").hex()[:16]
    stored = reading.copy.position.get(_IN_POSITION, {}) if reading.copy else {}
    return msgspec.convert(stored, _State), _State(sorted(settings.excluded), sorted(settings.hashed), key)


def _check_hashes_hold(copy: SourceRecord, old: _State, new: _State) -> None:
    for column in copy.columns:
        name = fold(column.name)
        if name in old.hashed and name not in new.excluded and (name not in new.hashed or old.key != new.key):
            why = "hash_key has changed" if name in new.hashed else "it is no longer under hash"
            raise SourceError(
                f'the column "{column.name}" is stored as hashes, but {why}, so new values would not match them.\n'
                "  Nothing was loaded from this source. Restore the setting, or reload it with --full-refresh."
            )


def _catching_up(reading: Reading, copy: SourceRecord, old: _State, new: _State) -> Reading:
    """The copy lacks a column that is no longer excluded, and has only its own spelling of a number or a time."""
    is_file = isinstance(reading.settings, FileSettings)
    respelled = (c for c in copy.columns if c.type != "VARCHAR" and (is_file or not c.is_integer))
    behind = {*old.excluded} - {*new.excluded} | {fold(c.name) for c in respelled} & {*new.hashed}
    if not behind or reading.reconcile:
        return reading
    # Elsewhere a reconcile may delete rows, which is for the user to ask for.
    if is_file and not reading.settings.event_time:
        return replace(reading, reconcile=True)
    mend = "--full-refresh" if reading.settings.event_time else "--reconcile"
    reading.warn(f'rows that were loaded before may differ from the source in "{min(behind)}". Run with {mend}.')
    return reading


def _check_names(reading: Reading, names: set[str], columns: Columns) -> None:
    """After a slip of the pen, the values would be stored."""
    settings = reading.settings
    plain = [fold(column.name) for column in columns if fold(column.name) not in settings.concealed]
    for name in sorted(names - reading.offered - set(map(fold, settings.columns))) if columns else ():
        problem = f'{"hash" if name in settings.hashed else "exclude"} names the column "{name}", which the source '
        for near in get_close_matches(name, plain, 1, 0.66):
            raise SourceError(
                f'{problem}does not have. Did you mean "{near}"?\n  Nothing was loaded from this source. '
                "If the column is yet to come, also list it under columns."
            )
        reading.warn(f"{problem}does not have so far.")


def _check_repeats(settings: SourceSettings, columns: Columns) -> None:
    """A repeated header or key gets a number."""
    named = {*settings.concealed, *map(fold, settings.columns)}
    for column in columns:
        first, _, number = fold(column.name).rpartition("_")
        if first in settings.concealed and number.isdigit() and fold(column.name) not in named:
            raise SourceError(
                f'the column "{column.name}" may be a second "{first}", whose values must not be stored.\n  Nothing '
                "was loaded from this source. List it under exclude or hash too, or under columns to keep it."
            )


def _masked(reading: Reading, names: set[str], relation: str) -> str:
    """`names` are the columns that are not yet as the settings ask."""
    settings = replace(reading.settings, null_values=None)
    columns = (c for c in reading.session.columns(f"FROM {relation}") if fold(c.name) not in settings.excluded)
    columns = (c for c in columns if not c.name.startswith(KEY_HASH))
    listed = (
        f"{_hash(c, settings) if fold(c.name) in names else sql.name(c.name)} AS {sql.name(c.name)}" for c in columns
    )
    return f"SELECT {', '.join(listed)} FROM {relation}"


def _hash(column: Column, settings: SourceSettings) -> str:
    return hashed(Cell(column.name, sql.name(column.name), type=column.type), settings)


def _withholding(reading: Reading, names: set[str]) -> Edit:
    """A row that was set aside is text in its source's own format, so none of it can be kept."""
    table = sql.public(reading.name + REJECTED)
    in_place = " OR ".join(f"contains(lower(place), {sql.text(f'{name} = ')})" for name in sorted(names))
    in_reason = " OR ".join(f"starts_with(lower(reason), {sql.text(f'column {sql.name(n)}')})" for n in sorted(names))
    reading.warn(f"the text of the rows in {reading.name}{REJECTED} was removed, as it may hold those values.")
    return Edit(
        table,
        f"(SELECT * REPLACE (if(starts_with(place, 'row ') AND ({in_place}), '{WITHHELD}', place) AS place, "
        f"'{WITHHELD}' AS raw, if({in_reason}, '{WITHHELD}', reason) AS reason) FROM {table})",
    )
