"""Times a function, and compares two results."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ocl_dsl.errors import ArgumentError
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import synchronize_all

_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": lambda times: float(np.mean(times)),
    "median": lambda times: float(np.median(times)),
    "all": list,
}


def do_bench(
    fn: Callable[[], Any],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """Milliseconds for one call of `fn`, until its work on every device is done.

    `warmup` and `rep` are milliseconds too. Caches are not cleared between calls.
    """
    if return_mode not in _SUMMARIES:
        raise ArgumentError(f"return_mode is one of {', '.join(_SUMMARIES)}, not {return_mode!r}")
    tensors = list(grad_to_none or ())

    def times_for(milliseconds: float) -> list[float]:
        times: list[float] = []
        deadline = time.perf_counter() + milliseconds / 1e3
        while not times or time.perf_counter() < deadline:
            for tensor in tensors:
                tensor.grad = None
            started = time.perf_counter()
            fn()
            synchronize_all()
            times.append((time.perf_counter() - started) * 1e3)
        return times

    times_for(0)  # This one compiles and tunes.
    times_for(warmup)
    times = times_for(rep)
    if quantiles is None:
        return _SUMMARIES[return_mode](times)
    found = np.quantile(times, quantiles).tolist()
    return found[0] if len(found) == 1 else found


def assert_close(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
    """Compare arrays or tensors. `atol` is 1e-2 and `rtol` 0, or a function of `x`'s dtype."""
    atol, rtol = (given(x.dtype) if callable(given) else given for given in (atol, rtol))
    atol = 1e-2 if atol is None else atol
    np.testing.assert_allclose(_on_host(x), _on_host(y), rtol or 0, atol, err_msg=err_msg)


def _on_host(data: Any) -> Any:
    if isinstance(data, Array):
        return data.numpy()
    if hasattr(data, "detach"):
        tensor = data.detach().cpu()
        return (tensor.double() if tensor.is_floating_point() else tensor).numpy()
    return data.get() if hasattr(data, "queue") else np.asarray(data)
