"""The table of scalar functions that have a translation, by name and by the kinds of their arguments."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from msgspec import Struct, field
from msgspec.structs import replace

from alir.backends.spark.translate.values import Value, sharing
from alir.backends.spark.translate.zones import Zone
from alir.backends.spark.types import Type, UntranslatableError


class Call(Struct, frozen=True):
    name: str
    args: Sequence[Value]
    type: Type
    zone: Zone
    data: Mapping[str, Any] = field(default_factory=dict)
    """What DuckDB worked out when it bound the call."""

    def __getitem__(self, place: int) -> Value:
        return self.args[place]

    @property
    def signature(self) -> str:
        return " ".join(arg.type.kind for arg in self.args)

    def constant(self, place: int, default: Any = None) -> Any:
        """An argument that must be known before any row is."""
        if place >= len(self.args):
            return default
        if self[place].constant is None:
            raise self.refused(f"an argument {place + 1} that is NULL or not a constant")
        return self[place].constant

    def refused(self, detail: str = "") -> UntranslatableError:
        shown = f"{self.name}({', '.join(str(arg.type) for arg in self.args)})"
        return UntranslatableError(f"the function {shown}{f' with {detail}' if detail else ''}")


Writer: TypeAlias = Callable[[Call], str]

_functions: dict[str, list[tuple[str, Writer]]] = {}


def define(names: str, signature: str, writer: str | Writer) -> None:
    """`signature` is a pattern over the kinds. A text `writer` has {0}, {1} and so on for the arguments."""
    write = (lambda call: writer.format(*call.args)) if isinstance(writer, str) else writer
    for name in names.split():
        _functions.setdefault(name, []).append((signature, write))


def defines(names: str, signature: str) -> Callable[[Writer], Writer]:
    def register(writer: Writer) -> Writer:
        define(names, signature, writer)
        return writer

    return register


def invoke(call: Call) -> Value:
    write = next((w for kinds, w in _functions.get(call.name, ()) if re.fullmatch(kinds, call.signature)), None)
    if write is None:
        raise call.refused()
    return typed(sharing(lambda *args: write(replace(call, args=args)), *call.args), call.type)


def typed(expression: str, type_: Type) -> Value:
    """Spark's result under DuckDB's type for it."""
    if type_.spark in ("STRING", "BOOLEAN") or type_.kind == "null":
        return Value(f"({expression})", type_)
    value = Value(f"CAST({expression} AS {type_.spark})", type_)
    if type_.kind == "int" and type_.id.startswith("U"):
        limit = 2 ** {"UTINYINT": 8, "USMALLINT": 16, "UINTEGER": 32, "UBIGINT": 64}[type_.id]
        outside = f"raise_error('a value is out of range for {type_}')"
        return Value(sharing(lambda v: f"IF({v} < 0 OR {v} >= {limit}BD, {outside}, {v})", value), type_)
    return value
