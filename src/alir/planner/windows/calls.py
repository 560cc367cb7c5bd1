"""Finding time window calls in SQL text, and checking their arguments."""

import math
from collections.abc import Iterator

from msgspec import Struct

from alir.core.errors import EngineError
from alir.engine.binder import Binder
from alir.planner.tokens import Token, closing, split

DAY = 86_400_000_000
MOST_WINDOWS = 10_000

# In the order of their positions, which for hop and cumulate is Flink's.
_PARAMETERS = {
    "tumble": ("data", "timecol", "size", "offset"),
    "hop": ("data", "timecol", "slide", "size", "offset"),
    "cumulate": ("data", "timecol", "step", "size", "offset"),
    "session": ("data", "timecol", "gap", "partition_by"),
}
_EXAMPLES = {
    "tumble": "tumble(clicks, clicked_at, INTERVAL '1 minute')",
    "hop": "hop(clicks, clicked_at, size => INTERVAL '60 seconds', slide => INTERVAL '30 seconds')",
    "cumulate": "cumulate(clicks, clicked_at, size => INTERVAL '1 day', step => INTERVAL '1 hour')",
    "session": "session(clicks, clicked_at, gap => INTERVAL '20 seconds', partition_by => user_id)",
}
_BEFORE_A_TABLE = ("from", "join", ",", "(", "lateral", "pivot", "unpivot")


class WindowError(Exception):
    def __init__(self, position: int, message: str) -> None:
        super().__init__(message)
        self.position = position


class Length(Struct, frozen=True):
    months: int = 0
    days: int = 0
    micros: int = 0

    @property
    def is_calendar(self) -> bool:
        """Whole days or months, which follow the clock on the wall."""
        return bool(self.months or (self.days and not self.micros))

    @property
    def fixed(self) -> int:
        """Microseconds, apart from the months."""
        return self.days * DAY + self.micros

    @property
    def least(self) -> int:
        return self.months * 28 * DAY + self.fixed

    @property
    def most(self) -> int:
        return self.months * 31 * DAY + self.fixed


class Window(Struct, frozen=True):
    kind: str
    table: str
    """SQL, like `time` and `keys`."""
    time: str
    keys: tuple[str, ...]
    size: Length
    """For a session, its gap."""
    slide: Length
    """For cumulate, its step."""
    offset: Length

    @property
    def per_row(self) -> int:
        """The most windows that one row can be in."""
        if self.size.months and self.slide.months:
            return math.ceil(self.size.months / self.slide.months)
        return -(-self.size.most // self.slide.least)


class Call(Struct, frozen=True):
    window: Window
    start: int
    end: int
    """Its place in the text."""
    name: str | None
    """The table's own name, if no alias follows the call."""


_AFTER_A_TABLE = frozenset(
    [
        "where",
        "group",
        "having",
        "order",
        "limit",
        "offset",
        "qualify",
        "window",
        "union",
        "intersect",
        "except",
        "join",
        "inner",
        "left",
        "right",
        "full",
        "cross",
        "natural",
        "semi",
        "anti",
        "asof",
        "positional",
        "on",
        "using",
        "select",
        "pivot",
        "unpivot",
        "tablesample",
        "fetch",
    ]
)


def find_calls(binder: Binder, text: str, tokens: list[Token]) -> Iterator[Call]:
    """The outermost calls. Raises WindowError."""
    index = 1
    while index < len(tokens) - 1:
        last = closing(tokens, index + 1)
        if tokens[index].word not in _PARAMETERS or tokens[index + 1].text != "(" or last < 0:
            index += 1
            continue
        flink = [token.word for token in tokens[max(index - 2, 0) : index]] == ["table", "("]
        after = [token.word for token in tokens[last + 1 : last + 3]]
        is_cte = after[:1] == ["as"] and after[1:] in (["("], ["materialized"], ["not"])
        if is_cte or tokens[index - 1].word not in _BEFORE_A_TABLE:
            index += 1
            continue
        arguments = split(tokens[index + 2 : last])
        window, name = _window(binder, text, tokens[index], arguments)
        first, last = (index - 2, closing(tokens, index - 1)) if flink else (index, last)
        following = tokens[last + 1] if 0 <= last < len(tokens) - 1 else None
        has_alias = following and following.name is not None and following.word not in _AFTER_A_TABLE
        yield Call(window, tokens[first].start, tokens[last].end, None if has_alias else name)
        index = max(last, index) + 1


def _window(binder: Binder, text: str, call: Token, arguments: list[list[Token]]) -> tuple[Window, str | None]:
    kind = call.word

    def fail(problem: str) -> WindowError:
        return WindowError(call.start, f"{kind}: {problem}. Write it like {_EXAMPLES[kind]}.")

    def source(tokens: list[Token]) -> str:
        return text[tokens[0].start : tokens[-1].end]

    given: dict[str, list[Token]] = {}
    is_flink = any(token.word == "descriptor" for argument in arguments for token in argument[:3])
    for place, argument in enumerate(arguments):
        if len(argument) > 2 and argument[1].text in ("=>", ":="):
            name, argument = argument[0].name or "", argument[2:]
        elif place >= len(_PARAMETERS[kind]):
            raise fail("there are too many arguments")
        elif place >= 2 and kind in ("hop", "cumulate") and not is_flink:
            raise fail(f"size and {_PARAMETERS[kind][2]} must be named, because engines disagree on their order")
        else:
            name = _PARAMETERS[kind][place]
        if name not in _PARAMETERS[kind] or name in given:
            raise fail(f'"{name}" is {"given twice" if name in given else "not one of its arguments"}')
        given[name] = argument
    for name in _PARAMETERS[kind][:-1]:
        if name not in given:
            raise fail(f"{ {'data': 'the table', 'timecol': 'the time column'}.get(name, name) } is missing")
    table = given["data"][1:] if given["data"][0].word == "table" else given["data"]
    parts = split(table, "partition")
    if len(parts) == 2 and kind == "session":
        table, given["partition_by"] = parts[0], parts[1][1:]
    elif len(parts) != 1:
        raise fail("it needs a table, and only a session's can have PARTITION BY")
    time = given["timecol"]
    if time[0].word == "descriptor" and len(time) > 3:
        time = time[2:-1]
    keys = given.get("partition_by", [])
    if keys and keys[0].text in ("[", "(") and closing(keys, 0) == len(keys) - 1:
        keys = keys[1:-1]
    lengths = {}
    for name in given.keys() & {"size", "slide", "step", "gap", "offset"}:
        try:
            lengths[name] = _length(binder, source(given[name]), name)
        except ValueError as error:
            raise fail(f"{name} is {source(given[name])}, but {error}") from None
    size = lengths.get("size") or lengths["gap"]
    slide = lengths.get("slide") or lengths.get("step") or size
    offset = lengths.get("offset", Length())
    window = Window(kind, source(table), source(time), tuple(map(source, split(keys))), size, slide, offset)
    if offset.months and not (size if kind == "cumulate" else slide).months:
        raise fail("an offset in months needs windows that start on months")
    if window.per_row > MOST_WINDOWS:
        raise WindowError(
            call.start,
            f"{kind}: each row would be in {window.per_row:,} windows, and the limit is {MOST_WINDOWS:,}. "
            f"Use a longer {_PARAMETERS[kind][2]} or a shorter size.",
        )
    return window, table[-1].text if table[-1].name else None


def _length(binder: Binder, text: str, name: str) -> Length:
    try:
        if binder.describe(f"SELECT {text}")[0].type not in ("INTERVAL", "VARCHAR"):
            raise ValueError("it must be an interval")
        months, days, micros = binder.constants(
            "SELECT 12 * year(i) + month(i), day(i), (hour(i) * 60 + minute(i)) * 60000000 + microsecond(i) "
            f"FROM (SELECT CAST({text} AS INTERVAL) AS i)"
        )
    except EngineError:
        raise ValueError("it must be a constant interval") from None
    if months is None:
        raise ValueError("it must not be NULL")
    length = Length(months, days, micros)
    if abs(length.most) > 1000 * 366 * DAY:
        raise ValueError("it must be under 1,000 years")
    if name != "offset" and length.least <= 0:
        raise ValueError("it must be longer than zero")
    if months and (name == "gap" or (name != "offset" and length.fixed)):
        raise ValueError("a gap cannot be in months" if name == "gap" else "it must not mix months with shorter units")
    return length
