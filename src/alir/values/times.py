"""Dates and times as people write them. Each is respelled as ISO 8601, checked, and only then cast."""

import re
from datetime import UTC, datetime

from alir.core import sql
from alir.core.change import ZONED
from alir.project.source_settings import SourceSettings
from alir.values.form import Form, let, matches, when_as_printed
from alir.values.numbers import SPACES

_MONTHS = (
    "jan january januari",
    "feb february februari peb pebruari",
    "mar march maret",
    "apr april",
    "may mei",
    "jun june juni",
    "jul july juli",
    "aug august agu agt ags agust agustus",
    "sep sept september",
    "oct october okt oktober",
    "nov november nop nopember",
    "dec december des desember",
)
_NUMBERED = {name: f"{number:02}" for number, names in enumerate(_MONTHS, 1) for name in names.split()}
_MONTH = "|".join(_NUMBERED)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|senin|selasa|rabu|kamis|jum'?at|sabtu|minggu"
_ZONES = {"z": "Z", "utc": "Z", "gmt": "Z", "wib": "+07", "wita": "+08", "wit": "+09"}
_OFFSET = r"[+-]\d\d(?::?\d\d)?"
_CLOCK = (
    r"(?:(?:t|,? +| at | pukul )(\d{1,2})[:.](\d\d)(?:[:.](\d\d)(?:[.,](\d{1,9}))?)?"
    rf" *([ap]m)? *({'|'.join(_ZONES)}|{_OFFSET})?)?"
)
_ORDINAL = "(?:st|nd|rd|th)?"
SPELLED = (
    rf"(?:(?:{_WEEKDAY}),? +)?(\d{{4}}|\d\d?|{_MONTH}){_ORDINAL}[-/. ]+(\d\d?|{_MONTH}){_ORDINAL}[-/., ]+"
    rf"(\d{{4}}|\d\d?){_CLOCK}"
)
_PARTS = "['a', 'b', 'c', 'hour', 'minute', 'second', 'fraction', 'half', 'zone']"
SHORT_YEAR = rf"(?:\d\d?/\d\d?/|\d\d-\d\d-|\d\d\.\d\d\.)\d\d{_CLOCK}"
_DATE = r"\d{4}-\d\d-\d\d"
_ISO_OFFSET = r"(?: ?(?:Z|[+-]\d\d(?::?\d\d){0,2}))?"
ISO = rf"{_DATE}(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{{1,9}}0*)?)?{_ISO_OFFSET})?"
BELOW_MICROSECOND = r".*\.\d{6}0*[1-9].*"
_FRACTION = {"TIMESTAMP_S": 0, "TIMESTAMP_MS": 3, "TIMESTAMP_NS": 9}
_MICROSECONDS = {"seconds": 10**6, "milliseconds": 1000, "microseconds": 1}
EPOCH = r"-?\d{1,17}(?:\.\d{1,9})?"
COMPACT_DATE = r"(?:19|20)\d\d[01]\d[0-3]\d(?:\d{6})?"


def stated_order(settings: SourceSettings) -> str | None:
    found = re.search(r"%-?d.*%-?m.*%[Yy]|(%-?m.*%-?d.*%[Yy])", settings.date_pattern or "")
    return found and ("mdy" if found[1] else "dmy")


def tidy(text: str) -> str:
    """SQL for ISO 8601 text as the engine takes it: with seconds before an offset, and no space."""
    with_seconds = rf"regexp_replace({text}, '^(.{{16}}) ?([Z+-])', '\1:00\2')"
    return rf"regexp_replace({with_seconds}, ' ([Z+-])', '\1')"


def iso_cast(text: str, type_: str) -> str:
    return f"coalesce(TRY_CAST({text} AS {type_}), TRY_CAST({tidy(text)} AS {type_}))"


def folded(text: str) -> str:
    return f"lower(trim(replace({text}, '\u202f', ' '), '{SPACES}'))"


def iso(text: str, order: str | None, settings: SourceSettings) -> str:
    """SQL for the ISO spelling of `text`, or NULL. The date may still not exist."""
    parts = f"regexp_extract({folded(text)}, {sql.text(f'^{SPELLED}$')}, {_PARTS})"
    short_years = "%y" in (settings.date_pattern or "")
    respelled = let("p", parts, f"{_date(order, short_years)} || {_clock()}")
    if not (pattern := settings.date_pattern):
        return respelled
    shown = "%Y-%m-%d" + (" %H:%M:%S.%n" if re.search("%-?[HIT]", pattern) else "")
    shown = shown.replace("%n", "%f%z") if re.search("%[zZ]", pattern) else shown
    # strptime takes "24" for the year 24 under %Y.
    stated = f"strftime(try_strptime(trim({text}), {sql.text(pattern)}), '{shown}')"
    return f"coalesce(nullif(regexp_extract({stated}, '^[1-9].*'), ''), {respelled})"


def _date(order: str | None, short_years: bool) -> str:
    def joined(year: str, month: str, day: str) -> str:
        return f"{year} || '-' || {month} || '-' || CASE WHEN length({day}) <= 2 THEN lpad({day}, 2, '0') END"

    def month(part: str) -> str:
        return f"coalesce({_lookup(_NUMBERED, part)}, lpad({part}, 2, '0'))"

    year = "CASE length(p.c) WHEN 4 THEN p.c WHEN 2 THEN if(p.c < '69', '20', '19') || p.c END"
    day_first, month_first = joined(year, month("p.b"), "p.a"), joined(year, month("p.a"), "p.b")
    numeric = {"dmy": day_first, "mdy": month_first}.get(
        order or "", f"CASE WHEN lpad(p.a, 2, '0') = lpad(p.b, 2, '0') THEN {day_first} END"
    )
    return (
        f"CASE WHEN p.a >= 'a' THEN {month_first} WHEN length(p.a) = 4 THEN {joined('p.a', month('p.b'), 'p.c')} "
        f"WHEN p.b >= 'a' THEN {day_first} WHEN length(p.c) = 4 OR {short_years} THEN {numeric} END"
    )


def _clock() -> str:
    given = "TRY_CAST(p.hour AS INTEGER)"
    hour = f"CASE WHEN p.half = '' THEN {given} WHEN {given} <= 12 THEN {given} % 12 + if(p.half = 'pm', 12, 0) END"
    return (
        f"CASE WHEN p.hour = '' THEN '' ELSE ' ' || lpad(CAST({hour} AS VARCHAR), 2, '0') || ':' || p.minute || ':' "
        "|| lpad(p.second, 2, '0') || if(p.fraction = '', '', '.' || p.fraction) "
        f"|| coalesce({_lookup(_ZONES, 'p.zone')}, p.zone) END"
    )


def _lookup(table: dict[str, str], key: str) -> str:
    return f"{list(table.values())}[list_position({list(table)}, {key})]"


def value(form: Form, text: str, settings: SourceSettings, timezone: str) -> str:
    """SQL for `text` as the form's type, or NULL where the cast would drop or shift something."""
    readings = [_strict(form, text, timezone)]
    if form.declared or not settings.from_text:
        readings.append(f"CASE WHEN {text} IN ('infinity', '-infinity') THEN TRY_CAST({text} AS {form.type}) END")
    if form.dressed:
        readings.append(let("i", iso(text, form.order, settings), _strict(form, "i", timezone)))
    if form.epoch:
        readings.append(_epoch(form, text, settings))
    return f"coalesce({', '.join(readings)})"


def _strict(form: Form, text: str, timezone: str) -> str:
    zone = ""
    if form.type == "DATE":
        clock = r"(?:[T ]00:00(?::00(?:\.0+)?)?)?" if form.declared else ""
    else:
        places = _FRACTION.get(form.type, 6)
        fraction = rf"\d{{1,{places}}}0*" if places else "0+"
        utc = timezone == "UTC" and (form.declared or places == 9)
        zone = _ISO_OFFSET if form.type == ZONED else r"(?: ?(?:Z|\+00(?::?00)?))?" if utc else ""
        clock = rf"(?:[T ]\d\d:\d\d(?::\d\d(?:\.{fraction})?)?{zone})?"
    cast = iso_cast(text, form.type) if zone else f"TRY_CAST({text} AS {form.type})"
    usual = when_as_printed(text, form.type, f"contains({text}, ' ')", f"strlen({text}) = 19")
    return f"CASE {usual * (form.type == 'TIMESTAMP')}WHEN {matches(text, _DATE + clock)} THEN {cast} END"


def _epoch_microseconds(text: str, settings: SourceSettings) -> str:
    """An exact decimal. Seconds end in the year 5138, where milliseconds have only reached 1973."""
    number = f"TRY_CAST({text} AS DECIMAL(26,9))"
    guessed = f"CASE WHEN abs({number}) < 1e11 THEN 1000000 WHEN abs({number}) < 1e14 THEN 1000 ELSE 1 END"
    return f"({number} * {_MICROSECONDS[settings.epoch_unit] if settings.epoch_unit else guessed})"


def epoch_ranges(utc: str, settings: SourceSettings) -> list[str]:
    """Conditions on the number {0}, any of which makes it an epoch time at or after the time `utc`."""
    seconds = int(datetime.fromisoformat(utc).replace(tzinfo=UTC).timestamp()) - 1
    if settings.epoch_unit:
        return [f"{{0}} >= {seconds * 10**6 // _MICROSECONDS[settings.epoch_unit]}"]
    if seconds < 0:
        return ["1 = 1"]
    below = [f"{{0}} >= {seconds * scale} AND {{0}} < {end}" for scale, end in ((1, 10**11), (1000, 10**14))]
    return [*below, f"{{0}} >= {seconds * 10**6}"]


def finer_epoch(text: str, settings: SourceSettings) -> str:
    """SQL for whether `text` is an epoch time with digits below the microsecond that have to be kept."""
    if settings.epoch_cut or not settings.event_time:
        return "false"
    return f"CASE WHEN {matches(text, EPOCH)} THEN {_epoch_microseconds(text, settings)} % 1 <> 0 ELSE false END"


def _epoch(form: Form, text: str, settings: SourceSettings) -> str:
    exact = _epoch_microseconds(text, settings)
    instant = f"make_timestamptz(CAST(floor({exact}) AS BIGINT))"
    cast = f"CAST({instant} AS {form.type})"
    if form.type == "TIMESTAMP_NS":
        rest = f"(({exact} - floor({exact})) * 1000)"
        nanoseconds = f"epoch_ns(CAST({instant} AS TIMESTAMP)) + CAST({rest} AS BIGINT)"
        cast = f"CASE WHEN {rest} % 1 = 0 THEN make_timestamp_ns({nanoseconds}) END"
    elif form.type != ZONED:
        cast = f"CASE WHEN CAST({cast} AS TIMESTAMP) = CAST({instant} AS TIMESTAMP) THEN {cast} END"
    if form.type != "TIMESTAMP_NS" and not settings.epoch_cut:
        cast = f"CASE WHEN NOT contains({text}, '.') THEN {cast} WHEN {exact} % 1 = 0 THEN {cast} END"
    fits = matches(text, EPOCH) + ("" if settings.epoch_unit else f" AND NOT {matches(text, COMPACT_DATE)}")
    return f"CASE WHEN {fits} THEN try({cast}) END"
