import io
import os
import re
import sys

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.runtime import progress
from ocl_dsl.runtime.driver import binaries
from tests.kernels import add
from tests.support import poisoned, run_python

SCALE = 2
LAUNCH = """
    import numpy as np
    from tests.kernels import add
    x = np.arange(10, dtype=np.float32)
    add[(1,)](x, x, x, 10, 16)
    assert x[9] == 18
"""


@ocl_dsl.kernel
def helper(x):
    return x * SCALE


@ocl_dsl.kernel
def other_helper(x):
    return x + SCALE


@ocl_dsl.kernel
def scaled(out):
    tl.store(out, helper(10))


def test_a_changed_global_or_helper_never_runs_stale_code(monkeypatch):
    out, results, fingerprints = poisoned(1), [], set()
    for name, value in [("SCALE", 2), ("SCALE", 3), ("helper", other_helper)]:
        monkeypatch.setitem(globals(), name, value)
        scaled[(1,)](out)
        results.append(out[0])
        fingerprints.add(scaled.fingerprint())
    assert (results, len(fingerprints)) == ([20, 30, 13], 3)


def test_binaries_are_kept_on_disk_and_heal(tmp_path, empty_cache, monkeypatch):
    monkeypatch.setenv("OCL_DSL_SELF_TEST", "0")

    def builds():
        result = run_python(tmp_path, LAUNCH, OCL_DSL_DEBUG="1", POCL_KERNEL_CACHE="0")
        return result.stderr.count("built add")

    assert (builds(), builds()) == (1, 0)
    (binary,) = (empty_cache / "kernels").iterdir()
    binary.write_bytes(binary.read_bytes()[:200])
    assert (builds(), builds()) == (1, 0)


def test_an_unwritable_cache_does_not_stop_a_launch(tmp_path):
    (tmp_path / "file").touch()
    cache = tmp_path / "file" / "cache"
    run_python(tmp_path, LAUNCH, OCL_DSL_CACHE_DIR=str(cache), POCL_KERNEL_CACHE="0")


@pytest.mark.parametrize(("level", "text"), [(2, "ran add"), (3, "__kernel"), (4, "after hoist")])
def test_each_debug_level_adds_its_output(tmp_path, level, text):
    assert text in run_python(tmp_path, LAUNCH, OCL_DSL_DEBUG=str(level)).stderr
    assert text not in run_python(tmp_path, LAUNCH, OCL_DSL_DEBUG=str(level - 1)).stderr


def test_the_binary_cache_drops_what_has_gone_longest_without_use(empty_cache):
    binaries.folder().mkdir(parents=True)
    for age, name in enumerate(["new", "old", "oldest"]):
        (binaries.folder() / name).write_bytes(bytes(100))
        os.utime(binaries.folder() / name, (0, 1000 - age))
    assert binaries.trim(250) == 1
    assert {file.name for file in binaries.folder().iterdir()} == {"new", "old"}


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_wait_shows_progress_on_a_terminal(monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    for name in ("stderr", "__stderr__"):
        monkeypatch.setattr(sys, name, screen)
    monkeypatch.setattr(progress, "_wait", type(progress._wait)())
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 1e-6)
    kernel = ocl_dsl.kernel(add.fn)
    for block in (2, 4, 4):
        kernel[(1,)](*np.ones((3, 2), np.float32), 2, BLOCK=block)
    assert re.findall(r"compiling kernel (\d+)", screen.getvalue()) == ["2"] * is_terminal
