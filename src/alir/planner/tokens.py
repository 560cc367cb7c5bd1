"""SQL as tokens, for what must work before a query parses: time window calls, fingerprints, line numbers."""

import re
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""(?P<skip>\s+|--[^\n]*)
    |(?P<comment>/\*)
    |(?P<string>[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|\$(?P<tag>[^\W\d]\w*|)\$.*?\$(?P=tag)\$)
    |(?P<quoted>"(?:[^"]|"")*")
    |(?P<number>(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)
    |(?P<word>[^\W\d][\w$]*)
    |(?P<symbol>=>|:=|::|->>|->|<=|>=|<>|!=|==|\|\||//|\*\*|<<|>>|~~|&&|.)""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")


@dataclass(frozen=True)
class Token:
    kind: str
    text: str
    start: int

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
            return self.text[1:-1].replace('""', '"').lower()
        return self.word if self.kind == "word" else None


def tokenize(text: str) -> list[Token]:
    tokens, position = [], 0
    while match := _TOKEN.match(text, position):
        position = match.end()
        if match.lastgroup == "comment":
            depth = 1
            while depth and (edge := _COMMENT_EDGE.search(text, position)):
                depth, position = depth + (1 if edge[0] == "/*" else -1), edge.end()
        elif match.lastgroup != "skip":
            tokens.append(Token(match.lastgroup or "", match[0], match.start()))
    return tokens


def line_of(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def closing(tokens: list[Token], opening: int) -> int:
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
