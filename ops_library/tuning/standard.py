"""The standard shapes: for each family of kernels, a spread over the sizes that models use.

Those that would take too long on a device are left out there. The first of a family matter most.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ocl_dsl.ir.types import DType, float16, float32
from ops_library.diagnostics.workloads import (
    Workload,
    add_workload,
    attention_workload,
    conv_workload,
    gemm_workload,
    softmax_workload,
)

_LINEAR = (
    *((512, 768, 768), (35, 1024, 1024), (4096, 64, 256), (100, 128, 128), (128, 2048, 512)),
    *((1000, 1024, 1024), (18, 256, 2048), (250, 384, 1536), (56, 512, 192), (1536, 384, 96)),
    *((12, 2048, 768), (1024, 3072, 768), (4096, 4096, 1024), (64, 8192, 4096), (256, 4096, 4096)),
)
"""Counts of tokens are seldom round."""
_PLAIN = ((768, 768, 512), (64, 2048, 128), (192, 192, 2048), (2048, 2048, 2048))
_WINDOWS_OF_3 = (
    *(((2, 64, 56, 56), 64), ((4, 256, 14, 14), 256), ((1, 16, 112, 112), 32)),
    *(((1, 128, 28, 28), 128), ((2, 512, 8, 8), 256), ((8, 32, 16, 16), 48)),
    *(((16, 64, 56, 56), 64), ((32, 256, 14, 14), 256)),
)
_WINDOWS_OF_1 = (((4, 256, 14, 14), 1024), ((1, 128, 56, 56), 64), ((16, 512, 28, 28), 128))
_HEADS = (
    *((4, 12, 128, 128), (1, 4, 512, 512), (8, 8, 32, 32), (1, 8, 64, 1024), (2, 6, 200, 200)),
    (2, 16, 2048, 2048),
)
_ROWS = ((4096, 128), (512, 1024), (32, 32768), (16384, 1024))


def _sharing(share: float, workloads: Sequence[Workload]) -> Iterator[Workload]:
    """The order breaks ties."""
    for number, workload in enumerate(workloads):
        yield replace(workload, share=share / len(workloads) * (1 - number / 1000))


def _products(dtype: DType) -> list[Workload]:
    linear = (gemm_workload(*x, linear=True, dtype=dtype) for x in _LINEAR)
    return [*linear, *(gemm_workload(*x, dtype=dtype) for x in _PLAIN)]


def _convolutions() -> list[Workload]:
    return [
        *(conv_workload(*x, 3) for x in _WINDOWS_OF_3),
        *(conv_workload(*x, 1) for x in _WINDOWS_OF_1),
        conv_workload((4, 64, 56, 56), 128, 3, stride=2),
        conv_workload((2, 3, 224, 224), 64, 7, stride=2),
    ]


STANDARD = tuple(
    itertools.chain(
        _sharing(5, _products(float32)),
        _sharing(3, _convolutions()),
        _sharing(1.5, [attention_workload(*x, 64) for x in _HEADS]),
        _sharing(1, _products(float16)[: len(_LINEAR)]),
        _sharing(0.5, [add_workload(1 << n) for n in (22, 18, 14, 24)]),
        _sharing(0.5, [softmax_workload(*x) for x in _ROWS]),
    )
)
