import gc

import pytest
import torch

from ocl_dsl.runtime.driver.device import Device, get_device
from ocl_dsl.runtime.driver.in_flight import is_complete
from tests.support import kernel_from

MIB = 1 << 20


def mebibytes(count):
    return torch.empty(count * MIB, dtype=torch.uint8, device="ocl")


@pytest.fixture
def baseline():
    gc.collect()
    torch.ocl.empty_cache()
    torch.ocl.reset_peak_memory_stats()
    return torch.ocl.memory_allocated()


@pytest.fixture
def room_for_64_mib(baseline):
    torch.ocl.set_per_process_memory_fraction((baseline + 65 * MIB) / torch.ocl.mem_get_info()[1])
    yield
    torch.ocl.set_per_process_memory_fraction(1)


def test_memory_is_cached_from_the_last_view_until_the_cache_is_emptied(baseline):
    def figures():
        names = ("memory_allocated", "max_memory_allocated", "memory_reserved")
        return [round((getattr(torch.ocl, name)() - baseline) / MIB) for name in names]

    view = mebibytes(4)[5:]
    assert figures() == [4, 4, 4]
    del view
    assert figures() == [0, 4, 4]
    mebibytes(4)
    assert figures() == [0, 4, 4]
    torch.ocl.empty_cache()
    assert figures() == [0, 4, 0]
    torch.ocl.reset_peak_memory_stats()
    assert figures() == [0, 0, 0]


def test_the_cache_and_garbage_give_way(room_for_64_mib):
    mebibytes(40)
    cycle = [mebibytes(48)]
    cycle.append(cycle)
    del cycle
    assert mebibytes(56).fill_(3)[-1].item() == 3


def test_running_out_raises_and_leaves_the_device_usable(room_for_64_mib):
    kept = mebibytes(40).fill_(7)
    with pytest.raises(torch.OutOfMemoryError, match="bytes of memory"):
        mebibytes(40)
    assert (kept[:3] + 1).tolist() == [8, 8, 8]
    del kept
    assert mebibytes(40).fill_(1)[-1].item() == 1


def test_an_absurd_size_raises():
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(2**50, device="ocl")


def test_many_sizes_are_counted_exactly(baseline):
    kept = [torch.empty(n, device="ocl") for n in range(1000, 1100)][::2]
    kept += (torch.empty(n, device="ocl") for n in range(1020, 1040))
    assert torch.ocl.memory_allocated() - baseline == sum(x.nbytes for x in kept)


def test_a_loop_that_never_waits_stays_near_the_device(monkeypatch):
    spin = kernel_from(
        """
        @kernel
        def spin(x):
            value = tl.load(x)
            for _ in range(100_000):
                value = value * 1664525 + (value >> 7)
            tl.store(x, value)
        """
    )
    x, events, launched = torch.ones(1, dtype=torch.int32).ocl(), [], Device.launched

    def recording(device, event, name):
        events.append(event)
        launched(device, event, name)

    monkeypatch.setattr(Device, "launched", recording)
    for _ in range(3000):
        spin[(1,)](x)
    assert is_complete(events[-1100])
    get_device().synchronize()
