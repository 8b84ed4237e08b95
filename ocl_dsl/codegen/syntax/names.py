"""C identifiers from Python names."""

import re
from collections import Counter

_CLASHES_WITH_MACROS = re.compile(r"[_0-9]|M_|CLK?_|cl_|$")


class Names:
    """The numeric suffix keeps them off keywords."""

    def __init__(self) -> None:
        self._taken: Counter[str] = Counter()

    def fresh(self, hint: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9_]", "u", hint)
        stem = "t" + stem if _CLASHES_WITH_MACROS.match(stem) else stem
        self._taken[stem] += 1
        return f"{stem}_{self._taken[stem] - 1}"
