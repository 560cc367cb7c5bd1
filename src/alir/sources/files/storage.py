"""Where files lie: what a path matches, and the bytes as they are stored. `s3.py` has the other kind of storage."""

import os
import re
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO, Protocol

from msgspec import Struct

from alir.core.errors import SourceError
from alir.project.file_formats import DATA_FILE
from alir.project.load import SETTINGS_FILE, Project

BLOCK = 2**20
BY_PRODUCT = re.compile(
    r"(^|/)(_temporary/|_delta_log/|__MACOSX/|_SUCCESS$|_(common_)?metadata$|~\$[^/]*$)"
    r"|\.(tmp|part|partial|crdownload|crc)$"
)
"""What programs leave beside data, and no pattern takes."""
_CLOCK_TICK = 0.012


class File(Struct, frozen=True):
    name: str
    """Relative to the project if the setting is."""
    location: str
    size: int
    stamp: str | None
    """Differs after any write. None if a write could still go unnoticed."""
    archive: "File | None" = None
    """The zip that it is in. `location` is then its name in there."""
    partition: tuple[tuple[str, str | None], ...] | None = None
    """In a table: the values that the log gives all its rows."""


class Storage(Protocol):
    local: bool

    def matching(self, path: str) -> list[File]:
        """The file, the data files below the folder, or the files that fit the pattern. In name order."""

    def location(self, name: str) -> str: ...

    def existing(self, names: Sequence[str]) -> list[str]:
        """Those of the files or folders that are there."""

    def changed(self, file: File) -> bool:
        """Since it was listed."""

    def open(self, file: File) -> BinaryIO: ...


def fitting(names: Sequence[str], pattern: str) -> list[str]:
    """The names that a pattern takes, by the same rules as on disk."""
    from wcmatch import glob

    return glob.globfilter(names, pattern.replace("\\", "\\\\"), flags=glob.GLOBSTAR | glob.FORCEUNIX)


class LocalStorage:
    local = True

    def __init__(self, project: Project) -> None:
        self._project, self._root = project, os.path.join(os.path.normpath(project.root), "")

    def location(self, name: str) -> str:
        return name if os.path.isabs(name) else self._root + name

    def existing(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if os.path.exists(self.location(name))]

    def _names(self, path: str) -> list[str]:
        if os.path.isfile(self.location(path)):
            return [path]
        from wcmatch import glob

        folder, path = os.path.isdir(self.location(path)), path.replace(os.sep, "/")
        pattern = f"{glob.escape(path)}/**/*" if folder else path.replace("\\", "\\\\")
        found = glob.glob(pattern, flags=glob.GLOBSTAR | glob.FOLLOW, root_dir=self._project.root)
        return [name for name in found if not BY_PRODUCT.search(name) and (not folder or DATA_FILE.search(name))]

    def _own_files(self, named: bool) -> set[tuple[int, int]]:
        """Closing any handle on the warehouse would drop its lock, so it is told by its inode."""
        project, own = self._project, set()
        paths = [project.warehouse, project.snapshot or project.warehouse, project.root / SETTINGS_FILE]
        with suppress(OSError):
            beside = (path for path in os.listdir(paths[0].parent) if path.startswith(paths[0].name + "."))
            paths += [paths[0].with_name(path) for path in beside if not DATA_FILE.search(path)]
        # A pattern that took published files would feed results back into their source. Naming one is deliberate.
        targets = (target for model in project.models.values() for target in model.settings.targets)
        paths += [project.root / os.path.expanduser(t.url) for t in targets if t.kind == "parquet" and not named]
        for path in paths:
            with suppress(OSError):
                found = os.stat(path)
                own.add((found.st_dev, found.st_ino))
        return own

    def matching(self, path: str) -> list[File]:
        own = self._own_files(os.path.isfile(self.location(path)))
        own_folders = tuple(f"{self._project.warehouse}{ending}{os.sep}" for ending in ("", ".tmp"))
        files: dict[object, File] = {}
        newest = 0.0
        for name in sorted(map(os.path.normpath, self._names(path))):
            location = self.location(name)
            try:
                found = os.stat(location)
            except FileNotFoundError:
                continue
            except OSError as error:
                raise SourceError(f"{name}: {error.strerror}. Make the file readable.") from None
            inode = (found.st_dev, found.st_ino)
            place = os.path.normpath(location) if name.startswith(".") else location
            if not stat.S_ISREG(found.st_mode) or inode in own or place.startswith(own_folders):
                continue
            # A link such as latest.csv is no second file.
            identity = inode if found.st_ino else name
            if identity not in files or os.path.islink(files[identity].location):
                files[identity] = File(name.replace(os.sep, "/"), location, found.st_size, _stamp(found))
            newest = max(newest, found.st_ctime)
        # Two writes within one tick of the file system's clock leave one stamp, so the tick must pass before a read.
        time.sleep(min(max(newest + _CLOCK_TICK - time.time(), 0), _CLOCK_TICK))
        return sorted(files.values(), key=attrgetter("name"))

    def changed(self, file: File) -> bool:
        try:
            return _stamp(os.stat(file.location)) != file.stamp
        except OSError:
            return True

    def open(self, file: File) -> BinaryIO:
        return Path(file.location).open("rb")


def _stamp(found: os.stat_result) -> str:
    return f"{found.st_ino}:{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"
