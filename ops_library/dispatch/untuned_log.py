"""Counts the calls that run untuned, so that `ocl-tune` can take the costliest first."""

import atexit
import functools
import json
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ocl_dsl.autotune import keys
from ocl_dsl.runtime.commands import symbols
from ocl_dsl.runtime.commands.lists import Counter
from ocl_dsl.runtime.driver.device import in_forked_child
from ocl_dsl.runtime.jit import launch_cache
from ops_library.dispatch import call_records
from tuning_db.database import Database
from tuning_db.records import Label, Miss, Problem

_OPERATIONS_PER_UNIT = {"GFLOP/s": 1, "GB/s": 10}
"""Moving a byte takes about as long as ten float operations."""
_SAVE_SECONDS = 3
"""A notebook's kernel is still running when its user turns to `ocl-tune`."""
_MOST_TALLIES = 8192


class Tally(Counter):
    saved = 0


_tallies: dict[tuple[Database, str], tuple[Miss, Tally]] = {}
_lock = threading.Lock()
_is_logging = True


def stop_logging() -> None:
    """For a process whose shapes are not the user's."""
    global _is_logging
    _is_logging = False


def tally(
    problem: Problem,
    label: Label,
    planner: Callable[..., Any],
    operands: Sequence[Any],
    settings: Sequence[Any],
) -> Tally | None:
    """A counter whose calls reach the database within seconds, and at exit."""
    if not _is_logging:
        return None
    bucket = json.dumps([problem.kernel, problem.variant, problem.sizes])
    key = (keys.database(), f"{problem.device} {bucket} {label.shape}")
    if known := _tallies.get(key):
        return known[1]
    try:
        recipe = call_records.write(planner, operands, settings)
    except call_records.NotRecordable:
        return None
    if len(_tallies) >= _MOST_TALLIES:
        forget()
    work = symbols.example(label.work)
    cost = float(work * _OPERATIONS_PER_UNIT[label.unit])
    miss = Miss(problem.device, bucket, replace(label, work=work), recipe, cost)
    with _lock:
        _start_saving()
        return _tallies.setdefault(key, (miss, Tally()))[1]


def calls_of(miss: Miss) -> float:
    """As many calls of its recorded shape would cost what its whole bucket did."""
    return miss.cost / (miss.label.work * _OPERATIONS_PER_UNIT.get(miss.label.unit, 1) or 1)


def save() -> None:
    if in_forked_child():
        return
    with _lock:
        pending: dict[Database, list[Miss]] = {}
        for (database, _), (miss, count) in _tallies.items():
            if new := count.value - count.saved:
                count.saved += new
                pending.setdefault(database, []).append(replace(miss, cost=miss.cost * new))
        for database, listed in pending.items():
            database.add_misses(listed)


def forget() -> None:
    """Save the counters and drop them, with the command lists that add to them."""
    launch_cache.forget()
    save()
    with _lock:
        _tallies.clear()


@functools.cache
def _start_saving() -> None:
    atexit.register(save)
    threading.Thread(target=_keep_saving, daemon=True).start()


def _keep_saving() -> None:
    while True:
        time.sleep(_SAVE_SECONDS)
        save()
