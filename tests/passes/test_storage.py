"""What the passes promise about speed, checked on the code and not with a clock."""

import re

import numpy as np

from ocl_dsl.codegen.spec import DeviceSpec
from tests import kernels

CPU = DeviceSpec("a processor", kind="cpu", vector_width=8)


def private_arrays(compiled):
    return re.findall(r"float (\w+?)_\d+\[(\d+)\] __attribute__", compiled.source)


def tutorial_matmul():
    arguments = kernels.matmul_arguments(*np.zeros((2, 64, 64), np.float32))
    return kernels.matmul.compile(*arguments, 48, 32, 16, target=CPU)


def test_an_elementwise_kernel_stores_no_tile_even_in_place():
    x, y = np.zeros((2, 64), np.float32)
    assert kernels.add.compile(x, y, x, 64, 64, target=CPU).resources.private_bytes == 0


def test_a_product_stores_only_its_operands_and_one_accumulator():
    expected = [("total", "1536"), ("x_packed", "768"), ("y_packed", "512")]
    assert private_arrays(tutorial_matmul()) == expected


def test_advancing_pointers_are_carried_as_scalars():
    (carried,) = re.findall(r"block\((.*)\):", tutorial_matmul().ir)
    assert re.findall(r"\w+\[.*?\]", carried) == ["float32[48, 32]"]


def test_interior_tiles_load_whole_vectors_with_no_mask_or_remainder():
    source = tutorial_matmul().source
    interior = source[source.index("y_packed_0[") :].partition("else {")[0]
    assert "unaligned_float8*)(b_0" in interior
    assert "?" not in interior[interior.index("for (") :]


def test_a_costly_value_with_two_uses_is_computed_once():
    x, out = np.zeros((2, 64), np.float32)
    source = kernels.softmax.compile(x, out, 64, 1.5, 64, target=CPU).source
    assert source.count("= inline_exp_x8(") == 1
