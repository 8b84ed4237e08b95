"""The IR as text."""

from collections import Counter
from collections.abc import Iterable, Iterator

from ocl_dsl.ir.nodes import Block, Function, Op, Root, Value


def format_function(function: Function) -> str:
    return "\n".join(_Printer().function(function))


def format_type(value: Value) -> str:
    return f"{value.dtype}{list(value.shape)}" if value.shape else str(value.dtype)


def _attribute(value: object) -> str:
    if isinstance(value, Root):
        return value.name
    return repr(value) if isinstance(value, str) and not value.isidentifier() else str(value)


class _Printer:
    def __init__(self) -> None:
        self._names: dict[Value, str] = {}
        self._taken: Counter[str] = Counter()

    def function(self, function: Function) -> Iterator[str]:
        params = [
            f"{param.name}: *{param.dtype}" if isinstance(param, Root) else self._define([param])
            for param in function.params
        ]
        yield f"kernel {function.name}({', '.join(params)}):"
        yield from self._block(function.body, "  ")

    def _define(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self._name(value)}: {format_type(value)}" for value in values)

    def _use(self, values: Iterable[Value]) -> str:
        return ", ".join(self._name(value) for value in values)

    def _name(self, value: Value) -> str:
        if value not in self._names:
            count = self._taken[value.name]
            self._taken[value.name] += 1
            suffix = f".{count}" if count else ""
            self._names[value] = f"%{value.name}{suffix}" if value.name else f"%{count}"
        return self._names[value]

    def _block(self, block: Block, indent: str) -> Iterator[str]:
        for op in block.ops:
            yield indent + self._op(op)
            for inner in op.blocks:
                yield f"{indent}  block({self._define(inner.params)}):"
                yield from self._block(inner, indent + "    ")
        if block.yields:
            yield f"{indent}yield {self._use(block.yields)}"

    def _op(self, op: Op) -> str:
        attrs = [f"{key}={_attribute(x)}" for key, x in op.attrs.items()]
        text = " ".join(filter(None, [op.opcode, self._use(op.operands), *attrs]))
        return f"{self._define(op.results)} = {text}" if op.results else text
