from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

import ocl_dsl
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver import queries
from ocl_dsl.runtime.driver.device import Device, get_device
from ocl_dsl.runtime.driver.in_flight import InFlight
from tests import kernels

QUEUED, COMPLETE = cl.command_execution_status.QUEUED, cl.command_execution_status.COMPLETE


def event(status):
    return SimpleNamespace(command_execution_status=status)


def drivers_error():
    with pytest.raises(cl.Error) as caught:
        cl.Buffer(get_device().queue.context, cl.mem_flags.READ_WRITE, 0)
    return caught.value


def test_a_gpus_launch_is_flushed_without_a_wait(monkeypatch):
    monkeypatch.setattr(queries, "kind_of", lambda handle: "gpu")
    device, flushes = Device(0, get_device().handle), []
    x = Array.from_numpy(np.ones(4, np.float32), device)
    monkeypatch.setattr(cl.CommandQueue, "flush", lambda queue: flushes.append(queue))
    kernels.add[(1,)](x, x, x, 4, 4)
    assert flushes == [device.queue]
    device.synchronize()


def test_an_idle_gpu_is_flushed_at_once_and_a_busy_one_in_batches():
    in_flight, flushes = InFlight("GPU", flushes=True), []
    queue = SimpleNamespace(flush=lambda: flushes.append(len(events)))
    events = []
    for _ in range(40):
        events.append(event(QUEUED))
        in_flight.add(events[-1], "add", queue)
    assert flushes == [1, 17, 33]
    events[32].command_execution_status = COMPLETE
    in_flight.add(event(QUEUED), "add", queue)
    assert len(flushes) == 4


@pytest.mark.parametrize("wait", [lambda x: x.numpy(), lambda x: x.device.synchronize()])
def test_an_error_from_a_wait_names_the_kernel(monkeypatch, wait):
    error, x = drivers_error(), Array.from_numpy(np.ones(4, np.float32))
    x.device.synchronize()
    kernels.add[(1,)](x, x, x, 4, 4)

    def fail(*args, **kwargs):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(cl, "enqueue_copy", fail)
        patch.setattr(cl.CommandQueue, "finish", fail)
        with pytest.raises(ocl_dsl.DeviceError, match=r"in add.*INVALID_BUFFER_SIZE"):
            wait(x)
    assert x.numpy()[0] == 2


def test_a_failure_that_only_an_event_shows_is_raised_once():
    in_flight = InFlight("GPU", flushes=False)
    for status, name in [
        (COMPLETE, "add"),
        (cl.status_code.OUT_OF_RESOURCES, "gemm"),
        (-14, "sum"),
    ]:
        in_flight.add(event(status), name, None)
    with pytest.raises(ocl_dsl.DeviceError, match="GPU failed in gemm: OUT_OF_RESOURCES"):
        in_flight.wait(lambda: None)
    assert in_flight.wait(lambda: 7) == 7
