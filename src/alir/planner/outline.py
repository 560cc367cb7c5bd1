"""Where a query names tables and lists columns, found from its tokens.

The engine's tree cannot serve: time window calls and a PIVOT that finds its own columns have none.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from alir.core import sql
from alir.core.errors import EngineError
from alir.engine.binder import Binder
from alir.planner import syntax
from alir.planner.tokens import Token, closing, made, write

_WINDOWS = ("tumble", "hop", "cumulate", "session")
_PIVOTS = ("pivot", "unpivot", "pivot_wider", "pivot_longer")
_SHOWING = ("table", "describe", "summarize", "show")
_SET_OPERATIONS = ("union", "intersect", "except")
_CLAUSES = ("where", "group", "having", "order", "limit", "offset", "qualify", "window", "fetch")
_JOINS = ("join", "inner", "left", "right", "full", "cross", "natural", "semi", "anti", "asof", "positional")
_NO_ALIAS = frozenset(
    (*_PIVOTS, *_SET_OPERATIONS, *_CLAUSES, *_JOINS, "on", "using", "select", "tablesample", "at", "with")
)
QUERY_OPENERS = ("select", "with", "from", "values", "table", *_PIVOTS)


class Reference(Struct, frozen=True):
    """A table that the query does not define. `first` and `last` count tokens."""

    first: int
    last: int
    path: tuple[str, ...]
    """In lower case."""
    needs_alias: bool
    """Columns may be qualified by the last part of its path."""


class Edit(Struct, frozen=True):
    first: int
    last: int
    tokens: list[Token]


class _Brackets(Struct):
    """The state inside one pair of brackets."""

    clause: str = "start"
    ctes: frozenset[str] = frozenset()
    wants_table: bool = False
    takes_alias: bool = True
    is_recursive: bool = False
    defining: str | None = None
    """In WITH: the CTE whose query comes next. Inside that query, if it is recursive: the same."""
    item: int = 0
    """Where the current entry of the select list starts."""


@dataclass
class Outline:
    tokens: Sequence[Token]
    tables: list[Reference] = field(default_factory=list)
    table_calls: set[int] = field(default_factory=set)
    """The names of table functions."""
    labels: set[int] = field(default_factory=set)
    """The names of CTEs and aliases, which may have brackets after them and still are no calls."""
    items: list[tuple[int, int]] = field(default_factory=list)
    """The first and last token of each entry of a select list."""
    keys: set[int] = field(default_factory=set)
    """Where each entry of GROUP BY and ORDER BY starts."""

    def __post_init__(self) -> None:
        stack, index = [_Brackets()], 0
        while index < len(self.tokens):
            text = self.tokens[index].text
            if text in ("(", "[", "{"):
                stack.append(self._open(stack[-1], index))
            elif text in (")", "]", "}") and len(stack) > 1:
                self._enter(stack.pop(), "", index)
            else:
                index = self._step(stack[-1], index)
            index += 1
        self._enter(stack[-1], "", index)

    def word(self, index: int) -> str:
        return self.tokens[index].word if 0 <= index < len(self.tokens) else ""

    def edited(self, edits: Sequence[Edit], binder: Binder) -> list[Token]:
        """The edits must not overlap. A column that is named after its text keeps the name that it had."""
        names = [
            Edit(last + 1, last, made(f"AS {sql.name(name)}", self.tokens[last]))
            for first, last in self.items
            if self.word(last - 1) != "as" and any(first <= edit.first <= last for edit in edits)
            if (name := _default_name(self.tokens[first : last + 1], binder))
        ]
        return apply(self.tokens, [*edits, *names])

    def _open(self, outer: _Brackets, index: int) -> _Brackets:
        inner = _Brackets(ctes=outer.ctes)
        if index - 1 in self.table_calls and self.word(index - 1) in _WINDOWS:
            inner.clause, inner.wants_table = "window call", self.word(index + 2) not in ("=>", ":=")
        elif self.word(index - 1) == "trim":
            inner.clause = ""
        elif outer.wants_table and self.word(index + 1) not in (*QUERY_OPENERS, *_SHOWING):
            inner.clause, inner.wants_table = "from", True
        elif outer.clause == "with" and outer.is_recursive:
            inner.defining = outer.defining
        outer.wants_table = False
        return inner

    def _enter(self, state: _Brackets, clause: str, index: int) -> None:
        """End the entry or the clause that `state` is in."""
        if state.clause == "select" and state.item < index:
            self.items.append((state.item, index - 1))
        if state.defining and (state.clause == "with" or self.word(index) == "union"):
            state.ctes, state.defining = state.ctes | {state.defining}, None
        state.clause, state.item = clause, index + 1
        state.wants_table, state.takes_alias = clause in ("from", "pivot"), True

    def _step(self, state: _Brackets, index: int) -> int:
        """Returns the last token that it took."""
        before, word, after = self.word(index - 1), self.word(index), self.word(index + 1)
        at_start = state.clause in ("start", "with") and before not in (",", "with", "recursive")
        if before in (".", "as"):
            if before == "as":
                self.labels.add(index)
        elif word == ",":
            self._enter(state, "" if state.clause in ("start", "pivot") else state.clause, index)
        elif word == "select" or (word in _CLAUSES and before != "within") or (word == "with" and at_start):
            self._enter(state, word, index)
        elif word == "from" and (at_start or (state.clause == "select" and before != "distinct")):
            self._enter(state, "from", index)
        elif word in _SET_OPERATIONS or (word in _PIVOTS and at_start):
            self._enter(state, "start" if word in _SET_OPERATIONS else "pivot", index)
        elif word in _SHOWING and (at_start or state.wants_table):
            if at_start:
                self._enter(state, "start", index)
            state.wants_table, state.takes_alias = True, not at_start
        elif word == "join" or (state.clause == "window call" and before == "data" and word in ("=>", ":=")):
            state.wants_table = state.takes_alias = True
        elif state.wants_table and word != "lateral":
            return self._table(state, index)
        elif state.clause == "from" and before == ")":
            self.labels.add(index)
        elif state.clause == "with" and word == "recursive" and before == "with":
            state.is_recursive = True
        elif state.clause == "with" and not at_start:
            state.defining = self.tokens[index].name
            self.labels.add(index)
        elif state.clause == "start" and word not in ("all", "distinct", "by", "name"):
            state.clause = ""
        elif state.clause == "with" and word == "values" and after == "(":
            self._enter(state, "", index)
        if state.clause in ("group", "order") and word in ("by", ","):
            self.keys.add(index + 1)
        return index

    def _table(self, state: _Brackets, first: int) -> int:
        if self.word(first + 1) == ":":  # FROM alias: table
            state.takes_alias = False
            return first + 1
        last = first
        while self.word(last + 1) == "." and last + 2 < len(self.tokens):
            last += 2
        parts = self.tokens[first : last + 1 : 2]
        path = tuple(token.text[1:-1].lower() if token.text[0] == "'" else token.name or "" for token in parts)
        state.wants_table = False
        if self.word(last + 1) == "(":
            self.table_calls.add(last)
            if path == ("values",):
                state.clause = ""
            after = closing(self.tokens, last + 1) + 1
        else:
            after = last + 1
        following = self.tokens[after] if 0 < after < len(self.tokens) else None
        has_alias = bool(following and following.name and following.word not in _NO_ALIAS)
        has_alias = has_alias and self.word(after + 1) != "by"
        if has_alias:
            self.labels.add(after)
        if last not in self.table_calls and all(path) and not (len(path) == 1 and path[0] in state.ctes):
            self.tables.append(Reference(first, last, path, state.takes_alias and not has_alias))
        return last


def apply(tokens: Sequence[Token], edits: Sequence[Edit]) -> list[Token]:
    result, done = list[Token](), 0
    for edit in sorted(edits, key=lambda edit: (edit.first, edit.last)):
        result += [*tokens[done : edit.first], *edit.tokens]
        done = edit.last + 1
    return [*result, *tokens[done:]]


def _default_name(item: Sequence[Token], binder: Binder) -> str | None:
    try:
        node = binder.parse(f"SELECT {write(item).text}")["select_list"][0]
    except EngineError:
        return None
    if node["alias"] or node["class"] in ("STAR", "COLUMN_REF") or any(n.get("columns") for n in syntax.walk(node)):
        return None
    return binder.render(syntax.select([node])).removeprefix("SELECT ")
