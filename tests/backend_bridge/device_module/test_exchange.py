"""Sharing memory through pyopencl and DLPack."""

import gc

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
import torch
from torch.utils import dlpack

import ocl_dsl
from ocl_dsl.runtime.jit import launch_cache


@pytest.fixture(autouse=True)
def later_tests_run_ahead(monkeypatch):
    monkeypatch.setattr(launch_cache, "_may_run_ahead", True)


def test_a_pyopencl_array_shares_a_tensors_memory_and_keeps_it():
    x = torch.arange(12.0).ocl().view(3, 4)
    row = torch.ocl.to_pyopencl(x)[1]
    row.set(np.full(4, 7, np.float32))
    x += 1
    assert x[:, 0].tolist() == [1, 8, 9]
    assert torch.ocl.to_pyopencl(x[1:].T).strides == (4, 16)
    del x
    gc.collect()
    others = [torch.zeros(12, device="ocl") for _ in range(8)]
    assert row.get().tolist() == [8] * 4 and not any(x.any() for x in others)


def test_a_tensor_shares_a_pyopencl_arrays_memory():
    array = pyopencl.array.to_device(ocl_dsl.devices()[0].queue, np.arange(8, dtype=np.int32))
    for _ in range(3):
        torch.ocl.from_pyopencl(array[1::2]).mul_(2)
    assert array.get().tolist() == [0, 8, 2, 24, 4, 40, 6, 56]


def test_memory_of_another_context_is_refused():
    context = cl.Context([ocl_dsl.devices()[0].handle])
    queue = cl.CommandQueue(context)
    with pytest.raises(ocl_dsl.ArgumentError, match="another OpenCL context"):
        torch.ocl.from_pyopencl(pyopencl.array.empty(queue, 4, np.float32))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int64, torch.cfloat])
def test_dlpack_shares_memory(dtype):
    x = torch.arange(12).view(3, 4).to("ocl", dtype)
    assert x.__dlpack_device__() == (dlpack.DLDeviceType.kDLOpenCL, 0)
    torch.from_dlpack(x[1:].T)[1] = -1
    torch.from_dlpack(x, copy=True).zero_()
    last = torch.from_dlpack(x[2])
    assert torch.equal(torch.asarray(dlpack.to_dlpack(x)).cpu(), x.cpu())
    assert x[:, 1].tolist() == [1, -1, -1]
    del x
    torch.zeros(12, dtype=dtype, device="ocl")
    assert last.is_ocl and last.tolist() == [8, -1, 10, 11]


def test_dlpack_copies_to_and_from_the_host_when_asked():
    x = torch.from_dlpack(np.arange(3), device="ocl")
    assert x.is_ocl and np.from_dlpack(x, device="cpu").tolist() == [0, 1, 2]
    with pytest.raises(BufferError, match="as a copy"):
        np.from_dlpack(x, device="cpu", copy=False)
