"""A column's type together with how its values are spelled. Forms are stored in the position."""

from typing import Literal

import msgspec

from alir.core import sql
from alir.core.change import Column

Family = Literal["text", "number", "time", "boolean", "json", "other"]


class Form(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    type: str = "VARCHAR"
    untyped: bool = False
    """No value has been seen, so the type is a stand-in."""
    declared: bool = False
    decimal: str | None = None
    """The decimal mark. Until one is known, only numbers without separators fit."""
    currency: str | None = None
    order: str | None = None
    """"dmy" or "mdy"."""
    dressed: bool = False
    """Some values are not in the engine's own spelling, so the slower conversion is needed."""
    loose: bool = False
    """Numbers may have a plus sign, parentheses or inner spaces, which would otherwise suggest a phone number."""
    quoted: bool = False
    """Values may come as strings, though the source has types. From a database or a function, also empty ones."""
    epoch: bool = False
    """Numbers are times since 1970."""
    hashed: bool = False

    @property
    def column(self) -> Column:
        return Column(self.name, self.type)

    @property
    def is_number(self) -> bool:
        return self.family == "number"

    @property
    def respelled(self) -> bool:
        """The source may order and compare the values otherwise than the copy does."""
        return self.dressed or self.epoch or self.hashed or self.decimal == ","

    @property
    def family(self) -> Family:
        column = self.column
        if column.is_exact_number or column.is_float:
            return "number"
        named: dict[str, Family] = {"VARCHAR": "text", "BOOLEAN": "boolean", "JSON": "json"}
        return "time" if column.is_time else named.get(self.type, "other")

    @property
    def spelling(self) -> str | None:
        """What was detected about the values, if it is worth a user's look."""
        found = [
            "decimal comma" if self.decimal == "," else "",
            f"amounts in {self.currency}" if self.currency else "",
            {"dmy": "day first", "mdy": "month first"}.get(self.order or "", ""),
            "epoch time" if self.epoch else "",
        ]
        return ", ".join(filter(None, found)) or None


def matches(value: str, pattern: str) -> str:
    return f"regexp_full_match({value}, {sql.text(pattern)})"


def when_as_printed(text: str, type_: str, *also: str) -> str:
    """A branch of a CASE, for a value that is written as the engine prints it. That is quicker than a pattern."""
    cast = f"TRY_CAST({text} AS {type_})"
    return f"WHEN {sql.all_of([*also, f'CAST({cast} AS VARCHAR) = {text}'])} THEN {cast} "


def let(name: str, value: str, body: str) -> str:
    """`body`, in which `name` stands for `value`. The engine would compute a repeated expression each time."""
    return f"list_transform([{value}], lambda {name}: {body})[1]"
