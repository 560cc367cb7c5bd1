"""Handing records to the engine through files, so that memory does not follow their number."""

import errno
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from alir.core import sql
from alir.values.batch import LINE, PART, PROBLEM, RAW

EXTRA = "_alir_extra"
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_BUFFER = 2**16
_UNDECODED = re.compile("[\ud800-\udfff]")
_FIELDS = "{part: 'BIGINT', lines: 'BIGINT[]', records: 'VARCHAR[]', problems: 'VARCHAR[]', extra: 'VARCHAR[]'}"


class Workspace:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names = itertools.count()

    def path(self) -> Path:
        self._folder.mkdir(parents=True, exist_ok=True)
        return self._folder / str(next(self._names))


class Spool:
    """Records with their places."""

    def __init__(self, space: Workspace) -> None:
        self._path = space.path()
        self._path.touch()
        self._longest = 0
        self._unwritten = bytearray()

    def add(
        self,
        part: int,
        lines: Sequence[int],
        records: Sequence[str],
        *,
        problems: Sequence[str | None] = (),
        extra: Sequence[str | None] = (),
        undecodable: str = "the record is not valid UTF-8",
    ) -> None:
        """`extra` is repeated for every record. A record with bytes that did not decode gets that problem."""
        chunk = {"part": part, "lines": list(lines), "records": records, "problems": problems, "extra": extra}
        try:
            data = msgspec.json.encode(chunk)
        except UnicodeEncodeError:
            pairs = itertools.zip_longest(records, problems)
            chunk["problems"] = [undecodable if _UNDECODED.search(text) else problem for text, problem in pairs]
            chunk["records"] = [_UNDECODED.sub(_escape, text) for text in records]
            data = msgspec.json.encode(chunk)
        self._longest = max(self._longest, len(data))
        self._unwritten += data + b"\n"
        if len(self._unwritten) > _BUFFER:
            self._write()

    def _write(self) -> None:
        with self._path.open("ab") as file:
            file.write(self._unwritten)
        self._unwritten.clear()

    @property
    def sql(self) -> str:
        self._write()
        return (
            f"(SELECT part AS {PART}, unnest(lines) AS {LINE}, unnest(records) AS {RAW}, "
            f"unnest(problems) AS {PROBLEM}, extra AS {EXTRA} FROM read_json({sql.path_list([self._path])}, "
            f"format = 'newline_delimited', columns = {_FIELDS}, hive_partitioning = false, "
            f"maximum_object_size = {max(self._longest + 1024, 2**22)}))"
        )


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code & 0xFF:02x}" if 0xDC80 <= code <= 0xDCFF else f"\\u{code:04x}"
