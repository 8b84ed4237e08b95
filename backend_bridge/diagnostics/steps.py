"""Compares the device with torch's CPU, and times it beside that and any other accelerator."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from backend_bridge import device_module
from backend_bridge.core import internals
from backend_bridge.diagnostics import cases
from backend_bridge.diagnostics.cases import Inputs
from ocl_dsl.runtime.driver.device import Device

Entry = dict[str, Any]
_CPU = torch.device("cpu")
_PEERS = ("cuda", "xpu", "mps")
_KERNEL_TOLERANCES = {torch.float32: 2e-4, torch.float16: 2e-2}
"""For the worst element, relative to itself plus the typical one."""
_MODEL_TOLERANCES = {torch.float32: 2e-3, torch.float16: 1e-1}
"""For a whole tensor's norm, since rounding turns a ReLU on or off here and there."""
_ROUNDS, _ROUND_SECONDS = 3, 0.1
_PAUSE_SECONDS = 0.2
"""torch's threads spin for a while after a call, and would slow the next contender."""


def comparisons(device: Device) -> dict[str, Callable[[], Entry]]:
    kinds = [(cases.KERNELS, _worst_element, _KERNEL_TOLERANCES)]
    kinds += [(cases.MODELS, _whole_tensor, _MODEL_TOLERANCES)]
    return {
        f"torch {name}, {_name(dtype)}": partial(_compare, case, device, dtype, measure, tolerance)
        for table, measure, tolerances in kinds
        for dtype, tolerance in tolerances.items()
        for name, case in table.items()
    }


def timings(device: Device) -> dict[str, Callable[[], Entry]]:
    return {
        f"time {name}, {_name(dtype)}": partial(_race, timed, device, dtype)
        for (name, dtype), timed in cases.TIMED.items()
    }


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _worst_element(got: Tensor, want: Tensor) -> float:
    scale = want.abs() + want.abs().mean()
    return float(((got - want).abs() / scale.clamp_min(1e-30)).max())


def _whole_tensor(got: Tensor, want: Tensor) -> float:
    return float((got - want).norm() / want.norm())


def _error(got: Tensor, want: Tensor, measure: Callable[[Tensor, Tensor], float]) -> float:
    got, want = got.detach().cpu(), want.detach()
    if got.shape != want.shape or not want.is_floating_point():
        return 0 if torch.equal(got, want) else math.inf
    error = measure(got.double(), want.double())
    return math.inf if math.isnan(error) else error


def _evaluate(case: cases.Case, inputs: Inputs) -> list[Tensor]:
    """The results, and the gradients of a random sum of them."""
    results = internals.leaves(case(inputs))
    if smooth := [x for x in results if x.requires_grad]:
        weights = [inputs.fixed(*x.shape).to(x.dtype) for x in smooth]
        results += torch.autograd.grad(smooth, inputs.leaves, weights)
    return results


def _compare(
    case: cases.Case,
    device: Device,
    dtype: torch.dtype,
    measure: Callable[[Tensor, Tensor], float],
    tolerance: float,
) -> Entry:
    device_module.reset_fallback_counts()
    got = _evaluate(case, Inputs(torch.device(f"ocl:{device.index}"), dtype, dtype))
    want = _evaluate(case, Inputs(_CPU, torch.float32, dtype))
    errors = [_error(x, y, measure) for x, y in zip(got, want, strict=True)]
    on_cpu = ", ".join(device_module.fallback_counts())
    return {
        "status": "ok" if max(errors) <= tolerance else "wrong",
        "summary": f"error {max(errors):.1e}" + f"; {on_cpu} ran on the CPU" * bool(on_cpu),
        "errors": [f"{x:.1e}" for x in errors],
    }


def _race(timed: cases.Timed, device: Device, dtype: torch.dtype) -> Entry:
    """The CPU always computes in float32, and the others must agree with it."""
    torch.backends.cudnn.conv.fp32_precision = "ieee"  # type: ignore[attr-defined]
    steps = {"cpu": timed(Inputs(_CPU, torch.float32, dtype))}
    want, faults = steps["cpu"](), {}
    peers = [torch.device(x) for x in _PEERS if getattr(torch, x).is_available()]
    for place in (torch.device(f"ocl:{device.index}"), *peers):
        try:
            step = timed(Inputs(place, dtype, dtype))
            error = _error(step(), want, _whole_tensor)
        except RuntimeError as failure:
            if place not in peers:
                raise
            faults[place.type] = f"failed: {failure}"
            continue
        if error <= _MODEL_TOLERANCES[dtype]:
            steps[place.type] = step
        else:
            faults[place.type] = f"error {error:.1e}"
    if "ocl" in faults:
        return {"status": "wrong", "summary": faults["ocl"]}
    seconds = dict.fromkeys(steps, math.inf)
    for _ in range(_ROUNDS):
        for name, step in steps.items():
            seconds[name] = min(seconds[name], _seconds(step, getattr(torch, name).synchronize))
    ours = seconds["ocl"]
    parts = [f"{x / ours:.2f}x the speed of {name}" for name, x in seconds.items() if name != "ocl"]
    parts += [f"{name}: {fault}" for name, fault in faults.items()]
    return {
        "status": "ok",
        "summary": ", ".join([f"{ours * 1e3:.3f} ms", *parts]),
        "seconds": seconds,
        "torch": f"{torch.__version__}, {torch.get_num_threads()} threads",
    }


def _seconds(step: cases.Step, wait: Callable[[], Any]) -> float:
    """The best time for one call, in batches that double until the round is over."""
    time.sleep(_PAUSE_SECONDS)
    best, calls, end = math.inf, 1, time.perf_counter() + _ROUND_SECONDS
    while (started := time.perf_counter()) < end:
        for _ in range(calls):
            step()
        wait()
        best, calls = min(best, (time.perf_counter() - started) / calls), calls * 2
    return best
