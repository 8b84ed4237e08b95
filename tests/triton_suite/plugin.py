"""A pytest plugin that runs Triton's own test_core.py, from a checkout, on ocl-dsl."""

import importlib.util
import inspect
import itertools
import linecache
import random
import sys
import textwrap
from types import ModuleType

import pytest

import ocl_dsl
from ocl_dsl.ir.types import ARRAY_TYPES, FLOAT8, dtype_named

ASKS_FOR_TRITONS_BACKEND = {
    "test_optimize_thread_locality",
    "test_assume",
    "test_call",
    "test_dot3d",
}
"""Unless told that this is the interpreter, these read Triton's IR or expect its limits."""
_patches = itertools.count()


def pytest_addoption(parser):
    parser.addoption("--sample", type=int, help="run only this many cases, chosen with seed 0")


def pytest_configure(config):
    config.addinivalue_line("markers", "interpreter: Triton's mark for portable tests")
    ocl_dsl.triton_compat.install()
    triton = sys.modules["triton"]
    triton.knobs = ModuleType("knobs")
    triton.language.str_to_ty = lambda name, _: dtype_named(name)
    named = ARRAY_TYPES | {dtype.name: dtype for dtype in FLOAT8}
    triton.runtime.jit.type_canonicalisation_dict = {k: x.short_name for k, x in named.items()}
    allocation = sys.modules["triton.runtime._allocation"] = ModuleType("_allocation")
    allocation.NullAllocator = object
    helpers = config.rootpath / "python" / "triton" / "_internal_testing.py"
    spec = importlib.util.spec_from_file_location("triton._internal_testing", helpers)
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


def patch_kernel(template, replacements):
    source, file = textwrap.dedent(inspect.getsource(template.fn)), f"<patch {next(_patches)}>"
    for old, new in replacements.items():
        source = source.replace(old, new)
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    defined = {}
    exec(compile(source, file, "exec"), template.fn.__globals__, defined)
    return defined[template.__name__]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    kept = [item for item in items if item.get_closest_marker("interpreter")]
    if count := config.getoption("sample"):
        chosen = set(random.Random(0).sample(kept, min(count, len(kept))))
        kept = [item for item in kept if item in chosen]
    items[:] = kept


@pytest.fixture(autouse=True)
def adapted_helpers(request, monkeypatch):
    monkeypatch.setattr(request.module, "patch_kernel", patch_kernel)
    if request.node.originalname in ASKS_FOR_TRITONS_BACKEND:
        monkeypatch.setattr(request.module, "is_interpreter", lambda: True)
