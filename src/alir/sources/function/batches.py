"""Collecting what a function yields: Arrow data, DataFrames and dicts, in any mix and with any columns."""

import datetime
import decimal
import math
import sys
import uuid
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import msgspec
import pyarrow
from msgspec import Struct

from alir.core import sql
from alir.core.change import Column, Table
from alir.core.errors import SourceError
from alir.sources.protocol import Reading
from alir.values.batch import Cell, check_names
from alir.values.schema import fold, widen

ORDER = "_alir_order"

_DICTS_PER_BATCH = 20_000
_json = msgspec.json.Encoder(decimal_format="number")
_LOOSE = 'STRUCT(kind VARCHAR, "text" VARCHAR)'


def is_batch(item: object) -> bool:
    return isinstance(item, Mapping) or hasattr(item, "__arrow_c_stream__") or hasattr(item, "__arrow_c_array__")


class _Spool(Struct):
    """The batches that have one set of columns. A type of None holds Python values, as their kind and text."""

    table: str
    types: dict[str, str | None]


class Batches:
    def __init__(self, reading: Reading) -> None:
        self.rows = 0
        self._session, self._offered = reading.session, reading.offered
        self._excluded = reading.settings.excluded
        self._dicts: list[Mapping[Any, Any]] = []
        self._names: dict[str, str] = {}
        self._spools: dict[tuple[tuple[str, str | None], ...], _Spool] = {}

    def add(self, item: object) -> None:
        if isinstance(item, Mapping):
            self._dicts.append(dict(item))  # The function may fill the same dict again.
            if len(self._dicts) >= _DICTS_PER_BATCH:
                self._flush()
        elif is_batch(item):
            self._flush()
            self._add_arrow(item)
        elif isinstance(item, list | tuple) and all(map(is_batch, item)):
            for part in item:
                self.add(part)
        elif item is not None:
            raise SourceError(
                f"the function gave a {type(item).__name__}. "
                "Yield dicts, lists of dicts, DataFrames, or Arrow tables or batches."
            )

    def _wants(self, name: str) -> bool:
        self._offered.add(fold(name))
        return fold(name) not in self._excluded

    def _flush(self) -> None:
        rows, self._dicts = self._dicts, []
        keys: dict[str, list[Any]] = {}
        for key in dict.fromkeys(key for row in rows for key in row):
            if self._wants(str(key)):
                keys.setdefault(fold(str(key)), []).append(key)
        if keys:
            columns = {str(names[0]): _loose([_value(row, names) for row in rows]) for names in keys.values()}
            self._spool(pyarrow.table(columns), set(columns))

    def _add_arrow(self, data: Any) -> None:
        pandas = sys.modules.get("pandas")
        if not (pandas and isinstance(data, pandas.DataFrame)):
            self._spool(data if hasattr(data, "__arrow_c_stream__") else pyarrow.table(data), set())
            return
        # A named index is data. Columns of Python objects can mix types, which Arrow would refuse or round.
        frame = data.reset_index() if any(name is not None for name in data.index.names) else data
        frame = frame.loc[:, [self._wants(str(name)) for name in frame.columns]]
        names = [str(name) for name in frame.columns]
        arrays, loose = [], set()
        for index, name in enumerate(names):
            series = frame.iloc[:, index]
            if series.dtype == object or series.isna().all():
                arrays.append(_loose(series.astype(object).where(series.notna(), None).tolist()))
                loose.add(name)
            else:
                arrays.append(pyarrow.array(series))
        if names:
            self._spool(pyarrow.table(arrays, names=names), loose)

    def _spool(self, data: object, loose: set[str]) -> None:
        reader = pyarrow.RecordBatchReader.from_stream(data)
        check_names(reader.schema.names)
        with self._session.arrow(reader) as view:
            columns = [c for c in self._session.columns(f"SELECT * FROM {view}") if self._wants(c.name)]
            types = {fold(c.name): None if c.name in loose else _stored(c.type) for c in columns if c.type != '"NULL"'}
            self._names |= {fold(c.name): c.name for c in columns if fold(c.name) not in self._names}
            listed = "".join(
                f"{_kept(column)} AS {sql.name(fold(column.name))}, "
                for column in columns
                if fold(column.name) in types
            )
            query = f"SELECT {listed}{self.rows} + row_number() OVER () AS {ORDER} FROM {view}"
            if spool := self._spools.get(tuple(types.items())):
                self.rows += self._session.execute(f"INSERT INTO {spool.table} {query}")
            else:
                table = self._session.scratch(query)
                self._spools[tuple(types.items())] = _Spool(table.sql, types)
                self.rows += table.rows

    def finish(self) -> tuple[Table, list[Cell]]:
        """One relation of all rows, with the column ORDER, and its columns."""
        self._flush()
        spools = list(self._spools.values())
        cells: list[Cell] = []
        listed: list[list[str]] = [[ORDER] for _ in spools]
        for index, (name, shown) in enumerate(self._names.items()):
            type_ = _common([spool.types[name] for spool in spools if name in spool.types])
            for spool, values in zip(spools, listed, strict=True):
                value = sql.name(name) if name in spool.types else "NULL"
                if type_ is None and (held := spool.types.get(name)):
                    value = _as_loose(value, held)
                values.append(f"CAST({value} AS {type_ or _LOOSE}) AS c{index}")
            blob = f"CASE c{index}.kind WHEN 'blob' THEN CAST(c{index}.text AS BLOB) END"
            loose = Cell(shown, f"c{index}.text", kind=f"c{index}.kind", blob=blob)
            cells.append(Cell(shown, f"c{index}", type=type_) if type_ else loose)
        parts = (f"SELECT {', '.join(values)} FROM {s.table}" for s, values in zip(spools, listed, strict=True))
        return Table(f"({sql.union(parts)})", self.rows), cells


def _stored(type_: str) -> str | None:
    """Zoned nanoseconds cannot be stored. As text, they still load as times if the microseconds say it all."""
    return None if type_.startswith(("TIMESTAMPTZ_NS", "TIMESTAMP_NS WITH")) else type_


def _kept(column: Column) -> str:
    return sql.name(column.name) if _stored(column.type) else _as_loose(sql.name(column.name), column.type)


def _common(types: Sequence[str | None]) -> str | None:
    """The type that holds all of `types` whatever the values. An integer may not fit a float, so they decide."""
    columns = [Column("", type_) for type_ in set(types) if type_]
    if not columns or None in types:
        return None
    if len(columns) == 1:
        return columns[0].type
    if not all(column.is_integer for column in columns):
        return None
    return reduce(lambda wide, column: widen(wide, column.type) or wide, columns, columns[0].type)


def _as_loose(value: str, type_: str) -> str:
    column, text = Column("", type_), f"CAST({value} AS VARCHAR)"
    if type_.startswith(("STRUCT", "MAP", "JSON")) or type_.endswith("]"):
        kind, text = "nested", f"CAST(to_json({value}) AS VARCHAR)"
    elif column.is_exact_number or column.is_float:
        kind = "integer" if column.is_integer else "real" if column.is_float else "number"
    else:
        kind = {"BOOLEAN": "boolean", "BLOB": "blob"}.get(type_, "time" if column.is_time else "string")
    return f"{{'kind': '{kind}', 'text': {text}}}"


def _value(row: Mapping[Any, Any], names: Sequence[Any]) -> object:
    if len(names) == 1:
        return row.get(names[0])
    present = [name for name in names if name in row]
    check_names([str(name) for name in present])
    return row[present[0]] if present else None


def _loose(values: Sequence[object]) -> object:
    kinds, texts = zip(*map(_described, values), strict=True) if values else ((), ())
    arrays = [pyarrow.array(part, pyarrow.string()) for part in (kinds, texts)]
    return pyarrow.StructArray.from_arrays(arrays, names=["kind", "text"])


def _keeping_nan(value: object) -> object:
    """The encoder writes NaN and infinity as null. The engine's JSON holds them."""
    if isinstance(value, float) and not math.isfinite(value):
        return msgspec.Raw(b"NaN" if math.isnan(value) else b"Infinity" if value > 0 else b"-Infinity")
    if isinstance(value, dict):
        return {key: _keeping_nan(item) for key, item in value.items()}
    return [_keeping_nan(item) for item in value] if isinstance(value, list | tuple) else value


def _described(value: Any) -> tuple[str | None, str | None]:
    """A Python value's kind, and text that loses nothing."""
    if value is None:
        return None, None
    if isinstance(value, str):
        return "string", value
    if isinstance(value, bool):
        return "boolean", "true" if value else "false"
    if isinstance(value, int):
        return "integer", int.__repr__(value)
    if isinstance(value, float):
        return "real", float.__repr__(value)
    if isinstance(value, decimal.Decimal):
        return "number", format(value, "f")
    if isinstance(value, datetime.date | datetime.time):
        return "time", value.isoformat()
    if isinstance(value, uuid.UUID):
        return "string", str(value)
    if isinstance(value, bytes | bytearray):
        return "blob", "".join(f"\\x{byte:02X}" for byte in value)
    if type(value).__module__ == "numpy":
        return _described(str(value) if value.dtype.kind == "M" and not value.ndim else value.tolist())
    try:
        text = _json.encode(value).decode()
        if "null" in text:
            text = _json.encode(_keeping_nan(msgspec.to_builtins(value, builtin_types=[decimal.Decimal]))).decode()
    except TypeError as error:
        raise SourceError(
            f"a row holds a {type(value).__name__}, which cannot be stored ({error}). Convert it."
        ) from None
    return ("nested", text) if text[0] in "[{" else _described(msgspec.json.decode(text))
