"""CAST and TRY_CAST."""

from alir.backends.spark.translate.calls import typed
from alir.backends.spark.translate.clock import instant, local, micros
from alir.backends.spark.translate.numbers import rounded
from alir.backends.spark.translate.parsing import parsed
from alir.backends.spark.translate.printing import clock_text, printed
from alir.backends.spark.translate.values import DAY, Value, each, failure, null, sharing, text
from alir.backends.spark.translate.zones import Zone
from alir.backends.spark.types import DOUBLE, Type, UntranslatableError

_NUMBERS = ("int", "decimal", "float")
_MOMENTS = ("date", "stamp", "coarse", "zoned")


def cast(value: Value, type_: Type, zone: Zone, *, trying: bool = False) -> Value:
    old, new = value.type.kind, type_.kind
    if value.type == type_:
        return value
    if old == "null":
        # A value of this type that does not fail is NULL. Spark holds it as an integer, which few types can take.
        checked = f"IF({value} IS NULL, {null(type_)}, raise_error('a NULL has a value'))"
        return Value(checked if "raise_error" in value.sql else null(type_), type_)
    if new == "text":
        return Value(printed(value, zone), type_)
    if trying and new == "int" and type_.id.startswith("U"):
        raise UntranslatableError(f"TRY_CAST to {type_}")
    if old == "text":
        return typed(_from_text(value, type_, zone, trying), type_)
    if old in (*_NUMBERS, "bool") and new in (*_NUMBERS, "bool"):
        number = sharing(lambda shared: _number(shared, type_, trying), value)
        return Value(f"try_cast({number} AS {type_.spark})", type_) if trying else typed(number, type_)
    if old in _MOMENTS and new in ("date", "stamp"):
        return typed(local(value, zone).sql, type_)
    if old in _MOMENTS and new == "zoned":
        return Value(instant(value, zone), type_)
    if old in ("stamp", "zoned") and new == "time":
        return Value(sharing(lambda time: clock_text(f"pmod({micros(time)}, {DAY}L)"), local(value, zone)), type_)
    if old == "json" and trying and str(type_).replace("[]", "") == "VARCHAR":  # How PostgreSQL's arrays arrive.
        return Value(f"from_json({value}, '{type_.spark}')", type_)
    if old == new == "list":
        return typed(each(value, lambda item: cast(item, type_.element, zone, trying=trying).sql), type_)
    if old == new == "struct":
        return typed(sharing(lambda whole: _struct(whole, type_, zone, trying), value), type_)
    raise UntranslatableError(f"a cast from {value.type} to {type_}")


def _from_text(value: Value, type_: Type, zone: Zone, trying: bool) -> str:
    def strictly(given: Value) -> str:
        failed = failure(text("Could not convert string '"), given.sql, text(f"' to {type_}"))
        return f"IF({given} IS NULL, NULL, coalesce({parsed(given, type_, zone)}, {failed}))"

    return parsed(value, type_, zone) if trying else sharing(strictly, value)


def _number(value: Value, type_: Type, trying: bool) -> str:
    """What Spark's own cast can take from here. That one cuts where DuckDB rounds."""
    old, new = value.type.kind, type_.kind
    if new == "int" and old == "decimal":
        return f"round({value}, 0)"
    if old != "float" or new not in ("int", "decimal"):
        return value.sql
    whole = Value(f"rint({value})" if new == "int" else rounded(f"double({value}) * 1e{type_.scale}D"), DOUBLE)
    beyond = "NULL" if trying else failure("'the value '", f"string({value})", text(f" is out of range for {type_}"))

    def exactly(x: Value) -> str:
        """Every digit. Spark's cast keeps only those of the float's shortest text."""
        high = f"rint({x} / {2**63}D)"
        parts = f"CAST(bigint({high}) AS DECIMAL(19,0)) * {2**63}BD + bigint({x} - {high} * {2**63}D)"
        return f"CASE WHEN abs({x}) < {2**126}D THEN {parts} WHEN {x} IS NOT NULL THEN {beyond} END"

    if not type_.spark.startswith("DECIMAL"):
        return sharing(lambda x: f"IF(abs({x}) > {2**63}D, {beyond}, {x})", whole)
    return f"{sharing(exactly, whole)} * 1e-{type_.scale}BD"


def _struct(value: Value, type_: Type, zone: Zone, trying: bool) -> str:
    """Fields go by name, unless one side has none."""
    names = [name.lower() for name, _ in value.type.fields]
    by_place = "TUPLE" in (value.type.id, type_.id)
    parts = []
    for place, (name, field) in enumerate(type_.fields):
        found = place if by_place else names.index(name.lower()) if name.lower() in names else None
        parts.append(null(field) if found is None else cast(value.field(found), field, zone, trying=trying).sql)
    return f"IF({value} IS NULL, NULL, struct({', '.join(parts)}))"
