import importlib

import pytest
import torch

from backend_bridge.aten import copies, factories, registry
from backend_bridge.core import internals
from tests.rotation import spaced_sample

_SAMPLED = 12


@pytest.mark.parametrize("position", range(_SAMPLED))
def test_a_slice_of_opinfo_agrees_with_the_cpu(position, fallback, pytestconfig):
    database = importlib.import_module("tests.backend_bridge.op_database")  # It is slow to import.
    names = sorted(database.names_with(torch.float32))
    name = spaced_sample(names, _SAMPLED, pytestconfig.getoption("rotation"))[position]
    # These two samples are among the four on which docs/operators.md finds every op to agree.
    fault = database.judge(name, torch.float32, 2).fault
    assert fault is None, f"{name}, {fault}"


def test_no_core_aten_op_is_left_to_the_fallback():
    ours = {*registry.KERNELS, *registry.COMPOSITES, *copies.KERNELS, *factories.KERNELS}
    composite = internals.ops_with_kernels("CompositeExplicitAutograd")
    left = internals.ops_with_kernels("CPU") - ours - composite
    core = {name for name in left if torch.Tag.core in internals.aten_op(name).tags}
    assert not core
