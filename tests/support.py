"""Helpers that tests share."""

import ctypes
import itertools
import linecache
import math
import os
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pyopencl as cl
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from benchmarks.targets.compilers import assemble, check_strict_opencl_1_2
from ocl_dsl.codegen.profiles import PROFILES
from ocl_dsl.codegen.spec import WIDE_ATOMICS_EXTENSION
from ocl_dsl.frontend.lowering import lower
from ocl_dsl.ir.verifier import verify
from ocl_dsl.runtime.driver import device as runtime
from ocl_dsl.runtime.driver.pool import Pool
from ocl_dsl.runtime.jit.binding import Arguments, Signature

ROOT = Path(__file__).parents[1]
_sources = itertools.count()


def poisoned(shape, dtype=np.float32):
    dtype = np.dtype(dtype)
    return np.full(shape, np.nan if dtype.kind == "f" else 0x55, dtype)


needs_the_cache = pytest.mark.skipif(
    "config.getoption('no_launch_cache')", reason="it shows what the launch cache saves"
)


def fill_new_memory(patch, byte=255):
    """Fill each small new block, by default with NaN, so that reading what is unwritten shows."""
    allocate = Pool.allocate

    def allocate_filled(pool, nbytes):
        block = allocate(pool, nbytes)
        if block.size <= 1 << 22:
            _fill(pool._queue, block, byte)
        return block

    patch(Pool, "allocate", allocate_filled)
    if (blocks := sys.modules.get("backend_bridge.core.native.blocks")) and blocks.native:
        _fill_on_reuse.byte = byte
        blocks.native.on_reuse(_fill_on_reuse)


@ctypes.CFUNCTYPE(None, ctypes.c_int64)
def _fill_on_reuse(address):
    block = sys.modules["backend_bridge.core.native.blocks"].memories[address]
    if isinstance(block, cl.MemoryObjectHolder) and block.size <= 1 << 22:
        (device,) = (x for x in runtime.devices() if x._queue and x._queue.context == block.context)
        _fill(device._queue, block, _fill_on_reuse.byte)


def _fill(queue, block, byte):
    """In its place among the work that waits for a build."""
    memory, size = cl.Buffer.from_int_ptr(block.int_ptr), block.size

    def fill():
        cl.enqueue_fill_buffer(queue, memory, np.uint8(byte), 0, size)

    behind = [x for x in runtime._devices or () if x._queue is queue and x.backlog.holds_back]
    if behind:
        behind[0].backlog.waiting.append((fill, None))
    else:
        fill()


def skip_unless_the_device_has(dtype, *, atomic=False):
    """An Arc has no float64, and an M1 no 64-bit atomics either."""
    dtype, spec = np.dtype(dtype), runtime.get_device().spec
    if dtype == np.float64 and not spec.has_float64:
        pytest.skip(f"{spec.name} has no float64")
    if atomic and dtype.itemsize == 8 and WIDE_ATOMICS_EXTENSION not in spec.extensions:
        pytest.skip(f"{spec.name} has no 64-bit atomics")


def element_strides(array):
    return tuple(stride // array.itemsize for stride in array.strides)


def assert_close(got, want, tolerance=1e-5):
    """Each element, relative to itself and to the typical one."""
    assert got.shape == want.shape
    finite = np.abs(want[np.isfinite(want)].astype(np.float64))
    typical = finite.mean() if finite.size else 0
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * typical)


def pretend(**changes):
    """The real device behind another spec."""
    real = runtime.get_device()
    device = runtime.Device(real.index, real.handle)
    device.spec = replace(real.spec, **changes)
    return device


def kernel_from(source, **names):
    """The last kernel that some source text defines."""
    source, file = textwrap.dedent(source), f"<kernel source {next(_sources)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    scope = {"tl": tl, "kernel": ocl_dsl.kernel, **names}
    exec(compile(source, file, "exec"), scope)
    return list(scope.values())[-1]


def apply(expression, like, names=None, **arrays):
    """The value of an expression of whole arrays, with the shape and type of `like`."""
    return apply_each([expression], like.dtype, like.shape, names, **arrays)[0]


def apply_each(expressions, dtype, shape=None, names=None, **arrays):
    """Several expressions, in one kernel. By default they have the shape of the arrays."""
    shape = next(iter(arrays.values())).shape if shape is None else shape

    def places(of):
        return f"tl.arange(0, {math.prod(of)}).reshape({of})"

    lines = [f"{name} = tl.load({name} + {places(x.shape)})" for name, x in arrays.items()]
    for number, expression in enumerate(expressions):
        lines += [
            f"result = {expression}",
            f"tl.static_assert(result.shape == {shape}, result.shape)",
            f"tl.store(out + {number * math.prod(shape)} + {places(shape)}, result)",
        ]
    source = "\n    ".join([f"@kernel\ndef applied(out, {', '.join(arrays)}):", *lines])
    out = poisoned((len(expressions), *shape), dtype)
    kernel_from(source, **names or {})[(1,)](out, *(x.copy() for x in arrays.values()))
    return out


def lowered(kernel, *args, **constants):
    named = kernel.with_defaults(kernel.named(args, constants))
    arguments = Arguments(kernel.split(named)[0], kernel.constant_parameters, offline=True)
    signature = Signature(kernel, arguments.values, frozenset(), False)
    function = lower(kernel, signature.types).function
    verify(function)
    return function, arguments, signature.runtime


def run_interpreted(kernel, grid, *args, **constants):
    with mock.patch.dict(os.environ, OCL_DSL_INTERPRET="1"):
        kernel[grid](*args, **constants)


def run_python(tmp_path, source, *, launcher=(), **environment):
    script = tmp_path / "script.py"
    script.write_text(textwrap.dedent(source), encoding="utf-8")
    paths = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    result = subprocess.run(
        [*launcher, sys.executable, str(script)],
        env=os.environ | {"PYTHONPATH": paths} | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    return result


def assert_builds_everywhere(call):
    for target in ("arc-a770", "gfx90c"):
        built = assemble(call.compile(PROFILES[target]).program, target)
        assert not built.spills, (target, call.label)
    check_strict_opencl_1_2(call.compile(PROFILES["m1"]).source)
