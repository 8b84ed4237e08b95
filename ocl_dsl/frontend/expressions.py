"""The AST walk over expressions. Constants are computed in Python; the rest emits IR."""

import ast
import functools
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ocl_dsl.frontend import attributes, control_flow, python_builtins
from ocl_dsl.frontend.semantic import hints, logic, operators, shapes
from ocl_dsl.frontend.semantic.context import Mistake, compilation
from ocl_dsl.frontend.semantic.values import (
    List,
    Pointer,
    Tile,
    from_python,
    is_runtime,
    known,
    varies,
)
from ocl_dsl.frontend.source import UNDEFINED, DslFunction, WrapsFunction

_LANGUAGE = str(Path(__file__).parents[1] / "language")
_MISTAKES = (
    *(Mistake, ArithmeticError, AssertionError, AttributeError),
    *(LookupError, NameError, TypeError, ValueError),
)
"""What Python may raise as it computes the user's constants."""
_OPERATORS: dict[type, tuple[str, Callable[..., Any]]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("sub", operator.sub),
    ast.Mult: ("mul", operator.mul),
    ast.Div: ("truediv", operator.truediv),
    ast.FloorDiv: ("floordiv", operator.floordiv),
    ast.Mod: ("rem", operator.mod),
    ast.Pow: ("pow", operator.pow),
    ast.MatMult: ("matmul", operator.matmul),
    ast.BitAnd: ("and", operator.and_),
    ast.BitOr: ("or", operator.or_),
    ast.BitXor: ("xor", operator.xor),
    ast.LShift: ("shl", operator.lshift),
    ast.RShift: ("shr", operator.rshift),
    ast.Lt: ("lt", operator.lt),
    ast.LtE: ("le", operator.le),
    ast.Gt: ("gt", operator.gt),
    ast.GtE: ("ge", operator.ge),
    ast.Eq: ("eq", operator.eq),
    ast.NotEq: ("ne", operator.ne),
    ast.USub: ("neg", operator.neg),
    ast.UAdd: ("pos", operator.pos),
    ast.Not: ("not", operator.not_),
    ast.Invert: ("invert", operator.invert),
}


class ExpressionWalker:
    """Evaluates the expressions of one call of one DSL function."""

    def __init__(self, function: DslFunction, names: dict[str, Any]) -> None:
        self.function = function
        self.names = names
        self.compilation = compilation()
        # Mistakes and source notes belong at the user's call of a `tl` function written in the DSL.
        self._internal = function.fn.__code__.co_filename.startswith(_LANGUAGE)

    def call_helper(self, helper: DslFunction, args: list[Any], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def bind(self, target: ast.expr, value: Any) -> None:
        raise NotImplementedError

    def visit(self, node: ast.expr | ast.stmt, *context: Any) -> Any:
        handler = getattr(self, f"visit_{type(node).__name__}", self._refuse)
        if self._internal:
            return handler(node, *context)
        ir = self.compilation.builder
        outer, ir.location = ir.location, self.function.locate(node)
        location = ir.location
        try:
            return handler(node, *context)
        except _MISTAKES as error:
            cause = None if isinstance(error, Mistake) else error
            raise self.compilation.error(str(error) or repr(error), location) from cause
        finally:
            ir.location = outer

    def _refuse(self, node: ast.AST, *context: Any) -> None:
        raise Mistake(f"Python's `{type(node).__name__}` is not supported in a kernel")

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_Name(self, node: ast.Name) -> Any:
        name, function = node.id, self.function
        if name in self.names:
            return self.names[name]
        if name in function.fn.__code__.co_varnames:
            raise Mistake(
                f"{name} is not defined here; a name that is first bound in a loop, "
                "or on one side of an `if`, ends there"
            )
        value = self.compilation.read_outside((function, name), lambda: function.outer_value(name))
        if value is UNDEFINED:
            known_names = [*self.names, *function.fn.__globals__]
            raise Mistake(f"{name} is not defined{hints.for_name(name, known_names)}")
        return from_python(value)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        return attributes.require(self.visit(node.value), node.attr, ast.unparse(node.value))

    def visit_Tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(self._unpacked(node.elts))

    def visit_List(self, node: ast.List) -> List:
        return List(self._unpacked(node.elts))

    def _unpacked(self, items: list[ast.expr]) -> list[Any]:
        values: list[Any] = []
        for item in items:
            if isinstance(item, ast.Starred):
                values.extend(self.visit(item.value))
            else:
                values.append(self.visit(item))
        return values

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> List:
        generator, *more = node.generators
        items = self.visit(generator.iter)
        if isinstance(items, control_flow.LoopRange):
            items = items.unrolled()
        if more or not isinstance(items, tuple | range):
            raise Mistake("a comprehension must have one `for`, over a tuple or a constant range")
        self.compilation.count_statements(len(items))
        outer, self.names, results = self.names, dict(self.names), []
        for item in items:
            self.bind(generator.target, item)
            conditions = tuple(known(self.condition(test)) for test in generator.ifs)
            if is_runtime(conditions):
                raise Mistake("a comprehension's `if` must be a compile-time constant")
            if all(conditions):
                results.append(self.visit(node.elt))
        self.names = outer
        return List(results)

    visit_GeneratorExp = visit_ListComp

    def visit_JoinedStr(self, node: ast.JoinedStr) -> str:
        return "".join(str(self.visit(part)) for part in node.values)

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        return self.visit(node.value)

    def visit_Slice(self, node: ast.Slice) -> slice:
        parts = (node.lower, node.upper, node.step)
        return slice(*(part and known(self.visit(part)) for part in parts))

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        source, index = self.visit(node.value), known(self.visit(node.slice))
        if isinstance(source, Tile | Pointer):
            return shapes.subscript(source, index)
        if is_runtime(index):
            raise Mistake("a tuple's index must be a compile-time constant; try tl.static_range")
        if (
            isinstance(source, tuple)
            and isinstance(index, int)
            and not -len(source) <= index < len(source)
        ):
            raise Mistake(self._out_of_range(node.value, len(source), index))
        return from_python(source[index])

    def _out_of_range(self, source: ast.expr, length: int, index: int) -> str:
        message = f"index {index} is out of range for {ast.unparse(source)}, of length {length}"
        if isinstance(source, ast.Attribute) and source.attr == "shape" and not length:
            is_pointer = isinstance(self.visit(source.value), Pointer)
            return f"{message}; {hints.ONLY_A_POINTER if is_pointer else 'a scalar has no axes'}"
        return message

    def apply(self, symbol: ast.AST, *operands: Any) -> Any:
        name, on_constants = _OPERATORS[type(symbol)]
        if (
            name in ("eq", "ne")
            and is_runtime(operands)
            and all(isinstance(x, tuple) for x in operands)
        ):
            operands = tuple(tuple(map(known, operand)) for operand in operands)
            if is_runtime(operands):
                raise Mistake("tuples of run-time values cannot be compared; compare their items")
        if not any(isinstance(operand, Tile | Pointer) for operand in operands):
            return on_constants(*operands)
        if len(operands) == 1:
            return operators.unary(name, *operands)
        return operators.binary(name, *operands)

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return self.apply(node.op, self.visit(node.left), self.visit(node.right))

    def condition(self, node: ast.expr) -> Any:
        """Evaluate an expression of which only the truth matters."""
        return self.visit(node, True) if isinstance(node, ast.BoolOp) else self.visit(node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if not isinstance(node.op, ast.Not):
            return self.apply(node.op, self.visit(node.operand))
        operand = self.condition(node.operand)
        return self.apply(node.op, operand) if varies(operand) else not operand

    def visit_Compare(self, node: ast.Compare) -> Any:
        return self._compare_chain(self.visit(node.left), node.ops, node.comparators)

    def _compare_chain(self, left: Any, symbols: list[ast.cmpop], others: list[ast.expr]) -> Any:
        right = self.visit(others[0])
        links = [lambda: self._compare(symbols[0], left, right)]
        if others[1:]:
            links.append(lambda: self._compare_chain(right, symbols[1:], others[1:]))
        return logic.short_circuit("and", links, is_condition=True)

    def _compare(self, symbol: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(symbol, ast.Is | ast.IsNot):
            return (left is right) == isinstance(symbol, ast.Is)
        if isinstance(symbol, ast.Eq | ast.NotEq) and (left is None or right is None):
            return (left is right) == isinstance(symbol, ast.Eq)
        if isinstance(symbol, ast.In | ast.NotIn):
            if is_runtime((left, right)):
                raise Mistake("`in` takes only compile-time constants")
            return (left in right) == isinstance(symbol, ast.In)
        return self.apply(symbol, left, right)

    def visit_BoolOp(self, node: ast.BoolOp, is_condition: bool = False) -> Any:
        evaluate = self.condition if is_condition else self.visit
        operands = [functools.partial(evaluate, operand) for operand in node.values]
        opcode = "or" if isinstance(node.op, ast.Or) else "and"
        return logic.short_circuit(opcode, operands, is_condition=is_condition)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        condition = known(self.condition(node.test))
        if not varies(condition):
            return self.visit(node.body if condition else node.orelse)
        what = "the result"
        return control_flow.branch(
            control_flow.scalar_condition(condition),
            lambda: {what: self.visit(node.body)},
            lambda: {what: self.visit(node.orelse)},
        )[what]

    def visit_Call(self, node: ast.Call) -> Any:
        callee, args = self.visit(node.func), self._unpacked(node.args)
        if any(keyword.arg is None for keyword in node.keywords):
            raise Mistake("`**` arguments are not supported in a kernel")
        kwargs = {str(keyword.arg): self.visit(keyword.value) for keyword in node.keywords}
        if isinstance(callee, attributes.BoundMethod):
            args, callee = [callee.owner, *args], callee.function
        if isinstance(callee, WrapsFunction):
            callee = callee.function
        if isinstance(callee, DslFunction):
            return self.call_helper(callee, args, kwargs)
        if not callable(callee):
            raise Mistake(f"{ast.unparse(node.func)} is {callee!r}, which cannot be called")
        return python_builtins.call(callee, args, kwargs)
