import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.ir import numerics
from ocl_dsl.runtime.driver.device import get_device
from ops_library import Array
from tests.support import poisoned, skip_unless_the_device_has


@ocl_dsl.kernel
def scatter(cells, places, values, n, UPDATE: tl.constexpr):
    i = tl.program_id(0) * 12 + tl.arange(0, 12)
    UPDATE(cells + tl.load(places + i, i < n), tl.load(values + i, i < n), i < n)


@pytest.mark.parametrize(
    ("update", "reference", "dtype"),
    [
        *((tl.atomic_add, np.add, x) for x in ("int32", "uint64", "float16", "float32", "float64")),
        *((tl.atomic_max, np.maximum, x) for x in ("int32", "int64", "float16", "float32")),
        *((tl.atomic_min, np.minimum, x) for x in ("uint32", "float64")),
        (tl.atomic_and, np.bitwise_and, "int32"),
        (tl.atomic_or, np.bitwise_or, "uint32"),
        (tl.atomic_xor, np.bitwise_xor, "int64"),
    ],
    ids=lambda x: getattr(x, "__name__", x),
)
def test_repeated_places_all_take_effect(everywhere, rng, update, reference, dtype):
    skip_unless_the_device_has(dtype, atomic=True)
    places = rng.integers(0, 7, 50, np.int32)
    cells, values = (rng.integers(-20, 20, n).astype(dtype) for n in (7, 50))
    expected = cells.copy()
    reference.at(expected, places, values)
    scatter[(5,)](cells, places, values, 50, update)
    np.testing.assert_array_equal(cells, expected)


def test_bfloat16_sums_round_and_leave_their_neighbours(schedule):
    cells = Array.from_numpy([1, 256, 3], get_device(), tl.bfloat16)
    values = Array.from_numpy([3, 0.5], get_device(), tl.bfloat16)
    scatter[(1,)](cells, np.array([1, 2], np.int32), values, 2, tl.atomic_add)
    np.testing.assert_array_equal(cells.numpy(), numerics.convert([1, 259, 3.5], tl.bfloat16))


@ocl_dsl.kernel
def take_tickets(counter, per_program, per_element):
    program, i = tl.program_id(0), tl.arange(0, 5)
    tl.store(per_program + program, tl.atomic_add(counter, 1))
    tickets = tl.atomic_add(counter + 1 + i * 0, 1, sem="relaxed")
    tl.store(per_element + program * 15 + i[:, None] * 3 + tl.arange(0, 3), tickets[:, None])


def test_each_element_happens_once_however_many_work_items_hold_it(everywhere):
    counter, programs, elements = np.zeros(2, np.int32), poisoned(6, "i4"), poisoned((30, 3), "i4")
    take_tickets[(6,)](counter, programs, elements, num_warps=2)
    assert counter.tolist() == [6, 30]
    assert sorted(programs) == list(range(6))
    np.testing.assert_array_equal(np.sort(elements, 0), np.arange(30)[:, None].repeat(3, 1))


@ocl_dsl.kernel
def swap(cells, out):
    i = tl.arange(0, 3)
    tl.store(out + i, tl.atomic_cas(cells + i, 0.0, 5.0))
    tl.store(out + 3 + i, (cells + i).atomic_xchg(7.0, mask=i > 0))
    tl.atomic_store(cells + 2, 9.0)
    tl.store(out + 6 + i, tl.atomic_load(cells + i))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_swaps_compare_bits_and_return_the_old_values(everywhere, dtype):
    cells, out = np.array([0.0, -0.0, 1.0], dtype), poisoned(9)
    swap[(1,)](cells, out)
    assert out.tolist() == [0, 0, 1, 0, 0, 1, 5, 7, 9]


@ocl_dsl.kernel
def wait_for_flags(flags, out):
    i = tl.arange(0, 2)
    tl.store(out + i, tl.atomic_poll(flags + i, i + 1) + tl.load(out + 2 + i, volatile=True))


def test_polling_ends_once_every_value_is_seen(everywhere):
    out = np.array([0, 0, 4, 6], np.float16)
    wait_for_flags[(1,)](np.array([1, 2], np.int32), out)
    assert out.tolist() == [5, 7, 4, 6]


def test_a_device_without_wide_atomics_says_so():
    cells = np.zeros(1, np.int64)
    with pytest.raises(ocl_dsl.CompilationError, match="M1 has no 64-bit atomics"):
        scatter.compile(cells, cells, cells, 2, tl.atomic_add, target="m1")
