"""The library's compiled kernels on disk."""

import numpy as np
import pytest

import ocl_dsl
import ops_library
from ocl_dsl.runtime.jit import compiled, stored
from ops_library.scalar import basic
from ops_library.templates import pointwise

pytestmark = pytest.mark.usefixtures("empty_cache")
X = np.arange(5, dtype=np.float32)
FACTOR = 2


@ocl_dsl.kernel
def scaled(x):
    return x * FACTOR


@pytest.fixture
def compiles(monkeypatch):
    """Counts those of a call, as a new process would make it."""

    def count(call, want):
        seen.clear()
        for name in ("_compiled", "_recent"):
            monkeypatch.setattr(pointwise._tuned.kernel, name, {})
        pointwise._tuned.forget()
        np.testing.assert_array_equal(call(), want)
        return len(seen)

    seen, real = [], compiled.compile_kernel
    monkeypatch.setattr(compiled, "compile_kernel", lambda *x: seen.append(x) or real(*x))
    return count


def added():
    return ops_library.elementwise(basic.add, X, X)


def test_a_kernel_is_compiled_once_for_each_version(compiles, monkeypatch):
    assert [compiles(added, 2 * X) for _ in range(2)] == [1, 0]
    monkeypatch.setattr(stored, "package_version", lambda name: "newer")
    assert [compiles(added, 2 * X) for _ in range(2)] == [1, 0]


def test_a_damaged_file_heals(compiles, empty_cache):
    compiles(added, 2 * X)
    (file,) = empty_cache.glob("kernels/*.ir")
    file.write_bytes(file.read_bytes()[:-9])
    assert [compiles(added, 2 * X) for _ in range(2)] == [1, 0]


def test_a_users_function_is_never_stored(compiles, monkeypatch, empty_cache):
    for factor in (2, 3):
        monkeypatch.setitem(globals(), "FACTOR", factor)
        assert compiles(lambda: ops_library.elementwise(scaled, X), factor * X) == 1
    assert not list(empty_cache.glob("kernels/*.ir"))
