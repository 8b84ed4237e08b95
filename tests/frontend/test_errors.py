import pickle

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from tests.support import kernel_from, lowered


def plain_python(x):
    return x


@pytest.mark.parametrize(
    ("statement", "culprit", "message"),
    [
        ("y = tile + tiles", "tiles", "tiles is not defined; did you mean tile"),
        ("y = tl.arrange(0, 4)", "tl.arrange", "did you mean arange"),
        ("y = tl.tanh(0.5)", "tl.tanh", "did you mean tl.math.tanh"),
        ("y = tl.arange(0, n)", "tl.arange(0, n)", "must be a compile-time constant"),
        (
            "y = tile + tl.arange(0, 5)",
            "tile + tl.arange(0, 5)",
            r"\[8\] and \[5\] cannot be broadcast",
        ),
        ("y = tile[0]", "tile[0]", "only with `:` and `None`"),
        ("y = x[n]", "x[n]", "use tl.load"),
        ("y = tl.load(tile)", "tl.load(tile)", "needs a pointer"),
        ("y = tl.load(x + n / 2)", "x + n / 2", "offset must be an integer"),
        ("y = tl.load(x, mask=n)", "tl.load(x, mask=n)", "mask must be boolean"),
        ("y = tl.load(x, masks=n)", "tl.load(x, masks=n)", "unexpected keyword argument 'masks'"),
        ("tl.store(x, tile)", "tl.store(x, tile)", "value of shape"),
        ("y = tl.exp(tile)", "tl.exp(tile)", "needs floats"),
        ("y = tl.sigmoid(x)", "tl.sigmoid(x)", "pointer"),
        ("y = tile.to(tl.int8) + 300", "tile.to(tl.int8) + 300", "out of range for int8"),
        ("y = tl.dot(tile, tile)", "tl.dot(tile, tile)", "multiplies"),
        ("y = tl.sum(tile, 1)", "tl.sum(tile, 1)", "has no axis 1"),
        ("y = n or tl.sum(tile)", "n or tl.sum(tile)", "only as booleans, not int32"),
        ("y = n or 4", "n or 4", "choose a number with tl.where"),
        ("tile > 0 and tl.atomic_add(x, 1) > 0", "tile > 0 and tl.atomic_add(x, 1) > 0", "a mask"),
        ("a = [1, 2]; b = a; b += [3]", "b += [3]", r"another name.*write b = b \+ \[3\]"),
        ("a = [[1] * 2]; b = a[0]; b *= 2", "b *= 2", "another name"),
        ("y = x.shape[0]", "x.shape[0]", "pass its sizes and strides as arguments"),
        ("y = x.stride(0)", "x.stride", "pass its sizes and strides as arguments"),
        ("y = n.shape[0]", "n.shape[0]", "a scalar has no axes"),
        ("y = tile.shape[1]", "tile.shape[1]", r"1 is out of range for tile\.shape, of length 1"),
        ("y = tl.mean(tile)", "tl.mean", r"write tl\.sum\(x, axis\) / count"),
        ("y = tile.float()", "tile.float", r"write x\.to\(dtype\)"),
        ("y = tile.dtyp", "tile.dtyp", "did you mean dtype"),
        ("y = tl.fourier(tile)", "tl.fourier", "lists the names"),
        ("y = exp(0.5)", "exp", r"did you mean tl\.exp"),
        ("y = plain_pyton(1)", "plain_pyton", "did you mean plain_python"),
        ("y = tl.sum(tile, dim=0)", "tl.sum(tile, dim=0)", "did you mean axis for dim"),
        ("y = tl.cdiv(n, dv=2)", "tl.cdiv(n, dv=2)", "did you mean div for dv"),
        ("y = plain_python(tile)", "plain_python(tile)", "decorate it"),
        ("y = float(n)", "float(n)", r"use \.to"),
        ("y = 'é' * 2 and 1 // 0", "1 // 0", "by zero"),
        (
            "y = tl.zeros((2048, 2048), tl.int8)",
            "tl.zeros((2048, 2048), tl.int8)",
            "exceeds the limit",
        ),
        ("if tile > 0: pass", "if tile > 0: pass", "use tl.where"),
        ("for i in range(n): n += 0.5", "for i in range(n): n += 0.5", "n is int32 on one path"),
        ("for i in range(n): break", "break", "not supported"),
        ("while True: pass", "while True: pass", "never ends"),
        ("tl.atomic_or(x, 1)", "tl.atomic_or(x, 1)", "does not take float32"),
        ("tl.atomic_add(x, 1, sem='x')", "tl.atomic_add(x, 1, sem='x')", "sem must be"),
        ("y = tl.inline_asm_elementwise(tile)", "tl.inline_asm_elementwise(tile)", "NVIDIA"),
        ("y = tl.extra.cuda.smid()", "tl.extra.cuda.smid()", "NVIDIA"),
        ("y = tl.reduce(tile, 0, plain_python)", "tl.reduce(tile, 0, plain_python)", "decorated"),
        ("y = tl.split(tile)", "tl.split(tile)", "last axis of 2"),
        ("y = tl.advance(x, (1,))", "tl.advance(x, (1,))", "expected a BlockPointer"),
        ("y = tl.rand(0.5, tile)", "tl.rand(0.5, tile)", "seed must be an integer"),
        (
            "y = tl.cumsum(tile, reverse=n < 0)",
            "tl.cumsum(tile, reverse=n < 0)",
            "option must be a compile",
        ),
        (
            "y = tile.to(tl.float32, bitcast=n < 0)",
            "tile.to(tl.float32, bitcast=n < 0)",
            "option must be a compile",
        ),
        ("y = tl.maximum(tile, 0.5, True)", "tl.maximum(tile, 0.5, True)", "propagate_nan is"),
        (
            "y = max(tile, 0.5, propagate_nan=1)",
            "max(tile, 0.5, propagate_nan=1)",
            "use tl.maximum",
        ),
        (
            "y = tl.dot(tile[None] * 0.5, tile[:, None] * 0.5, tl.zeros((1, 1), tl.int32))",
            "tl.dot(tile[None] * 0.5, tile[:, None] * 0.5, tl.zeros((1, 1), tl.int32))",
            "accumulator of floats",
        ),
        ("return tile + 1", "return tile + 1", "cannot return a value"),
        ("tile[0] = 1", "tile[0] = 1", "only names can be assigned"),
    ],
)
def test_a_mistake_is_shown_at_its_place(statement, culprit, message):
    source = f"@kernel\ndef faulty(x, n):\n    tile = tl.arange(0, 8)\n    {statement}\n"
    with pytest.raises(ocl_dsl.CompilationError, match=message) as raised:
        lowered(kernel_from(source, plain_python=plain_python), np.zeros(8, np.float32), 8)
    heading, *_, line, caret = str(raised.value).splitlines()
    assert ">:4: " in heading
    assert line[caret.index("^") : len(caret)] == culprit


@ocl_dsl.kernel
def inner(x):
    return x + missing  # noqa: F821


@ocl_dsl.kernel
def outer(x):
    tl.store(x, inner(1))


def test_an_error_names_the_real_file_and_the_chain_of_helpers():
    with pytest.raises(ocl_dsl.CompilationError) as raised:
        outer[(1,)](np.zeros(1, np.float32))
    error = pickle.loads(pickle.dumps(raised.value))
    lines = [function.fn.__code__.co_firstlineno + 2 for function in (outer, inner)]
    assert [(place.file, place.line) for place in error.trace] == [(__file__, n) for n in lines]
    assert str(error) == str(raised.value)


def test_endless_recursion_is_refused():
    with pytest.raises(ocl_dsl.CompilationError, match="nest 32 deep"):
        lowered(kernel_from("@kernel\ndef forever():\n    forever()\n"))


def test_tl_functions_say_where_they_belong():
    with pytest.raises(ocl_dsl.OclDslError, match="only inside"):
        tl.arange(0, 4)


def test_a_loop_does_not_truncate_a_number_in_a_tuple():
    source = """
        @kernel
        def faulty(n):
            pair = (0, 0)
            for i in range(n):
                pair = (i, 2.5)
    """
    with pytest.raises(ocl_dsl.CompilationError, match="pair is int32 on one path"):
        lowered(kernel_from(source), 8)


def test_nested_comprehensions_count_towards_the_limit_on_unrolling():
    cube = "[[[i for i in range(999)] for j in range(999)] for k in range(999)]"
    with pytest.raises(ocl_dsl.CompilationError, match="statements after unrolling"):
        lowered(kernel_from(f"@kernel\ndef endless():\n    {cube}\n"))


@pytest.mark.parametrize("listed", ["own", "GLOBAL"])
def test_a_helper_cannot_seem_to_change_its_callers_list(listed):
    source = f"""
        @kernel
        def grow(items):
            items += [3]

        @kernel
        def faulty():
            own = [1, 2]
            grow({listed})
    """
    with pytest.raises(ocl_dsl.CompilationError, match="cannot change a list"):
        lowered(kernel_from(source, GLOBAL=[1, 2]))
