"""Importing this fills the registry, as each family registers its ops when it loads."""

# ruff: noqa: F401
from backend_bridge.aten.nn import (
    attention,
    convolution,
    ctc,
    embeddings,
    losses,
    norms,
    pooling,
    quantised,
    resampling,
    rnn,
)
from backend_bridge.aten.tensor import (
    blas,
    complex_ops,
    decompositions,
    distributions,
    fft,
    foreach_ops,
    indexing,
    linalg,
    pointwise_ops,
    random_ops,
    reduce_ops,
    shape_ops,
    sort_ops,
    tensor_iterator,
)
