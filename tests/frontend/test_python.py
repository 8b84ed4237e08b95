"""The Python that a kernel may use."""

from typing import NamedTuple

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from tests.support import apply, kernel_from, lowered, poisoned, run_python


@ocl_dsl.kernel
def collatz(x, steps, N: tl.constexpr):
    values, count = tl.load(x + tl.arange(0, N)), tl.zeros((N,), tl.int32)
    while tl.max(values) > 1:
        count += values > 1
        values = tl.where(values == 1, 1, tl.where(values % 2 == 0, values // 2, 3 * values + 1))
    tl.store(steps + tl.arange(0, N), count)


@pytest.mark.parametrize(("x", "expected"), [([1, 6, 7], [0, 8, 16]), ([1, 1, 1], [0, 0, 0])])
def test_while_carries_tiles(everywhere, x, expected):
    steps = poisoned(3, np.int32)
    collatz[(1,)](np.int32(x), steps, 3)
    assert steps.tolist() == expected


class Strided(NamedTuple):
    data: object
    step: int


@ocl_dsl.kernel
def second_element(view):
    return tl.load(view.data + view.step)


@ocl_dsl.kernel
def with_tuples(view, out, function, scale: tl.float16, wide: "i64"):  # noqa: F821
    tl.static_assert(scale.dtype == tl.float16 and wide.dtype.is_int64())
    first, *others = [function(Strided(view.data, view.step * i)) for i in range(4) if i != 1]
    tl.store(out, first + others[0] * scale + others[-1] * wide)


def test_named_tuples_functions_and_annotated_numbers_as_arguments(everywhere):
    out = poisoned(1)
    with_tuples[(1,)](Strided(np.arange(1, 9, dtype="f4"), 2), out, second_element, 0.1, 1)
    assert out[0] == 1 + 5 * np.float32(np.float16(0.1)) + 7


def test_a_number_must_fit_its_annotation():
    with pytest.raises(ocl_dsl.OclDslError, match="n is 300, which its annotation int8 cannot"):
        lowered(kernel_from("@kernel\ndef narrow(n: tl.int8):\n    pass"), 300)


def test_a_const_pointer_cannot_be_written():
    write = kernel_from("@kernel\ndef write(x: tl.const):\n    tl.store(x + 1, 0)")
    with pytest.raises(ocl_dsl.CompilationError, match=r"annotated tl\.const"):
        lowered(write, np.zeros(2))


def test_truncation_negative_zero_and_wide_comparisons(everywhere):
    x = np.int8([-36, -5, 0, 127])
    for expression, expected in {
        "x // 2": [-18, -2, 0, 63],
        "tl.cdiv(x.to(tl.int32), 5)": [-6, 0, 0, 26],
        "x >> tl.full((), 1, tl.uint8) == (x >> 1).to(tl.uint8)": [1, 1, 1, 1],
        "x < 200": [1, 1, 1, 1],
        "1 / -x.to(tl.float32) < 0": [0, 0, 1, 1],
    }.items():
        assert apply(expression, np.empty(4, np.int32), x=x).tolist() == expected, expression


def test_a_constexpr_computes_on_the_host():
    block = tl.constexpr(8)
    assert (block * 2, 100 // block, block == 8, len(range(block))) == (16, 12, True, 8)


OFFSET = 1


@ocl_dsl.constexpr_function
def shifted(n):
    return n + OFFSET


def test_constants_that_change_in_place_never_leave_stale_code(everywhere, monkeypatch):
    nested, table, out = {"sizes": [[1]]}, np.int32([10]), poisoned(1, np.int32)
    source = (
        "@kernel\ndef total(out):\n    tl.store(out, shifted(nested['sizes'][0][0] + table[0]))"
    )
    total = kernel_from(source, shifted=shifted, nested=nested, table=table)
    changes = {
        12: lambda: None,
        13: lambda: nested["sizes"][0].insert(0, 2),
        23: lambda: table.fill(20),
        122: lambda: monkeypatch.setitem(globals(), "OFFSET", 100),
    }
    for expected, change in changes.items():
        change()
        total[(1,)](out)
        assert out[0] == expected


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("for i in tl.static_range(10**30): pass", "may have 1024 turns"),
        (
            "for i in tl.static_range(999):\n        for j in tl.static_range(999): pass",
            "20000 statements",
        ),
    ],
)
def test_unrolling_has_limits(body, message):
    with pytest.raises(ocl_dsl.CompilationError, match=message):
        lowered(kernel_from(f"@kernel\ndef long():\n    {body}"))


def test_kernels_work_in_notebook_cells(tmp_path):
    script = r"""
        from IPython.core.interactiveshell import InteractiveShell

        shell = InteractiveShell()
        cell = "@ocl_dsl.kernel\ndef helper():\n    return {}\n"
        for source in (
            "import numpy as np, ocl_dsl, ocl_dsl.language as tl\nx = np.zeros(1, 'i4')",
            cell.format(1),
            "@ocl_dsl.kernel\ndef fill(x):\n    tl.store(x, helper())\nfill[1,](x)\nprint(x)",
            cell.format(2),
            "fill[1,](x)\nprint(x)",
        ):
            shell.run_cell(source).raise_error()
    """
    printed = run_python(tmp_path, script, IPYTHONDIR=str(tmp_path)).stdout
    assert printed.split() == ["[1]", "[2]"]


def test_a_list_with_one_name_and_any_tuple_may_grow():
    source = """
        @kernel
        def growing():
            items, pair = [1], (1, 2)
            same = pair
            for i in tl.static_range(2):
                items += [i]
                same += (i,)
            tl.static_assert((len(items), len(pair), len(same)) == (3, 2, 4))
    """
    lowered(kernel_from(source))


@ocl_dsl.kernel
def bump(cell):
    tl.atomic_add(cell, 1)


@ocl_dsl.kernel
def guarded(cells, out, a, zero):
    if a > 5 and tl.atomic_add(cells, 1) >= 0:
        tl.store(out, 1)
    tl.store(out + 1, a > 5 or tl.atomic_add(cells + 1, 1) < 0)
    tl.store(out + 2, 5 < a <= 7 + tl.atomic_add(cells + 2, 1))
    tl.store(out + 3, tl.atomic_add(cells + 3, 1) + 4 if a > 5 else 9)
    a > 5 and bump(cells + 4)
    tl.store(
        out + 4 + tl.arange(0, 2),
        a < 5 or tl.load(cells + 5 + (7 - a) * 9999 + tl.arange(0, 2)) > 0,
    )
    tl.store(out + 6, 1 if a and not (zero or zero) else 0)
    tl.store(out + 7, (a > 0) + (a > 5))


@pytest.mark.parametrize(
    ("a", "effects", "results"),
    [
        (2, [0, 1, 0, 0, 0], [0, 0, 0, 9, 1, 1, 1, 1]),
        (7, [1, 0, 1, 1, 1], [1, 1, 1, 4, 0, 1, 1, 0]),
    ],
)
def test_an_operand_that_python_would_skip_touches_no_memory(everywhere, a, effects, results):
    cells, out = np.int32([0, 0, 0, 0, 0, 0, 3]), np.zeros(8, np.int32)
    guarded[(1,)](cells, out, a, 0)
    assert (cells[:5].tolist(), out.tolist()) == (effects, results)


def test_logic_on_tiles_is_elementwise(everywhere):
    x = np.arange(6, dtype=np.int32)
    assert apply("1 < x <= 3 or x == 5", x, x=x).tolist() == [0, 0, 1, 1, 0, 1]
