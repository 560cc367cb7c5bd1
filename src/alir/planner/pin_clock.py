"""Rewriting a query so that `now()` and its kin read the run's clock, and never the engine's.

    ts > now()::DATE - 30    becomes    ts > <TODAY> - 30

A stamp gets a time that never moves, so that the plan does not depend on it. The last stage puts the real one in.
"""

import re
from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from alir.core.change import ZONED
from alir.core.clock import NOW, TODAY, at
from alir.core.errors import EngineError
from alir.engine.binder import Binder
from alir.planner import syntax
from alir.planner.functions import CLOCK_KEYWORDS
from alir.planner.inputs import Input
from alir.planner.read_model import ModelText
from alir.planner.syntax import Node
from alir.planner.tokens import closing, split, tokenize

_LOCAL = f"CAST({NOW} AS TIMESTAMP)"
_READINGS = {
    **dict.fromkeys(("current_date", "today"), TODAY),
    **dict.fromkeys(("current_timestamp", "now", "get_current_timestamp", "transaction_timestamp"), NOW),
    **dict.fromkeys(("localtimestamp", "current_localtimestamp"), _LOCAL),
    **dict.fromkeys(("localtime", "current_localtime"), f"CAST({_LOCAL} AS TIME)"),
    **dict.fromkeys(("current_time", "get_current_time"), f"CAST({NOW} AS TIMETZ)"),
}
_SINCE = {"age": (f"age({TODAY}, ", ")"), "ago": (f"({NOW} - CAST(", " AS INTERVAL))")}
"""What goes around the argument."""
_WORDS = (*_READINGS, *_SINCE)
_DATE_PARTS = frozenset(
    "day week month quarter year decade isoyear isodow dow doy dayofweek dayofmonth dayofyear weekofyear yearweek "  # noqa: SIM905
    "dayname monthname last_day".split()
)
_NEVER = "2221-02-03 04:05:06.789012+00:00"
_LABELS = {f"'_alir_{part}'": f"'_alir_stamp_{part}'" for part in ("date", "time")}


def pinned(query: ModelText, inputs: Mapping[str, Input], binder: Binder) -> ModelText:
    """The query with `tree` and `sql` rewritten, if it reads the clock."""
    if not any(token.name in _WORDS for token in tokenize(query.sql)):
        return query
    taken = _taken(query.tree, inputs)
    if query.tree is None:
        return replace(query, sql=_pin_text(query.sql, taken))
    tree = pin(query.tree, inputs, binder)
    if tree == query.tree:
        return query
    for stamp in map(str.lower, query.model.settings.stamps):
        names = [column.name for column in binder.describe(f"SELECT * FROM ({query.sql}\n)")]
        names += [node["column_names"][-1] for node in syntax.walk(tree) if node.get("class") == "COLUMN_REF"]
        # A second column of the same name gets a number, and is no stamp.
        if not any(re.fullmatch(rf"{re.escape(stamp)}([_:]\d+)+", name.lower()) for name in names):
            tree = _freeze(tree, stamp, binder)
    rendered = binder.render(tree)
    is_faithful = syntax.shape(binder.parse(binder.render(query.tree))) == syntax.shape(query.tree)
    for text in (*[rendered] * is_faithful, _pin_text(query.sql, taken)):
        try:
            binder.describe(f"SELECT * FROM ({text}\n)")
        except EngineError:
            continue
        return replace(query, tree=tree, sql=text)
    return query


def _taken(tree: Node | None, inputs: Mapping[str, Input]) -> set[str]:
    """The names of columns, which come before the keywords that they spell."""
    names = {column.name for found in inputs.values() for column in found.columns}
    for node in syntax.walk(tree):
        names.update(node.get("column_name_alias") or node.get("aliases") or ())
        if "class" in node and node["alias"].lower() != (syntax.column_name(node) or "").lower():
            names.add(node["alias"])
    return {name.lower() for name in names}


def _pin_text(text: str, taken: Collection[str]) -> str:
    """For a query that has no tree, or that does not survive being written out from one."""
    tokens, edits = tokenize(text), list[tuple[int, int, str]]()
    for index, token in enumerate(tokens[1:], 1):
        if token.word not in _WORDS or tokens[index - 1].word in (".", "as"):
            continue
        end = closing(tokens, index + 1) if [after.text for after in tokens[index + 1 : index + 2]] == ["("] else index
        given = tokens[index + 2 : end]
        is_keyword = token.word in CLOCK_KEYWORDS and token.word not in taken
        if token.word in _READINGS and not given and (end > index or is_keyword):
            edits.append((token.start, tokens[end].end, _READINGS[token.word]))
        elif token.word in _SINCE and given and len(split(given)) == 1:
            before, after = _SINCE[token.word]
            edits += [(token.start, tokens[index + 1].end, before), (tokens[end].start, tokens[end].end, after)]
    for start, end, written in sorted(edits, reverse=True):
        text = text[:start] + written + text[end:]
    return text


def pin(tree: Node, inputs: Mapping[str, Input], binder: Binder) -> Node:
    keywords = CLOCK_KEYWORDS - _taken(tree, inputs)

    def visit(part: object) -> object:
        if isinstance(part, list):
            return [visit(item) for item in part]
        if not isinstance(part, dict):
            return part
        node: Node = {key: visit(value) for key, value in part.items()}
        for index, item in enumerate(part.get("select_list", ())):
            if item != node["select_list"][index] and not item["alias"] and not syntax.contains(item, "STAR"):
                name = syntax.column_name(item) or _text(item, binder)
                node["select_list"][index] = syntax.aliased(node["select_list"][index], name)
        text = _reading(node, keywords, binder) if "class" in node else None
        return syntax.aliased(_node(text, binder), node["alias"]) if text else node

    found = visit(tree)
    assert isinstance(found, dict)
    return found


def _text(node: Node, binder: Binder) -> str:
    return binder.render(syntax.select([syntax.aliased(node)])).removeprefix("SELECT ")


def _node(text: str, binder: Binder) -> Node:
    node: Node = binder.parse(f"SELECT {text}")["select_list"][0]
    return node


def _reading(node: Node, keywords: Collection[str], binder: Binder) -> str | None:
    """SQL to put in the node's place. Its children have had their turn."""
    if (word := (syntax.column_name(node) or "").lower()) in keywords:
        return _READINGS[word]
    if node["class"] == "CAST" and node["type_expr"].get("type_name", "").lower() == "date":
        return TODAY if _midnight(node["child"], binder) else None
    if node["class"] != "FUNCTION":
        return None
    name, given = syntax.function_name(node) or "", syntax.arguments(node)
    if node["schema"].lower() not in ("", "main", "pg_catalog"):  # `ts.age()` is `age(ts)`.
        if given or name not in _SINCE:
            return None
        given = [syntax.column(*node["qualified_name"]["path"][:-1])]
    if not given:
        return _READINGS.get(name)
    if name in _SINCE and len(given) == 1:
        return _text(given[0], binder).join(_SINCE[name])
    if name in ("date_trunc", "datetrunc", "date_part", "datepart"):
        name = (syntax.literal_text(given[0], "STRING") or "").lower().removesuffix("s")
    if name in _DATE_PARTS and (midnight := _midnight(given[-1], binder)):
        return _text(syntax.calling(node, node["function_name"], [*given[:-1], _node(midnight, binder)]), binder)
    return None


def _midnight(node: Node, binder: Binder) -> str | None:
    """If the node is the time now: the start of today, in the same type."""
    if syntax.reads_clock(node):
        for reading, type_ in ((NOW, ZONED), (_LOCAL, "TIMESTAMP")):
            if _text(node, binder).lower() == _text(_node(reading, binder), binder).lower():
                return f"CAST({TODAY} AS {type_})"
    return None


def _freeze(tree: Node, stamp: str, binder: Binder) -> Node:
    """Stop the clock in the select items that give the stamp, unless their value could reach anything else."""
    items = [item for node in syntax.walk(tree) for item in node.get("select_list", ())]
    named = [item for item in items if item["alias"].lower() == stamp]
    copies = [item for item in items if _is_column(item, stamp) and item["alias"].lower() in ("", stamp)]
    keys = [key for node in syntax.walk(tree) for key in node.get("group_expressions", ()) if _is_column(key, stamp)]
    if sum(_is_column(node, stamp) for node in syntax.walk(tree)) > len(copies) + len(keys):
        return tree
    chosen = list(_outermost(tree, stamp)) if _passes_unnamed(tree, stamp) else named
    others = {item["alias"].lower() for item in chosen} - {stamp}
    if any(_is_column(node, name) for name in others for node in syntax.walk(tree)):
        return tree
    frozen = {}
    for item in chosen:
        if not any(syntax.contains(item, kind) for kind in ("COLUMN_REF", "SUBQUERY", "STAR", "WINDOW")):
            text = at(_text(item, binder), _NEVER)
            for label, stopped in _LABELS.items():
                text = text.replace(label, stopped)
            frozen[id(item)] = _node(text, binder)
    found: Node = syntax.rewrite(tree, lambda node: frozen.get(id(node)))
    return found


def _is_column(node: Node, name: str) -> bool:
    return node.get("class") == "COLUMN_REF" and node["column_names"][-1].lower() == name


def _outermost(query: Node, stamp: str) -> Iterator[Node]:
    """The stamp's item in the outermost select list, or at the same place in each branch of a union."""
    branches = query["children"] if query.get("setop_type") == "UNION" else [query]
    lists = [branch.get("select_list", ()) for branch in branches]
    places = [place for place, item in enumerate(lists[0]) if item["alias"].lower() == stamp]
    if places and (len(lists) == 1 or all(items and not syntax.contains(items, "STAR") for items in lists)):
        yield from (items[places[0]] for items in lists)


def _passes_unnamed(tree: Node, stamp: str) -> bool:
    """Whether a column can be used other than by its name: by position or a pattern, in a whole row or a subquery."""
    nodes = list(syntax.walk(tree))
    tables = {
        (n["alias"] or n.get("table_name", "")).lower() for n in nodes if n.get("type") in ("BASE_TABLE", "SUBQUERY")
    }
    items = [id(item) for node in nodes for item in node.get("select_list", ())]
    return any(
        node.get("type") in ("SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "PIVOT", "POSITIONAL_REFERENCE")
        or node.get("ref_type") == "NATURAL"
        or stamp in map(str.lower, node.get("using_columns", ()))
        or (node.get("class") == "SUBQUERY" and (syntax.contains(node, "STAR") or stamp in str(node).lower()))
        or any(node.get(key) for key in ("column_name_alias", "aliases", "rename_list", "columns"))
        or (node.get("class") == "STAR" and id(node) not in items)
        or (node.get("class") == "COLUMN_REF" and node["column_names"][-1].lower() in tables)
        for node in nodes
    )


def thawed(text: str) -> str:
    """SQL in which the stamps read the clock again."""
    for label, stopped in _LABELS.items():
        text = text.replace(stopped, label)
    return text
