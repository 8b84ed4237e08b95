"""The checked build, the interpreter mode and printing."""

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ops_library import Array
from tests import kernels
from tests.support import apply, kernel_from, poisoned, run_python


@pytest.fixture(autouse=True)
def checked(monkeypatch):
    monkeypatch.setenv("OCL_DSL_CHECK", "1")


@ocl_dsl.kernel
def copy(source, target, start, read, written):
    i = start + tl.arange(0, 16)
    values = tl.load(source + i, i < read)
    tl.store(target + i, values, i < written)


@pytest.mark.parametrize(
    ("limits", "line", "message"),
    [
        ((0, 16, 10), 3, r"load of source\[12\] is out of bounds: source reaches .* 0 to 11"),
        ((0, 12, 16), 4, r"store of target\[10\] is out of bounds"),
        ((-3, 5, 5), 3, r"source\[-3\]"),
        ((2**40, 2**41, 0), 3, rf"source\[{2**40}\]"),
    ],
)
def test_an_access_out_of_bounds_names_its_line_argument_and_index(
    everywhere, limits, line, message
):
    whole = np.zeros(64, np.float32)
    with pytest.raises(ocl_dsl.OclDslError, match=message) as raised:
        copy[(1,)](whole[:12], whole[20:30], *limits)
    assert f"{__file__}:{copy.fn.__code__.co_firstlineno + line}: " in str(raised.value)


def test_a_failed_launch_leaves_host_arrays_as_they_were(everywhere):
    target = poisoned(10)
    with pytest.raises(ocl_dsl.OclDslError):
        copy[(1,)](np.ones(16, np.float32), target, 0, 16, 16)
    assert np.isnan(target).all()


def test_a_reversed_view_reaches_backward(everywhere):
    source, target = np.arange(20, dtype=np.float32), poisoned(20)
    copy[(1,)](source[::-1], target[::-1], -15, 2**10, 2**10)
    np.testing.assert_array_equal(target[4:], source[4:])


def test_a_right_kernel_passes(everywhere, rng):
    a, b, c = rng.random((9, 20), "f4"), rng.random((20, 5), "f4"), poisoned((9, 5))
    left = a
    if everywhere != "interpreter":  # NaN beyond the end shows a load that ignores its mask.
        left = Array.from_numpy(np.concatenate([a, poisoned(a.shape)])).view(a.shape, (20, 1))
    kernels.matmul[kernels.grid](left, b, c, 9, 5, 20, 20, 1, 5, 1, 5, 1, 8, 8, 8)
    np.testing.assert_allclose(c, a @ b, rtol=1e-5)


def test_offsets_wrap_as_in_triton_and_the_checked_build_says_so(schedule, monkeypatch):
    like, operands = np.empty(1, np.int64), {"row": np.int32([4096]), "step": np.int32([2**20])}
    with pytest.raises(ocl_dsl.OclDslError, match=f"{2**32} overflowed int32"):
        apply("row * step", like, **operands)
    assert apply("row.to(tl.int64) * step", like, **operands) == 2**32
    monkeypatch.delenv("OCL_DSL_CHECK")
    assert apply("row * step", like, **operands) == 0


def test_an_overflow_counts_only_in_lanes_that_are_used(everywhere):
    source = """
        @kernel
        def far(x, step, n):
            tl.store(x + tl.arange(0, 5) * step, 1, tl.arange(0, 5) < n)
    """
    far, x = kernel_from(source), poisoned(1)
    far[(1,)](x, 2**29, 1)
    assert x[0] == 1
    with pytest.raises(ocl_dsl.OclDslError, match=f"{2**31} overflowed int32"):
        far[(1,)](x, 2**29, 5)


@pytest.mark.parametrize(
    "statement", ["tl.device_assert(x > 0, 'x {is} small', i < n)", "assert (x > 0) | (i >= n), S"]
)
def test_assertions_fail_only_where_they_apply(everywhere, statement):
    source = f"""
        @kernel
        def positive(data, n):
            i = tl.arange(0, 3)
            x = tl.load(data + i)
            {statement}
    """
    positive, data = kernel_from(source, S="x {is} small"), np.int32([1, 1, 0])
    positive[(1,)](data, 2)
    with pytest.raises(ocl_dsl.OclDslError, match=r":6: assertion failed: x \{is\} small"):
        positive[(1,)](data, 3)


def test_debug_checks_one_kernel_and_otherwise_assertions_are_left_out(monkeypatch):
    monkeypatch.delenv("OCL_DSL_CHECK")
    never = kernel_from("@kernel\ndef never(n):\n    tl.device_assert(n < 0)")
    never[(1,)](5)
    for launch in (
        lambda: never[(1,)](5, debug=True),
        lambda: ocl_dsl.jit(never, debug=True)[1,](5),
    ):
        with pytest.raises(ocl_dsl.OclDslError, match="assertion failed"):
            launch()


PRINTING = r"""
    import numpy as np
    import ocl_dsl
    import ocl_dsl.language as tl

    @ocl_dsl.autotune(configs=[ocl_dsl.Config({"N": 2})])
    @ocl_dsl.kernel
    def größe(x, N: tl.constexpr):
        half = tl.load(x + tl.arange(0, N))
        tl.device_print('"); 100%s ??/ */ \\ é: ', half)
        print("both", tl.sum(half).to(tl.int8), half.to(tl.int64)[None, :] - 2, hex=True)
        print("done")

    größe[(1,)](np.float16([1.5, 3]))
"""


@pytest.mark.parametrize(
    "setting",
    [{"OCL_DSL_SCHEDULE": "cpu"}, {"OCL_DSL_SCHEDULE": "gpu"}, {"OCL_DSL_INTERPRET": "1"}],
)
def test_printed_text_stays_text(tmp_path, setting):
    printed = run_python(tmp_path, PRINTING, PYTHONUTF8="1", **setting).stdout
    assert sorted(printed.splitlines()) == [
        "pid (0, 0, 0) done",
        "pid (0, 0, 0) idx () both: (operand 0) 0x04",
        'pid (0, 0, 0) idx (0) "); 100%s ??/ */ \\ é: 1.500000',
        "pid (0, 0, 0) idx (0, 0) both: (operand 1) 0xffffffffffffffff",
        "pid (0, 0, 0) idx (0, 1) both: (operand 1) 0x0000000000000001",
        'pid (0, 0, 0) idx (1) "); 100%s ??/ */ \\ é: 3.000000',
    ]


def test_the_interpreter_needs_no_driver(tmp_path):
    script = """
        import pyopencl
        pyopencl.get_platforms = None
        from examples import matmul
        matmul.main()
    """
    assert "Agrees" in run_python(tmp_path, script, OCL_DSL_INTERPRET="1").stdout


def test_the_interpreter_takes_device_arrays_too(monkeypatch):
    monkeypatch.setenv("OCL_DSL_INTERPRET", "1")
    target = Array.from_numpy(poisoned(16))
    copy[(1,)](np.arange(16, dtype=np.float32), target, 0, 16, 16)
    assert target.numpy().tolist() == list(range(16))
