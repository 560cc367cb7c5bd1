"""A dbt snapshot as SQL over a row history, which holds every version that a run saw.

dbt keeps fewer: those with a later `updated_at`, or with a change in `check_cols`. A key's life lasts from its
arrival to its delete. Where hard deletes are ignored, a key has one life, and its last version stays open.
"""

from msgspec import Struct

from alir.core import sql

_TIME = "dbt_version_time"
_CHECKED = "dbt_checked"
"""Digests of what `check_cols` named when the version was seen, so that an edit to them leaves the past as it is."""
_COLUMNS = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to", "dbt_is_deleted")


class Snapshot(Struct, frozen=True):
    """The fields are dbt's settings, as SQL."""

    query: str
    unique_key: list[str]
    updated_at: str | None
    check_cols: list[str] | None
    """None for the timestamp strategy."""
    hard_deletes: str
    valid_to_current: str | None
    renamed: dict[str, str]

    @property
    def key(self) -> list[str]:
        return [f"dbt_unique_key_{number}" for number in range(1, len(self.unique_key) + 1)]

    @property
    def _digests(self) -> str:
        values = (f"{sql.text(one)} || coalesce('=' || CAST({one} AS VARCHAR), '')" for one in self.check_cols or ())
        return f"CAST([{', '.join(f'md5_number_lower({value})' for value in values)}] AS UBIGINT[])"

    def current(self) -> str:
        """The model whose history is kept."""
        added = [f"{value} AS {name}" for value, name in zip(self.unique_key, self.key, strict=True)]
        added += [f"{self.updated_at} AS {_TIME}"] * bool(self.updated_at) + [f"{self._digests} AS {_CHECKED}"]
        return f"SELECT *, {', '.join(added)} FROM ({self.query}\n) AS sbq"

    def over(self, history: str) -> str:
        closes, key = self.hard_deletes != "ignore", ", ".join(self.key)
        by_key = f"PARTITION BY {key} ORDER BY _valid_from"
        life = f"PARTITION BY {key}, dbt_life" if closes else f"PARTITION BY {key}"
        in_life = f"{life} ORDER BY _valid_from"
        rows, working = sql.name(history), [*self.key, _TIME, _CHECKED, "_valid_from", "_valid_to", "dbt_is_new"]
        if not self.updated_at:
            rows = f"(SELECT *, CAST(_valid_from AS TIMESTAMP) AS {_TIME} FROM {rows})"
        if closes:
            working += ["dbt_is_back", "dbt_life", "dbt_deleted_at"]
            rows = f"(SELECT *, _valid_from > lag(_valid_to) OVER ({by_key}) AS dbt_is_back FROM {rows})"
            rows = f"(SELECT *, count(*) FILTER (dbt_is_back) OVER ({by_key}) AS dbt_life FROM {rows})"
            is_over = f"count(_valid_to) OVER ({life}) = count(*) OVER ({life})"
            gone = f"CASE WHEN {is_over} THEN max(_valid_to) OVER ({life}) END"
            rows = f"(SELECT *, cast_to_type(CAST({gone} AS TIMESTAMP), {_TIME}) AS dbt_deleted_at FROM {rows})"
        if self.check_cols is None:
            differs = f"{_TIME} > max({_TIME}) OVER ({in_life} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
        else:
            seen = f"CASE WHEN {_CHECKED} = [] THEN {self._digests} ELSE {_CHECKED} END"
            differs = f"NOT list_has_all(lag(list_concat({_CHECKED}, {self._digests})) OVER ({in_life}), {seen})"
        is_new = f"lag(_valid_from) OVER ({in_life}) IS NULL OR {differs}"
        versions = f"SELECT * FROM (SELECT *, {is_new} AS dbt_is_new FROM {rows}) WHERE dbt_is_new"
        scd_id, still = _hash([*self.key, _TIME]), [self.valid_to_current] if self.valid_to_current else []

        def select(*values: str) -> str:
            names = (self.renamed.get(name) or name for name in _COLUMNS)
            listed = ", ".join(f"{value} AS {name}" for value, name in zip(values, names, strict=False))
            return f"SELECT * EXCLUDE ({', '.join(working)}), {listed} FROM dbt_versions"

        following = f"lead({_TIME}) OVER ({in_life})"
        valid_to = f"coalesce({', '.join([following, *['dbt_deleted_at'] * closes, *still])})"
        if self.hard_deletes != "new_record":
            return f"WITH dbt_versions AS ({versions})\n{select(scd_id, _TIME, _TIME, valid_to)}"
        until_back = f"coalesce({', '.join([f'lead({_TIME}) OVER ({by_key})', *still])})"
        deleted = select(_hash([scd_id, "dbt_deleted_at"]), "dbt_deleted_at", "dbt_deleted_at", until_back, "'True'")
        kept = select(scd_id, _TIME, _TIME, valid_to, "'False'")
        is_last = f"dbt_deleted_at IS NOT NULL AND lead(_valid_from) OVER ({in_life}) IS NULL"
        return f"WITH dbt_versions AS ({versions})\n{kept}\nUNION ALL\n{deleted} QUALIFY {is_last}"


def _hash(values: list[str]) -> str:
    return "md5(" + " || '|' || ".join(f"coalesce(CAST({value} AS VARCHAR), '')" for value in values) + ")"
