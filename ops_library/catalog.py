"""Gives planners and families of functions their stored names. Changing one needs a migration."""

from ops_library.core import device_errors, iterator, operands
from ops_library.dispatch import stored_names
from ops_library.ops import (
    attention,
    convolution,
    convolution_backward,
    ctc,
    gemm,
    indexing,
    pooling,
    random,
    resampling,
    sorting,
    winograd,
)
from ops_library.scalar import (
    activations,
    basic,
    combiners,
    doubles,
    losses,
    norms,
    optimizers,
    resample_weights,
    rnn_cells,
    special,
    statistics,
)
from ops_library.templates import epilogues, foreach, im2col, pointwise, reductions, scans

# CTC is left out: made-up lengths and labels would not be valid ones.
stored_names.planners |= {
    "attention": attention.plan_attention,
    "convolution": convolution.plan_convolution,
    "foreach": foreach.plan_foreach,
    "gemm": gemm.plan_gemm,
    "pointwise": pointwise.plan_pointwise,
    "random": random.plan_random,
    "reduce": reductions.plan_reduce,
    "scan": scans.plan_scan,
    "weight_gradient": convolution_backward.plan_weight_gradient,
    "winograd": winograd.plan_winograd,
}
stored_names.families |= {
    "activations": activations,
    "attention": attention,
    "basic": basic,
    "combiners": combiners,
    "convolution": convolution,
    "convolution_backward": convolution_backward,
    "ctc": ctc,
    "device_errors": device_errors,
    "doubles": doubles,
    "epilogues": epilogues,
    "foreach": foreach,
    "gemm": gemm,
    "im2col": im2col,
    "indexing": indexing,
    "iterator": iterator,
    "losses": losses,
    "norms": norms,
    "operands": operands,
    "optimizers": optimizers,
    "pointwise": pointwise,
    "pooling": pooling,
    "random": random,
    "reductions": reductions,
    "resample_weights": resample_weights,
    "resampling": resampling,
    "rnn_cells": rnn_cells,
    "scans": scans,
    "sorting": sorting,
    "special": special,
    "statistics": statistics,
    "winograd": winograd,
}
