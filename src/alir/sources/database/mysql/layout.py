"""What the catalog says of the rows in the log, and of the changes that foreign keys make without logging them."""

import re
import uuid
from typing import Any, TypeAlias

from msgspec import Struct

from alir.sources.database.mysql.connection import MysqlConnection

Name: TypeAlias = tuple[str, str]
"""A database and a table."""

_ENCODINGS = {"utf8mb4": "utf-8", "utf8mb3": "utf-8", "utf8": "utf-8", "ascii": "ascii", "latin1": "cp1252"}
_QUOTED = r'`(?:[^`]|``)*`|"(?:[^"]|"")*"'
_LIST = rf"\(((?:{_QUOTED}|[, ])+)\)"
_FOREIGN_KEY = re.compile(rf"FOREIGN KEY {_LIST} REFERENCES ((?:{_QUOTED}|\.)+) {_LIST}(.*)")


class LogColumn(Struct, frozen=True):
    """The log gives a column's number and its bytes. Its name and the rest are there only by a setting."""

    number: int
    type: str
    unsigned: bool
    charset: str | None
    size: int | None
    virtual: bool

    @property
    def is_readable(self) -> bool:
        if self.type.endswith(("char", "text")):
            return self.charset in _ENCODINGS and not self.virtual
        others = ("decimal", "date", "datetime", "binary", "varbinary", "uuid")
        return (self.type in others or (self.type.endswith("int") and "point" not in self.type)) and not self.virtual

    def texts(self, value: Any) -> list[str | None]:
        """What a logged value may stand for. Bytes come as the characters of their numbers."""
        if not isinstance(value, str):
            return [None if value is None else format(value, "f") if self.type == "decimal" else str(value)]
        data = value.encode("latin-1")
        if self.type == "uuid":  # Depending on its version and MariaDB's, the groups are stored back to front.
            data = data.ljust(16, b"\0")
            turned = data[12:] + data[10:12] + data[8:10] + data[6:8] + data[:6]
            return [str(uuid.UUID(bytes=each)) for each in (data, turned)]
        if self.type.endswith("binary"):
            return [data.ljust(self.size or 0 if self.type == "binary" else 0, b"\0").hex()]
        return [data.decode(_ENCODINGS[self.charset or ""])]


class Cascade(Struct, frozen=True):
    """A foreign key by which a change to `parent` changes `child`."""

    child: Name
    columns: list[str]
    parent: Name
    referenced: list[str]
    on_delete: bool
    on_update: bool


def log_columns(connection: MysqlConnection, table: Name) -> dict[str, LogColumn]:
    """By the name in lower case."""
    found = connection.rows(
        "SELECT column_name, ordinal_position - 1, data_type, column_type LIKE '%unsigned%', character_set_name, "
        "character_octet_length, extra LIKE '%VIRTUAL%' FROM information_schema.columns "
        f"WHERE table_schema = {connection.text(table[0])} AND table_name = {connection.text(table[1])} ORDER BY 2"
    )
    return {name.lower(): LogColumn(*rest) for name, *rest in found}


def cascades(connection: MysqlConnection, table: Name) -> list[Cascade]:
    """Those of one table. MariaDB's catalog shows foreign keys only to users who may write."""
    definition = connection.rows(f"SHOW CREATE TABLE {'.'.join(map(connection.name, table))}")[0][1]
    found = []
    for columns, parent, referenced, rules in _FOREIGN_KEY.findall(definition):
        on_delete, on_update = (bool(re.search(f"ON {verb} (CASCADE|SET)", rules)) for verb in ("DELETE", "UPDATE"))
        *_, schema, name = table[0], *_names(parent)
        if on_delete or on_update:
            own, theirs = ([name.lower() for name in _names(listed)] for listed in (columns, referenced))
            found.append(Cascade(table, own, (schema, name), theirs, on_delete, on_update))
    return found


def _names(listed: str) -> list[str]:
    return [name[1:-1].replace(name[0] * 2, name[0]) for name in re.findall(_QUOTED, listed)]
