"""The `CREATE MACRO` statements of a project, and the calls to them in a query."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from alir.core.errors import EngineError, ProjectError
from alir.engine.binder import Binder
from alir.planner import syntax
from alir.planner.locate import at_token, locate_in
from alir.planner.outline import Outline
from alir.planner.tokens import Token, closing, made, split, tokenize, write

_OPTIONS = ("or", "replace", "temp", "temporary")
_NAMING = (":=", "=>")
# Words after which a bracket starts a value, and is no part of a call.
_BEFORE_A_VALUE = frozenset(
    (
        *("select", "distinct", "all", "where", "having", "qualify", "on", "using", "by", "limit", "offset", "from"),
        *("and", "or", "not", "in", "between", "like", "ilike", "glob", "to", "case", "when", "then", "else", "zone"),
    )
)


class Parameter(Struct, frozen=True):
    name: str
    type: list[Token]
    default: list[Token]


class Form(Struct, frozen=True):
    """One list of parameters with its body. A macro may have several."""

    head: list[Token]
    """From the opening bracket to AS, or AS TABLE."""
    parameters: list[Parameter]
    body: list[Token]
    uses: dict[int, str]
    """The tokens of the body that stand for a parameter."""
    lambdas: frozenset[str]
    """The parameters of the lambdas in the body."""


class Macro(Struct, frozen=True):
    token: Token
    """Its name, where it is defined."""
    schemas: tuple[str, ...]
    is_table: bool
    forms: list[Form]


class Call(Struct, frozen=True):
    macro: Macro
    token: Token
    first: int
    last: int
    arguments: list[list[Token]]


def read_macros(files: Mapping[str, str], binder: Binder) -> dict[str, Macro]:
    """By lower-case name. Raises ProjectError."""
    macros: dict[str, Macro] = {}
    for file, text in files.items():
        tokens = tokenize(text, file)
        try:
            if tokens:
                binder.statements(text)
        except EngineError as error:
            template = "\n  A macro is DuckDB's CREATE MACRO, with no template." * ("{%" in text or "{{" in text)
            raise ProjectError(locate_in(write(tokens), str(error)) + template) from None
        for statement in split(tokens, ";"):
            macro = _macro(statement, binder)
            if (other := macros.setdefault(macro.token.name or "", macro)) is not macro:
                problem = f"the macro {macro.token.text} is also defined in {other.token.place}. Rename or remove one."
                raise ProjectError(at_token(macro.token, problem))
    return macros


def _macro(tokens: list[Token], binder: Binder) -> Macro:
    words = [token.word for token in tokens]
    kind = next((word for word in words[1:] if word not in _OPTIONS), "")
    if words[0] != "create" or kind not in ("macro", "function"):
        problem = "a file under macros/ holds only CREATE MACRO statements. Remove this one, or make it a model."
        raise ProjectError(at_token(tokens[0], problem))
    opening = words.index("(")
    is_table = words[closing(tokens, opening) + 2] == "table"
    starts, index = [opening], closing(tokens, opening) + 1
    while index < len(tokens):
        if words[index : index + 2] == [",", "("]:
            end = closing(tokens, index + 1)
            starts += [index + 1] * (not is_table or words[end + 1 : end + 3] == ["as", "table"])
        index = max(closing(tokens, index), index) + 1
    ends = [*(start - 1 for start in starts[1:]), len(tokens)]
    forms = [_form(tokens[start:end], is_table, binder) for start, end in zip(starts, ends, strict=True)]
    schemas = (tokens[opening - 3].name or "",) if words[opening - 2] == "." else ()
    return Macro(tokens[opening - 1], (*schemas, "main"), is_table, forms)


def _form(tokens: list[Token], is_table: bool, binder: Binder) -> Form:
    end = closing(tokens, 0)
    parameters = []
    for name, *rest in split(tokens[1:end]):
        at = next((index for index, token in enumerate(rest) if token.text in _NAMING), len(rest))
        parameters.append(Parameter(name.name or "", rest[:at], rest[at + 1 :]))
    head, body = tokens[: end + 2 + is_table], tokens[end + 2 + is_table :]
    text, indexes = b"" if is_table else b"SELECT ", {}
    for index, token in enumerate(body):
        text += b"\n" if token.kind == "string" and token.gap else b" " if token.gap else b""
        indexes[len(text)] = index
        text += token.text.encode()
    try:
        tree = binder.parse(text.decode(), positions=True)
    except (EngineError, RecursionError) as error:
        raise ProjectError(at_token(body[0], f"this cannot be the body of a macro ({error}).")) from None
    free = _free_names(tree, frozenset(parameter.name for parameter in parameters))
    uses = {indexes[position]: name for position, name in free if position in indexes}
    lambdas = {name for node in syntax.walk(tree) for name in _lambda_parameters(node)}
    return Form(head, parameters, body, uses, frozenset(lambdas))


def _lambda_parameters(node: syntax.Node) -> set[str]:
    """`doc -> 'key'` parses as a lambda too, so only the keyword makes one."""
    if node.get("class") != "LAMBDA" or node["syntax_type"] != "LAMBDA_KEYWORD":
        return set()
    return {part["column_names"][0].lower() for part in syntax.walk(node["lhs"]) if "column_names" in part}


def _free_names(tree: object, names: frozenset[str]) -> Iterator[tuple[int, str]]:
    """The position of each column, or receiver of a call, that is one of `names` and no lambda's own."""
    if isinstance(tree, list):
        for item in tree:
            yield from _free_names(item, names)
    elif isinstance(tree, dict):
        kind = tree.get("class")
        path = tree["qualified_name"]["path"][:-1] if kind == "FUNCTION" else tree.get("column_names", [])
        if path and path[0].lower() in names:
            yield tree["query_location"], path[0].lower()
        yield from _free_names(list(tree.values()), names - _lambda_parameters(tree))


def find_calls(outline: Outline, macros: Mapping[str, Macro], warehouse: str) -> list[Call]:
    """In the order of their starts, outermost first. Raises ProjectError."""
    tokens, calls = outline.tokens, []
    for index, token in enumerate(tokens):
        macro = macros.get(token.name or "")
        if macro is None or outline.word(index + 1) != "(" or index in outline.labels:
            continue
        last, first = closing(tokens, index + 1), index
        if last < 0 or outline.word(index - 1) == "::":
            continue
        if macro.is_table and index not in outline.table_calls:
            raise ProjectError(at_token(token, f"{token.text} is a table macro. Call it in FROM."))
        if index in outline.table_calls and not macro.is_table:
            raise ProjectError(at_token(token, f"{token.text} gives a value, not a table. Call it in a select list."))
        arguments = split(list(tokens[index + 2 : last]))
        if outline.word(index - 1) == ".":
            first = _value_start(tokens, index - 2)
            receiver = list(tokens[first : index - 1])
            if not all(part.text == "." or part.name in (*macro.schemas, warehouse) for part in receiver):
                arguments = [[*made("(", token), *receiver, *made(")", token)], *arguments]  # x.f(y) is f(x, y)
        calls.append(Call(macro, token, first, last, arguments))
    return sorted(calls, key=lambda call: (call.first, -call.last))


def _value_start(tokens: Sequence[Token], index: int) -> int:
    """Where the chain of names, calls and subscripts that ends at `index` starts."""
    while True:
        depth = 0
        while index > 0 and (depth := depth + (tokens[index].text in ")]}") - (tokens[index].text in "([{")):
            index -= 1
        before = tokens[index - 1] if index > 0 else None
        if before is None:
            return index
        is_operand = before.text in (")", "]") or (before.name is not None and before.word not in _BEFORE_A_VALUE)
        if before.text in (".", "::"):
            index -= 2
        elif tokens[index].text in ("(", "[") and is_operand:
            index -= 1
        else:
            return index


def bind_arguments(call: Call) -> tuple[Form, dict[str, list[Token]]]:
    """The form that takes the call, and the SQL for each of its parameters. Raises ProjectError."""
    named = {a[0].name or "": a[2:] for a in call.arguments if len(a) > 2 and a[1].text in _NAMING}
    listed = call.arguments[: len(call.arguments) - len(named)]
    fitting = []
    for form in call.macro.forms if not any(len(a) > 2 and a[1].text in _NAMING for a in listed) else ():
        rest = form.parameters[len(listed) :]
        given = {parameter.name: value for parameter, value in zip(form.parameters, listed, strict=False)}
        given |= {parameter.name: named.get(parameter.name, parameter.default) for parameter in rest}
        if len(listed) <= len(form.parameters) and named.keys() <= {p.name for p in rest} and all(given.values()):
            fitting.append((form, given))
    if len(fitting) == 1:
        return fitting[0]
    name = call.macro.token
    forms = " or ".join(name.text + write(f.head[: closing(f.head, 0) + 1]).text.strip() for f in call.macro.forms)
    if fitting:
        problem = f"only types tell which of {forms} is meant. Give each its own name in {name.place}."
    else:
        problem = f"these arguments do not fit {forms}, from {name.place}."
    raise ProjectError(at_token(call.token, problem))
