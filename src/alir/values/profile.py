"""What the values of some columns look like. The engine sorts them into a few groups, however many there are."""

from collections.abc import Mapping, Sequence
from itertools import compress

from msgspec import Struct

from alir.core import sql
from alir.engine.session import Session
from alir.project.source_settings import SourceSettings
from alir.values import numbers, times
from alir.values.batch import LINE, PART, PROBLEM, Batch
from alir.values.casts import BOOLEAN, is_blank, reads_natively
from alir.values.form import Form, matches
from alir.values.schema import fold

NULL_LIKE = r"(?i) *(?:#?n/?a|null|none|nil|nan|\\N|-+|\?) *"
_WHOLE, _PLAIN = r" *[-+]?\d+(?:\.0*)? *", r" *[-+]?\d*\.?\d*(?:[eE][-+]?\d+)? *"
"""On Spark, even TRY_CAST fails on other text."""
_LISTED = r" *[\d.]+(?:, ?[\d.]+){2,} *"
"""A column with such a value has commas between numbers, or between thousands."""
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_ADDRESS = rf" *{_OCTET}(?:\.{_OCTET}){{3}} *"


class Group(Struct, frozen=True):
    """Values of one column that no choice of type would tell apart."""

    open: bool
    """The last field of a line that has not ended."""
    commas: bool
    kind: str | None
    word: str | None
    """"blank", "boolean", "infinite", "endless" (a time), "null" (as in N/A), "address" (IPv4) or "short year"."""
    number: str | None
    """The value with each digit as 9, if it can be a number."""
    big: bool
    """Beyond BIGINT."""
    float_holds: bool
    iso: bool
    day_first: bool
    month_first: bool
    """Whether there is such a date under that order."""
    order_matters: bool
    clock: bool
    nanoseconds: bool
    zone: str
    """"", "Z" or "offset"."""
    count: int
    zeros: int
    """The fewest zeros that a value ends in."""
    part: int
    line: int | None
    example: str

    @property
    def is_time(self) -> bool:
        return self.day_first or self.month_first

    @property
    def is_written(self) -> bool:
        """It came as text, in which a point need not be the decimal mark."""
        return self.kind not in numbers.KINDS


def reads_spellings(form: Form, settings: SourceSettings) -> bool:
    """Whether text in any spelling may be a number or a time. Where the source has types, the user must ask."""
    return settings.from_text or form.declared or fold(form.name) == fold(settings.event_time or "")


def profile(
    session: Session, batches: Sequence[Batch], forms: Mapping[str, Form], settings: SourceSettings, limit: int | None
) -> dict[str, list[Group]]:
    """By folded name. Empty values are left out. `limit` takes only the first rows of each batch."""
    names = list(forms)
    found: dict[str, list[Group]] = {name: [] for name in names}
    values = [query for batch in batches if batch.telling and (query := _values(batch, forms, settings, limit))]
    dated = any(reads_spellings(f, settings) and (f.untyped or f.family == "time") for f in forms.values())
    dated = dated and not session.distributed  # Spark has no equal of the functions that respell a date.
    for index, *fields in session.rows(_grouped(sql.union(values), settings, dated)) if values else ():
        found[names[index]].append(Group(*fields))
    return {name: sorted(groups, key=lambda g: (g.open, g.part, g.line or 0)) for name, groups in found.items()}


def shows_decimal_comma(session: Session, batches: Sequence[Batch], settings: SourceSettings) -> bool:
    """Whether any column that is mostly numbers, with or without a unit, has one that needs a decimal comma."""
    comma = numbers.with_unit(r"\d+,(?:\d\d?|\d{4,})|0,\d+|\d{1,3}(?:\.\d{3})+,\d+")
    number = numbers.with_unit(r"\d[\d.,]*") + "|" + NULL_LIKE
    for batch in (batch for batch in batches if batch.telling):
        texts = [cell.unless_listed(settings.nulls) for cell in batch.cells if cell.type in (None, "VARCHAR")]
        rows = f"{batch.sql} WHERE {PROBLEM} IS NULL"
        commas = ", ".join(f"bool_or(CASE WHEN contains({v}, ',') THEN {matches(v, comma)} END)" for v in texts)
        for v in compress(texts, session.row(f"SELECT {commas} FROM {rows}") if texts else ()):
            is_numeric = f"count_if({matches(v, number)}) * 2 > count_if(NOT {is_blank(v)})"
            if session.value(f"SELECT {is_numeric} AND NOT bool_or({matches(v, _LISTED)}) FROM {rows}"):
                return True
    return False


def _values(batch: Batch, forms: Mapping[str, Form], settings: SourceSettings, limit: int | None) -> str | None:
    places = {name: place for place, name in enumerate(forms)}
    fields = [
        f"{{i: {places[name]}, open: {cell.name == batch.open_field}, "
        f"v: CAST({cell.unless_listed(settings.nulls)} AS VARCHAR), "
        f"tag: CAST({cell.tag or 'NULL'} AS VARCHAR), asked: {reads_spellings(forms[name], settings)}}}"
        for cell in batch.cells
        if (name := fold(cell.name)) in forms and not reads_natively(forms[name], cell)
    ]
    rows = f"(SELECT * FROM {batch.sql} LIMIT {limit})" if limit else batch.sql
    return (
        f"SELECT unnest([{', '.join(fields)}], recursive := true), {batch.commas} AS commas, {PART}, {LINE} "
        f"FROM {rows} WHERE {PROBLEM} IS NULL"
        if fields
        else None
    )


def _grouped(values: str, settings: SourceSettings, dated: bool) -> str:
    """`dated`: some column may have dates that are not in ISO 8601."""
    spelled = "true" if settings.date_pattern else f"length(v) < 64 AND {matches(times.folded('v'), times.SPELLED)}"
    spelled = f"asked AND {spelled}" if dated else "false"
    iso = f"CASE WHEN TRY_CAST(v AS TIMESTAMP) IS NULL THEN {times.tidy('v')} ELSE v END"
    respelled = {order: times.iso("v", order, settings) if dated else "NULL" for order in ("dmy", "mdy")}
    dates = ", ".join(f"CASE WHEN iso THEN {iso} WHEN spelled THEN {v} END AS {k}" for k, v in respelled.items())
    holds = numbers.float_holds("engine", from_text=settings.from_text)
    holds = f"CASE WHEN {matches('engine', _PLAIN)} THEN {holds} END"
    words = {"blank": f"[{numbers.SPACES}]*", "boolean": BOOLEAN, "infinite": numbers.NOT_FINITE, "null": NULL_LIKE}
    words = words if settings.from_text else {"endless": "-?infinity", **words}
    word = " ".join(f"WHEN {matches('v', pattern)} THEN '{name}'" for name, pattern in words.items())
    keys = (
        f"CASE WHEN {matches('v', _ADDRESS)} THEN 'address' WHEN numeric OR iso THEN NULL {word} "
        f"WHEN spelled AND {matches('lower(v)', times.SHORT_YEAR)} THEN 'short year' END",
        # Whether the first digit is a zero decides between 0.250 and 1.250, and between 007 and 700.
        "CASE WHEN numeric THEN regexp_replace(v, '[0-9]', '9', 'g') || regexp_matches(v, '^[^0-9]*0') END",
        f"CASE WHEN NOT numeric OR length(v) <= 18 THEN false WHEN {matches('v', _WHOLE)} "
        "THEN TRY_CAST(v AS BIGINT) IS NULL ELSE true END",
        f"CASE WHEN numeric THEN coalesce({holds}, {numbers.digits('v')} <= 15) ELSE true END",
        "iso",
        "TRY_CAST(dmy AS TIMESTAMP) IS NOT NULL",
        "TRY_CAST(mdy AS TIMESTAMP) IS NOT NULL",
        "dmy IS DISTINCT FROM mdy",
        "coalesce(length(dmy) > 10, false)",
        rf"coalesce(regexp_matches(dmy, '\.\d{{6}}0*[1-9]'), {times.finer_epoch('v', settings)})",
        r"CASE WHEN regexp_matches(dmy, ':.*(Z|\+00:?0*)$') THEN 'Z' WHEN regexp_matches(dmy, ':.*[+-]') "
        "THEN 'offset' ELSE '' END",
    )
    first = f"(min({{part: {PART}, line: {LINE}, v: left(v, 400)}}))"
    return (
        f"SELECT i, open, commas, tag, {', '.join(keys)}, count(*), "
        "min(CASE WHEN numeric THEN length(regexp_extract(v, '(0*)[^0-9]*$', 1)) ELSE 0 END), "
        f"{first}.part, {first}.line, {first}.v "
        f"FROM (SELECT *, {dates} FROM (SELECT *, replace(v, ',', '.') AS engine, {matches('v', times.ISO)} AS iso, "
        f"length(v) <= 400 AND {matches('v', numbers.any_number())} AS numeric, {spelled} AS spelled "
        f"FROM ({values}) WHERE NOT {is_blank('v')} OR (tag = 'string' AND v IS NOT NULL))) GROUP BY ALL"
    )
