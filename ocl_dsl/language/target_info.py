"""Triton's tests for its own backends, none of which is ours."""

from typing import Any

from ocl_dsl.frontend.semantic.context import builtin


@builtin
def is_cuda(*version: Any) -> bool:
    return False


is_hip = is_hip_cdna3 = is_hip_cdna4 = cuda_capability_geq = is_cuda
