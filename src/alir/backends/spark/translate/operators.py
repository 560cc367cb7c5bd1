"""A bound plan, operator by operator, as one Spark query."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from alir.backends.spark.translate.aggregates import aggregate, is_repeatable
from alir.backends.spark.translate.bound import Node, name_of, operators, table_of
from alir.backends.spark.translate.calls import Call, invoke
from alir.backends.spark.translate.casts import cast
from alir.backends.spark.translate.expressions import Scope
from alir.backends.spark.translate.joins import join
from alir.backends.spark.translate.relation import Relation, Scan, Tables, combined
from alir.backends.spark.translate.skipping import Test, test_for
from alir.backends.spark.translate.values import Value, fresh, is_random, literal, match_key, named, null
from alir.backends.spark.translate.windows import window
from alir.backends.spark.translate.zones import Zone
from alir.backends.spark.types import BIGINT, Type, UntranslatableError, quoted

_ONE_ROW = Relation("(SELECT 1)", [])
_LONGEST_COPY = 20_000
"""A subquery that is read twice is written out twice, up to this many characters."""
_NO_COLUMN = 2**63
_NAMES = {"RECURSIVE_CTE": "WITH RECURSIVE", "SAMPLE": "USING SAMPLE", "POSITIONAL_JOIN": "POSITIONAL JOIN"}


def translate(
    plan: Node, tables: Tables, zone: Zone, names: Sequence[str] = (), types: Sequence[Type] = ()
) -> tuple[str, list[Type]]:
    """The Spark query and the types of its columns, which are cast to `types` if those are given."""
    translation = _Translation(plan, tables, zone)
    relation = translation.of(plan)
    values = [cast(value, type_, zone) for value, type_ in zip(relation.values, types, strict=False)] or relation.values
    exact = relation.giving([Value(f"CAST({value} AS {value.type.spark})", value.type) for value in values])
    query = exact.query([quoted(name) for name in names] or [fresh("c") for _ in values])
    return translation.finished(query), [value.type for value in values]


def scan_tests(plan: Node, tables: Tables, zone: Zone) -> list[Test]:
    """What a file must pass to matter to a query of one table."""
    translation = _Translation(plan, tables, zone)
    translation.of(plan)
    return translation.scans[0].tests if translation.scans else [lambda _extents: False]


class _Translation:
    def __init__(self, plan: Node, tables: Tables, zone: Zone) -> None:
        self._tables, self._zone = tables, zone
        self.scans: list[Scan] = []
        self._ctes: dict[int, Callable[[], Relation]] = {}
        self._uses = Counter(node["cte_index"] for node in operators(plan) if node["type"] == "LOGICAL_CTE_REF")

    def finished(self, query: str) -> str:
        for scan in self.scans:
            if scan.mark in query:
                query = query.replace(scan.mark, self._tables.view(scan.table, scan.tests))
        return query

    def of(self, node: Node) -> Relation:
        kind = node["type"].removeprefix("LOGICAL_")
        if kind not in _OPERATORS:
            raise UntranslatableError(_NAMES.get(kind, kind))
        return _OPERATORS[kind](self, node)

    def _input(self, node: Node) -> Relation:
        return self.of(node["children"][0])

    def _scope(self, relation: Relation) -> Scope:
        return Scope(relation.values, self._zone, relation.orders)

    def _steady(self, relation: Relation) -> Relation:
        """One that can be read several times. Spark computes it for each, so it may have to be stored first."""
        if relation.repeatable and len(relation.source) < _LONGEST_COPY:
            return relation
        closed = relation.closed(" ")
        names = [*closed.values, *(order.value for order in closed.orders)]
        query = self.finished(closed.giving(names).query(names))
        kept = self._tables.keep(query, [name.sql for name in names], [name.type for name in names])
        return replace(closed, source=kept, repeatable=True)

    def get(self, node: Node) -> Relation:
        places = [column["index"] for column in node["column_indexes"]]
        if (table := table_of(node)) is None:
            return self._table_function(node, places)
        scan, alias = Scan(table), fresh("t")
        self.scans.append(scan)
        values = [
            Value(f"{alias}.{quoted(name)}", Type.read(node["returned_types"][place]), is_name=True, stored=name)
            if place < _NO_COLUMN
            else Value("raise_error('rowid cannot be carried over to Spark')", BIGINT, is_name=True)
            for place in places
            for name in [node["names"][place] if place < _NO_COLUMN else ""]
        ]
        return Relation(f"{scan.mark} {alias}", values, scans=(scan,)).binding(node["table_index"])

    def _table_function(self, node: Node, places: list[int]) -> Relation:
        name = name_of(node)
        if name not in ("unnest", "range", "generate_series"):
            raise UntranslatableError(f"the table function {name}")
        given = self._input(node).sealed() if node["children"] else _ONE_ROW
        args = given.values[: len(node["input_table_types"])] or [literal(p) for p in node["parameters"]]
        type_ = Type.read(node["returned_types"][0])
        items = args[0] if name == "unnest" else invoke(Call(name, args, type_.listed, self._zone))
        place, item = named(BIGINT), named(type_)
        own = [item, Value(f"({place} + 1L)", BIGINT)]
        values = [own[index if index < _NO_COLUMN else 0] for index in places]
        values += [given.values[index] for index in node.get("projected_input", ())]
        source = f"{given.source} LATERAL VIEW posexplode({items}) {fresh('t')} AS {place}, {item}"
        return Relation(source, values, repeatable=given.repeatable).closed().binding(node["table_index"])

    def constants(self, node: Node) -> Relation:
        given = self._input(node).sealed()
        rows = [self._scope(given).all(row) for row in node["expressions"]]
        names = [named(value.type) for value in rows[0]]
        listed = ", ".join("struct(" + ", ".join(f"{v} AS f{i}" for i, v in enumerate(row)) + ")" for row in rows)
        source = f"{given.source} LATERAL VIEW inline(array({listed})) {fresh('t')} AS {', '.join(map(str, names))}"
        return Relation(source, names, repeatable=given.repeatable and not is_random(listed)).closed()

    def nothing(self, node: Node) -> Relation:
        types = map(Type.read, node["return_types"])
        return Relation(_ONE_ROW.source, [Value(null(type_), type_) for type_ in types], ("false",)).closed()

    def projection(self, node: Node) -> Relation:
        given = self._input(node)
        if any(expression["type"] not in ("BOUND_REF", "VALUE_CONSTANT") for expression in node["expressions"]):
            given = given.plain()
        result = given.giving(self._scope(given).all(node["expressions"])).binding(node["table_index"])
        return result.closed().unrepeatable() if any(is_random(v.sql) for v in result.values) else result

    def filter(self, node: Node) -> Relation:
        given = self._input(node).plain()
        for scan in given.scans:
            scan.tests += [test_for(expression, given.values) for expression in node["expressions"]]
        conditions = tuple(map(str, self._scope(given).all(node["expressions"])))
        result = replace(given, conditions=given.conditions + conditions).picking(node.get("projection_map"))
        return result.unrepeatable() if any(map(is_random, conditions)) else result

    def grouping(self, node: Node) -> Relation:
        """Each grouping set is a query of its own, since Spark gives no row for () when there is no input."""
        given = self._input(node).plain()
        width = len(given.values)
        given = given.giving([*given.values, *self._scope(given).all(node["groups"])]).sealed()
        keys = given.values[width:]
        sets = node["grouping_sets"] or [list(range(len(keys)))]
        given = self._steady(given) if len(sets) > 1 else given
        keys, results = given.values[width:], [aggregate(e, self._scope(given)) for e in node["expressions"]]
        parts = []
        for places in sets:
            values = [
                _key(key) if place in places else Value(null(key.type), key.type) for place, key in enumerate(keys)
            ]
            values += results
            for asked in node["grouping_functions"]:
                bits = "".join(str(int(place not in places)) for place in asked)
                values.append(Value(f"{int(bits, 2)}L", BIGINT))
            by = ", ".join(match_key(keys[place]) for place in places)
            counted = (
                given.unordered().giving([*values, Value("count(1)", BIGINT)]).closed(f" GROUP BY {by}" if by else " ")
            )
            parts.append(counted.giving(counted.values[:-1]))
        result = parts[0] if len(parts) == 1 else combined("UNION ALL", parts)
        return result if all(map(is_repeatable, node["expressions"], results)) else result.unrepeatable()

    def distinct(self, node: Node) -> Relation:
        given = self._input(node).plain()
        keys = self._scope(given).all(node["distinct_targets"])
        if [match_key(key) for key in keys] == [value.sql for value in given.values]:
            return given.unordered().closed(head="DISTINCT ")
        asked = self._scope(given).orders((node.get("order_by") or {}).get("orders", ()))
        orders = ", ".join(map(str, asked or given.orders))
        number = f"row_number() OVER (PARTITION BY {', '.join(map(match_key, keys))} ORDER BY {orders or 'true'})"
        numbered = given.giving([*given.values, Value(number, BIGINT)]).closed(" ")
        return Relation(numbered.source, numbered.values[:-1], (f"{numbered.values[-1]} = 1",), repeatable=False)

    def windows(self, node: Node) -> Relation:
        given = self._input(node).plain()
        added = [window(expression, self._scope(given)) for expression in node["expressions"]]
        return given.giving([*given.values, *added]).closed(" ").unrepeatable()

    def unnest(self, node: Node) -> Relation:
        given = self._input(node).sealed()
        lists = [self._scope(given)(expression["child"]) for expression in node["expressions"]]
        lists = [items if items.type.kind == "list" else Value("array()", items.type.listed) for items in lists]
        names = [named(items.type.element) for items in lists]
        zipped = f"inline(arrays_zip({', '.join(f'coalesce({items}, array())' for items in lists)}))"
        view = f"explode({lists[0]})" if len(lists) == 1 else zipped
        source = f"{given.source} LATERAL VIEW {view} {fresh('t')} AS {', '.join(map(str, names))}"
        return Relation(source, [*given.values, *names], repeatable=given.repeatable).closed()

    def ordered(self, node: Node) -> Relation:
        given = self._input(node).sealed()
        orders = [order for order in self._scope(given).orders(node["orders"]) if order.value.constant is None]
        result = replace(given.picking(node.get("projections")), orders=tuple(orders)).closed(" ")
        return result.closed(_order_by(result))

    def limited(self, node: Node) -> Relation:
        tail = " "
        for word, bound in (("LIMIT", node["limit_val"]), ("OFFSET", node["offset_val"])):
            if bound["type"] not in ("CONSTANT_VALUE", "UNSET"):
                raise UntranslatableError(f"{word} with a percentage or a subquery")
            if bound["type"] != "UNSET" and (word == "OFFSET" or bound["constant_integer"] < 2**31):
                tail += f" {word} {bound['constant_integer']}"
        given = self._input(node).sealed()
        return given.closed(_order_by(given) + tail).unrepeatable()

    def set_operation(self, node: Node) -> Relation:
        parts = [self.of(child) for child in node["children"]]
        operator = node["type"].removeprefix("LOGICAL_") + " ALL" * node["setop_all"]
        if operator != "UNION ALL" and any(value.type.holds("interval") for value in parts[0].values):
            raise UntranslatableError(f"{operator} of intervals")
        return combined(operator, parts)

    def joined(self, node: Node) -> Relation:
        left, right = map(self.of, node["children"])
        return join(node, left, self._steady(right) if node.get("join_type") == "MARK" else right, self._zone)

    def cte(self, node: Node) -> Relation:
        body, rest = node["children"]
        index = node["table_index"]
        if self._uses[index]:
            relation = self.of(body).sealed()
            shared = self._steady(relation) if self._uses[index] > 1 else relation
            self._ctes[index] = shared.closed
        return self.of(rest)

    def cte_ref(self, node: Node) -> Relation:
        return self._ctes[node["cte_index"]]().binding(node["table_index"])


def _order_by(relation: Relation) -> str:
    return f" ORDER BY {', '.join(map(str, relation.orders))}" if relation.orders else ""


def _key(value: Value) -> Value:
    """A group's key. Of intervals that are equal but not identical, any will do."""
    return Value(f"first({value})", value.type) if value.type.holds("interval") else value


_OPERATORS: dict[str, Callable[[_Translation, Node], Relation]] = {
    "GET": _Translation.get,
    "DUMMY_SCAN": lambda _translation, _node: _ONE_ROW.giving([Value("0", BIGINT)]),
    "EXPRESSION_GET": _Translation.constants,
    "EMPTY_RESULT": _Translation.nothing,
    "PROJECTION": _Translation.projection,
    "FILTER": _Translation.filter,
    "AGGREGATE_AND_GROUP_BY": _Translation.grouping,
    "DISTINCT": _Translation.distinct,
    "WINDOW": _Translation.windows,
    "UNNEST": _Translation.unnest,
    "ORDER_BY": _Translation.ordered,
    "LIMIT": _Translation.limited,
    "MATERIALIZED_CTE": _Translation.cte,
    "CTE_REF": _Translation.cte_ref,
    **dict.fromkeys(("UNION", "EXCEPT", "INTERSECT"), _Translation.set_operation),
    **dict.fromkeys(("COMPARISON_JOIN", "ANY_JOIN", "ASOF_JOIN", "CROSS_PRODUCT"), _Translation.joined),
}
