import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import ocl_dsl
from ocl_dsl.codegen.profiles import PROFILES
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver import device as runtime
from ocl_dsl.runtime.driver import queries
from ocl_dsl.runtime.driver.executable import Executable
from tests import kernels
from tests.support import assert_close, poisoned, pretend, run_python


@pytest.mark.parametrize(
    ("system", "advice"),
    [("linux", "pocl-opencl-icd"), ("win32", "graphics driver"), ("darwin", "macOS")],
)
def test_with_no_device_the_error_says_what_to_install(monkeypatch, system, advice):
    monkeypatch.setattr(runtime, "_devices", [])
    monkeypatch.setattr(queries, "sys", SimpleNamespace(platform=system))
    with pytest.raises(ocl_dsl.OclDslError, match=advice):
        kernels.add[(1,)](*np.zeros((3, 4), np.float32), 4, 4)


@pytest.mark.parametrize(("value", "message"), [("99", "no device 99"), ("gpu", "whole number")])
def test_a_bad_default_device_is_named(monkeypatch, value, message):
    monkeypatch.setenv("OCL_DSL_DEVICE", value)
    with pytest.raises(ocl_dsl.OclDslError, match=message):
        runtime.get_device()


def test_a_buffer_beyond_the_largest_allocation_is_refused():
    device = pretend(max_allocation=1_000_001)
    assert device.allocate(1_000_001).memory.size == 1_000_001
    with pytest.raises(ocl_dsl.OutOfResources, match="1000002 needed, but the limit is 1000001"):
        device.allocate(1_000_002)


def test_apples_timer_ticks_become_seconds():
    event = SimpleNamespace(profile=SimpleNamespace(start=0, end=24_000_000))
    device = pretend(timer_tick_ns=PROFILES["m1"].timer_tick_ns)
    assert device.seconds_between(event, event) == pytest.approx(1)


def test_a_kernels_own_group_limit_is_obeyed(monkeypatch, rng):
    monkeypatch.setenv("OCL_DSL_SCHEDULE", "gpu")
    monkeypatch.setattr(Executable, "group_size_limit", lambda self: 128)
    host = rng.random(1024, np.float32)
    x = Array.from_numpy(host, pretend())
    assert kernels.add[(1,)](x, x, x, 1024, 1024, num_warps=8).resources.group_size == 128
    np.testing.assert_array_equal(x.numpy(), host * 2)
    with pytest.raises(ocl_dsl.OutOfResources, match="256 needed, but the limit is 128"):
        kernels.add[(1,)](x, x, x, 1024, 1024, group_size=256)


def test_under_a_watchdog_long_grids_run_as_several_launches(monkeypatch, rng):
    device, launches = pretend(watchdog=True, family="generic", compute_units=1), []
    monkeypatch.setattr(type(device.target), "operations_per_launch", 1_000_000)
    monkeypatch.setattr(device, "launched", lambda event, name: launches.append(event))

    def count(depth):
        a, b = rng.random((64, depth), np.float32), rng.random((depth, 64), np.float32)
        _, _, c, *scalars = kernels.matmul_arguments(a, b)
        arrays = [Array.from_numpy(x, device) for x in (a, b, c)]
        launches.clear()
        kernels.matmul[(16,)](*arrays, *scalars, 16, 16, 16)
        assert_close(arrays[2].numpy(), a @ b)
        return len(launches)

    assert count(16) == 1
    assert 2 < count(96) < 16


def test_threads_lose_no_launches():
    one = Array.from_numpy(np.ones(8, np.float32))

    def count(_):
        total = Array.from_numpy(np.zeros(8, np.float32))
        for _ in range(300):
            kernels.add[(1,)](total, one, total, 8, 8)
        return total.numpy()[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(4))) == [300] * 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_forked_child_raises_instead_of_hanging(tmp_path):
    source = """
        import os, numpy as np, ocl_dsl
        from tests.kernels import add
        launch = lambda: add[(1,)](*np.zeros((3, 4), np.float32), 4, 4)
        launch()
        if os.fork() == 0:
            try:
                launch()
            except ocl_dsl.OclDslError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "spawn" in run_python(tmp_path, source).stdout


def test_a_device_without_float64_says_so():
    x = Array.from_numpy(poisoned(4, np.float64), pretend(extensions=frozenset()))
    with pytest.raises(ocl_dsl.CompilationError, match="no float64; convert the argument x"):
        kernels.add[(1,)](x, x, x, 4, 4)
