import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.runtime.driver.device import get_device
from tests.kernels import run_matmul
from tests.support import assert_close

pytestmark = pytest.mark.skipif(
    not get_device().target.has_clang_builtins, reason="only PoCL gets this code"
)


@pytest.fixture(autouse=True)
def cpu_schedule(monkeypatch):
    monkeypatch.setenv("OCL_DSL_SCHEDULE", "cpu")


@pytest.mark.parametrize("orders", ["CC", "FF"])
def test_looking_ahead_past_every_edge_changes_nothing(rng, orders):
    shapes = zip([(130, 100), (100, 70)], orders, strict=True)
    a, b = (rng.standard_normal(shape).astype(np.float32, order=order) for shape, order in shapes)
    product, compiled = run_matmul(a, b, (64, 64, 32))
    assert all(f"(size_t)({name}" in compiled.source for name in "abc")
    assert_close(product, a @ b)


@ocl_dsl.kernel
def add_squares(totals, x):
    cells = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    own = totals + (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)) * 4096 + cells
    tl.store(own, tl.dot(tl.load(x + cells), tl.load(x + cells), tl.load(own)))


@pytest.mark.parametrize("in_order", [True, False])
def test_tickets_run_each_program_once_in_launch_after_launch(rng, in_order):
    properties = 0 if in_order else cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    queue = cl.CommandQueue(cl.Context([get_device().handle]), properties=properties)
    x, grids = rng.random((64, 64), np.float32), [(1, 1), (7, 3), (2, 1), (40, 5)] * 3
    inputs = [pyopencl.array.to_device(queue, x) for _ in grids]
    totals = [pyopencl.array.to_device(queue, np.zeros((*n, 64, 64), np.float32)) for n in grids]
    for grid, total, own in zip(grids, totals, inputs, strict=True):
        assert add_squares[grid](total, own).program.takes_tickets
    for total in totals:
        assert_close(total.get(), np.broadcast_to(x @ x, total.shape))
