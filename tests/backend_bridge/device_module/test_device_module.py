import importlib
import json
from contextlib import nullcontext

import pytest
import torch

import ocl_dsl


def test_devices_are_described():
    devices, index = ocl_dsl.devices(), torch.ocl.current_device()
    assert torch.ocl.is_available()
    assert torch.ocl.device_count() == len(devices)
    for name in (None, index, "ocl", f"ocl:{index}", torch.device("ocl", index)):
        assert torch.ocl.get_device_name(name) == devices[index].name
    assert torch.ocl.get_device_properties().total_memory == devices[index].handle.global_mem_size
    assert torch.get_device_module("ocl") is torch.ocl


def test_a_wrong_device_is_named():
    before = torch.ocl.current_device()
    for attempt in (lambda: torch.ocl.set_device(99), lambda: torch.ones(1).to("ocl:99")):
        with pytest.raises(ocl_dsl.OclDslError, match="no device 99"):
            attempt()
    with pytest.raises(ValueError, match="ocl device"):
        torch.ocl.set_device("cpu")
    assert torch.ocl.current_device() == before


def test_events_span_the_kernels_between_them(tmp_path):
    x, (start, end) = torch.randn(300, 300).ocl(), (torch.ocl.Event(True) for _ in range(2))
    start.record()
    with torch.ocl.profile() as profile:
        x @ x
    end.record()
    end.synchronize()
    assert end.query()
    profile.export_chrome_trace(tmp_path / "trace.json")
    kernel = json.loads((tmp_path / "trace.json").read_text())["traceEvents"][-1]
    assert start.elapsed_time(end) >= kernel["dur"] / 1000 > 0


def test_events_refuse_to_time_what_they_cannot():
    with pytest.raises(ValueError, match="enable_timing"):
        torch.ocl.Event().elapsed_time(torch.ocl.Event())
    with pytest.raises(ValueError, match="recorded"):
        torch.ocl.Event(True).elapsed_time(torch.ocl.Event(True))


def test_generic_events_time_with_the_guard_and_raise_without(has_executor):
    with nullcontext() if has_executor else pytest.raises(RuntimeError):
        start, end = (torch.Event("ocl", enable_timing=True) for _ in range(2))
        start.record()
        torch.ones(9, device="ocl")
        end.record()
        assert start.elapsed_time(end) > 0


@pytest.mark.parametrize("method", ["synchronize", "query"])
@pytest.mark.parametrize("kind", [torch.Stream, torch.Event])
def test_generic_streams_and_events_wait(kind, method):
    x, marker, done = torch.ones(700, 700, device="ocl"), kind("ocl"), torch.ocl.Event()
    for _ in range(3):
        x @ x
    done.record()
    if kind is torch.Event:
        marker.record()
    getattr(marker, method)()
    assert done.query()


def test_a_script_with_streams():
    x, side = torch.ones(3, device="ocl"), torch.ocl.Stream()
    side.wait_stream(torch.ocl.current_stream())
    with torch.ocl.stream(side):
        y = x + 1
        y.record_stream(side)
    torch.ocl.current_stream().wait_event(side.record_event())
    assert y.tolist() == [2, 2, 2]


def test_a_profile_prints_and_exports(tmp_path):
    x = torch.randn(33, 33).ocl()
    with torch.ocl.profile() as profile:
        (x @ x @ x).cpu()
    x + x
    rows = [row.split(maxsplit=4) for row in str(profile).splitlines()[1:-1]]
    calls = {name.split()[0]: count for _, _, count, _, name in rows}
    assert calls == {"gemm": "2", "copy": "1"}
    profile.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    starts = [event["ts"] for event in events if event["ph"] == "X"]
    assert len(starts) == 3
    assert starts == sorted(starts)


def test_the_accelerator_is_ocl():
    if importlib.import_module("backend_bridge.patches.other_accelerator").has_other():
        pytest.skip("this machine has another, which keeps that place")
    accelerator, x = torch.accelerator, torch.ones(1000, device="ocl")
    assert accelerator.is_available()
    assert accelerator.current_accelerator().type == "ocl"
    assert accelerator.device_count() == torch.ocl.device_count()
    with accelerator.device_index(x.device.index):
        assert accelerator.current_device_index() == x.device.index
    assert accelerator.memory_allocated() == torch.ocl.memory_allocated() >= 4000
    assert accelerator.current_stream().device == x.device
    accelerator.synchronize()
    if hasattr(accelerator, "random"):
        assert torch.equal(accelerator.random.get_rng_state(), torch.ocl.get_rng_state())
    x.new_empty(1_000_000)
    cached = accelerator.memory_reserved()
    accelerator.empty_cache()
    assert accelerator.memory_reserved() <= cached - 4_000_000
