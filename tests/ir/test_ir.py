import numpy as np
import pytest

from ocl_dsl import OclDslError
from ocl_dsl.ir.printer import format_function
from ocl_dsl.ir.types import float16
from ocl_dsl.ir.verifier import InvalidIR, verify
from tests import kernels
from tests.support import assert_close, lowered, poisoned, run_interpreted


def vector_add():
    return lowered(kernels.add, *np.zeros((3, 8), np.float32), 8, BLOCK=4)[0]


def test_the_printer_shows_names_and_types():
    text = format_function(vector_add())
    assert text.startswith("kernel add(x: *float32, y: *float32, out: *float32, %n: int32):")
    assert "%i: int32[4] = add" in text


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda ops: ops.reverse(), "not defined before"),
        (lambda ops: setattr(ops[-1].operands[2], "dtype", float16), "result must have"),
        (lambda ops: setattr(ops[-1].operands[2], "shape", (3,)), "broadcast"),
        (lambda ops: setattr(ops[-1], "opcode", "scatter"), "no such op"),
    ],
)
def test_the_verifier_catches_damage(damage, message):
    function = vector_add()
    damage(function.body.ops)
    with pytest.raises(InvalidIR, match=message):
        verify(function)


def test_the_interpreter_agrees_with_numpy(rng):
    a, b = rng.random((9, 7), np.float32), rng.random((7, 10), np.float32)
    arguments = kernels.matmul_arguments(a, b)
    run_interpreted(kernels.matmul, (9,), *arguments, 4, 4, 4)
    assert_close(arguments[2], a @ b)


def test_the_interpreter_refuses_an_access_out_of_bounds():
    with pytest.raises(OclDslError, match=r"load of x\[5\] is out of bounds"):
        run_interpreted(kernels.add, (1,), poisoned(5), poisoned(8), poisoned(8), 8, 8)
