"""Makes an op's functional, in-place and `out=` kernels from one implementation."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from backend_bridge import fallback, internals

Kernel = Callable[..., Any]
Implementation = Callable[
    [Any, tuple[Any, ...], dict[str, Any], Tensor | None, bool], Tensor | None
]
"""Gets the functional op, its arguments, the tensor to write if there is one, and whether that
is in place. It returns None, having changed nothing, for arguments that only the CPU can take."""


def _inputs(op: Any) -> list[tuple[str, str]]:
    return [(x.name, str(x.type)) for x in internals.schema(op).arguments if not x.is_out]


def _matching(packet_name: str, functional: Any) -> dict[str, Any]:
    packet = getattr(torch.ops.aten, packet_name, None)
    found = {name: getattr(packet, name) for name in (packet.overloads() if packet else ())}
    return {
        packet_name if name == "default" else f"{packet_name}.{name}": op
        for name, op in found.items()
        if _inputs(op) == _inputs(functional)
    }


def kernels_for(name: str, implementation: Implementation) -> dict[str, Kernel]:
    packet, functional = name.partition(".")[0], internals.aten_op(name)

    def kernel(op: Any, in_place: bool) -> Kernel:
        out_name = next((x.name for x in internals.schema(op).arguments if x.is_out), None)

        def run(*args: Any, **kwargs: Any) -> Any:
            out = args[0] if in_place else kwargs.get(out_name or "")
            inputs = (
                {key: x for key, x in kwargs.items() if key != out_name} if out_name else kwargs
            )
            result = implementation(functional, args, inputs, out, in_place)
            return fallback.run_on_cpu(op, *args, **kwargs) if result is None else result

        return run

    return {
        full_name: kernel(op, suffix == "_")
        for suffix in ("", "_")
        for full_name, op in _matching(packet + suffix, functional).items()
    }
