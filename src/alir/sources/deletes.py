"""The guard against a source that seems to have lost most of its rows, as after a botched restore."""

from collections.abc import Sequence

from alir import sql
from alir.change import WEIGHT, Change
from alir.errors import SourceError
from alir.sources.protocol import Reading

_FEW = 1000


def check_deleted(reading: Reading, deleted: int) -> None:
    """Refuse to drop `deleted` rows of the copy if that is over half of it and over 1,000."""
    if _too_many(reading, deleted):
        raise SourceError(
            f"this run would delete {deleted:,} of the copy's {reading.copy.rows if reading.copy else 0:,} rows."
            "\n  Nothing was loaded from this source. If they are meant to go, run again with --allow-deletes; "
            'to retain rows that the source purges, set deletes = "keep" in alir.toml.'
        )


def check_change(reading: Reading, change: Change, key: Sequence[str] = ()) -> None:
    """The same for a change. An update is no delete; without a key, only the net loss of rows counts."""
    if not _too_many(reading, change.deletes):
        return
    if not key:
        check_deleted(reading, change.deletes - change.inserts)
        return
    lost = f"(SELECT 1 FROM {change.sql} GROUP BY {sql.names(key)} HAVING sum({WEIGHT}) < 0)"
    check_deleted(reading, reading.session.count(lost))


def _too_many(reading: Reading, deleted: int) -> bool:
    stored = reading.copy.rows if reading.copy else 0
    return deleted > _FEW and deleted * 2 > stored and not reading.allow_deletes
