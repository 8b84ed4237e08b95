"""Timing and comparing kernels, with Triton's names."""

from ocl_dsl.testing.measuring import assert_close, do_bench
from ocl_dsl.testing.reports import Benchmark, perf_report

__all__ = ["Benchmark", "assert_close", "do_bench", "perf_report"]
