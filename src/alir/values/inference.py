"""Choosing a column's form from its values. A new column fits all of them; a loaded one widens as far as it can."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from alir.core.change import ZONED
from alir.values import numbers
from alir.values.form import Form
from alir.values.profile import Group
from alir.values.schema import decimal_shape, widen

_DIGITS = 38
_CONTRADICTED = (
    "has two readings, and came with values whose {} is not that of the loaded ones. Correct them or give them a "
    "source of their own. To read it like the loaded ones, set {}"
)


class AmbiguousError(Exception):
    def __init__(self, group: Group, problem: str) -> None:
        self.group, self.problem = group, problem


class Facts(Struct, frozen=True):
    """What a column cannot tell from its own values."""

    decimal: Callable[[], str | None]
    order: str | None
    """As the source's other columns have them, if they agree."""
    utc: bool
    event_time: bool
    holds: Callable[[str], bool]
    """Whether the values already loaded survive a cast to a type."""
    fits: Callable[[str], bool]
    """Whether every value that was read fits a type. It takes a scan, so it is for bytes and arrays."""
    from_text: bool
    spelled: bool
    """See `reads_spellings`."""


def choose(form: Form, groups: Sequence[Group], facts: Facts) -> Form:
    """Raises AmbiguousError."""
    if not facts.from_text:
        groups = [replace(g, number="9e9", example="0e0") if _is_infinite(g) else g for g in groups]
    filled = [group for group in groups if group.word != "blank"]
    if form.untyped and not facts.event_time:
        # Where a source has NULL, an empty string is text.
        return (_first(form, filled if facts.from_text else groups, facts) or Form(form.name)) if groups else form
    blanks = not facts.from_text and len(filled) < len(groups)
    if facts.event_time or form.family == "time":
        return replace(_time(form, filled, facts) or form, quoted=form.quoted or blanks)
    quoted = form.quoted or blanks or any(group.kind == "string" and (group.number or group.word) for group in filled)
    if form.is_number:
        form = _number(form, [group for group in filled if group.number], facts) or form
    return form if form.family == "json" else replace(form, quoted=quoted)


def _is_infinite(group: Group) -> bool:
    """NaN or infinity that came as a number. Like a number with an exponent, it needs a DOUBLE."""
    return group.word == "infinite" and not group.is_written


def _first(form: Form, groups: Sequence[Group], facts: Facts) -> Form | None:
    kinds = {group.kind for group in groups}
    if not groups:
        return None
    if "blob" in kinds:
        return Form(
            form.name, "VARCHAR" if len(kinds) > 1 and (facts.fits("VARCHAR") or not facts.fits("BLOB")) else "BLOB"
        )
    if "array" in kinds:
        return next((Form(form.name, t) for depth in range(3) if facts.fits(t := form.type + "[]" * depth)), None)
    if "nested" in kinds:
        return Form(form.name, "JSON")
    dated = [group for group in groups if group.word != "endless"]
    if all(group.is_time for group in dated):
        return _time(form, dated, facts) if dated else Form(form.name, "DATE")
    if all(group.is_time or group.word == "short year" for group in groups):
        raise AmbiguousError(
            next(group for group in groups if not group.is_time),
            'may be a date, but does not show which part is the year. Set date_format, such as "%d/%m/%y", '
            "or declare the column VARCHAR under columns",
        )
    # 192.168.100.200 is also a number with thousands separators.
    if "string" in kinds or all(group.word == "address" for group in groups):
        return None
    if all(group.word == "boolean" for group in groups):
        return Form(form.name, "BOOLEAN")
    counted = [group for group in groups if group.number]
    if not counted or not all(group.number or group.word == "infinite" for group in groups):
        return None
    chosen = _number(form, counted, facts)
    if chosen and len(counted) < len(groups):
        # Among whole numbers, NaN is more likely a missing value than a float.
        measured = chosen.type != "BIGINT" and all(group.float_holds for group in counted)
        return replace(chosen, type="DOUBLE") if measured else None
    return chosen


def own_mark(groups: Sequence[Group]) -> str | None:
    """The decimal mark that most of the values that tell have."""
    votes: Counter[str] = Counter()
    for group in groups:
        if group.number and group.is_written and len(marks := _marks(group)) == 1:
            votes[marks[0]] += group.count
    return votes.most_common(1)[0][0] if votes else None


def _marks(group: Group) -> list[str]:
    return [mark for mark in ".," if numbers.shape(group.example, mark)]


def _mark(form: Form, groups: Sequence[Group], facts: Facts) -> str | None:
    if not facts.spelled:
        return form.decimal
    if mark := form.decimal or own_mark(groups):
        return mark
    separated = [group for group in groups if numbers.has_separator(group.example)]
    unclear = [group for group in separated if group.is_written]
    if not unclear:
        return "." if separated else None
    if mark := facts.decimal():
        return mark
    # Between commas, 1.234 is a fraction. Yet 15.000 and 2.500 are how prices are written in much of the world.
    bare = all(re.fullmatch(r"[-+ .0-9]+", group.example) for group in unclear)
    usual = all(group.commas for group in unclear) and any(group.zeros == 0 for group in unclear)
    if bare and (usual or not facts.from_text):
        return "."
    raise AmbiguousError(
        unclear[0], 'may have a decimal mark or a thousands separator. Set decimal = "." or decimal = ","'
    )


def _number(form: Form, groups: Sequence[Group], facts: Facts) -> Form | None:
    new = form.untyped
    if new and any((s := numbers.shape(g.example, _marks(g)[0])) and s.zeros for g in groups):
        return None
    mark = _mark(form, groups, facts)
    read = [(g, numbers.shape(g.example, (mark or ".") if g.is_written else ".")) for g in groups]
    read = read if facts.spelled else [(g, s) for g, s in read if s and s.plain]
    currency = form.currency or next((s.currency for _, s in read if s and s.currency), None)
    fitting = [(g, s) for g, s in read if s and s.currency in (None, currency) and (form.declared or not s.zeros)]
    loose = any(shape.loose for _, shape in fitting)
    amounts = mark or currency or any(group.example.startswith("-") for group in groups)
    if not fitting or (new and (len(fitting) < len(groups) or (loose and not amounts))):
        return None
    type_ = form.type if form.declared else _number_type(form, fitting, facts)
    if type_ is None and not new:
        # The values that no type takes are bad rows, and must not keep the column from widening for the rest.
        usual = [(g, s) for g, s in fitting if not s.exponent and s.whole + s.scale <= 18]
        type_ = (usual and _number_type(form, usual, facts)) or form.type
    if type_ is None:
        return None
    dressed = form.dressed or not all(shape.plain for _, shape in fitting)
    return replace(
        form, type=type_, untyped=False, decimal=mark, currency=currency, dressed=dressed, loose=form.loose or loose
    )


def _number_type(form: Form, read: Sequence[tuple[Group, numbers.Shape]], facts: Facts) -> str | None:
    """The first type that holds these numbers and the loaded ones. An untyped form's type is a preference."""
    if form.column.is_float and not form.untyped:
        return "DOUBLE"
    had, kinds = decimal_shape(form.type) or (0, 0), {group.kind for group, _ in read}
    # A file's first numbers show their scale by their last zeros. Elsewhere those mean nothing.
    scale = max(had[1], *(s.scale - (0 if form.untyped and facts.from_text else g.zeros) for g, s in read))
    whole, exponent = max(s.whole for _, s in read), any(s.exponent for _, s in read)
    big = any(group.big and shape.whole > 18 for group, shape in read)
    decimals = [f"DECIMAL({width},{scale})" for width in (18, _DIGITS) if whole + scale <= width]
    double = ["DOUBLE"] if all(group.float_holds for group, _ in read) else []
    if facts.from_text:
        measured = exponent or scale > max(numbers.LONG_FRACTION, had[1])
        integers = not scale and not big and (form.untyped or (form.column.is_integer and had[0] <= 19))
        wide_enough = [t for t in decimals if form.column.is_integer or t.startswith("DECIMAL(38") or sum(had) <= 18]
        exact, double = ["BIGINT"] if integers else wide_enough, double if measured else []
    else:
        floats = form.untyped and (form.type == "DOUBLE" or (kinds == {"real"} and had == (0, 0)))
        measured = exponent or floats or ("real" in kinds and scale > numbers.LONG_FRACTION)
        is_decimal = form.type.startswith("DECIMAL")
        integers = not scale and not is_decimal and kinds <= {"integer", "string"} and whole <= _DIGITS
        exact = ["HUGEINT" if big else "BIGINT"] if integers else decimals
        if not form.untyped:
            exact = [widen(form.type, type_) or type_ for type_ in exact]
        if is_decimal and scale == had[1] and all(s.whole <= had[0] or _is_fraction(g) for g, s in read):
            exact.insert(0, form.type)
    exact = [] if exponent else exact
    choices = [*double, *exact] if measured else [*exact, *double]
    return next((type_ for type_ in choices if type_ == form.type or facts.holds(type_)), None)


def _is_fraction(group: Group) -> bool:
    return group.example.lstrip("-").startswith("0")


def own_order(groups: Sequence[Group]) -> str | None:
    votes: Counter[str] = Counter()
    for group in groups:
        if group.day_first != group.month_first:
            votes["dmy" if group.day_first else "mdy"] += group.count
    return votes.most_common(1)[0][0] if votes else None


def _time(form: Form, groups: Sequence[Group], facts: Facts) -> Form | None:
    order = form.order or own_order(groups)
    unclear = [group for group in groups if group.is_time and group.order_matters]
    if unclear and not (order := order or facts.order):
        raise AmbiguousError(
            unclear[0], 'may have the day or the month first. Set date_format = "%d/%m/%Y" or "%m/%d/%Y"'
        )
    fitting = [group for group in groups if (group.month_first if order == "mdy" else group.day_first)]
    epoch = facts.event_time and any(group.number and not group.is_time for group in groups)
    finer = epoch and facts.utc and any(group.number and group.nanoseconds for group in groups)
    nanoseconds = finer or any(group.nanoseconds for group in fitting) or form.type == "TIMESTAMP_NS"
    needed = {ZONED} if epoch and not finer else set()
    for group in fitting:
        zoned = group.zone and not (group.zone == "Z" and facts.utc and facts.spelled and nanoseconds)
        needed |= {ZONED if zoned else "TIMESTAMP" if group.clock else "DATE"}
    if nanoseconds:
        needed.add("TIMESTAMP_NS")
    if form.untyped and not facts.event_time:
        if len(fitting) < len(groups) and unclear and not form.order:
            raise AmbiguousError(
                next(group for group in groups if group not in fitting),
                "has day and month the other way round from other dates of the column. Correct it, or set date_format",
            )
        if {ZONED, "TIMESTAMP_NS"} <= needed:
            return None
    type_ = "DATE" if form.untyped and needed else form.type
    for wanted in () if form.declared else sorted(needed):
        if (wider := widen(type_, wanted)) and (wider == type_ or facts.holds(wider)):
            type_ = wider
    dressed = form.dressed or not all(group.iso for group in fitting)
    untyped = form.untyped and not needed
    return replace(form, type=type_, untyped=untyped, order=order, dressed=dressed, epoch=form.epoch or epoch)


def check_spelling(form: Form, groups: Sequence[Group], *, mark: bool, order: bool) -> None:
    """Raises AmbiguousError if the values that tell all contradict a detected spelling, and others would fit it.

    Setting 2,5 aside as a bad row must not leave 1,250 beside it to load as 1250.
    """
    if mark and form.decimal and form.family == "number":
        written = [(group, _marks(group)) for group in groups if group.number and group.is_written]
        unclear = [group for group, marks in written if len(marks) == 2 and numbers.has_separator(group.example)]
        told = {marks[0] for _, marks in written if len(marks) == 1}
        if unclear and told and form.decimal not in told:
            raise AmbiguousError(unclear[0], _CONTRADICTED.format("decimal mark", f'decimal = "{form.decimal}"'))
    if order and form.order and form.family == "time":
        unclear = [group for group in groups if group.day_first and group.month_first and group.order_matters]
        told = {"dmy" if group.day_first else "mdy" for group in groups if group.day_first != group.month_first}
        if unclear and told and form.order not in told:
            pattern = "%d/%m/%Y" if form.order == "dmy" else "%m/%d/%Y"
            raise AmbiguousError(
                unclear[0], _CONTRADICTED.format("order of day and month", f'date_format = "{pattern}"')
            )


def near_miss(groups: Sequence[Group]) -> Group | None:
    """The first of the few values that keep a column of numbers or times from being one."""
    for odd in ([g for g in groups if not g.number or g.kind == "string"], [g for g in groups if not g.is_time]):
        strange = sum(group.count for group in odd if group.word not in ("null", "infinite"))
        if odd and len(odd) < len(groups) and strange <= max(sum(group.count for group in groups) / 10, 1):
            return odd[0]
    return None
