"""The CTC loss."""

import itertools
import math
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import arrays
from backend_bridge.aten.registry import implements, require
from ops_library.ops import ctc


class _Lattice:
    """A sample's states are its labels, with a blank before, between and after them."""

    def __init__(
        self, scores: Tensor, targets: Tensor, frames: Any, sizes: Any, blank: int
    ) -> None:
        frames, sizes = (x.tolist() if isinstance(x, Tensor) else x for x in (frames, sizes))
        require(
            scores.dim() == 3 and scores.numel() and scores.dtype in (torch.float32, torch.float64)
        )
        longest, samples, classes = scores.shape
        require(len(frames) == len(sizes) == samples and min(*frames, *sizes) >= 0)
        require(
            max(frames) <= longest
            and 0 <= blank < classes
            and targets.dtype in (torch.int32, torch.int64)
        )
        if targets.dim() == 1:
            require(len(targets) == sum(sizes))
            starts = [0, *itertools.accumulate(sizes)][:-1]
        else:
            require(
                targets.dim() == 2 and len(targets) == samples and targets.shape[1] >= max(sizes)
            )
            starts = [sample * targets.shape[1] for sample in range(samples)]
        host = torch.tensor([starts, sizes], device="cpu")[..., None]
        states = torch.arange(2 * max(sizes) + 1, device="cpu")
        places = torch.where((states % 2 == 1) & (states // 2 < host[1]), host[0] + states // 2, -1)
        self.labels = torch.cat([targets.flatten().long(), targets.new_full([1], blank)])[places]
        self.classes = self.labels[:, None].expand(-1, longest, -1)
        self.emissions = scores.transpose(0, 1).gather(2, self.classes)
        lengths = [(count, 2 * size + 1) for count, size in zip(frames, sizes, strict=True)]
        self.lengths = torch.tensor(lengths, dtype=torch.int32, device=scores.device)

    def paths(self, *, backward: bool) -> Tensor:
        out = torch.full_like(self.emissions, -math.inf)
        given = map(arrays.array, (out, self.emissions, self.labels, self.lengths))
        ctc.sum_paths(list(given), backward=backward)
        return out


@implements("_ctc_loss", "_ctc_loss.Tensor")
def _loss(*given: Any) -> tuple[Tensor, Tensor]:
    lattice = _Lattice(*given[:5])
    paths, (frames, states) = lattice.paths(backward=False), lattice.lengths.unbind(1)
    last = paths[torch.arange(len(paths), device=paths.device), frames - 1]
    is_final = torch.arange(last.shape[1], device=paths.device) >= states[:, None] - 2
    loss = last.masked_fill_(~is_final, -math.inf).logsumexp(1).neg_()
    return loss.masked_fill_((frames == 0) & (states == 1), 0), paths


@implements("_ctc_loss_backward", "_ctc_loss_backward.Tensor")
def _backward(gradient: Tensor, scores: Tensor, *given: Any) -> Tensor:
    targets, frames, sizes, loss, paths, blank, drops_infinite = given
    lattice = _Lattice(scores, targets, frames, sizes, blank)
    shares = (paths + lattice.paths(backward=True) - lattice.emissions + loss[:, None, None]).exp_()
    out = scores.exp()
    out.transpose(0, 1).scatter_add_(2, lattice.classes, shares.neg_())
    out.mul_(gradient[:, None]).masked_fill_(
        loss[:, None].isinf(), 0 if drops_infinite else math.nan
    )
    is_past = torch.arange(len(scores), device=scores.device)[:, None] >= lattice.lengths[:, 0]
    return out.masked_fill_(is_past[..., None], 0)
