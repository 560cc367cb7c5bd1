"""Numbers as people write them. The patterns here mean the same to Python and to the engine."""

import re
from functools import cache

from msgspec import Struct

from alir.core import sql
from alir.values.form import Form, let, matches, when_as_printed
from alir.values.schema import decimal_shape

LONG_FRACTION = 9
"""With more digits after the mark than this, a number is a measurement and not an amount."""

KINDS = ("number", "integer", "real")
"""The kinds of cell that are numbers, with a point whatever the file's text has."""

SPACES = " \t\u00a0\u202f\u2009"
NOT_FINITE = "(?i)[+-]?(?:nan|inf|infinity)"
_SPACE = f"[{SPACES}]*"
_CURRENCIES = {"Rp": r"(?:[Rr][Pp]\.?|IDR)", "$": r"(?:US\$|USD|\$)", "€": "(?:€|EUR)", "£": "(?:£|GBP)", "¥": "¥"}
_ANY_CURRENCY = f"(?:{'|'.join(_CURRENCIES.values())})"
_EXPONENT = r"[eE][+-]?[0-9]{1,3}"
PERCENTAGE = r"[^a-zA-Z%]*[0-9][^a-zA-Z%]*%[^0-9a-zA-Z]*"


def with_unit(number: str) -> str:
    """A pattern for `number` with any sign, currency or short unit, as in -1,20% and 3,5 kg."""
    return f"(?:[-−+({SPACES}]|{_ANY_CURRENCY})*(?:{number}){_SPACE}(?:%|[a-zA-Z]{{1,3}}|{_ANY_CURRENCY})?[-){SPACES}]*"


def pattern(mark: str | None, currency: str | None, *, loose: bool, zeros: bool) -> str:
    """Every spelling of a number under one decimal mark.

    `zeros` allows what is a number only if the column is declared one: 007, "5." and a sign that stands apart.
    """
    whole = "[0-9]+" if zeros else "0|[1-9][0-9]*"
    groupers = {".": ",", ",": ".", None: ""}[mark] + "'’" + SPACES[2:] + (" " if loose else "")
    grouped = [f"[1-9][0-9]{{0,2}}(?:[{grouper}][0-9]{{3}})+" for grouper in groupers]
    if mark == ".":
        grouped.append("[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}")
    body = f"(?:{whole}|{'|'.join(grouped)})"
    scientific = f"(?:{whole})" + (f"(?:[{mark}][0-9]+)?" if mark else "") + _EXPONENT
    if mark:
        body = f"(?:{body}(?:[{mark}](?:[0-9]{'*' if zeros else '+'}|-))?|[{mark}][0-9]+)"
    gap, minus = (_SPACE, "[-−–]") if zeros else ("", "[-−]")
    sign = f"(?:(?:{minus}|[+]){gap})?" if loose else f"(?:{minus}{gap})?"

    def negative(amount: str) -> list[str]:
        return [f"\\({gap}{amount}{gap}\\)", f"{amount}{gap}{minus if zeros else '-'}"]

    amount, signed = body, [f"{sign}{scientific}"]
    if currency:
        amount = f"(?:{body}|{currency}{_SPACE}{body}|{body}{_SPACE}{currency})"
        signed.append(f"{currency}{_SPACE}(?:{sign}{body}|{negative(body)[0]})")
        signed += [f"(?:{'|'.join(negative(body))}){_SPACE}{currency}"] if zeros and loose else []
    signed += [f"{sign}{amount}", *(negative(amount) if loose else [])]
    return f"{_SPACE}(?:{'|'.join(signed)}){_SPACE}"


def any_number() -> str:
    return "|".join(pattern(mark, _ANY_CURRENCY, loose=True, zeros=True) for mark in ".,")


class Shape(Struct, frozen=True):
    """What one value says about its column, under one decimal mark."""

    whole: int
    scale: int
    exponent: bool
    currency: str | None
    plain: bool
    loose: bool
    zeros: bool


@cache
def _compiled(mark: str, loose: bool, zeros: bool) -> re.Pattern[str]:
    return re.compile(pattern(mark, _ANY_CURRENCY, loose=loose, zeros=zeros))


def shape(value: str, mark: str) -> Shape | None:
    if plain := re.fullmatch(f"-?(0|[1-9][0-9]*)(?:[{mark}]([0-9]+))?({_EXPONENT})?", value):
        return Shape(len(plain[1]), len(plain[2] or ""), bool(plain[3]), None, True, False, False)
    if not _compiled(mark, True, True).fullmatch(value):
        return None
    currency = next((name for name, spelled in _CURRENCIES.items() if re.search(spelled, value)), None)
    mantissa, exponents = re.subn(_EXPONENT, "", re.sub(_ANY_CURRENCY, "", value))
    whole, _, fraction = re.sub(f"[^0-9{mark}]", "", mantissa).partition(mark)
    loose, zeros = (not _compiled(mark, *allowed).fullmatch(value) for allowed in ((False, True), (True, False)))
    return Shape(len(whole), len(fraction), exponents > 0, currency, False, loose, zeros)


def has_separator(value: str) -> bool:
    return re.search("[.,]", re.sub(_ANY_CURRENCY, "", value)) is not None


def _significant(text: str) -> str:
    return f"trim(regexp_replace({text}, '[eE].*|[^0-9]', '', 'g'), '0')"


def digits(text: str) -> str:
    """SQL for how many significant digits a number's text has."""
    return f"length({_significant(text)})"


def _same_digits(text: str, number: str) -> str:
    return f"{_significant(text)} = {_significant(f'CAST({number} AS VARCHAR)')}"


def float_holds(text: str, *, from_text: bool) -> str:
    """SQL for whether a DOUBLE gives back a number in the engine's spelling.

    In a file, a number of up to 17 digits with a long fraction was a DOUBLE to begin with.
    """
    double = f"TRY_CAST({text} AS DOUBLE)"
    if not from_text:
        return f"({_same_digits(text, double)})"
    return (
        f"CASE WHEN regexp_matches({text}, '[eE]') THEN isfinite({double}) AND ({double} <> 0 OR {digits(text)} = 0) "
        f"WHEN length({text}) <= 15 THEN true "
        f"WHEN regexp_matches({text}, '[.][0-9]{{{LONG_FRACTION + 1}}}') THEN {digits(text)} <= 17 "
        f"ELSE TRY_CAST({text} AS DECIMAL(38,9)) = TRY_CAST(CAST({double} AS VARCHAR) AS DECIMAL(38,9)) END"
    )


def value(form: Form, text: str, *, from_text: bool, mark: str | None) -> str:
    """SQL for `text` as the form's type, or NULL where that would not be exactly the number written."""
    mark = mark or (None if from_text else ".")
    plain = _plain(form, text, mark, from_text)
    if not form.dressed:
        return plain
    currency = _CURRENCIES[form.currency] if form.currency else None
    spelled = matches(text, pattern(mark, currency, loose=form.loose, zeros=form.declared))
    bare = f"regexp_replace({text}, {sql.text(_ANY_CURRENCY + '|[.,]-|[-.,][^0-9]*$')}, '', 'g')"
    unsigned = f"regexp_replace({bare}, '^[^0-9.,]+|[^0-9eE+{mark or ''}-]', '', 'g')"
    padded = f"regexp_replace('0' || replace({unsigned}, ',', '.'), '^0+([0-9])', '\\1')"
    engine = f"if(regexp_matches({text}, '^[^0-9]*[-−–(]|[^.,][-−–][^0-9]*$'), '-', '') || {padded}"
    return f"coalesce({plain}, CASE WHEN {spelled} THEN {let('n', engine, _plain(form, 'n', '.', from_text))} END)"


def _is_nearest(text: str, cast: str) -> str:
    """A declared float takes the nearest fraction that it has. A whole number may be an id, and is never rounded."""
    exact = f"{_same_digits(text, cast)} OR TRY_CAST({cast} AS HUGEINT) = TRY_CAST({text} AS HUGEINT)"
    return f"CASE WHEN {matches(text, '-?[0-9]{8,}')} THEN {exact} ELSE isfinite({cast}) END"


def _plain(form: Form, text: str, mark: str | None, from_text: bool) -> str:
    whole = "-?(?:0|[1-9][0-9]*)"
    engine = f"replace({text}, ',', '.')" if mark == "," else text
    cast = f"TRY_CAST({engine} AS {form.type})"
    number = whole + (f"(?:[{mark}][0-9]+)?" if mark else "")
    exact = decimal_shape(form.type)
    if exact is None:
        holds = _is_nearest(text, cast) if form.declared else float_holds(engine, from_text=from_text)
        return (
            f"CASE WHEN {matches(text, f'{number}(?:{_EXPONENT})?')} THEN CASE WHEN {holds} THEN {cast} END "
            f"WHEN {matches(text, NOT_FINITE)} THEN {cast} END"
        )
    fraction = f"[0-9]{{1,{exact[1]}}}0*" if exact[1] else "0+"
    fits = f"WHEN {matches(text, whole + (f'(?:[{mark}]{fraction})?' if mark else ''))} THEN {cast}"
    if from_text and form.type == "BIGINT":
        fits = when_as_printed(text, form.type) + fits
    if form.declared or not from_text:
        fits += f" WHEN {matches(text, number + _EXPONENT)} AND {_same_digits(text, cast)} THEN {cast}"
    return f"CASE {fits} END"
