"""Launches of kernels whose work cannot be told from their arguments."""

import numpy as np
import pytest

from ocl_dsl.runtime.driver import waves
from ocl_dsl.runtime.driver.executable import Executable
from ops_library import Array
from tests.support import kernel_from, pretend

LOOPS = {
    "while": "while total < tl.load(x + i): total += 1",
    "loaded bound": "for _ in range(tl.load(x + i)): total += 1",
    "reduced bound": "for _ in range(tl.max(tl.load(x + i + tl.arange(0, 1)))): total += 1",
}


def launch_sizes(monkeypatch, statement, seconds_each, total=300, n=3):
    """With a clock that only launches advance."""
    kernel = kernel_from(f"""
        @kernel
        def counting(x, n):
            i, total = tl.program_id(0), 0
            {statement}
            tl.store(x + i, total + 1)
    """)
    sizes, start = [], Executable.start

    def noted(self, command, *arguments):
        sizes.append(command.size[0] // self._shape[0])
        return start(self, command, *arguments)

    device = pretend(watchdog=True, family="generic", compute_units=2)
    x = Array.from_numpy(np.full(total + 1, 3, np.int32), device)
    with monkeypatch.context() as patch:
        patch.setattr(Executable, "start", noted)
        patch.setattr(waves, "perf_counter", lambda: sum(sizes) * seconds_each)
        kernel[(total,)](x, n)
    assert (x.numpy()[:total] == 4).all()
    return sizes


@pytest.mark.parametrize("loop", LOOPS)
def test_launches_start_small_and_follow_the_measured_time(monkeypatch, loop):
    assert launch_sizes(monkeypatch, LOOPS[loop], 1e-6) == [2, 8, 32, 128, 130]
    assert max(launch_sizes(monkeypatch, LOOPS[loop], 0.004)) == 12
    assert max(launch_sizes(monkeypatch, LOOPS[loop], 1.0)) == 2


def test_work_that_is_known_to_be_small_is_one_launch(monkeypatch):
    assert launch_sizes(monkeypatch, "for _ in range(n): total += 1", 1.0) == [300]


@pytest.mark.parametrize(
    "statement",
    [
        "for _ in range(n * 100): total = min(total + tl.load(x + 300), 3)",
        "total = 3; tl.atomic_add(x + 300 + tl.zeros((16384,), tl.int32), 1, sem='relaxed')",
    ],
    ids=["scalar loop", "scatter"],
)
def test_scalar_loops_and_scatters_are_counted(monkeypatch, statement):
    assert len(launch_sizes(monkeypatch, statement, 0, n=4000)) > 1
