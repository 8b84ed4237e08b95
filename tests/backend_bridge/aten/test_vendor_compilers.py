"""Every kernel that torch's ops ask for, built for GPUs that are not here. Nothing runs."""

from dataclasses import replace

import pytest
import torch

from backend_bridge.aten import registry
from backend_bridge.aten.tensor import pointwise_ops
from backend_bridge.core import internals, tensors
from ocl_dsl.runtime.driver.device import get_device
from ops_library.dispatch import plans
from tests.backend_bridge.cases import CASES, evaluate
from tests.backend_bridge.compile.test_compile import FUSIONS, outcome
from tests.support import assert_builds_everywhere, fill_new_memory

pytestmark = pytest.mark.tools
_built = set()
_WITHOUT_FLOAT64 = tensors.ELEMENT_TYPES.keys() - {torch.float64}


@pytest.fixture
def poisoned_memory(monkeypatch):
    """Counts that are read back from kernels which never ran must be harmless."""
    fill_new_memory(monkeypatch.setattr, 0)


@pytest.fixture(autouse=True)
def built_and_not_run(monkeypatch):
    def build(planner, operands, *settings):
        call = planner(operands, *settings)
        problem = call.request().problem
        if (problem.kernel, problem.variant) not in _built:
            assert_builds_everywhere(call)
            _built.add((problem.kernel, problem.variant))

    monkeypatch.setattr(plans, "run", build)
    monkeypatch.setattr(tensors, "computes", lambda dtype, device: dtype in _WITHOUT_FLOAT64)
    monkeypatch.setenv("OCL_DSL_SCHEDULE", "gpu")
    device = get_device()
    monkeypatch.setattr(device, "spec", replace(device.spec, extensions=frozenset()))


@pytest.mark.parametrize("expression", [x for x in CASES if "unique" not in str(x)])
def test_a_kernel_builds_everywhere_without_spills(expression):
    evaluate(expression, "ocl")
    assert _built


@pytest.mark.parametrize("name", FUSIONS)
def test_a_fused_kernel_builds_everywhere_without_spills(name):
    function, shapes = FUSIONS[name]
    outcome(torch.compile(function), [torch.empty(x, device="ocl") for x in shapes])
    assert _built


@pytest.mark.thorough
@pytest.mark.parametrize("name", [x for x in pointwise_ops.RECIPES if not x.endswith("Scalar")])
def test_an_elementwise_formula_builds_everywhere_without_spills(name):
    op, is_integral = (
        internals.aten_op(name),
        any(x in name for x in ("bitwise", "shift", "gcd", "lcm")),
    )

    def argument(parameter):
        if "Tensor" not in str(parameter.type):
            given = parameter.default_value
            return (
                {"bool": False, "Optional[str]": "floor"}.get(str(parameter.type), 1)
                if given is None
                else given
            )
        dtype = torch.int32 if is_integral else torch.float32
        dtype = torch.bool if parameter.name in ("mask", "condition") else dtype
        return torch.empty(() if parameter.name == "value" else 4096, dtype=dtype, device="ocl")

    registry.call_by_position(op, [argument(x) for x in internals.schema(op).arguments])
    assert _built
