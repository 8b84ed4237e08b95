"""The AST walk over statements. Helper calls are inlined."""

import ast
from typing import Any

from ocl_dsl.frontend import control_flow
from ocl_dsl.frontend.control_flow import LoopRange, Names
from ocl_dsl.frontend.expressions import ExpressionWalker
from ocl_dsl.frontend.semantic import hints, reporting, shapes
from ocl_dsl.frontend.semantic.context import Mistake, compilation
from ocl_dsl.frontend.semantic.values import (
    List,
    Pointer,
    Tile,
    from_python,
    is_runtime,
    known,
    tuple_like,
    varies,
)
from ocl_dsl.frontend.source import DslFunction

MAX_CALL_DEPTH = 32
_RESULT = "the returned value"
_CONDITION = "the loop's condition"


def inline(function: DslFunction, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Compile one call of a DSL function into the current block, and return its result."""
    try:
        bound = function.signature.bind(*args, **kwargs)
    except TypeError as error:
        hint = hints.for_keywords(kwargs, function.signature)
        raise Mistake(f"{function.__name__}: {error}{hint}") from None
    bound.apply_defaults()
    names = {name: from_python(value) for name, value in bound.arguments.items()}
    for name in function.constant_parameters:
        names[name] = known(names[name])
    walker = _StatementWalker(function, names)
    walker.run(function.tree.body)
    return walker.names.get(_RESULT)


def call(helper: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Inline a helper, noting the call for errors inside it."""
    calls, location = compilation().calls, compilation().builder.location
    if not isinstance(helper, DslFunction):
        raise Mistake(f"expected a function decorated with @ocl_dsl.kernel, got {helper!r}")
    if len(calls) >= MAX_CALL_DEPTH:
        raise Mistake(f"helper calls may nest {MAX_CALL_DEPTH} deep at the most")
    assert location is not None
    calls.append(location)
    try:
        return inline(helper, list(args), kwargs)
    finally:
        calls.pop()


class _StatementWalker(ExpressionWalker):
    """Each handler also receives the statements after its own, which an early return skips."""

    def run(self, statements: list[ast.stmt]) -> None:
        self.compilation.count_statements(len(statements))
        for position, statement in enumerate(statements):
            if _RESULT not in self.names:
                self.visit(statement, statements[position + 1 :])

    def _run_to_end(self, statements: list[ast.stmt]) -> None:
        self.run(statements)
        self.names.setdefault(_RESULT, None)

    def call_helper(self, helper: DslFunction, args: list[Any], kwargs: dict[str, Any]) -> Any:
        self.compilation.callers.append(self.names)
        try:
            return call(helper, *args, **kwargs)
        finally:
            self.compilation.callers.pop()

    def bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.names[target.id] = value
            if isinstance(value, Tile | Pointer):
                named = value.value if isinstance(value, Tile) else value.offset
                named.name = named.name or target.id
        elif not isinstance(target, ast.Tuple | ast.List):
            raise Mistake("only names can be assigned to; use tl.where or tl.store instead")
        else:
            for inner, item in zip(target.elts, _unpack(target.elts, value), strict=True):
                self.bind(inner.value if isinstance(inner, ast.Starred) else inner, item)

    def _assign(self, target: ast.expr, value: Any) -> None:
        """Plain assignment makes a number a typed run-time scalar, as in Triton."""
        if isinstance(target, ast.Tuple | ast.List) and isinstance(value, tuple):
            value = tuple(map(_typed, value))
        self.bind(target, _typed(value))

    def visit_Assign(self, node: ast.Assign, rest: list[ast.stmt]) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self._assign(target, value)

    def visit_AnnAssign(self, node: ast.AnnAssign, rest: list[ast.stmt]) -> None:
        if node.value is None:
            return
        value = self.visit(node.value)
        if "constexpr" not in ast.unparse(node.annotation):
            self._assign(node.target, value)
        elif is_runtime(known(value)):
            raise Mistake("a tl.constexpr cannot hold a run-time value")
        else:
            self.bind(node.target, known(value))

    def visit_AugAssign(self, node: ast.AugAssign, rest: list[ast.stmt]) -> None:
        old = self.visit(node.target)
        if isinstance(old, List) and self._is_shared(old):
            name = ast.unparse(node.target)
            raise Mistake(
                f"{name} is a list that also has another name, and a kernel cannot change a list; "
                f"write {name} = {ast.unparse(ast.BinOp(node.target, node.op, node.value))}"
            )
        self._assign(node.target, self.apply(node.op, old, self.visit(node.value)))

    def _is_shared(self, listed: List) -> bool:
        scopes = (*self.compilation.callers, self.names)
        return listed.is_global or sum(_count(listed, tuple(x.values())) for x in scopes) > 1

    def visit_Expr(self, node: ast.Expr, rest: list[ast.stmt]) -> None:
        self.visit(node.value)

    def visit_Pass(self, node: ast.Pass, rest: list[ast.stmt]) -> None:
        pass

    def visit_Assert(self, node: ast.Assert, rest: list[ast.stmt]) -> None:
        condition = self.condition(node.test)
        if is_runtime(condition) or not condition:
            detail = self.visit(node.msg) if node.msg else ast.unparse(node.test)
            if not is_runtime(condition):
                raise Mistake(f"assertion failed: {detail}")
            reporting.assert_each(condition, detail)

    def visit_Break(self, node: ast.Break | ast.Continue, rest: list[ast.stmt]) -> None:
        raise Mistake(
            f"`{ast.unparse(node)}` is not supported in a kernel; "
            "use an `if`, or a `while` with a flag"
        )

    visit_Continue = visit_Break

    def visit_Return(self, node: ast.Return, rest: list[ast.stmt]) -> None:
        result = self.names[_RESULT] = self.visit(node.value) if node.value else None
        if result is not None and not self.compilation.calls:
            raise Mistake("a launched kernel cannot return a value; write it with tl.store")

    def visit_If(self, node: ast.If, rest: list[ast.stmt]) -> None:
        condition = known(self.condition(node.test))
        if not varies(condition):
            taken = node.body if condition else node.orelse
            if _returns(node):
                self._run_to_end(taken + rest)
            else:
                self.run(taken)
            return
        before = self.names

        def side(statements: list[ast.stmt]) -> Names:
            self.names = dict(before)
            if not _returns(node):
                self.run(statements)
                return self.names
            self._run_to_end(statements + rest)
            return {_RESULT: self.names[_RESULT]}

        self.names = control_flow.branch(
            control_flow.scalar_condition(condition),
            lambda: side(node.body),
            lambda: side(node.orelse),
        )

    def visit_For(self, node: ast.For, rest: list[ast.stmt]) -> None:
        turns = self.visit(node.iter)
        _check_loop(node)
        if isinstance(turns, LoopRange):
            self._runtime_loop(node, turns)
            return
        if not isinstance(turns, range | tuple):
            raise Mistake(f"cannot loop over {turns!r}; use range, tl.static_range or a tuple")
        for item in turns:
            self.bind(node.target, item)
            self.run(node.body)

    def _runtime_loop(self, node: ast.For, bounds: LoopRange) -> None:
        index_names = _assigned(node.target)
        carried = self._carried(node, index_names)
        before = _without(self.names, {*carried, *index_names})

        def body(index: Tile, entering: Names) -> Names:
            self.names = dict(before)
            self._bind_all(entering)
            self.bind(node.target, index)
            self.run(node.body)
            return self.names

        after = control_flow.loop(bounds, carried, body)
        self.names = dict(before)
        self._bind_all(after)

    def visit_While(self, node: ast.While, rest: list[ast.stmt]) -> None:
        _check_loop(node)
        carried = self._carried(node, set())
        before = _without(self.names, set(carried))

        def with_condition() -> Names:
            condition = self.condition(node.test)
            if not is_runtime(condition) and condition:
                raise Mistake("this loop never ends: its condition is a true constant")
            scalar = control_flow.scalar_condition(shapes.to_runtime(condition))
            return self.names | {_CONDITION: Tile(scalar)}

        def body(entering: Names) -> Names:
            self.names = dict(before)
            self._bind_all(entering)
            self.run(node.body)
            return with_condition()

        self.names = before | carried
        first = with_condition()[_CONDITION]
        after = control_flow.loop_while({_CONDITION: first} | carried, body)
        self.names = dict(before)
        self._bind_all(after)

    def _carried(self, loop: ast.For | ast.While, index_names: set[str]) -> Names:
        rebound = {name for statement in loop.body for name in _assigned(statement)} - index_names
        return {name: _typed(x, deep=True) for name, x in self.names.items() if name in rebound}

    def _bind_all(self, names: Names) -> None:
        for name, value in names.items():
            if name != _CONDITION:
                self.bind(ast.Name(name), value)


def _without(names: Names, unwanted: set[str]) -> Names:
    return {name: value for name, value in names.items() if name not in unwanted}


def _count(wanted: List, value: Any) -> int:
    inside = sum(_count(wanted, item) for item in value) if isinstance(value, tuple) else 0
    return inside + (value is wanted)


def _check_loop(loop: ast.For | ast.While) -> None:
    if loop.orelse:
        raise Mistake("a loop in a kernel cannot have an `else`")
    if _returns(loop):
        raise Mistake("`return` is not allowed inside a loop")


def _unpack(targets: list[ast.expr], value: Any) -> tuple[Any, ...]:
    star = next((i for i, x in enumerate(targets) if isinstance(x, ast.Starred)), None)
    if isinstance(value, tuple) and star is not None and len(value) >= len(targets) - 1:
        end = len(value) - (len(targets) - star - 1)
        return (*value[:star], List(value[star:end]), *value[end:])
    if not isinstance(value, tuple) or len(value) != len(targets):
        raise Mistake(f"cannot unpack {value!r} into {len(targets)} names")
    return value


def _typed(value: Any, *, deep: bool = False) -> Any:
    if deep and isinstance(value, tuple):
        return tuple_like(value, (_typed(item, deep=True) for item in value))
    return shapes.to_runtime(value) if isinstance(value, int | float) else value


def _returns(node: ast.AST) -> bool:
    return any(isinstance(inner, ast.Return) for inner in ast.walk(node))


def _assigned(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    children = () if isinstance(node, ast.comprehension) else ast.iter_child_nodes(node)
    return {name for child in children for name in _assigned(child)}
