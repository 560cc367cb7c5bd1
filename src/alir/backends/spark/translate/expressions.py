"""A bound expression, over the values of its operator's input."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from alir.backends.spark.translate import formats, jsons, nested, numbers, patterns, texts, times
from alir.backends.spark.translate.bound import Node, name_of
from alir.backends.spark.translate.calls import Call, invoke, typed
from alir.backends.spark.translate.casts import cast
from alir.backends.spark.translate.values import Order, Value, compare, literal, match_key, named, operator_of, sharing
from alir.backends.spark.translate.zones import Zone
from alir.backends.spark.types import BIGINT, BOOLEAN, Type, UntranslatableError

FUNCTIONS = (formats, jsons, nested, numbers, patterns, texts, times)
"""Importing these defines their functions."""

_OF_LAMBDAS = {
    **dict.fromkeys(("list_transform", "array_transform", "list_apply", "array_apply", "apply"), "transform"),
    **dict.fromkeys(("list_filter", "array_filter", "filter"), "filter"),
}
_TRIED = {"+": "try_add", "-": "try_subtract", "*": "try_multiply"}
_PASS_NULL_ON = ("__cast", *_TRIED, "/", "//", "%", "round", "abs", "strptime", "decode")
_TESTS = {"OPERATOR_NOT": "(NOT {})", "OPERATOR_IS_NULL": "({} IS NULL)", "OPERATOR_IS_NOT_NULL": "({} IS NOT NULL)"}


class Scope(Struct, frozen=True):
    values: Sequence[Value]
    zone: Zone
    arrival: Sequence[Order] = ()
    """The order that the rows come in, if they have one."""
    trying: bool = False
    """Inside TRY(), and where a NULL would make all of it NULL. Anywhere else in it, a failure fails the statement."""

    def __call__(self, node: Node) -> Value:
        family = node["expression_class"]
        if self.trying and not (family == "BOUND_FUNCTION" and name_of(node) in _PASS_NULL_ON):
            return replace(self, trying=False)(node)
        if family == "BOUND_REF":
            return self.values[node["index"]]
        if family == "BOUND_COLUMN_REF":
            wanted = (node["binding"]["table_index"], node["binding"]["column_index"])
            if found := next((value for value in self.values if value.binding == wanted), None):
                return found
            raise UntranslatableError("this subquery as the argument of a table function")
        if family == "BOUND_CONSTANT":
            return literal(node["value"])
        if family == "BOUND_CONJUNCTION":
            joined = f" {node['type'].removeprefix('CONJUNCTION_')} ".join(map(str, self.all(node["children"])))
            return Value(f"({joined})", BOOLEAN)
        if family == "BOUND_CASE":
            whens = (f"WHEN {self(c['when_expr'])} THEN {self(c['then_expr'])}" for c in node["case_checks"])
            return Value(f"(CASE {' '.join(whens)} ELSE {self(node['else_expr'])} END)", Type.read(node["return_type"]))
        if family == "BOUND_OPERATOR":
            return self._operator(node)
        if family == "BOUND_FUNCTION":
            return self._function(node)
        raise UntranslatableError(f"an expression of the kind {node['type']}")

    def all(self, nodes: Sequence[Node]) -> list[Value]:
        return [self(node) for node in nodes]

    def orders(self, nodes: Sequence[Node]) -> list[Order]:
        return [Order(self(n["expression"]), n["type"] == "DESCENDING", "FIRST" in n["null_order"]) for n in nodes]

    def call(self, node: Node, args: Sequence[Value]) -> Call:
        return Call(name_of(node), args, Type.read(node["return_type"]), self.zone, node.get("function_data") or {})

    def _operator(self, node: Node) -> Value:
        kind = node["type"]
        if kind == "OPERATOR_TRY":
            return replace(self, trying=True)(node["children"][0])
        values = self.all(node["children"])
        if kind in _TESTS:
            return Value(_TESTS[kind].format(values[0]), BOOLEAN)
        if kind == "OPERATOR_COALESCE":
            return Value(f"coalesce({', '.join(map(str, values))})", Type.read(node["return_type"]))
        if kind in ("COMPARE_IN", "COMPARE_NOT_IN"):
            # A long list becomes a Java set, in which -0.0 is not 0.
            key, *keys = (f"{value} + 0" if value.type.kind == "float" else match_key(value) for value in values)
            return Value(f"({key} {'NOT ' * ('NOT' in kind)}IN ({', '.join(keys)}))", BOOLEAN)
        raise UntranslatableError(f"the operator {kind}")

    def _function(self, node: Node) -> Value:
        name, children = name_of(node), node["children"]
        if name in _OF_LAMBDAS:
            return self._of_lambda(_OF_LAMBDAS[name], node)
        if any(child["type"] == "LAMBDA" for child in children):
            raise UntranslatableError(f"the function {name}")
        if name == "decode" and children[0].get("qname") and name_of(children[0]) == "encode":
            return self(children[0]["children"][0])
        within = ""
        while name in jsons.READERS and children[0].get("qname") and name_of(children[0]) in jsons.STEPS:
            document, step = children[0]["children"]  # One path goes on from another, so nothing is written between.
            within = jsons.path_of(self.call(children[0], [Value("", BOOLEAN), self(step)])) + within
            children = [document, *children[1:]]
        call = self.call(node, self.all(children))
        call = replace(call, data={"within": within}) if within else call
        if name == "__cast":
            is_whole = call.type.kind not in ("list", "struct") or call[0].type.kind == "json"
            return cast(call[0], call.type, self.zone, trying=(self.trying and is_whole) or call.data["try_cast"])
        if operator := operator_of(node["type"]):
            return Value(compare(call[0], operator, call[1]), BOOLEAN)
        if name == "create_sort_key" and all(way.constant == "ASC NULLS LAST" for way in call.args[1::2]):
            parts = call.args[::2]  # A row sorts that way too.
            row = Type("TUPLE", fields=tuple((f"e{place}", part.type) for place, part in enumerate(parts)))
            return invoke(replace(call, name="row", args=parts, type=row))
        if name == "__between":
            low, high = ("<" + "=" * call.data[f"{end}_inclusive"] for end in ("lower", "upper"))
            between = sharing(lambda v: f"({compare(call[1], low, v)} AND {compare(v, high, call[2])})", call[0])
            return Value(between, BOOLEAN)
        return self._tried(call) if self.trying else invoke(call)

    def _tried(self, call: Call) -> Value:
        is_exact = all(arg.type.kind in ("int", "decimal") and not arg.type.id.startswith("U") for arg in call.args)
        if call.name in _TRIED and len(call.args) == 2 and is_exact:
            return Value(f"try_cast({_TRIED[call.name]}({call[0]}, {call[1]}) AS {call.type.spark})", call.type)
        if call.name == "decode":
            return Value(f"try_validate_utf8(string({call[0]}))", call.type)
        if call.name in ("//", "%") and call[1].type.kind != "float":
            return invoke(replace(call, args=[call[0], Value(f"nullif({call[1]}, 0)", call[1].type)]))
        return invoke(replace(call, name="try_strptime") if call.name == "strptime" else call)

    def _of_lambda(self, function: str, node: Node) -> Value:
        """In its body, the parameters come in reverse, and then the values that it captures."""
        given, lambda_, *captured = node["children"]
        items = self(given)
        item, place = named(items.type.element, "e"), named(BIGINT, "e")
        parameters = [Value(f"({place} + 1L)", BIGINT), item][-lambda_["parameter_count"] :]
        body = replace(self, values=[*parameters, *self.all(captured)])(node["function_data"]["lambda_expr"])
        return typed(f"{function}({items}, ({item}, {place}) -> {body})", Type.read(node["return_type"]))
