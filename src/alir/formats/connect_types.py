"""The types of Kafka Connect, in which Debezium writes decimals as bytes, and dates and times as numbers."""

from typing import Any

import msgspec
from msgspec.structs import replace

from alir.core.change import ZONED
from alir.engine.session import Session
from alir.values.batch import Cell
from alir.values.form import let, matches
from alir.values.times import BELOW_MICROSECOND

_INTEGERS = {"int8": "TINYINT", "int16": "SMALLINT", "int32": "INTEGER", "int64": "BIGINT"}
_FLOATS = {"float": "FLOAT", "float32": "FLOAT", "double": "DOUBLE", "float64": "DOUBLE"}
_PLAIN = {**_INTEGERS, **_FLOATS, "boolean": "BOOLEAN", "string": "VARCHAR"}
_TEXTS = {"ZonedTimestamp": ZONED, "ZonedTime": "TIME WITH TIME ZONE", "Json": "JSON", "Uuid": "UUID"}
_MICROSECONDS = {"": "{} * 1000", "Micro": "{}", "Nano": "{} // 1000"}
_ENDLESS = "WHEN 9223372036825200000 THEN 'infinity' WHEN -9223372036832400000 THEN '-infinity'"
"""As PostgreSQL's driver writes them, in any unit."""
_DIGITS = 38


class ConnectType(msgspec.Struct, omit_defaults=True):
    type: str = ""
    field: str = ""
    name: str | None = None
    parameters: dict[str, Any] | None = None
    fields: list["ConnectType"] = []
    items: "ConnectType | None" = None

    @property
    def meaning(self) -> str:
        known = (self.name or "").startswith(("io.debezium.", "org.apache.kafka.connect.data."))
        return (self.name or "").rpartition(".")[2] if known else ""


def decoded(cell: Cell, type_: ConnectType | None, session: Session, rows: str) -> Cell:
    """A cell of the JSON records `rows`, as what its type says that it stands for."""
    if type_ is None:
        return cell
    if type_.meaning == "VariableScaleDecimal":
        scale = f"TRY_CAST(try({cell.value} ->> 'scale') AS INTEGER)"
        most = min(session.value(f"SELECT greatest(max({scale}), 0) FROM {rows}"), _DIGITS)
        text = _decimal(f"try({cell.value} ->> 'value')", scale)
        return _checked(cell, Cell(cell.name, text, declared=f"DECIMAL({_DIGITS},{most})"))
    if type_.items and (each := _single(Cell("", "e", "'string'"), type_.items)):
        items = f"try(CAST(CAST({cell.value} AS JSON) AS VARCHAR[]))"
        item = f"TRY_CAST({each.value} AS {each.promised})"
        lost = f"len(list_filter({items}, lambda e: e IS NOT NULL AND ({item} IS NULL OR {each.fault or 'false'}))) > 0"
        listed = f"list_transform({items}, lambda e: {item})"
        return _checked(cell, Cell(cell.name, listed, type=f"{each.promised}[]", fault=lost))
    return _checked(cell, found) if (found := _single(cell, type_)) else cell


def _checked(given: Cell, cell: Cell) -> Cell:
    if cell.value == given.value and cell.fault is None:
        return cell
    fault = f"({given.value} IS NOT NULL AND ({cell.value} IS NULL OR {cell.fault or 'false'}))"
    return replace(cell, fault=fault, fault_reason=f"'the value is not one that its schema and {cell.promised} allow'")


def _single(cell: Cell, type_: ConnectType) -> Cell | None:
    name, text, meaning = cell.name, cell.value, type_.meaning
    if meaning == "Decimal":
        given = type_.parameters or {}
        scale, digits = _whole(given.get("scale"), 0), _whole(given.get("connect.decimal.precision"), _DIGITS)
        number = f"if({cell.kind} = 'number', {text}, {_decimal(text, str(scale))})"
        places = min(max(scale, 0), _DIGITS)
        return Cell(name, number, declared=f"DECIMAL({min(max(digits - min(scale, 0), places, 1), _DIGITS)},{places})")
    if type_.type in _INTEGERS:
        return _counted(name, text, meaning, _INTEGERS[type_.type])
    if type_.type == "bytes":
        return Cell(name, f"try(from_base64({text}))", type="BLOB")
    if type_.type == "string" and meaning in _TEXTS:
        finer = matches(text, BELOW_MICROSECOND) if meaning.startswith("Zoned") else None
        return Cell(name, text, declared=_TEXTS[meaning], fault=finer)
    return Cell(name, text, declared=_PLAIN[type_.type]) if type_.type in _PLAIN else None


def _whole(parameter: object, default: int) -> int:
    return int(str(parameter)) if str(parameter).removeprefix("-").isdecimal() else default


def _counted(name: str, text: str, meaning: str, integer: str) -> Cell:
    number = f"CASE WHEN {matches(text, '-?[0-9]+')} THEN TRY_CAST({text} AS BIGINT) END"
    unit = next((unit for unit in ("Micro", "Nano") if meaning.startswith(unit)), "")
    micros = _MICROSECONDS[unit].format(number)
    if meaning == "Date":
        day = f"try(DATE '1970-01-01' + CAST({number} AS INTEGER))"
        return Cell(name, day, type="DATE", fault=f"abs({number}) > 2e9")
    if meaning == f"{unit}Timestamp":
        type_ = "TIMESTAMP_NS" if unit == "Nano" else "TIMESTAMP"
        time = f"make_timestamp_ns({number})" if unit == "Nano" else f"make_timestamp({micros})"
        return Cell(name, f"CAST(CASE {number} {_ENDLESS} ELSE try({time}) END AS {type_})", type=type_)
    if meaning in (f"{unit}Time", f"{unit}Duration"):
        # As text, so that MySQL's times beyond a day can be declared INTERVAL.
        return Cell(
            name,
            f"CAST(try(to_microseconds({micros})) AS VARCHAR)",
            declared="TIME" if meaning.endswith("Time") else "INTERVAL",
            fault=f"{number} % 1000 <> 0" if unit == "Nano" else None,
        )
    return Cell(name, f"TRY_CAST({number} AS {integer})", type=integer)


def _decimal(base64: str, scale: str) -> str:
    """SQL for the text of a number given as big-endian two's complement, or NULL if that is over 16 bytes."""
    extended = "unhex(lpad(h, 32, if(h >= '8', 'F', '0')))"
    unscaled = (
        f"CASE WHEN length(h) BETWEEN 2 AND 32 THEN CAST(CAST(CAST({extended} AS BIT) AS HUGEINT) AS VARCHAR) END"
    )
    digits = f"repeat('0', {scale} + 1 - length(ltrim(u, '-'))) || ltrim(u, '-')"
    pointed = let("d", digits, f"left(d, -({scale})) || '.' || right(d, {scale})")
    text = (
        f"CASE WHEN abs({scale}) > 1000 THEN NULL WHEN {scale} > 0 THEN if(starts_with(u, '-'), '-', '') || {pointed} "
        f"WHEN u = '0' THEN u ELSE u || repeat('0', -({scale})) END"
    )
    return let("h", f"hex(try(from_base64({base64})))", let("u", unscaled, text))
