"""JSON: reading a value at a path as text, and writing values."""

import re

from alir.engines.spark.translate.calls import Call, defines
from alir.engines.spark.translate.printing import printed
from alir.engines.spark.translate.values import Value, each, failure, sharing, text
from alir.engines.spark.types import TEXT, UntranslatableError

EXTRACTS = ("json_extract", "json_extract_path", "->")
_STEP = re.compile(r'\.([^."\[*?\']+)|\."([^"\\*?\']+)"|\[(\d+)\]')
_RESPELLED = text(r"\d\.\d+E-?\d+|\\u\w{4}|-0\b|\d{19,}|Infinity")
"""What Spark's writer may have spelled in a way of its own."""


def path_of(call: Call) -> str:
    """The call's path, as Spark writes the part after the $."""
    given = call.constant(1)
    if isinstance(given, int) and given >= 0:
        return f"[{given}]"
    if isinstance(given, str) and not given.startswith(("$", "/")) and not given.isdecimal():
        given = f'$."{given}"'
    if not (isinstance(given, str) and given.startswith("$")) or _STEP.sub("", given) != "$":
        raise call.refused(f"the path {given}")
    return "".join(f"[{place}]" if place else f"['{key or quoted}']" for key, quoted, place in _STEP.findall(given))


def checked(value: Value) -> str:
    """Text that is JSON, or else NULL. What only DuckDB's lenient parser might take is an error."""
    unknown = failure("'the text \"'", f"left({value}, 80)", "'\" cannot be read as JSON on Spark'")
    doubtful = text(r"(?i)nan|inf|,\s*[]}]")
    return (
        f"CASE WHEN try_parse_json({value}) IS NOT NULL THEN {value} WHEN {value} RLIKE {doubtful} THEN {unknown} END"
    )


@defines("json_extract_string json_extract_path_text ->>", "(json|text) (text|int)")
def _extract(call: Call) -> str:
    whole, path = call[0], "$" + call.data.get("within", "") + path_of(call)
    malformed = failure("'Malformed JSON: '", f"left({whole}, 80)")
    respelled = failure(text(f"the JSON at {path} has a number or an escape that Spark spells differently"))

    def guarded(found: Value) -> str:
        is_own = f"exists(regexp_extract_all({found}, {_RESPELLED}, 0), part -> NOT contains({whole}, part))"
        is_null = f"is_variant_null(variant_get(parse_json({whole}), {text(path)}))"
        return (
            f"CASE WHEN {whole} IS NOT NULL AND try_parse_json({whole}) IS NULL THEN {malformed} "
            f"WHEN {is_own} THEN {respelled} WHEN {found} = 'null' AND {is_null} THEN NULL ELSE {found} END"
        )

    return sharing(guarded, Value(f"get_json_object({whole}, {text(path)})", TEXT))


def _string(value: str) -> str:
    return f"IF({value} IS NULL, NULL, regexp_extract(to_json(array({value})), '(?s).(.*).', 1))"


def _members(keys: list[str], values: list[Value], zone: str) -> str:
    pairs = (f"{_string(key)}, ':', {_written(value, zone)}" for key, value in zip(keys, values, strict=True))
    return "concat('{', " + ", ',', ".join(pairs) + ", '}')"


def _written(value: Value, zone: str) -> str:
    def write(given: Value) -> str:
        kind, fields = given.type.kind, given.type.fields
        if kind == "list":
            return f"concat('[', array_join({each(given, lambda item: _written(item, zone))}, ','), ']')"
        if given.type.id == "STRUCT":
            members = _members([text(name) for name, _ in fields], list(map(given.field, range(len(fields)))), zone)
            return f"IF({given} IS NULL, NULL, {members})"
        if kind in ("int", "bool", "null", "json"):
            return f"string({given})"
        if kind == "decimal" and 0 < given.type.scale <= 6 and given.type.width <= 15:  # As the float that it is.
            return f"regexp_replace(string({given}), '(?<![.])0+$', '')"
        if kind in ("text", "uuid", "time", "date", "stamp", "zoned", "interval"):
            return sharing(lambda shown: _string(shown.sql), Value(printed(given, zone), TEXT))
        raise UntranslatableError(f"writing a {given.type} as JSON")

    return f"coalesce({sharing(write, value)}, 'null')"


@defines("to_json json_quote", r"\w+")
def _to_json(call: Call) -> str:
    return f"IF({call[0]} IS NULL, NULL, {_written(call[0], call.zone)})"


@defines("json_object", r"text \w+( text \w+)*")
def _object(call: Call) -> str:
    keys = [text(call.constant(place)) for place in range(0, len(call.args), 2)]
    return _members(keys, list(call.args[1::2]), call.zone)
