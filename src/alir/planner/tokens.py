"""SQL as tokens, cut where DuckDB cuts it: for what must work before a query parses, and for line numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import Struct

_SPACE = r" \t-\r\xa0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff"
_LETTER = rf"[^{_SPACE}!-@\[-^`{{-~]"
_OPERATOR = r"(?:(?!--|/\*)[-+*/<>=~!@%^&|])"
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_TOKEN = re.compile(
    rf"""(?P<skip>[{_SPACE}]+|--[^\n\r]*)
    |(?P<comment>/\*)
    |(?P<string>[eE]'(?:[^'\\]|\\.|'')*+'|[bBnNxX]?'(?:[^']|'')*+'
        |\$(?P<tag>{_LETTER}(?:{_LETTER}|[0-9])*|)\$.*?\$(?P=tag)\$)
    |(?P<quoted>"(?:[^"]|"")*+"|`(?:[^`]|``)*+`)
    |(?P<number>(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][+-]?{_DIGITS})?)
    |(?P<word>{_LETTER}(?:{_LETTER}|[0-9$])*)
    |(?P<symbol>:=|::|->>|->|(?={_OPERATOR}*[~!@%^&|]){_OPERATOR}+|{_OPERATOR}+(?<![-+])|.)""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
LINE_END = re.compile(r"\r\n?|\n")


class SqlFile(Struct, frozen=True, eq=False):
    name: str
    text: str


@dataclass(frozen=True, slots=True)
class Token:
    kind: str
    text: str
    start: int
    gap: str | None = field(default=None, compare=False)
    """The spaces and comments before it. None if alir wrote the token."""
    line: int = field(default=1, compare=False)
    file: SqlFile | None = field(default=None, compare=False)

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def word(self) -> str:
        """Lower case if it is a keyword or a bare name; else as written."""
        return self.text.lower() if self.kind == "word" else self.text

    @property
    def name(self) -> str | None:
        """The name that it spells, in lower case."""
        if self.kind == "quoted":
            return self.text[1:-1].replace(self.text[0] * 2, self.text[0]).lower()
        return self.word if self.kind == "word" else None

    @property
    def place(self) -> str:
        return f"{self.file.name if self.file else 'the query'}, line {self.line}"


def tokenize(text: str, file: str = "the query") -> list[Token]:
    tokens, position, done, line, origin = list[Token](), 0, 0, 1, SqlFile(file, text)
    while match := _TOKEN.match(text, position):
        position = match.end()
        depth = int(match.lastgroup == "comment")
        while depth and (edge := _COMMENT_EDGE.search(text, position)):
            depth, position = depth + (1 if edge[0] == "/*" else -1), edge.end()
        if depth or match.lastgroup not in ("skip", "comment"):  # A comment that never ends is left to fail.
            start, position = match.start(), len(text) if depth else position
            line += len(LINE_END.findall(text, tokens[-1].start if tokens else 0, start))
            tokens.append(Token(match.lastgroup or "", text[start:position], start, text[done:start], line, origin))
            done = position
    return tokens


def made(text: str, near: Token) -> list[Token]:
    """SQL that alir adds. An error in it is reported at `near`."""
    return [Token(token.kind, token.text, near.start, None, near.line, near.file) for token in tokenize(text)]


class Written(Struct, frozen=True):
    text: str
    lines: list[Token]
    """For each line of the text, a token from the line of the user's that it came from."""


def write(tokens: Sequence[Token]) -> Written:
    """Without comments or unusual spaces, on which DuckDB can trip. No line mixes two of the user's lines."""
    parts, lines, last = [], list[Token](), None
    for token in tokens:
        if last is None:
            gap, lines = "", [token]
        elif last.file is not token.file:
            gap = "\n"
        elif last.gap is not None and token.gap is not None and last.end + len(token.gap) == token.start:
            *above, indent = LINE_END.split(token.gap)
            gap = "\n" * bool(above) + (" " if indent.strip(" ") else indent)
        elif last.line != token.line:
            gap = "\n"
        else:
            gap = "" if last.text in ("(", ".") or token.text in (")", ",", ".") else " "
        parts += [gap, token.text]
        lines += [token] * len(LINE_END.findall(gap + token.text))
        last = token
    return Written("".join(parts), lines)


def line_of(text: str, position: int) -> int:
    return len(LINE_END.findall(text, 0, position)) + 1


def closing(tokens: Sequence[Token], opening: int) -> int:
    """The index of the bracket that closes the one at `opening`, or -1."""
    depth = 0
    for index in range(opening, len(tokens)):
        depth += (tokens[index].text in ("(", "[", "{")) - (tokens[index].text in (")", "]", "}"))
        if depth == 0:
            return index
    return -1


def split(tokens: list[Token], separator: str = ",") -> list[list[Token]]:
    """The parts between separators that are outside all brackets."""
    parts: list[list[Token]] = [[]]
    index = 0
    while index < len(tokens):
        last = max(closing(tokens, index), index)
        if tokens[index].word == separator:
            parts.append([])
        else:
            parts[-1] += tokens[index : last + 1]
        index = last + 1
    return [part for part in parts if part]
