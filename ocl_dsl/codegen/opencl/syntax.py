"""The statement tree of generated code, and its printer."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

_CLASHES_WITH_MACROS = re.compile(r"[_0-9]|M_|CLK?_|cl_|$")


@dataclass(eq=False)
class Compound:
    """`header { body }`. A header that starts with `for`, `while` or `#pragma` is a loop's."""

    header: str
    body: list[Statement] = field(default_factory=list)

    @property
    def is_loop(self) -> bool:
        return self.header.startswith(("for", "while", "#pragma"))


@dataclass(eq=False)
class Phase(Compound):
    """Code that work-items run independently. Barriers go only between phases."""

    reads: set[Hashable] = field(default_factory=set)
    writes: set[Hashable] = field(default_factory=set)


Statement = str | Compound


def render(statements: list[Statement], indent: str = "") -> Iterator[str]:
    for statement in statements:
        if isinstance(statement, str):
            yield indent + statement
        elif statement.body or statement.header:
            for line in f"{statement.header} {{".strip().split("\n"):
                yield indent + line
            yield from render(statement.body, indent + "  ")
            yield indent + "}"


def comment(text: str) -> str:
    """A comment that no text can break out of, whether by a backslash or by a trigraph."""
    return "// " + re.sub(r"[^ -~]|\\|\?", "_", text)


def string_literal(text: str) -> str:
    """Any text as a C string. All but the plainest characters are escaped, trigraphs included."""
    encoded = text.encode(errors="replace").decode("latin-1")
    escaped = re.sub(r"[^\w %(),.:=-]", lambda x: f"\\{ord(x[0]):03o}", encoded, flags=re.ASCII)
    return '"' + escaped.replace("\\012", "\\n") + '"'


def without_comments(source: str) -> str:
    return re.sub(r"(?m)^ *//.*\n", "", source)


class Names:
    """Makes C identifiers from Python names. The numeric suffix keeps them off keywords."""

    def __init__(self) -> None:
        self._taken: Counter[str] = Counter()

    def fresh(self, hint: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9_]", "u", hint)
        stem = "t" + stem if _CLASHES_WITH_MACROS.match(stem) else stem
        self._taken[stem] += 1
        return f"{stem}_{self._taken[stem] - 1}"
