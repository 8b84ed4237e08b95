import numpy as np
import pytest

from ops_library import Array
from ops_library.dispatch import plans
from ops_library.ops import attention
from tests.support import assert_close, poisoned, pretend


@pytest.mark.parametrize("queries", [1, 3])
def test_few_queries_over_many_keys(monkeypatch, schedule, rng, queries):
    """One head sees no key, and another only the last few."""
    device, keys = pretend(compute_units=8), 390
    q, k, v = (
        rng.standard_normal((1, *n, 8), np.float32) for n in [(4, queries), *[(2, keys)] * 2]
    )
    mask = rng.standard_normal((1, 4, 1, keys), np.float32)
    mask[0, 1], mask[0, 2, 0, :-5] = -np.inf, -np.inf
    out, norms = (Array.from_numpy(poisoned((1, 4, queries, n)), device) for n in (8, 2))
    *inputs, masking = (Array.from_numpy(x, device) for x in (q, k, v, mask))
    launches, run = [], plans.run
    monkeypatch.setattr(plans, "run", lambda *given: (launches.append(given), run(*given)))
    attention.forward(out, norms, *inputs, attention.Options(masking, 0.5, False, 0, None))
    assert len(launches) == 1 + (schedule == "gpu")
    weights = np.exp(q.astype(float) @ k.repeat(2, 1).swapaxes(2, 3) / 2 + mask)
    totals = weights.sum(3, keepdims=True)
    totals[0, 1] = 1
    assert_close(out.numpy(), weights / totals @ v.repeat(2, 1))
    assert_close(norms.numpy().sum(3, keepdims=True), np.log(totals))
