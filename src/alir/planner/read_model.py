"""What can be known of a model from its text alone: that it is one SELECT, what it stands for, and what it reads."""

import graphlib
import hashlib
import json
from itertools import pairwise

from msgspec import Struct

from alir.core.errors import EngineError, ProjectError
from alir.engine.binder import Binder
from alir.planner import syntax
from alir.planner.catalog import Catalog
from alir.planner.expand_macros import CHECK, Macros
from alir.planner.functions import CONSTANT_TABLES
from alir.planner.locate import at_token, locate_in
from alir.planner.name_tables import name_tables, view_name
from alir.planner.outline import QUERY_OPENERS, Edit, apply
from alir.planner.syntax import Node
from alir.planner.tokens import Token, Written, line_of, made, tokenize, write
from alir.planner.windows.calls import Window, WindowError
from alir.planner.windows.rewrite import Expansion
from alir.project.definition import Model

UNKNOWN = "*"
"""Among a query's tables: it calls something that may read any."""

_DEEPEST = 300  # Trees are walked by recursion.
_WRITERS = ("insert", "update", "delete", "merge", "copy")


class ModelText(Struct, frozen=True):
    """Names of tables and views are alir's own, in lower case."""

    model: Model
    written: Written
    """With macros written out, and the views that it reads as CTEs."""
    sql: str
    """With time windows written out too. Its lines are those of `written`."""
    windows: dict[str, Window]
    tree: Node | None
    """None for a PIVOT that finds its own columns, which the engine cannot show, and for very deep nesting."""
    tables: frozenset[str]
    """The stored tables that it reads, also through views."""
    views: frozenset[str]
    named: frozenset[str]
    """The tables and views that it names itself."""
    digest: str
    """Comments, layout and the case of keywords do not change it."""
    strict: Written | None = None
    """If its macros have typed parameters: the query in a form that binds only if their arguments fit."""

    @property
    def text(self) -> str:
        return self.written.text

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(sorted(self.tables | self.views))


class _Own(Struct, frozen=True):
    """One file's query, with its macros written out and its tables under alir's names."""

    tokens: list[Token]
    named: dict[str, Token]


class ModelReader:
    """Making one checks every macro. That, and `read`, raise ProjectError."""

    def __init__(self, catalog: Catalog, binder: Binder) -> None:
        self._catalog, self._binder = catalog, binder
        self._macros = Macros(catalog, binder)
        self._owns: dict[tuple[str, str, str], _Own] = {}
        self._queries: dict[tuple[str, str, str], ModelText] = {}

    def read(self, model: Model) -> ModelText:
        if _key(model) not in self._queries:
            self._queries[_key(model)] = self._read(model)
        return self._queries[_key(model)]

    def _read(self, model: Model) -> ModelText:
        own, views = self._own(model), self._views(model)
        bodies = {name: self._own(self._catalog.views[name]) for name in views}
        checked = _with_views(own.tokens, {name: body.tokens for name, body in bodies.items()})
        tokens = [token for token in checked if token.kind != CHECK]
        written, expansion = write(tokens), Expansion(self._binder)
        expanded = _parsed(written, expansion, self._binder)
        tree = _tree(self._binder, expanded)
        if tree:
            tables = {path[-1] for path in syntax.free_tables(tree)}
        else:
            tables = {name for part in (own, *bodies.values()) for name in part.named} - {*views}
        for call in syntax.walk(tree):
            if syntax.function_name(call) == "query_table":
                tables |= {name.lower() for part in syntax.walk(call) if (name := syntax.literal_text(part, "STRING"))}
        if any(map(self._may_read_any, syntax.walk(tree))):
            tables.add(UNKNOWN)
        # The tree holds every name as it is spelled, and the tokens hold whatever the tree may leave out.
        words = [token.word if tree else token.text for token in tokens]
        digest = hashlib.sha256(json.dumps([words, tree], sort_keys=True).encode()).hexdigest()
        strict = write(checked) if len(checked) > len(tokens) else None
        reads = frozenset(tables), frozenset(views), frozenset(own.named)
        return ModelText(model, written, expanded, expansion.windows, tree, *reads, digest, strict)

    def _may_read_any(self, node: Node) -> bool:
        """A table function can, and so can a macro in the warehouse, which the binder lists as volatile."""
        if node.get("type") == "TABLE_FUNCTION":
            return syntax.function_name(node["function"]) not in CONSTANT_TABLES
        name = syntax.function_name(node)
        return name is not None and self._binder.functions().get(name, ("",))[0] == "volatile"

    def _own(self, model: Model) -> _Own:
        if _key(model) in self._owns:
            return self._owns[_key(model)]
        tokens = tokenize(model.text, model.file)
        while tokens and tokens[-1].text == ";":
            tokens.pop()
        if not tokens:
            raise ProjectError(f"{model.file}: the file has no query. Write one SELECT in it, or remove it.")
        own = _Own(*name_tables(self._naming_views(self._macros.expand(tokens)), self._catalog, self._binder))
        expanded = _parsed(write(own.tokens), Expansion(self._binder), self._binder)
        statements = self._binder.statements(expanded)
        if stray := _not_a_select(tokens, statements):
            raise ProjectError(
                f"{stray.place}: a model must be a single SELECT, but this has "
                f"{'several statements' if stray.text == ';' else stray.text.upper()}. "
                "Keep only the query; alir creates and updates the table."
            )
        if model.settings.view and statements == ["MULTI"]:
            pivot = next((token for token in own.tokens if token.word.startswith("pivot")), tokens[0])
            problem = "a view needs fixed columns. List the values of PIVOT with IN (...), or remove view = true."
            raise ProjectError(at_token(pivot, problem))
        self._owns[_key(model)] = own
        return own

    def _naming_views(self, tokens: list[Token]) -> list[Token]:
        """A view is planned as part of its reader, so `query_table('view')` becomes its name."""
        edits = []
        for at, (call, opening, text, end) in enumerate(zip(*(tokens[skip:] for skip in range(4)), strict=False)):
            is_call = (call.word, opening.text, text.text[0], end.text) == ("query_table", "(", "'", ")")
            if is_call and text.text[1:-1].rpartition(".")[2].lower() in self._catalog.views:
                edits.append(Edit(at, at + 3, made(text.text[1:-1], text)))
        return apply(tokens, edits)

    def _views(self, model: Model) -> list[str]:
        """The views that it reads, and theirs, each after those that it reads."""
        views, named = self._catalog.views, self._own(model).named
        if not any(name in views for name in named):
            return []
        # A cycle may also pass through stored models.
        upstream = self._reach(named, self._catalog.models)
        try:
            graphlib.TopologicalSorter(upstream).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            steps = "".join(f"\n    {upstream[a][b].place} reads {b}" for a, b in pairwise(cycle))
            raise ProjectError(
                f"{upstream[cycle[0]][cycle[1]].place}: the models form a cycle: {' reads '.join(cycle)}. "
                f"Make one of them read something else.{steps}"
            ) from None
        used = self._reach(named, views)
        inner = {name: sorted(used[name].keys() & used.keys()) for name in sorted(used)}
        return list(graphlib.TopologicalSorter(inner).static_order())

    def _reach(self, named: dict[str, Token], models: dict[str, Model]) -> dict[str, dict[str, Token]]:
        found: dict[str, dict[str, Token]] = {}
        waiting = list(named)
        while waiting:
            name = waiting.pop()
            if name in models and name not in found:
                found[name] = self._own(models[name]).named
                waiting += found[name]
        return found


def _key(model: Model) -> tuple[str, str, str]:
    """A test may have a model's name."""
    return model.name, model.file, model.text


def _with_views(tokens: list[Token], views: dict[str, list[Token]]) -> list[Token]:
    """Each view is written once, however often it is read."""
    if not views:
        return tokens
    first, ctes = tokens[0], list[Token]()
    for name, body in views.items():
        ctes += [*made(f"{',' if ctes else 'WITH'} {view_name(name)} AS (", body[0]), *body, *made(")", body[-1])]
    if first.text == "(" or [token.word for token in tokens[:2]] == ["with", "recursive"]:
        return [*ctes, *made("SELECT * FROM (", first), *tokens, *made(")", tokens[-1])]
    return [*ctes, *made(",", first), *tokens[1:]] if first.word == "with" else [*ctes, *tokens]


def _parsed(written: Written, expansion: Expansion, binder: Binder) -> str:
    """The SQL with its time windows written out, if it parses."""
    try:
        expanded = expansion.expand(written.text)
        binder.statements(expanded)
    except WindowError as error:
        raise ProjectError(f"{written.lines[line_of(written.text, error.position) - 1].place}: {error}") from None
    except EngineError as error:
        template = "\n  A model is plain SQL with no template: name a source or model directly." * (
            "{{" in written.text
        )
        raise ProjectError(locate_in(written, str(error)) + template) from None
    return expanded


def _tree(binder: Binder, text: str) -> Node | None:
    try:
        tree = binder.parse(text)
    except (EngineError, RecursionError):
        return None
    return tree if syntax.depth(tree) <= _DEEPEST else None


def _not_a_select(tokens: list[Token], statements: list[str]) -> Token | None:
    if separator := next((token for token in tokens if token.text == ";"), None):
        return separator
    if tokens[0].word not in (*QUERY_OPENERS, "("):
        return tokens[0]
    is_query = statements in (["SELECT"], ["MULTI"])
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        starts_statement = after.word in ("into", "from") or (token.word == "update" and after.name is not None)
        if (
            token.word in _WRITERS
            and before.text in ("(", ")")
            and starts_statement
            and (before.text == "(" or not is_query)
        ):
            return token
    return None if is_query else tokens[0]
