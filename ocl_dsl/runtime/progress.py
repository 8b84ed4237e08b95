"""Tells a person at a terminal what a long wait is for."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

_PATIENCE_SECONDS = 2.0
_PAUSE_SECONDS = 10.0
"""After this long without a compilation, the next one starts a new wait."""


class _Wait:
    kernels = 0
    seconds = 0.0
    ended = 0.0


_wait = _Wait()


def _write(text: str) -> None:
    sys.stderr.write(text)
    sys.stderr.flush()


@contextmanager
def showing(text: str) -> Iterator[None]:
    """The note is taken back afterwards, so that the program's own output stays whole."""
    # Whatever has replaced stderr, such as the progress display of `ocl-tune`, owns the screen.
    own = sys.__stderr__
    is_shown = own is not None and own is sys.stderr and own.isatty()
    note = f"[ocl-dsl] {text}"
    if is_shown:
        _write(note)
    try:
        yield
    finally:
        if is_shown:
            _write("".join(x * len(note) for x in "\b \b"))


@contextmanager
def compiling() -> Iterator[None]:
    if (started := time.monotonic()) - _wait.ended > _PAUSE_SECONDS:
        _wait.kernels, _wait.seconds = 0, 0.0
    _wait.kernels += 1
    note = showing(f"compiling kernel {_wait.kernels}, kept for later runs")
    try:
        with note if _wait.seconds >= _PATIENCE_SECONDS else nullcontext():
            yield
    finally:
        _wait.ended = time.monotonic()
        _wait.seconds += _wait.ended - started
