"""LIKE and regular expressions. DuckDB's are RE2's, and Spark's are Java's."""

import re

from alir import sql
from alir.engines.spark.translate.bound import evaluated
from alir.engines.spark.translate.calls import Call, define, defines
from alir.engines.spark.translate.texts import recased
from alir.engines.spark.translate.values import Value, text
from alir.engines.spark.types import TEXT

_TOKEN = re.compile(
    r"(?s)\\[pPx]\{\^?\w+\}|\\[pP]\w|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^]\\])*\]|\(\?P?<\w+>|\(\?[a-zA-Z-]*[:)]|."
)
_SPACE = r"\t\n\f\r "
_BOUNDARY = r"(?<=\w)(?!\w)|(?<!\w)(?=\w)"
_ESCAPES = {r"\s": f"[{_SPACE}]", r"\S": f"[^{_SPACE}]", r"\v": r"\x0B", r"\b": f"(?:{_BOUNDARY})"}
_CLASSES = {"alpha": "a-zA-Z", "digit": "0-9", "alnum": "a-zA-Z0-9", "upper": "A-Z", "lower": "a-z", "word": r"\w"}
_CLASSES |= {"space": r"\s", "punct": r"\p{Punct}", "xdigit": "0-9a-fA-F"}
_ALIKE = re.compile(r"\\([^A-Za-z0-9]|[dDwWAzfntrax]|x\{\w+\}|[pP]([LNPSZM]|\{[LNPSZM][a-z]?\}))")


def _token(call: Call, token: str) -> str:
    if token in _ESCAPES:
        return _ESCAPES[token]
    if token.startswith("\\") and not _ALIKE.fullmatch(token):
        raise call.refused(f"{token} in its pattern")
    if token.startswith("[:"):
        if token[2:-2] not in _CLASSES:
            raise call.refused(f"{token} in its pattern")
        return _CLASSES[token[2:-2]]
    return token


def _java(call: Call, options: str) -> tuple[str, int]:
    """The call's pattern, and how many groups it has."""
    if unknown := set(options) - set("cisg"):
        raise call.refused(f"the option {unknown.pop()}")
    parts, groups = [], 0
    for token in _TOKEN.findall(call.constant(1)):
        if token == "(" or token.startswith(("(?P<", "(?<")):
            token, groups = "(", groups + 1
        elif token.startswith("(?") and set(token) & set("mU"):
            raise call.refused(f"{token} in its pattern")
        elif token.startswith("[") and len(token) > 1:
            inner = re.findall(r"(?s)\[:\w+:\]|\\[pPx]\{\w+\}|\\[pP]\w|\\.|.", token[1:-1])
            token = "[" + "".join("\\" + p if p in ("[", "]", "&") else _token(call, p) for p in inner) + "]"
        else:
            token = r"\z" if token == "$" else _token(call, token)
        parts.append(token)
    written = re.sub(r"(?<!\\)(?<![pPx]\b)\{(?!\d+(,\d*)?\}|\w+\})", r"\\{", "".join(parts))
    return f"(?du{''.join(flag for flag in 'is' if flag in options)}:{written})", groups


@defines("regexp_matches regexp_full_match", "text text( text)?")
def _matches(call: Call) -> str:
    pattern = _java(call, call.constant(2, ""))[0]
    return f"{call[0]} RLIKE " + text(pattern if call.name == "regexp_matches" else rf"\A{pattern}\z")


@defines("regexp_extract regexp_extract_all", "text text( int( text)?)?")
def _extract(call: Call) -> str:
    (pattern, groups), group = _java(call, call.constant(3, "")), call.constant(2, 0)
    if not 0 <= group <= groups or (call.name == "regexp_extract_all" and group and groups > 1):
        raise call.refused(f"the group {group}")
    return f"{call.name}({call[0]}, {text(pattern)}, {group})"


@defines("regexp_replace", "text text text( text)?")
def _replace(call: Call) -> str:
    """Spark replaces every match. To stop at the first, the pattern also takes all that comes before it."""
    options = call.constant(3, "")
    (pattern, groups), is_once = _java(call, options), "g" not in options
    parts = ["${before}" if is_once else ""]
    for piece in re.findall(r"(?s)\\.?|.", call.constant(2)):
        if piece[1:].isdigit() and int(piece[1:]) <= groups:
            parts.append(f"${int(piece[1:]) + 1 + is_once}")
        elif piece.startswith("\\") and piece != "\\\\":
            raise call.refused(f"{piece} in its replacement")
        else:
            parts.append("\\" + piece[0] if piece[0] in "\\$0123456789" else piece)
    if not is_once and _can_be_empty(call):
        raise call.refused("the option g and a pattern that matches empty text")
    whole = rf"\A(?<before>(?s:.*?))({pattern})" if is_once else f"({pattern})"
    return f"regexp_replace({call[0]}, {text(whole)}, {text(''.join(parts))})"


@defines("regexp_split_to_array string_split_regex str_split_regex", "text text")
def _split(call: Call) -> str:
    if _can_be_empty(call):
        raise call.refused("a pattern that matches empty text")
    return f"split({call[0]}, {text(_java(call, '')[0])})"


def _can_be_empty(call: Call) -> bool:
    """The engines step past an empty match differently."""
    return bool(evaluated(f"regexp_matches('', {sql.text(call.constant(1))})"))


def _like(value: Value, pattern: Value) -> str:
    """DuckDB has no escape character unless one is named."""
    return rf"{value} LIKE replace({pattern}, '\\', '\\\\')"


def _ilike(call: Call) -> str:
    value, pattern = (Value(recased(arg, "lower"), TEXT) for arg in call.args)
    return _like(value, pattern)


define("~~", "text text", lambda c: _like(c[0], c[1]))
define("!~~", "text text", lambda c: f"NOT ({_like(c[0], c[1])})")
define("~~*", "text text", _ilike)
define("!~~*", "text text", lambda c: f"NOT ({_ilike(c)})")
define("like_escape", "text text text", lambda c: f"{c[0]} LIKE {c[1]} ESCAPE {text(c.constant(2))}")
define("not_like_escape", "text text text", lambda c: f"{c[0]} NOT LIKE {c[1]} ESCAPE {text(c.constant(2))}")
