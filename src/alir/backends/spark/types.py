"""DuckDB's types, and the Spark type that holds each, both in a computation and in a stored table."""

from typing import Any

from msgspec import Struct

from alir.core.change import INTEGERS, UNSIGNED, ZONED
from alir.core.errors import EngineError


class UntranslatableError(EngineError):
    """Something that Spark cannot be made to do as DuckDB does."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} cannot be carried over to Spark")


_WHOLE = ("TINYINT", "SMALLINT", "INT", "BIGINT", "DECIMAL(38,0)")
# Kinds name families of types in the signatures of functions. A time, a UUID and JSON are held as DuckDB's text.
_PLAIN = {
    **{name: ("int", held) for name, held in zip(INTEGERS, _WHOLE, strict=True)},
    **{name: ("int", held) for name, held in zip(UNSIGNED, (*_WHOLE[1:4], "DECIMAL(20,0)"), strict=False)},
    "NULL": ("null", "INT"),
    "BOOLEAN": ("bool", "BOOLEAN"),
    "FLOAT": ("float", "FLOAT"),
    "DOUBLE": ("float", "DOUBLE"),
    "VARCHAR": ("text", "STRING"),
    "JSON": ("json", "STRING"),
    "UUID": ("uuid", "STRING"),
    "TIME": ("time", "STRING"),
    "BLOB": ("blob", "BINARY"),
    "DATE": ("date", "DATE"),
    "TIMESTAMP": ("stamp", "TIMESTAMP_NTZ"),
    "TIMESTAMP_SEC": ("coarse", "TIMESTAMP_NTZ"),
    "TIMESTAMP_MS": ("coarse", "TIMESTAMP_NTZ"),
    ZONED: ("zoned", "TIMESTAMP"),
    "INTERVAL": ("interval", "STRUCT<months: INT, days: INT, microseconds: BIGINT>"),
}
_NESTED = {"DECIMAL": "decimal", "LIST": "list", "STRUCT": "struct", "TUPLE": "struct"}


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


class Type(Struct, frozen=True):
    id: str
    width: int = 0
    scale: int = 0
    fields: tuple[tuple[str, "Type"], ...] = ()
    """Of a struct. A list has one, for its elements."""

    @classmethod
    def read(cls, node: dict[str, Any]) -> "Type":
        """From a serialized plan."""
        id_, info = node["id"], node.get("type_info") or {}
        if info.get("collation"):
            raise UntranslatableError(f"COLLATE {info['collation']}")
        if info.get("alias"):
            id_ = info["alias"].upper()
        if id_ not in _PLAIN and id_ not in _NESTED:
            raise UntranslatableError(f"the type {id_}")
        if id_ == "LIST":
            return cls.read(info["child_type"]).listed
        children = enumerate(info.get("child_types", ()))
        fields = tuple((child["first"] or f"e{place}", cls.read(child["second"])) for place, child in children)
        return cls(id_, info.get("width", 0), info.get("scale", 0), fields)

    def __str__(self) -> str:
        return f"{self.element}[]" if self.kind == "list" else self.spark if self.kind == "decimal" else self.id

    @property
    def kind(self) -> str:
        return _NESTED.get(self.id) or _PLAIN[self.id][0]

    @property
    def spark(self) -> str:
        if self.kind == "list":
            return f"ARRAY<{self.element.spark}>"
        if self.kind == "struct":
            return f"STRUCT<{', '.join(f'{quoted(name)}: {type_.spark}' for name, type_ in self.fields)}>"
        return f"DECIMAL({self.width},{self.scale})" if self.kind == "decimal" else _PLAIN[self.id][1]

    @property
    def element(self) -> "Type":
        return self.fields[0][1]

    @property
    def listed(self) -> "Type":
        return Type("LIST", fields=(("", self),))

    def holds(self, *kinds: str) -> bool:
        """Whether it is of one of these kinds, or has such a part."""
        return self.kind in kinds or any(type_.holds(*kinds) for _, type_ in self.fields)


BOOLEAN, BIGINT, DOUBLE, TEXT = Type("BOOLEAN"), Type("BIGINT"), Type("DOUBLE"), Type("VARCHAR")
STAMP = Type("TIMESTAMP")
