"""Whether dbt would render the same again, as far as files and variables decide that."""

import csv
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime

import msgspec
import xxhash
from msgspec.structs import replace

from alir._version import __version__
from alir.project.dbt.rendering import Rendering
from alir.project.dbt.settings import Request

_READ_BY_DBT = (".sql", ".yml", ".yaml", ".md", ".py", ".jinja", ".jinja2", ".j2", ".dbtignore")
_NO_EFFECT = ("DBT_LOG", "DBT_SEND_ANONYMOUS", "DBT_TARGET_PATH", "DBT_USE_COLORS", "DBT_QUIET")
_NUMBER = re.compile(r"-?[0-9]{1,9}(\.[0-9]{1,15})?")
_WORDS = re.compile(r"(?!(true|false)$|.*(nan|inf))([^\W\d_]|.*[a-z]{2})", re.DOTALL)


def is_fresh(request: Request, rendering: Rendering) -> bool:
    """An edited seed needs dbt only if its columns could get other types. Its new digest is noted in `rendering`."""
    if rendering.digest != project_digest(request, rendering):
        return False
    for path, (content, kinds) in rendering.seeds.items():
        if file_digest(path) != content:
            found = seed_digests(path, rendering.seed_dialects.get(path))
            if not kinds or found[1] != kinds:
                return False
            rendering.seeds[path] = found
    return True


def project_digest(request: Request, rendering: Rendering) -> str:
    """Of a seed, only the name counts."""
    names = {*rendering.variables, *(n for n in os.environ if n.startswith("DBT_") and not n.startswith(_NO_EFFECT))}
    parts = [
        __version__,
        replace(request, columns={}, rows={}),
        [(path, "" if path.lower().endswith(".csv") else file_digest(path)) for path in watched_files(rendering)],
        [(name, ascii(os.environ.get(name))) for name in sorted(names)],
        rendering.is_dated and [date.today(), datetime.now(UTC).date()],
    ]
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(parts))


def watched_files(rendering: Rendering) -> Iterator[str]:
    for path in rendering.paths:
        if os.path.isfile(path):
            yield path
        for folder, folders, names in os.walk(path, followlinks=True):
            folders.sort()
            found = (name for name in sorted(names) if name.lower().endswith((*_READ_BY_DBT, ".csv")))
            yield from (os.path.join(folder, name) for name in found if not name.startswith((".#", "~", "#")))


def file_digest(path: str) -> str:
    digest = xxhash.xxh3_128()
    with suppress(OSError), open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def seed_digests(path: str, dialect: tuple[str, list[str]] | None) -> tuple[str, str]:
    """Of its bytes, and of its header with the kinds of values in each column. The second is empty if unknown."""
    content = file_digest(path)
    if dialect is None:
        return content, ""
    try:
        with open(path, encoding="utf-8-sig") as file:
            rows = csv.reader(file, delimiter=dialect[0])
            header = next(rows, [])
            kinds: list[set[str]] = [{"text"} if name in dialect[1] else set() for name in header]
            for row in filter(None, rows):
                for found, value in zip(kinds, row, strict=True):
                    if "text" not in found:
                        found.add(_kind(value.strip()))
    except (OSError, ValueError, TypeError, csv.Error):
        return content, ""
    deciding = [["text"] if "text" in found else sorted(found - {""}) for found in kinds]
    return content, xxhash.xxh3_128_hexdigest(msgspec.json.encode([header, deciding]))


def _kind(value: str) -> str:
    """dbt takes two values of one kind for the same type."""
    if value.lower() in ("", "null"):
        return ""
    if number := _NUMBER.fullmatch(value):
        return "fraction" if (number[1] or "").strip(".0") else f"whole{'.' * bool(number[1])}"
    if value.lower() in ("true", "false"):
        return "boolean"
    if _WORDS.match(value.lower()):
        return "text"
    try:
        datetime.fromisoformat(value)
    except ValueError:
        return f"={value}"
    return re.sub("[0-9]", "9", value)
