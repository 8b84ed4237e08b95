"""Spares PoCL 3 the declarations of built-in functions that a kernel does not call.

It reads all 14,000 twice for each build, which is most of a small kernel's time. So its header is
turned off, and the kernel gets a copy without the unused names.
"""

import functools
import importlib.util
import re
from pathlib import Path

import pyopencl as cl

from ocl_dsl.runtime.pocl import bundled

_GUARD = "_OPENCL_H_"
_HEADER = "share/pocl/include/opencl-c.h"
_NEEDLESS = re.compile(r"/\*.*?\*/|//[^\n]*|#include[^\n]*", re.DOTALL)


def trimmed(device: cl.Device, source: str) -> tuple[str, tuple[str, ...]]:
    """The source to build instead, and its further options."""
    if not (parts := _parts(device)):
        return source, ()
    used = {"", *re.findall(r"(\w+)\(", source)}
    header = "".join(text for name, text in parts if name in used)
    return f"#undef {_GUARD}\n{header}\n#line 1\n{source}", (f"-D{_GUARD}",)


@functools.cache
def _parts(device: cl.Device) -> list[tuple[str, str]]:
    """Each declaration with its function's name, and every other line with none."""
    if not device.driver_version.startswith("3.") or not (path := _header_of(device)):
        return []
    parts, lines = [], iter(_NEEDLESS.sub("", path.read_text("utf-8")).splitlines())
    for line in filter(str.strip, lines):
        is_declaration = "__ovld" in line and not line.startswith("#")
        while is_declaration and ";" not in line:
            line += f" {next(lines)}"
        name = line.partition("(")[0].split()[-1] if is_declaration else ""
        parts.append((name.lstrip("*"), f"{line}\n"))
    return parts


def _header_of(device: cl.Device) -> Path | None:
    prefixes = list(bundled.library_of(device).parents)
    if bundled.is_bundled(device) and (
        spec := importlib.util.find_spec("pocl_binary_distribution")
    ):
        prefixes = [Path(spec.origin or "").with_name(".libs")]
    return next((x / _HEADER for x in prefixes if (x / _HEADER).is_file()), None)
