import importlib
import random

import pytest
import torch

from backend_bridge import copies, internals, memory
from backend_bridge.ops import table

_SAMPLED = 12


@pytest.mark.parametrize("position", range(_SAMPLED))
def test_a_seeded_sample_of_torchs_ops_agrees_with_the_cpu(position, fallback):
    database = importlib.import_module("tests.backend_bridge.op_database")  # It is slow to import.
    name = random.Random(0).sample(database.names_with(torch.float32), _SAMPLED)[position]
    assert database.judge(name, torch.float32, 2).fault is None


def test_no_core_aten_op_is_left_to_the_fallback():
    ours = {*table.KERNELS, *table.COMPOSITES, *copies.KERNELS, *memory.KERNELS}
    composite = internals.ops_with_kernels("CompositeExplicitAutograd")
    left = internals.ops_with_kernels("CPU") - ours - composite
    core = {name for name in left if torch.Tag.core in internals.aten_op(name).tags}
    assert core == {"_fft_c2r", "_fft_r2c"}
