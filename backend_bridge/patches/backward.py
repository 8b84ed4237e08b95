"""Runs backward passes on the calling thread, and gets their errors out whole.

autograd's own threads would take turns with the caller for the GIL, could want it while Python
exits, and exist only for as many devices as torch's guard counts.
"""

import ctypes
import functools
import itertools
import operator
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch

from backend_bridge.core.tensors import any_were_made
from backend_bridge.patches import mixed_backward, other_accelerator, pinning

_Error = ctypes.c_void_p * 3
_fetch = ctypes.PYFUNCTYPE(None)(("PyErr_Fetch", ctypes.pythonapi))
_fetch.argtypes = None  # type: ignore[assignment]
_restore = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 3)(("PyErr_Restore", ctypes.pythonapi))
_set_aside: set[tuple[None, int, bytes]] = set()


def _calls(function: Callable[..., Any], *args: Any) -> Iterator[Any]:
    return itertools.starmap(function, itertools.repeat(args))


def type_query(answer: Any) -> Callable[[], Any]:
    """A function for torch's Python guard that returns `answer`, and cannot raise.

    The guard is asked from C++ destructors, where an exception aborts the process. So a pending
    error, as from a hook, is set aside; and no bytecode runs, as that would deliver a Ctrl-C.
    """
    error, step = _Error(), ctypes.sizeof(ctypes.c_void_p)
    fetches = _calls(_fetch, *(ctypes.byref(error, i * step) for i in range(3)))
    errors = zip(fetches, _calls(threading.get_ident), _calls(bytes, error), strict=False)
    steps = zip(map(_set_aside.add, errors), itertools.repeat(answer))
    return functools.partial(next, map(operator.itemgetter(1), steps))


def _raise_what_was_set_aside() -> None:
    for entry in tuple(_set_aside):
        _, thread, error = entry
        if thread == threading.get_ident() and any(error):
            _set_aside.remove(entry)
            try:
                _restore(*_Error.from_buffer_copy(error))
            except BaseException as original:
                original.__suppress_context__ = True
                raise


def _run(run_backward: Callable[..., Any], tensors: Any, *args: Any, **kwargs: Any) -> Any:
    on_this_thread = functools.partial(_run_on_this_thread, run_backward)
    if mixed_backward.is_needed(tensors):
        return mixed_backward.run_backward(run_backward, on_this_thread, tensors, *args, **kwargs)
    return (on_this_thread if any_were_made() else run_backward)(tensors, *args, **kwargs)


def _run_on_this_thread(run_backward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        with torch.autograd.set_multithreading_enabled(False), pinning.in_backward():
            return run_backward(*args, **kwargs)
    except Exception:
        _raise_what_was_set_aside()
        raise


class _Engine(torch._C._ImperativeEngine):
    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        return _run(super().run_backward, *args, **kwargs)


def install() -> None:
    """Call this before a guard is registered."""
    if not other_accelerator.has_other():
        # The first pass starts a thread for each device, after which no forked child may run one.
        with torch.inference_mode(False), torch.enable_grad():
            torch.autograd.backward(torch.zeros((), device="cpu", requires_grad=True))
    torch.autograd.Variable._execution_engine = _Engine()
