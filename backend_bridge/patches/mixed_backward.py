"""Backward passes in a process that has another accelerator.

autograd can work on one accelerator at a time, so each node is told its own. A gradient cannot go
straight from one to the other, so copies between the two are recorded as two, through the CPU.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge, Node, get_gradient_edge

from backend_bridge.core import internals
from backend_bridge.core.current import DEVICE_TYPE
from backend_bridge.core.tensors import any_were_made, is_ocl
from backend_bridge.patches import other_accelerator
from ocl_dsl.runtime.driver.device import synchronize_all

_PLAIN = ("cpu", "meta")
Pass = Callable[..., Any]
Ends = Sequence[Tensor | GradientEdge]

_library: torch.library.Library | None = None


def _is_other(device: torch.device) -> bool:
    return device.type != DEVICE_TYPE and device.type not in _PLAIN


def _copy(torchs: Any, keys: Any, source: Tensor, **options: Any) -> Any:
    if source.requires_grad and (target := options.get("device")) is not None:
        ends = (source.device, target)
        if any(map(_is_other, ends)) and any(end.type == DEVICE_TYPE for end in ends):
            return internals.aten_op("_to_copy")(source.cpu(), **options)
    return torchs(keys, source, **options)


def _also_wait_for_ocl(synchronize: Callable[[int], None], index: int) -> None:
    synchronize(index)
    synchronize_all()


def note_first_use() -> None:
    """A program that never names `ocl` pays for none of this."""
    global _library
    if _library is None and other_accelerator.has_other():
        _library = torch.library.Library("aten", "IMPL")
        for backend in ("PrivateUse1", "CUDA", "XPU", "MPS", "MTIA", "HPU"):
            internals.wrap_kernel(_library, "_to_copy", f"Autograd{backend}", _copy)
        module: Any = torch._C
        waits = functools.partial(_also_wait_for_ocl, module._accelerator_synchronizeDevice)
        module._accelerator_synchronizeDevice = waits


def is_needed(roots: Ends) -> bool:
    return other_accelerator.has_other() or any(
        isinstance(root, Tensor) and _is_other(root.device) for root in roots
    )


def _nodes(ends: Ends) -> list[Node]:
    edges = (
        get_gradient_edge(end) if isinstance(end, Tensor) else end
        for end in ends
        if not isinstance(end, Tensor) or end.requires_grad
    )
    return [edge.node for edge in edges]


def _reachable(starts: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> set[Node]:
    found = set(pending := list(starts))
    while pending:
        new = set(neighbours(pending.pop())) - found
        found |= new
        pending.extend(new)
    return found


def _successors(node: Node) -> list[Node]:
    return [successor for successor, _ in node.next_functions if successor is not None]


def _leading_to(inputs: Ends, nodes: Iterable[Node]) -> set[Node]:
    predecessors = defaultdict(list)
    for node in nodes:
        for successor in _successors(node):
            predecessors[successor].append(node)
    return _reachable(_nodes(inputs), predecessors.__getitem__).intersection(nodes)


def _accelerators(roots: Ends) -> dict[Node, list[torch.device]]:
    """Where each node takes its gradients, unless on the CPU."""
    return {
        node: [device for device in internals.gradient_devices(node) if device.type not in _PLAIN]
        for node in _reachable(_nodes(roots), _successors)
    }


def _from_the_cpu(root: Any, gradient: Any) -> tuple[Any, Any]:
    if not isinstance(root, Tensor):
        return root, gradient
    with torch.enable_grad():
        return root.cpu(), None if gradient is None else gradient.cpu()


def run_backward(torchs: Pass, on_this_thread: Pass, roots: Ends, *args: Any, **kwargs: Any) -> Any:
    """Run one of two passes, which take the engine's arguments."""
    if other_accelerator.is_with_other() and not (any_were_made() or any(map(is_ocl, roots))):
        return torchs(roots, *args, **kwargs)
    devices = _accelerators(roots)
    met = {device for found in devices.values() for device in found}
    on_ocl = not all(map(_is_other, met))
    if not on_ocl and other_accelerator.is_with_other():
        return torchs(roots, *args, **kwargs)
    if on_ocl and any(map(_is_other, met)):
        return _run_on_both(on_this_thread, devices, roots, *args, **kwargs)
    with other_accelerator.answering(on_ocl, {}):
        return on_this_thread(roots, *args, **kwargs)


def _run_on_both(
    run: Pass, devices: dict[Node, list[torch.device]], roots: Ends, *args: Any, **kwargs: Any
) -> Any:
    gradients, *rest = args
    if len(roots) > 1:  # autograd would feed them all from one node.
        roots, gradients = zip(*map(_from_the_cpu, roots, gradients), strict=True)
        devices = _accelerators(roots)
    inputs = kwargs["inputs"] if "inputs" in kwargs else rest[2]
    needed = _leading_to(inputs, devices) if inputs else set(devices)
    ends_as_ocl = not all(_is_other(device) for node in needed for device in devices[node])
    at_node = {}
    for node, own in devices.items():
        met = own + [device for successor in _successors(node) for device in devices[successor]]
        if node in needed and ends_as_ocl:
            _require_passable(node, met)
        at_node[node] = bool(met) and not _is_other(met[0])
    with other_accelerator.answering(ends_as_ocl, at_node):
        results = run(roots, gradients, *rest, **kwargs)
    # Then autograd has not ordered the caller's stream after the pass's. MPS has only one.
    other = torch.accelerator.current_accelerator() if other_accelerator.has_other() else None
    if ends_as_ocl and other is not None and other.type != "mps":
        torch.accelerator.synchronize(0)
    return results


def _require_passable(node: Node, met: list[torch.device]) -> None:
    for other in filter(_is_other, met):
        if not all(map(_is_other, met)):
            raise RuntimeError(
                f"{node.name()} has gradients on both ocl and {other.type}, which autograd cannot "
                "take; move tensors between the two with .to()"
            )
        if other.index:
            raise RuntimeError(
                f"a backward pass on ocl can also use {other.type}:0, but not {other}"
            )
