"""From the syntax of a SELECT to a Block."""

import dataclasses
from collections.abc import Mapping

from msgspec.structs import replace

from alir.planner import syntax
from alir.planner.blocks import Block
from alir.planner.builder import Relation
from alir.planner.context import Context
from alir.planner.decline import Decline
from alir.planner.expand_columns import expand_columns
from alir.planner.expand_macros import held_arguments
from alir.planner.functions import has_call, is_call, volatile_part
from alir.planner.plan_aggregates import collect
from alir.planner.resolve_from import fields_of, resolve_from
from alir.planner.scope import Name, Scope
from alir.planner.syntax import Node


def resolve_select(context: Context, node: Node, outer: Scope | None = None) -> Block:
    binder = context.builder.binder
    if volatile_part(binder, {**node, "from_table": None, "cte_map": None}):
        raise Decline("it changes by itself")
    scope = Scope([], outer, lambda query, within: _subquery(context, query, within))
    tables = resolve_from(context, node["from_table"], scope)
    scope = replace(scope, fields=tables.fields)
    node = expand_columns(binder, node, scope)
    outputs: list[tuple[str, Node]] = []
    aliases: dict[str, Node] = {}
    for item in node["select_list"]:
        if item["class"] == "STAR":
            outputs += scope.star(item, aliases)
            continue
        value = scope.resolve(item, aliases)
        outputs.append((item["alias"] or _default_name(context, item), value))
        if item["alias"]:
            aliases[item["alias"].lower()] = value
    where = syntax.conjuncts(node["where_clause"] and scope.resolve(node["where_clause"], aliases))
    block = Block(tables.inputs, [*tables.conditions, *where], outputs)
    groups = [_by_position(block, key) or scope.resolve(key, aliases) for key in node["group_expressions"]]
    sets = node["group_sets"]
    if node["aggregate_handling"] == "FORCE_AGGREGATES":
        groups = _group_by_all(context, block)
        sets = [list(range(len(groups)))]
    having = node["having"] and _having(context, scope, node["having"], groups, aliases)
    qualify = node["qualify"] and scope.resolve(node["qualify"], aliases)
    block = _with_modifiers(
        context, dataclasses.replace(block, groups=groups, having=having, qualify=qualify), node, scope, aliases
    )
    ignored_order = [modifier.get("orders") for modifier in node["modifiers"]]
    if not sets and (having or has_call(binder, [block.after_where, _own_level(ignored_order)], "aggregate")):
        sets = [[]]
    if has_call(binder, [block.groups, block.having, block.qualify, block.order, block.distinct_on], "unnest"):
        raise Decline("unnest is used to group or sort", "Unnest in a CTE first")
    for call in collect([block.where, block.after_where], lambda part: _is_of_groups(context, part)):
        if syntax.references(call) and not syntax.references(call) & block.own:
            raise Decline("a subquery aggregates the outer query's rows", "Compute that aggregate in a CTE")
    return dataclasses.replace(block, sets=sets)


def _is_of_groups(context: Context, node: Node) -> bool:
    return node["type"] == "GROUPING_FUNCTION" or is_call(context.builder.binder, node, "aggregate")


def _own_level(tree: list[object]) -> object:
    return syntax.rewrite(tree, lambda node: syntax.TRUE if node["class"] == "SUBQUERY" else None)


def over(context: Context, relation: Relation, node: Node | None = None) -> Block:
    """All of a relation, under the ORDER BY and LIMIT of `node`."""
    fields = fields_of(relation, "")
    block = Block([relation.stage], [], [(field.name, field.value) for field in fields])
    scope = Scope(fields, None, lambda query, within: _subquery(context, query, within))
    return _with_modifiers(context, block, node, scope, {}) if node else block


def _subquery(context: Context, node: Node, outer: Scope) -> Block:
    if held := held_arguments(node):  # A macro's arguments are bound outside its body.
        arguments, body = held
        is_per_row = not any(has_call(context.builder.binder, arguments, kind) for kind in ("aggregate", "unnest"))
        if is_per_row and not any(syntax.contains(arguments, kind) for kind in ("WINDOW", "SUBQUERY")):
            names = [Name("", item["alias"], outer.resolve(item)) for item in arguments]
            return _subquery(context, body, replace(outer, fields=[*outer.fields, *names]))
    if node["type"] != "SELECT_NODE" or syntax.cte_entries(node):
        return over(context, context.query(node))
    try:
        return resolve_select(context, node, outer)
    except Decline as decline:
        try:  # On its own it may still be recomputed in full, which keeps the query around it incremental.
            return over(context, context.query(node))
        except Decline:
            raise decline from None


def _default_name(context: Context, item: Node) -> str:
    if item["class"] == "COLUMN_REF":
        return str(item["column_names"][-1])
    return context.builder.binder.render(syntax.select([item])).removeprefix("SELECT ")


def _by_position(block: Block, node: Node) -> Node | None:
    position = syntax.literal_text(node, "INTEGER")
    return None if position is None else block.values[int(position) - 1]


def _group_by_all(context: Context, block: Block) -> list[Node]:
    binder = context.builder.binder
    plain = [value for value in block.values if not has_call(binder, value, "aggregate")]
    groups = [value for value in plain if syntax.references(value) and not syntax.contains(value, "WINDOW")]
    if any(syntax.contains(value, "SUBQUERY") for value in plain) or (not groups and plain == block.values):
        raise Decline("GROUP BY ALL is unclear about constants and subqueries", "List the keys")
    return groups


def _having(context: Context, scope: Scope, node: Node, groups: list[Node], aliases: Mapping[str, Node]) -> Node:
    """Outside aggregates and group keys, an alias comes before a column."""

    def replace_part(part: Node) -> Node | None:
        if part["class"] in ("SUBQUERY", "LAMBDA") or is_call(context.builder.binder, part, "aggregate"):
            return scope.resolve(part, aliases)
        if syntax.contains(part, "SUBQUERY"):
            return None
        resolved = scope.resolve(part, aliases)
        if resolved in groups or (part["class"] == "FUNCTION" and len(part["qualified_name"]["path"]) > 1):
            return resolved
        if part["class"] == "COLUMN_REF":
            return aliases.get((syntax.column_name(part) or "").lower(), resolved)
        return None

    return syntax.aliased(syntax.rewrite(node, replace_part))


def _with_modifiers(context: Context, block: Block, node: Node, scope: Scope, aliases: Mapping[str, Node]) -> Block:
    def sort_key(key: Node) -> Node:
        name = (syntax.column_name(key) or "").lower()
        named = [value for label, value in block.outputs if label.lower() == name]
        if any(value != named[0] for value in named):
            raise Decline(f'several columns are named "{name}"', "Give each its own alias")
        return named[0] if named else _by_position(block, key) or scope.resolve(key, aliases)

    orders: list[Node] = []
    for modifier in node["modifiers"]:
        if modifier["type"] == "DISTINCT_MODIFIER":
            on = [sort_key(key) for key in modifier["distinct_on_targets"]]
            block = dataclasses.replace(block, distinct=not on, distinct_on=on)
        elif modifier["type"] == "ORDER_MODIFIER":
            orders = modifier["orders"]
        elif modifier.get("limit_type") == "ROW_COUNT":
            limit, offset = (_count(context, modifier[part]) for part in ("limit", "offset"))
            block = dataclasses.replace(block, limit=limit, offset=offset or 0)
        else:
            raise Decline("a LIMIT in percent depends on every row", "Give a number of rows")
    if block.limit is None and not block.offset and not block.distinct_on:
        return block
    order = []
    for entry in orders:
        key = entry["expression"]
        is_all = key["class"] == "STAR" and key["columns"] and not key["expr"] and not key["exclude_list"]
        order += [{**entry, "expression": value} for value in (block.values if is_all else [sort_key(key)])]
    return dataclasses.replace(block, order=order)


def _count(context: Context, node: Node | None) -> int | None:
    if node is None:
        return None
    if syntax.contains(node, "SUBQUERY") or syntax.contains(node, "COLUMN_REF"):
        raise Decline("LIMIT or OFFSET is not a constant", "Give a number of rows")
    value: int | None = context.builder.binder.constants(f"SELECT CAST({context.builder.sql(node)} AS BIGINT)")[0]
    return value
