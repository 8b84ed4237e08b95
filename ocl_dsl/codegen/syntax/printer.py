"""Turns the tree into text."""

import re
from collections.abc import Iterable, Iterator

from ocl_dsl.codegen.syntax import expressions as e
from ocl_dsl.codegen.syntax import statements as s

_LEVELS = ("= ?", "||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
_BINDING = {operator: i for i, level in enumerate(_LEVELS) for operator in level.split()}
_PREFIX, _POSTFIX = len(_LEVELS), len(_LEVELS) + 1
_MISREAD = frozenset({"|", "^", "&", "<<", ">>"})
"""Compilers warn of another operator beside one of these, unless it has parentheses."""


def text(node: e.Expression) -> str:
    return _printed(node)[0]


def _operand(node: e.Expression, least: int) -> str:
    printed, binding = _printed(node)
    return printed if binding >= least else f"({printed})"


def _listed(nodes: Iterable[e.Expression]) -> str:
    return ", ".join(map(text, nodes))


def _printed(node: e.Expression) -> tuple[str, int]:
    """The text, and how tightly its outermost operator binds."""
    match node:
        case e.Name() | e.Literal():
            return node.text, _POSTFIX
        case e.Annotated():
            return _printed(node.form)
        case e.Binary(operator, left, right):
            binding = _BINDING[operator]
            least = _PREFIX if operator in _MISREAD else _BINDING["|"] if operator == "||" else 0
            chains = isinstance(left, e.Binary) and left.operator == operator
            first = _operand(left, binding if chains else max(binding, least))
            return f"{first} {operator} {_operand(right, max(binding + 1, least))}", binding
        case e.Call(function, arguments):
            return f"{function}({_listed(arguments)})", _POSTFIX
        case e.Cast(type, operand):
            return f"({type}){_operand(operand, _PREFIX)}", _PREFIX
        case e.Subscript(array, index):
            return f"{_operand(array, _POSTFIX)}[{text(index)}]", _POSTFIX
        case e.Swizzle(vector, selector):
            return f"{_operand(vector, _POSTFIX)}.{selector}", _POSTFIX
        case e.Vector(type, items):
            return f"({type})({_listed(items)})", _PREFIX
        case e.Unary(operator, operand):
            inner = _operand(operand, _PREFIX)
            return operator + (f"({inner})" if inner[0] == operator else inner), _PREFIX
        case e.Select(condition, chosen, otherwise):
            return f"{_operand(condition, 1)} ? {_operand(chosen, 1)} : {text(otherwise)}", 0
    raise TypeError(node)


def lines(body: s.Body, indent: str = "") -> Iterator[str]:
    for statement in body:
        if isinstance(statement, s.Block):
            yield from _block(statement, indent)
        elif isinstance(statement, s.Comment):
            # No text may break out of it, whether by a backslash or by a trigraph.
            yield indent + "// " + re.sub(r"[^ -~]|\\|\?", "_", statement.text)
        elif isinstance(statement, s.Pragma):
            yield f"{indent}#pragma {statement.text}"
        else:
            yield f"{indent}{_simple(statement)};"


def _simple(statement: s.Statement) -> str:
    match statement:
        case s.Declare(type, name, initial, length, alignment):
            declared = f"{type} {name}" + ("" if length is None else f"[{length}]")
            declared += f" __attribute__((aligned({alignment})))" if alignment else ""
            if initial is None:
                return declared
            return f"{declared} = " + (text(initial) if length is None else f"{{{text(initial)}}}")
        case s.Assign(target, value, operator):
            return f"{text(target)} {operator} {text(value)}"
        case s.Evaluate(expression):
            return text(expression)
        case s.Increment(variable):
            return f"{text(variable)}++"
        case s.Jump(keyword):
            return keyword
        case s.Barrier(fences):
            return f"barrier({' | '.join(sorted(fences))})"
    raise TypeError(statement)


def _block(block: s.Block, indent: str, prefix: str = "") -> Iterator[str]:
    *before, header = _header(block)
    if not (header or block.body):
        return
    yield from (indent + line for line in before)
    yield indent + (f"{prefix}{header} {{" if prefix or header else "{")
    yield from lines(block.body, indent + "  ")
    yield indent + "}"
    match block:
        case s.If(otherwise=[s.If() as chained]):
            yield from _block(chained, indent, "else ")
        case s.If(otherwise=list(rest)):
            yield from _block(s.Block(body=rest), indent, "else")


def _header(block: s.Block) -> list[str]:
    match block:
        case s.For(condition, counter, advance, unroll):
            pragma = [] if unroll is None else [f"#pragma unroll {unroll or ''}".rstrip()]
            return [*pragma, f"for ({_simple(counter)}; {text(condition)}; {_simple(advance)})"]
        case s.Loop(condition):
            return [f"while ({text(condition)})"]
        case s.If(condition):
            return [f"if ({text(condition)})"]
        case s.Kernel(name, parameters, attributes, qualifier):
            *rows, last = ("    " + ", ".join(map(_simple, row)) for row in parameters)
            first = " ".join([qualifier, *(f"__attribute__(({text(x)}))" for x in attributes)])
            return [first, f"void {name}(", *(f"{row}," for row in rows), f"{last})"]
    return [""]


def string_literal(value: str) -> e.Literal:
    """Any text as a C string. All but the plainest characters are escaped, trigraphs included."""
    encoded = value.encode(errors="replace").decode("latin-1")
    escaped = re.sub(r"[^\w %(),.:=-]", lambda x: f"\\{ord(x[0]):03o}", encoded, flags=re.ASCII)
    return e.Literal('"' + escaped.replace("\\012", "\\n") + '"', value)


def without_comments(source: str) -> str:
    return re.sub(r"(?m)^ *//.*\n", "", source)
