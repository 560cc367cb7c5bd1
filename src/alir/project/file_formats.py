"""The formats of data files, and the one list of their extensions."""

import re
from typing import TYPE_CHECKING, Literal

from msgspec import Struct


class Format(Struct, frozen=True):
    extensions: tuple[str, ...]
    module: str | None = None
    """Under `alir.formats`, with the function `read` of its `protocol.py`. None for lines of text, which may grow."""
    signature: bytes | None = None
    """A pattern for the first bytes."""


FORMATS = {
    "csv": Format(("csv", "tsv", "tab", "psv")),
    "jsonl": Format(("jsonl", "ndjson", "json")),
    "json": Format((), "json_document"),
    "parquet": Format(("parquet", "pq"), "parquet", rb"(?s)PAR1.*[\0-\x08\x15]"),
    "xlsx": Format(("xlsx", "xlsm"), "sheets", rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    "avro": Format(("avro",), "avro", rb"Obj\x01"),
}
_PACKED = r"\.(gz|zst|bz2)"
COMPRESSED = re.compile(rf"(?i){_PACKED}$")
ARCHIVE = re.compile(r"(?i)\.zip$")

_NAMED = {extension: name for name, each in FORMATS.items() for extension in each.extensions}
DATA_FILE = re.compile(rf"(?i)\.({'|'.join(_NAMED)})(\.\d+)?({_PACKED})?$|\.zip$")
"""What a folder is searched for."""

if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = Literal[tuple(FORMATS)]


def name_pattern(*formats: str) -> re.Pattern[str]:
    """For the names that `named_format` gives one of `formats`. On many files it is far quicker."""
    extensions = "|".join(extension for name in formats for extension in FORMATS[name].extensions)
    return re.compile(rf"(?i)\.({extensions})([.-]\d+)?({_PACKED})?$")


def named_format(name: str) -> str | None:
    """By the extension, which may be followed by the number or date of a rotated log."""
    found = re.search(r"\.(\w+?)([.-]\d+)?$", COMPRESSED.sub("", name).lower())
    return _NAMED.get(found[1]) if found else None
