"""Records that are JSON objects, split into fields by the engine."""

import itertools
import re
from collections.abc import Sequence

from alir import sql
from alir.engines.duckdb.session import Session
from alir.sources.schema import fold
from alir.sources.text.batch import LINE, MOST_COLUMNS, PART, PROBLEM, RAW, Batch, Cell, check_width
from alir.sources.text.spool import EXTRA, Spool

MOST_NESTING = 100

_STRING = r'"(?:[^"\\]|\\.)*"'
_MARK = "\ufdd0"  # A noncharacter, which Unicode keeps out of interchanged text.
_TOO_DEEP = f"the record is nested over {MOST_NESTING} levels deep, which is the limit"
_STRINGS = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
_BRACKETS = re.compile(r"[\[\]{}]")
_STEP = {"[": 1, "{": 1, "]": -1, "}": -1}


def nesting_problems(records: Sequence[str]) -> Sequence[str | None]:
    """For `Spool.add`. The engine would recurse through such a record."""
    if max(map(len, records), default=0) <= MOST_NESTING:
        return ()
    found = [_TOO_DEEP if r.count("[") + r.count("{") > MOST_NESTING and _too_deep(r) else None for r in records]
    return found if any(found) else ()


def _too_deep(record: str) -> bool:
    steps = map(_STEP.__getitem__, _BRACKETS.findall(_STRINGS.sub("", record)))
    return max(itertools.accumulate(steps), default=0) > MOST_NESTING


def json_batch(session: Session, spool: Spool, *, unended: bool = False, tagged: bool = True) -> Batch:
    """Without `tagged`, a string says nothing about its column's type, as in a CSV file."""
    objects = _objects(spool)
    keys = session.rows(
        f"SELECT key FROM (SELECT unnest(keys) AS key, generate_subscripts(keys, 1) AS place, {PART}, {LINE} "
        f"FROM {objects} WHERE {PROBLEM} IS NULL) GROUP BY key "
        f"ORDER BY min(({PART}, {LINE}, place)) LIMIT {MOST_COLUMNS + 1}"
    )
    check_width(len(keys))
    spellings: dict[str, list[int]] = {}
    names = [key.replace("\0", "").strip() or "unnamed" for (key,) in keys]
    for place, name in enumerate(names, 1):
        spellings.setdefault(fold(name), []).append(place)
    listed, cells = [PART, LINE, RAW, PROBLEM, EXTRA], []
    for index, places in enumerate(spellings.values()):
        text = f"coalesce({', '.join(f'texts[{place}]' for place in places)})"
        kind = f"coalesce({', '.join(f'kinds[{place}]' for place in places)})"
        listed += [f"{_unprotected(text, kind)} AS c{index}", f"{_tag(text, kind)} AS t{index}"]
        cells.append(Cell(names[places[0] - 1], f"c{index}", f"t{index}" if tagged else None))
    paths = "[" + ", ".join(sql.text("/" + key.replace("~", "~0").replace("/", "~1")) for (key,) in keys) + "]"
    fields = f", json_extract_string(doc, {paths}) AS texts, json_type(doc, {paths}) AS kinds" if keys else ""
    return Batch(f"(SELECT {', '.join(listed)} FROM (SELECT *{fields} FROM {objects}))", tuple(cells), unended=unended)


def _objects(spool: Spool) -> str:
    """The records with their `keys`, and as `doc` the text to take values from."""
    parsed = (
        f"SELECT *, CASE WHEN {PROBLEM} IS NULL AND regexp_matches({RAW}, '^\\s*\\{{') THEN try(json_keys({RAW})) END "
        f"AS keys FROM {spool.sql} WHERE NOT regexp_full_match({RAW}, '\\s*')"
    )
    problem = (
        f"CASE WHEN {PROBLEM} IS NOT NULL THEN {PROBLEM} WHEN keys IS NULL THEN 'the record is not one whole JSON "
        "object' WHEN list_unique(list_transform(keys, lambda k: lower(trim(k)))) < len(keys) "
        "THEN 'the record has two fields of one name' END"
    )
    # The parser reads a fraction as a float, so the numbers of a record with a long one pass through as strings.
    split = f"regexp_replace({RAW}, '({_STRING})|(-?\\d[\\d.eE+-]*)', '\\1' || chr(1) || '\\2' || chr(2), 'g')"
    protected = f"replace(replace(replace({split}, chr(1) || chr(2), ''), chr(1), '\"{_MARK}'), chr(2), '\"')"
    long = f"regexp_matches({RAW}, '[:,\\[]\\s*-?([\\d.]{{17}}|[\\d.]+[eE][+-]?\\d{{3}})')"
    return (
        f"(SELECT * REPLACE ({problem} AS {PROBLEM}), {long} AS protected, "
        f"CASE WHEN keys IS NULL THEN NULL WHEN {long} THEN {protected} ELSE {RAW} END AS doc FROM ({parsed}))"
    )


def _unprotected(text: str, kind: str) -> str:
    return (
        f"CASE WHEN NOT protected THEN {text} WHEN {kind} = 'VARCHAR' THEN ltrim({text}, '{_MARK}') "
        f"ELSE regexp_replace({text}, '\"{_MARK}([^\"]*)\"', '\\1', 'g') END"
    )


def _tag(text: str, kind: str) -> str:
    return (
        f"CASE {kind} WHEN 'VARCHAR' THEN if(protected AND starts_with({text}, '{_MARK}'), 'number', 'string') "
        "WHEN 'OBJECT' THEN 'nested' WHEN 'ARRAY' THEN 'nested' WHEN 'BOOLEAN' THEN 'other' ELSE 'number' END"
    )
