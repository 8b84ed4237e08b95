"""Attention over all the keys, from that over each span of them."""

import math

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.language import tensor
from ops_library.core.iterator import read, spread, write
from ops_library.core.operands import Group


@ocl_dsl.kernel
def merged(
    results: Group, norms: Group, whole_norms: Group, place: tensor, row: tensor, whole_row: tensor,
    feature: tensor, parts: tensor, queries: tensor, width: tensor, norm_step: tensor,
) -> tensor:  # fmt: skip
    """Each part has its rows of `results`, and of `norms`: a peak, and a logarithm beyond it."""
    total = spread(results, tl.zeros((), results[0].dtype.element_ty))
    peak, norm = total - math.inf, total
    for part in range(parts):
        own_peak, log_norm = (read(norms, row + part * queries * 2 + i) for i in (0, 1))
        new_peak = tl.maximum(peak, own_peak)
        level = tl.where(new_peak == -math.inf, 0, new_peak)
        weight, decay = tl.exp(own_peak - level + log_norm), tl.exp(peak - level)
        total = total * decay + weight * read(results, place + part * queries * width)
        peak, norm = new_peak, norm * decay + weight
    is_blind = norm == 0
    for i, value in enumerate((peak, tl.log(norm))):
        write(whole_norms, whole_row + i * norm_step, tl.where(is_blind, 0, value), feature == 0)
    return total / tl.where(is_blind, 1, norm)
