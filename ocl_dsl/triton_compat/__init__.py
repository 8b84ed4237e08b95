"""Lets files that were written for Triton run as they are."""

from ocl_dsl.triton_compat.modules import install

__all__ = ["install"]
