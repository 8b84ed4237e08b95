"""Writes a fusion as DSL functions of scalars, for the library's general kernels to call."""

import itertools
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from backend_bridge.aten.arrays import working
from backend_bridge.compile.fusions import Fusion
from backend_bridge.compile.terms import (
    PRODUCT,
    PerChannel,
    Piece,
    Term,
    is_tensor,
    shape_of,
    traced,
)
from backend_bridge.core.tensors import ELEMENT_TYPES
from ops_library.core.iterator import Constant
from ops_library.dispatch import stored_names
from ops_library.scalar import basic

_LONGEST_NAME = 48


class Parameter(NamedTuple):
    name: str
    operand: Any
    dtype: torch.dtype | None
    """The type that a number is to have."""


def _typed(text: str, have: torch.dtype | None, want: torch.dtype) -> str:
    return text if have == want else f"{text}.to(tl.{ELEMENT_TYPES[want].name})"


class Source:
    """`passes`, `totals` and `elements` name the functions in `text`."""

    def __init__(self, fusion: Fusion) -> None:
        self._fusion = fusion
        self._parameters: dict[Any, Parameter] = {}
        self._depths: dict[Term, int] = {}
        self._found: dict[Term, str] = {}
        self._functions: list[str] = []
        for node in fusion.outputs:
            self._visit(fusion.terms[node])
        self.parameters = sorted(self._parameters.values(), key=self._precedence)
        ops = (op.nodes[0].target.__name__.partition(".")[0] for op in fusion.ops)  # type: ignore[union-attr]
        names = (x.strip("_").removeprefix("native_").partition("_legit")[0] for x in ops)
        title = "_".join(["fused", *dict.fromkeys(names)])[:_LONGEST_NAME]
        self.passes: list[tuple[str, str, int]] = []
        folds = sorted((x for x in self._depths if x.fold), key=self._turn)
        for (_, fold), alike in itertools.groupby(folds, self._turn):
            terms = list(alike)
            name = self._write(f"{title}_pass{len(self.passes)}", terms)
            self.passes.append((name, fold, len(terms)))
            self._found |= {x: f"total{len(self._found) + i}" for i, x in enumerate(terms)}
        self.totals, self.elements = (
            self._write(name, [fusion.terms[x] for x in outputs]) if outputs else ""
            for name, outputs in ((f"{title}_totals", fusion.totals), (title, fusion.elements))
        )
        imports = "import ocl_dsl\nimport ocl_dsl.language as tl\n"
        self.text = "\n\n".join([imports, *self._functions])

    def _turn(self, term: Term) -> tuple[int, str]:
        """Reductions of one kind share a pass, unless one needs another's result."""
        return self._depths[term], term.fold or ""

    def _precedence(self, parameter: Parameter) -> tuple[bool, ...]:
        """The first array says how memory is best gone through."""
        operand = parameter.operand
        is_whole = is_tensor(operand) and shape_of(operand) == self._fusion.shape
        return operand is not PRODUCT, not is_whole, parameter.dtype is not None

    def _operands(self, term: Term) -> list[Any]:
        return [self._fusion.terms.get(x, x) if isinstance(x, Node) else x for x in term.operands]

    def _visit(self, term: Term) -> int:
        if term not in self._depths:
            depth = 0
            for place, operand in enumerate(self._operands(term)):
                if isinstance(operand, Term):
                    depth = max(depth, self._visit(operand))
                elif (
                    operand is PRODUCT
                    or isinstance(operand, PerChannel | Piece)
                    or is_tensor(operand)
                ):
                    name = "product" if operand is PRODUCT else f"x{len(self._parameters)}"
                    self._parameters.setdefault(operand, Parameter(name, operand, None))
                elif not isinstance(operand, Constant | None):
                    number = Parameter(f"n{len(self._parameters)}", operand, working(term.common))
                    self._parameters[term, place] = number
            self._depths[term] = depth + bool(term.fold)
        return self._depths[term]

    def _write(self, name: str, results: Sequence[Term]) -> str:
        lines: list[str] = []
        known = {term: (text, term.dtype) for term, text in self._found.items()}

        def operand_text(term: Term, place: int, operand: Any) -> str:
            if isinstance(operand, Constant | None):
                return repr(operand and operand.value)
            if isinstance(operand, Piece):
                return self._parameters[operand].name
            if (term, place) in self._parameters:
                return self._parameters[term, place].name
            dtype: torch.dtype | None
            if isinstance(operand, Term):
                text, dtype = value(operand)
            else:
                node = operand.node if isinstance(operand, PerChannel) else operand
                text = self._parameters[operand].name
                dtype = None if node is PRODUCT else traced(node).dtype
            return _typed(_typed(text, dtype, term.common), term.common, working(term.common))

        def value(term: Term) -> tuple[str, torch.dtype]:
            if term not in known:
                texts = [operand_text(term, *each) for each in enumerate(self._operands(term))]
                if term.function is basic.identity:
                    text = _typed(texts[0], working(term.common), term.dtype)
                else:
                    family = stored_names.family_of(term.function)
                    call = f"{family}.{term.function.__name__}({', '.join(texts)})"
                    text = _typed(call, None, term.dtype)
                if not text.isidentifier():
                    lines.append(f"v{len(lines)} = {text}")
                    text = f"v{len(lines) - 1}"
                known[term] = text, term.dtype
            return known[term]

        lines.append(f"return {', '.join([value(term)[0] for term in results])}")
        parameters = ", ".join([*self._found.values(), *(x.name for x in self.parameters)])
        body = textwrap.indent("\n".join(lines), "    ")
        self._functions.append(f"@ocl_dsl.kernel\ndef {name}({parameters}):\n{body}\n")
        return name
