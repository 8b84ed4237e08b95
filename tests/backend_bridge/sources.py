"""Writes the OpenCL C of the kernels that `cases.py` reaches into a folder. Nothing runs."""

import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import torch

from backend_bridge.core import tensors
from ocl_dsl.codegen.profiles import PROFILES
from ocl_dsl.codegen.syntax.printer import without_comments
from ocl_dsl.runtime.driver.device import get_device
from ops_library.dispatch import plans
from tests.backend_bridge.cases import CASES, evaluate
from tests.support import fill_new_memory


def main(folder):
    def write(planner, operands, *settings):
        call = planner(operands, *settings)
        name = re.sub(r"\W+", "_", f"{call.label.op} {call.label.shape}")
        for target, spec in (("here", get_device().spec), ("arc", PROFILES["arc-a770"])):
            with (folder / f"{name}.{target}.cl").open("a", encoding="utf-8") as file:
                file.write(without_comments(call.compile(spec).source))

    os.environ["OCL_DSL_FALLBACK"] = "silent"
    folder.mkdir(parents=True)
    fill_new_memory(setattr, 0)
    plans.run = write
    tensors.computes = lambda dtype, device: dtype != torch.float64
    get_device().spec = replace(get_device().spec, extensions=frozenset())
    for case in CASES:
        # What `unique` launches depends on what its kernels found.
        if "unique" not in (expression := case if isinstance(case, str) else case.values[0]):
            evaluate(expression, "ocl")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
