import json
import os

import pytest

from ocl_dsl.runtime.driver import self_test
from ocl_dsl.runtime.driver.device import get_device
from tests.planting import CRASH, HANG, WRONG, planted
from tests.support import run_python

USE_EACH = """
    import json, numpy as np, ocl_dsl
    from ocl_dsl.runtime.driver import self_test
    from ocl_dsl.runtime.arrays.array import Array
    self_test._STEP_SECONDS = {seconds}
    outcomes = []
    for device in ocl_dsl.devices():
        try:
            outcomes.append([device.name, Array.from_numpy(np.ones(1), device).numpy()[0]])
        except ocl_dsl.DeviceError as error:
            outcomes.append([device.name, str(error)])
    print(json.dumps(outcomes))
"""


def use_each(tmp_path, seconds=60, **environment):
    source = USE_EACH.format(seconds=seconds)
    return json.loads(run_python(tmp_path, source, **environment).stdout)


@pytest.mark.parametrize(
    ("fault", "kernel", "reason"),
    [
        (WRONG, "multiply", "a matrix product in a loop gave a wrong result"),
        (CRASH, "call_builtins", "math functions crashed"),
        (HANG, "double_in_place", "in place hung"),
    ],
)
def test_a_faulty_driver_is_refused_with_the_reason_and_the_cure(
    tmp_path, empty_cache, only_bundled, fault, kernel, reason
):
    environment = planted(tmp_path, {("", kernel): fault})
    ((_, error),) = use_each(tmp_path, 8 if fault is HANG else 60, **environment)
    assert reason in error
    assert "Update its driver" in error


def test_a_verdict_is_kept_but_a_failure_not_for_ever(tmp_path, empty_cache, only_bundled):
    faulty = planted(tmp_path, {("", "double_in_place"): WRONG})
    assert "wrong" in use_each(tmp_path, **faulty)[0][1]
    assert "wrong" in use_each(tmp_path)[0][1]
    assert use_each(tmp_path, OCL_DSL_SELF_TEST="0")[0][1] == 1
    (verdict,) = self_test.folder().iterdir()
    os.utime(verdict, (0, 0))
    assert use_each(tmp_path)[0][1] == 1
    os.utime(verdict, (0, 0))
    assert use_each(tmp_path, **faulty)[0][1] == 1


def test_a_device_that_fails_is_not_the_default(tmp_path, empty_cache, only_bundled):
    faulty = planted(tmp_path, {("basic", "double_in_place"): WRONG})
    first, second = use_each(tmp_path, POCL_DEVICES="basic pthread", **faulty)
    assert (first[0][:7], first[1]) == ("pthread", 1)
    assert "failed its self-test" in second[1]


def test_a_users_own_queue_is_not_trusted_either(tmp_path, empty_cache, only_bundled):
    source = """
        import numpy as np, pyopencl as cl, pyopencl.array, pytest, ocl_dsl
        from tests.kernels import add
        queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()))
        x = cl.array.to_device(queue, np.ones(4, np.float32))
        with pytest.raises(ocl_dsl.DeviceError, match="self-test"):
            add[(1,)](x, x, x, 4, 4)
    """
    run_python(tmp_path, source, **planted(tmp_path, {("", "double_in_place"): WRONG}))


def test_a_worker_that_cannot_start_leaves_no_verdict(empty_cache, monkeypatch):
    handle = get_device().handle
    monkeypatch.setattr(self_test, "_faults", {})
    monkeypatch.setattr("sys.executable", str(empty_cache / "missing"))
    self_test.forget()
    assert "worker process" in self_test.fault_of(handle)
    assert not self_test.folder().exists()


@pytest.mark.parametrize("fault", [WRONG, CRASH], ids=["wrong", "crash"])
def test_an_intrinsic_that_fails_is_quietly_left_out(tmp_path, empty_cache, only_bundled, fault):
    source = """
        import ocl_dsl
        from ocl_dsl.codegen.targets.pocl import Pocl
        Pocl.intrinsics = lambda target: ["shuffles", "int8 products"]
        print(*ocl_dsl.devices()[0].spec.untrusted, sep=", ")
    """
    first = run_python(tmp_path, source, **planted(tmp_path, {("", "reduce_rows"): fault}))
    assert (first.stdout, first.stderr) == ("shuffles\n", "")
    assert run_python(tmp_path, source).stdout == "shuffles\n"


def test_intrinsics_are_not_used_untested(empty_cache, monkeypatch):
    monkeypatch.setenv("OCL_DSL_SELF_TEST", "0")
    assert self_test.untrusted_of(get_device().handle, ["shuffles"]) == {"shuffles"}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_child_that_forks_during_the_self_test_raises_instead_of_hanging(tmp_path):
    source = """
        import os, signal, threading, ocl_dsl
        from ocl_dsl.runtime.driver import self_test
        testing, done = threading.Event(), threading.Event()
        self_test.fault_of = lambda device: (testing.set(), done.wait(), "")[2]
        threading.Thread(target=ocl_dsl.devices).start()
        testing.wait()
        if os.fork() == 0:
            signal.alarm(20)
            try:
                ocl_dsl.devices()
            except ocl_dsl.DeviceError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        done.set()
    """
    assert "spawn" in run_python(tmp_path, source).stdout
