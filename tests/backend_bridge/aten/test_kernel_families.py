import importlib
import pkgutil

import ops_library
from ocl_dsl.autotune.tuner import Autotuner
from ops_library.dispatch import plans
from tests.backend_bridge.cases import CASES, evaluate
from tests.support import fill_new_memory

TESTED_ELSEWHERE = {
    f"{name}_kernel"
    for name in (
        *("random", "winograd", "select", "group_best", "radix"),
        *("quantised_adam", "quantised_gemm", "quantised_matvec"),
    )
}
"""tests/ops_library and tests/backend_bridge/libraries run these."""


def library_kernels():
    for found in pkgutil.walk_packages(ops_library.__path__, "ops_library."):
        for value in vars(importlib.import_module(found.name)).values():
            members = value.values() if isinstance(value, dict) else [value]
            yield from (x.kernel.__name__ for x in members if isinstance(x, Autotuner))


def test_the_cases_of_every_run_reach_each_kernel_of_the_library(monkeypatch):
    """The calls are planned, and nothing is built."""
    reached = set()

    def plan(planner, operands, *settings):
        reached.add(planner(operands, *settings).kernel.kernel.__name__)

    monkeypatch.setattr(plans, "run", plan)
    fill_new_memory(monkeypatch.setattr, 0)
    for expression in CASES:
        if isinstance(expression, str):
            evaluate(expression, "ocl")
    assert set(library_kernels()) - reached == TESTED_ELSEWHERE
