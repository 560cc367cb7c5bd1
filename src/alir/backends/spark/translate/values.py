"""A Spark expression with its DuckDB type: constants, sharing, and how values compare."""

import itertools
import math
import re
import uuid
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from alir.backends.spark.translate.bound import Node
from alir.backends.spark.types import Type, UntranslatableError, quoted

DAY = 86_400_000_000
"""Microseconds."""
_LONG = 300
_TICKS = {"TIMESTAMP_SEC": 10**6, "TIMESTAMP_MS": 1000}
_numbers = itertools.count(1)


class Value(Struct, frozen=True):
    sql: str
    """Can stand as an operand without further parentheses."""
    type: Type
    constant: Any = None
    """If it is one and not NULL. Decimals are unscaled, and times count from 1970, as in a file's statistics."""
    is_name: bool = False
    stored: str | None = None
    """The column of a scanned table that this is."""
    binding: tuple[int, int] | None = None

    def __str__(self) -> str:
        return self.sql

    def field(self, place: int) -> "Value":
        name, type_ = self.type.fields[place]
        return Value(f"{self}.{quoted(name)}", type_)


def fresh(prefix: str) -> str:
    return f"{prefix}{next(_numbers)}"


def named(type_: Type, prefix: str = "c") -> Value:
    return Value(fresh(prefix), type_, is_name=True)


def text(value: str) -> str:
    return "'" + re.sub(r"['\\\x00-\x1f]", lambda match: f"\\u{ord(match[0]):04x}", value) + "'"


def null(type_: Type) -> str:
    return f"CAST(NULL AS {type_.spark})"


def failure(*parts: str) -> str:
    return f"raise_error(concat({', '.join(parts)}))"


def sharing(write: Callable[..., str], *values: Value) -> str:
    """`write(*values)`, in which a long or random value is computed once however often it is used."""
    stand_ins = [
        replace(value, sql=f"\0{fresh('v')}\0") if len(value.sql) > _LONG or is_random(value.sql) else value
        for value in values
    ]
    body = write(*stand_ins)
    for value, stand_in in zip(values, stand_ins, strict=True):
        if stand_in is value:
            continue
        if body.count(stand_in.sql) > 1:
            name = stand_in.sql.strip("\0")
            body = f"transform(array({value}), {name} -> {body.replace(stand_in.sql, name)})[0]"
        else:
            body = body.replace(stand_in.sql, value.sql)
    return body


def is_random(expression: str) -> bool:
    return "rand()" in expression or "uuid()" in expression


def each(items: Value, write: Callable[[Value], str], function: str = "transform") -> str:
    item = named(items.type.element, "e")
    return f"{function}({items}, {item} -> {write(item)})"


def literal(node: Node, type_: Type | None = None) -> Value:
    type_ = type_ or Type.read(node["type"])
    if node["is_null"]:
        return Value(null(type_), type_)
    raw, kind = node["value"], type_.kind
    if kind in ("list", "struct"):
        types = itertools.repeat(type_.element) if kind == "list" else (field for _, field in type_.fields)
        parts = [literal(child, part) for child, part in zip(raw["children"], types, strict=False)]
        listed = f"{'array' if kind == 'list' else 'struct'}({', '.join(map(str, parts))})"
        return Value(f"CAST({listed} AS {type_.spark})", type_, [part.constant for part in parts])
    if kind == "interval":
        return interval(raw["months"], raw["days"], raw["micros"])
    if isinstance(raw, dict):
        raw = (raw["upper"] << 64) + raw["lower"]
    if kind == "uuid":
        raw = str(uuid.UUID(int=raw + 2**127))
    elif kind == "time":
        clock = (datetime.min + timedelta(microseconds=raw)).time().isoformat() if raw < DAY else "24:00:00"
        raw = clock.rstrip("0") if "." in clock else clock
    elif kind == "coarse":
        raw *= _TICKS[type_.id]
    return Value(_written(raw, type_), type_, raw)


def interval(months: int, days: int, micros: int) -> Value:
    written = f"named_struct('months', {months}, 'days', {days}, 'microseconds', {micros}L)"
    return Value(written, Type("INTERVAL"), (months, days, micros))


def _written(raw: Any, type_: Type) -> str:
    kind = type_.kind
    if type_.spark == "STRING":
        return text(raw)
    if kind == "bool":
        return str(bool(raw)).lower()
    if kind == "blob":
        return "X'" + re.sub(r"(?s)\\x(..)|.", lambda match: match[1] or f"{ord(match[0]):02X}", raw) + "'"
    if kind == "float":
        spelled = repr(float(raw)) if math.isfinite(raw) else "NaN" if math.isnan(raw) else f"{raw}inity"
        return f"CAST('{spelled}' AS {type_.spark})"
    if type_.spark in ("INT", "BIGINT"):
        return f"({raw}{'L' * (type_.spark == 'BIGINT')})"
    if kind in ("int", "decimal"):
        return f"CAST('{Decimal(f'{raw}e-{type_.scale}'):f}' AS {type_.spark})"
    if abs(raw) == (2**31 - 1 if kind == "date" else 2**63 - 1):
        raise UntranslatableError("an infinite date or time")
    return f"date_from_unix_date({raw})" if kind == "date" else f"CAST(timestamp_micros({raw}L) AS {type_.spark})"


def interval_parts(value: Value) -> tuple[int | str, int | str, int | str]:
    """Months, days and microseconds: numbers if they are known, or else SQL."""
    months, days, micros = value.constant or (f"{value}.{part}" for part in ("months", "days", "microseconds"))
    return months, days, micros


def sort_key(value: Value) -> str:
    """An expression that Spark orders as DuckDB does the value. Inside a list or a struct, NULL is greatest."""

    def placed(part: Value) -> str:
        return f"named_struct('n', {part} IS NULL, 'v', {sort_key(part)})"

    def of_struct(whole: Value) -> str:
        parts = (f"'f{place}', {placed(whole.field(place))}" for place in range(len(whole.type.fields)))
        return f"IF({whole} IS NULL, NULL, named_struct({', '.join(parts)}))"

    def of_interval(whole: Value) -> str:
        months, days, micros = interval_parts(whole)
        return f"((CAST({months} AS DECIMAL(12,0)) * 30 + {days}) * {DAY}BD + CAST({micros} AS DECIMAL(19,0)))"

    if value.type.kind == "list":
        return each(value, placed)
    write = {"struct": of_struct, "interval": of_interval}.get(value.type.kind)
    return sharing(write, value) if write else value.sql


def match_key(value: Value) -> str:
    """An expression that is equal where the values are. One month is equal to 30 days."""
    return sort_key(value) if value.type.holds("interval") else value.sql


_COMPARISONS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
    "COMPARE_NOT_DISTINCT_FROM": "<=>",
    "COMPARE_DISTINCT_FROM": "IS DISTINCT FROM",
}


def operator_of(comparison: str) -> str | None:
    return _COMPARISONS.get(comparison)


def compare(left: Value, operator: str, right: Value) -> str:
    key = sort_key if operator in ("<", "<=", ">", ">=") else match_key
    return f"({key(left)} {operator} {key(right)})"


class Order(Struct, frozen=True):
    value: Value
    descending: bool = False
    nulls_first: bool = False

    def __str__(self) -> str:
        direction = "DESC" if self.descending else "ASC"
        return f"{sort_key(self.value)} {direction} NULLS {'FIRST' if self.nulls_first else 'LAST'}"
