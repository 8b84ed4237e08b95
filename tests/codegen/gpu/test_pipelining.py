import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from benchmarks.targets.kernels import KERNELS
from tests import kernels
from tests.support import assert_close, poisoned


def fetches(compiled):
    return sum(op.opcode == "fetch" for op in compiled.function.body.walk())


@pytest.mark.parametrize(("stages", "count"), [(None, 4), (1, 0), (2, 4), (5, 4)])
def test_num_stages_decides_whether_operands_are_fetched_ahead(stages, count):
    arguments = kernels.matmul_arguments(*np.zeros((2, 64, 64), np.float32))
    compiled = kernels.matmul.compile(*arguments, 64, 64, 16, num_stages=stages, target="gfx1103")
    assert fetches(compiled) == count


@ocl_dsl.kernel
def unmasked(a, b, scales, out, start, stop):
    """Nothing guards its loads but the loop's bounds. One is broadcast, and one pointer moves."""
    i, total = tl.arange(0, 8), tl.zeros((8, 8), tl.float32)
    for k in range(start, stop, 8):
        left = tl.load(a + (k + i[None, :]) * 8 + i[:, None]) * tl.load(scales + k + i)[None, :]
        total = tl.dot(left, tl.load(b + i[:, None] * 8 + i), total)
        b += 64
    tl.store(out + i[:, None] * 8 + i, total)


@pytest.mark.parametrize(
    ("start", "stop"), [(0, 24), (8, 16), (1 << 28, 24), (2**31 - 4, 2**31 - 4)]
)
def test_nothing_is_read_for_a_turn_that_never_comes(schedule, rng, start, stop):
    count = len(range(start, stop, 8)) * 8
    a, scales = rng.standard_normal((24, 8), np.float32), rng.standard_normal(24, np.float32)
    b, out = rng.standard_normal((max(count, 1), 8), np.float32), poisoned((8, 8))
    compiled = unmasked[(1,)](a, b, scales, out, start, stop, num_stages=2)
    assert fetches(compiled) == 4 * (schedule == "gpu")
    assert_close(out, (a.T * scales)[:, start : start + count] @ b[:count])


@ocl_dsl.kernel
def powers(x, turns):
    i = tl.arange(0, 8)
    places = x + i[:, None] * 8 + i
    for _ in range(turns):
        tl.store(places, tl.dot(tl.load(places), tl.load(places)))


def test_what_the_loop_writes_is_not_fetched_ahead(schedule, rng):
    x = rng.standard_normal((8, 8), np.float32) / 2
    expected = np.linalg.matrix_power(x.astype(float), 4)
    assert fetches(powers[(1,)](x, 2, num_stages=2)) == 0
    assert_close(x, expected)


@pytest.mark.parametrize("target", ["arc-a770", "arc-b580", "gfx1103", "gfx1201", "h100"])
def test_attentions_weights_go_from_one_product_to_the_next_in_registers(target):
    (program,) = KERNELS["attention", "float16"](target)
    packs = [op for op in program.function.body.walk() if op.opcode == "pack"]
    assert [op.result.name for op in packs if op.attrs.get("in_registers")] == ["weights_packed"]
    assert "partials" not in program.source
