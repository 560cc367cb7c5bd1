"""SQL that turns a cell into a column's type. It gives NULL where the engine's own cast would round, cut or guess."""

import re

from msgspec import Struct

from alir.core import sql
from alir.core.change import ZONED, Column
from alir.project.source_settings import SourceSettings
from alir.values import numbers, times
from alir.values.batch import Cell
from alir.values.concealing import hashed
from alir.values.form import Form, matches
from alir.values.schema import decimal_shape, widen

BOOLEAN = "(?i) *(?:true|false) *"
_NUMERIC = re.compile(r"\b(?:U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\(\d+,\d+\))(?![\w\"])(?! \w)")
_ZONELESS = re.compile(r"\b(?:DATE|TIMESTAMP(?:_S|_MS)?)(?![\w\"])(?! \w)")
_CLOCK = r" *\d\d?:\d\d(?::\d\d(?:\.\d{1,%d}0*)?)?%s *"
_CLOCKS = {
    "TIME": _CLOCK % (6, ""),
    "TIME_NS": _CLOCK % (9, ""),
    "TIME WITH TIME ZONE": _CLOCK % (6, r"(?:Z|[+-][\d:]+)?"),
}


class Conversion(Struct, frozen=True):
    value: str
    absent: str | None
    """Whether the cell is empty, so that NULL is its right value. None if every value fits."""

    @property
    def misfit(self) -> str:
        return f"({self.value} IS NULL AND NOT {self.absent})" if self.absent else "false"


def is_blank(text: str) -> str:
    return f"({text} IS NULL OR trim({text}, '{numbers.SPACES}') = '')"


def reads_natively(form: Form, cell: Cell) -> bool:
    """Whether a cast does. Text is parsed wherever it comes from, and so are numbers that stand for times."""
    if cell.type is None or (form.family == "time" and not Column("", cell.type).is_time):
        return False
    return cell.type != "VARCHAR" or form.family == "text"


def as_type(cell: Cell, type_: str) -> Conversion:
    """For a value in the engine's own spelling."""
    return conversion(Form(cell.name, type_, declared=True), cell, SourceSettings(), "")


def conversion(form: Form, cell: Cell | None, settings: SourceSettings, timezone: str) -> Conversion:
    if cell is None:
        return Conversion(f"CAST(NULL AS {form.type})", None)
    if form.hashed:
        return Conversion(hashed(cell, settings), None)
    found = _converted(form, cell, settings, timezone)
    if cell.fault is None or (cell.written and form.family == "text" and not form.untyped):
        return found
    sound = f"({cell.fault}) IS NOT TRUE"
    return Conversion(f"CASE WHEN {sound} THEN {found.value} END", f"({sound} AND {found.absent or 'true'})")


def _converted(form: Form, cell: Cell, settings: SourceSettings, timezone: str) -> Conversion:
    text = cell.unless_listed(settings.nulls)
    missing = f"({text} IS NULL)"
    empty = is_blank(text) if settings.from_text or form.declared or form.quoted else missing
    if form.untyped and settings.from_text and form.family == "text":
        return Conversion(f"CASE WHEN {empty} THEN {text} END", missing if cell.tag else empty)
    if form.untyped:
        return Conversion(f"CAST(NULL AS {form.type})", empty)
    if form.family == "text":
        text = cell.unless_listed(settings.nulls, cell.written)
        if blob := cell.value if cell.type == "BLOB" else cell.blob:
            return Conversion(f"CASE WHEN {blob} IS NULL THEN {text} ELSE try(decode({blob})) END", missing)
        return Conversion(text, None)
    if cell.type == form.type:
        return Conversion(cell.value, None)
    if cell.type and reads_natively(form, cell):
        return Conversion(_from_value(form, cell.value, cell.type), f"({cell.value} IS NULL)")
    if cell.promised == form.type:
        return Conversion(f"TRY_CAST({text} AS {form.type})", missing)
    if cell.promised and form.is_number and Form("", cell.promised).is_number:
        return Conversion(numbers.value(form, text, from_text=False, mark="."), missing)
    value = _from_text(form, cell, text, settings, timezone)
    if cell.tag and form.family in ("number", "boolean") and not (form.quoted or form.declared):
        value = f"CASE WHEN {cell.tag} <> 'string' THEN {value} END"
    return Conversion(value, empty)


def _from_value(form: Form, value: str, have: str) -> str:
    old, cast = Column("", have), f"TRY_CAST({value} AS {form.type})"
    returns = f"TRY_CAST({cast} AS {have}) = {value}"
    if form.family == "json":
        return f"to_json({value})"
    if Form("", have).family == form.family == "number" and (old.is_float or form.column.is_float):
        by_text = numbers.value(form, f"CAST({value} AS VARCHAR)", from_text=False, mark=".")
        if have == "DOUBLE" and (shape := decimal_shape(form.type)):
            # Within 15 digits, the decimal that gives the float back is also its shortest text.
            return f"CASE WHEN abs({value}) < 1e{15 - shape[1]} AND {returns} THEN {cast} ELSE {by_text} END"
        if not (old.is_float and form.type == "DOUBLE"):
            return by_text
    return cast if widen(have, form.type) == form.type else f"CASE WHEN {returns} THEN {cast} END"


def _from_text(form: Form, cell: Cell, text: str, settings: SourceSettings, timezone: str) -> str:
    cast = f"try(CAST({text} AS {form.type}))"
    if form.family == "time":
        return times.value(form, text, settings, timezone)
    if form.family == "number":
        if cell.tag and form.decimal == ",":  # A number has a point, whatever the column's text has.
            text = f"if({cell.tag} IN {numbers.KINDS}, replace({text}, '.', ','), {text})"
        return numbers.value(form, text, from_text=settings.from_text, mark=form.decimal)
    if form.family == "boolean":
        spelled = matches(text, BOOLEAN + ("|[01ynYNtfTF]|yes|no" if form.declared else ""))
        return f"CASE WHEN {spelled} THEN TRY_CAST(trim({text}) AS BOOLEAN) END"
    if form.family == "json":
        # A string in a JSON record is JSON already. Other text that is declared JSON is a document.
        quotes = cell.tag and (not form.declared or (cell.kind and settings.from_text))
        parsed = f"TRY_CAST({text} AS JSON)"
        return f"if({cell.tag} IN ('string', 'time'), to_json({text}), {parsed})" if quotes else parsed
    if form.type == "BLOB":
        return f"coalesce({cast if settings.from_text else cell.blob or 'NULL'}, encode({text}))"
    # Without a word, a cast drops a clock's date, offset and last digits.
    if form.type in _CLOCKS:
        return f"CASE WHEN {matches(text, _CLOCKS[form.type])} THEN {cast} END"
    if form.type == "INTERVAL":
        return f"CASE WHEN NOT {matches(text, times.BELOW_MICROSECOND)} THEN {cast} END"
    if listed := re.fullmatch(r"([\w ]+(?:\(\d+,\d+\))?)((?:\[\])+)", form.type):
        return _from_list(cell, text, listed[1], len(listed[2]) // 2, settings, timezone)
    nested = cell.tag and re.search(r"^(STRUCT|MAP)\(|\]$", form.type)
    return _unrounded(f"TRY_CAST({text} AS JSON)" if nested else text, form.type)


def _unrounded(source: str, type_: str) -> str:
    """A cast rounds what is inside a struct, so the result must be the same under wider types."""
    cast, wide = f"try(CAST({source} AS {type_}))", _ZONELESS.sub("TIMESTAMPTZ", _NUMERIC.sub("DOUBLE", type_))
    if wide == type_:
        return cast
    return f"CASE WHEN TRY_CAST({cast} AS {wide}) = TRY_CAST({source} AS {wide}) THEN {cast} END"


def _from_list(cell: Cell, text: str, element: str, depth: int, settings: SourceSettings, timezone: str) -> str:
    """From a JSON array or, in plain text, a list as the engine writes it. Each element must fit as if alone."""
    source = f"CAST({text} AS JSON)" if cell.tag or not settings.from_text else text
    texts, fits = f"try(CAST({source} AS VARCHAR{'[]' * depth}))", []
    if element == "JSON":
        return f"try(CAST({source} AS JSON{'[]' * depth}))"
    if not settings.from_text:  # An element must not turn into the text of a list.
        fits.append(matches(text, rf"(?s)\[\]|\[{{{depth}}}[^\[].*"))
    if element != "VARCHAR":
        flat = "flatten(" * (depth - 1) + texts + ")" * (depth - 1)
        each = _from_text(Form("", element, declared=True), Cell("", "e"), "e", SourceSettings(), timezone)
        fits.append(f"len(list_filter({flat}, lambda e: e IS NOT NULL AND {each} IS NULL)) = 0")
    return f"CASE WHEN {sql.all_of(fits)} THEN TRY_CAST({texts} AS {element}{'[]' * depth}) END"


def reason(form: Form, cell: Cell, settings: SourceSettings) -> str:
    """SQL for why a cell that does not fit is a bad row."""
    text, why = cell.written or cell.text, sql.text(_expectation(form, settings))
    if form.family == "number":
        advice = (
            "is a percentage, which may stand for that number or for a hundredth of it. Declare the column VARCHAR, "
            "and convert it in a model"
        )
        why = f"CASE WHEN {matches(text, numbers.PERCENTAGE)} THEN '{advice}' ELSE {why} END"
    shown = f"""concat('"', left({text}, 80), '" ')"""
    said = f"{shown} || {why}"
    if cell.fault:
        fault = cell.fault_reason or f"{shown} || 'is {'not valid UTF-8' if cell.blob else 'out of range'}'"
        said = f"CASE WHEN {cell.fault} THEN {fault} ELSE {said} END"
    return f"""concat({sql.text(f'column "{form.name}": ')}, {said})"""


def _expectation(form: Form, settings: SourceSettings) -> str:
    spelling = f" ({form.spelling})" if form.spelling else ""
    if form.epoch and form.type == ZONED:
        return "is not a time in whole microseconds (epoch_cut = true drops finer digits)"
    if form.family in ("json", "other") or (form.declared and (settings.from_text or form.family == "boolean")):
        return f"does not fit the type {form.type}"
    if form.family == "number" and form.column.is_integer:
        return "is not an integer" + ("" if form.type == "BIGINT" else f" that fits {form.type}")
    if form.family == "number":
        return f"is not a number that fits {form.type}{spelling}"
    if form.family == "time":
        article = "a" if settings.from_text or form.dressed else "an ISO 8601"
        return f"is not {article} {'date' if form.type == 'DATE' else f'time that fits {form.type}'}{spelling}"
    if form.family == "boolean":
        return "is not true or false"
    return "is for a column that no row has a value in" if form.untyped else "is not text"
