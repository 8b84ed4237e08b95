"""Reads IR as the printer writes it, so that a test can state a pass's input and output."""

import ast
import re
import textwrap

from ocl_dsl.ir.nodes import Block, Function, Op, Root, Value
from ocl_dsl.ir.printer import format_function
from ocl_dsl.ir.types import DTYPES
from ocl_dsl.ir.verifier import verify

_DEFINITION = re.compile(r"%?(\w+): (\*?)(\w+)(?:\[(.*?)\])?")
_ATTRIBUTE = re.compile(r"(\w+)=('.*?'|\(.*?\)|\S+)")


class ParsedIR:
    """A verified function, and its values by name. `aliased` roots share one buffer."""

    def __init__(self, text, aliased=()):
        header, *self._lines = filter(str.strip, textwrap.dedent(text).splitlines())
        self._named, self._aliased = {}, aliased
        name, params = re.fullmatch(r"kernel (\w+)\((.*)\):", header).groups()
        self.function = Function(name, self._define(params), self._block("", "  "))
        assert not self._lines, f"wrongly indented: {self._lines[0]}"
        verify(self.function)

    def __getitem__(self, name):
        return self._named[name]

    def ops(self, opcode):
        return [op for op in self.function.body.walk() if op.opcode == opcode]

    def _define(self, text):
        defined = []
        for name, is_root, dtype, extents in _DEFINITION.findall(text):
            if is_root:
                buffer = 0 if name in self._aliased else len(self._named) + 1
                self._named[name] = Root(name, DTYPES[dtype], buffer)
            else:
                shape = tuple(map(int, re.findall(r"\d+", extents)))
                self._named[name] = Value(DTYPES[dtype], shape, name=name)
            defined.append(self._named[name])
        return defined

    def _use(self, text):
        return [self[name] for name in re.findall(r"%(\w+)", text)]

    def _take(self, pattern):
        if self._lines and re.match(pattern, self._lines[0]):
            return self._lines.pop(0).strip()
        return None

    def _block(self, params, indent):
        block = Block(self._define(params))
        while line := self._take(indent + r"\S"):
            if line.startswith("yield "):
                block.yields = self._use(line)
            else:
                block.ops.append(self._op(line, indent))
        return block

    def _op(self, line, indent):
        results, _, call = line.rpartition(" = ")
        attrs = {key: self._attribute(key, text) for key, text in _ATTRIBUTE.findall(call)}
        op = Op(call.split()[0], self._use(_ATTRIBUTE.sub("", call)), [], attrs)
        while header := self._take(indent + r"  block\("):
            op.blocks.append(self._block(header, indent + "    "))
        op.results = self._define(results)
        for result in op.results:
            result.op = op
        return op

    def _attribute(self, key, text):
        if key == "root":
            return self[text]
        return text if text.isidentifier() and text.islower() else ast.literal_eval(text)


def names(values):
    return {value.name for value in values}


def assert_rewrites(rewrite, diff, aliased=()):
    """The pass removes the lines marked `-` and adds those marked `+`. Names do not matter."""
    lines = textwrap.dedent(diff).splitlines()
    before, after = ("\n".join(x[2:] for x in lines if x[:1] != mark) for mark in "+-")
    assert before != after
    _assert_becomes(rewrite, before, after, aliased)


def assert_unchanged(rewrite, text, aliased=()):
    _assert_becomes(rewrite, text, text, aliased)


def _assert_becomes(rewrite, before, after, aliased):
    function = ParsedIR(before, aliased).function
    rewrite(function)
    verify(function)
    assert _numbered(function) == _numbered(ParsedIR(after).function), format_function(function)


def _numbered(function):
    numbers = {}
    return re.sub(
        r"%[\w.]+",
        lambda name: f"%{numbers.setdefault(name[0], len(numbers))}",
        format_function(function),
    )
