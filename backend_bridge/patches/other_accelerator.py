"""Decides whether torch's one accelerator is `ocl` or another, such as CUDA, XPU or MPS.

torch prefers an outside device once it has a name, and autograd fails on any accelerator but the
preferred one. libtorch asks c10 whether there is such a name, and here that call is redirected.
"""

import contextlib
import ctypes
import functools
import itertools
import operator
import threading
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from backend_bridge import device_module
from backend_bridge.core import internals
from backend_bridge.patches import import_tables

_has_other = False
_lock = threading.Lock()
_overrides: set[object] = set()


class _Answers(threading.local):
    """Whether `ocl` is the accelerator. The class holds the process's answers."""

    at_node: Mapping[Any, bool] = {}
    elsewhere = True


_answers = _Answers()


def _each_time(name: str) -> Iterator[Any]:
    return map(operator.attrgetter(name), itertools.repeat(_answers))


# It runs no bytecode, which would deliver a Ctrl-C where ctypes has to swallow it.
_ask_the_thread = ctypes.CFUNCTYPE(ctypes.c_int)(
    functools.partial(
        next,
        map(
            operator.call,
            _each_time("at_node.get"),
            map(operator.call, itertools.repeat(internals.current_node)),
            _each_time("elsewhere"),
        ),
    )
)


@functools.cache
def _entry() -> ctypes.c_void_p:
    torch.accelerator.current_accelerator()
    question = internals.outside_device_query()
    entry = question and import_tables.import_entry(internals.constant_function(False), question)
    if entry is None:
        warnings.warn(
            f"with this build of torch {torch.__version__}, backward() cannot run on another "
            "accelerator once backend_bridge is imported",
            stacklevel=1,
        )
        return ctypes.c_void_p()
    return entry


def _redirect() -> None:
    # Other devices' threads need the GIL only while some thread has answers of its own.
    with _lock:
        constant = internals.constant_function(_Answers.elsewhere)
        _entry().value = import_tables.address_of(_ask_the_thread if _overrides else constant)


def install() -> None:
    """Call this before the device has its name."""
    global _has_other
    built = torch.accelerator.current_accelerator()
    # Only CUDA's builds are common without their device. Counting, unlike `is_available`, leaves
    # CUDA usable in a forked child.
    _has_other = built is not None and (built.type != "cuda" or torch.cuda.device_count() > 0)
    if _has_other:
        _Answers.elsewhere = False
        _redirect()


def is_the_accelerator() -> bool:
    """Whether `ocl` is where a library that looks for a GPU should go. It starts the drivers."""
    return not has_other() and device_module.is_available()


def has_other() -> bool:
    return _has_other


def is_with_other() -> bool:
    """Whether torch takes the other accelerator on this thread and on autograd's."""
    return not (_Answers.elsewhere or _answers.elsewhere or _answers.at_node)


def take() -> None:
    """For C++ programs, whose backward passes do not come through Python."""
    if _has_other:
        _Answers.elsewhere = True
        _redirect()


@contextlib.contextmanager
def answering(elsewhere: bool, at_node: Mapping[Any, bool]) -> Iterator[None]:
    """Whether `ocl` is the accelerator on this thread, while autograd is at a node or not."""
    before, token = vars(_answers).copy(), object()
    try:
        _answers.at_node, _answers.elsewhere = at_node, elsewhere
        _overrides.add(token)
        _redirect()
        yield
    finally:
        vars(_answers).clear()
        vars(_answers).update(before)
        _overrides.discard(token)
        _redirect()
