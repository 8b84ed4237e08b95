"""Compares the device with the CPU on torch's own samples of its ops."""

import argparse
import faulthandler
import functools
import itertools
import multiprocessing
import os
import random
import re
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

import backend_bridge  # noqa: F401
from tests.backend_bridge import op_table
from tests.support import fill_new_memory

UNDEFINED_VALUES = ("empty", "new_empty", "resize_")
SEES_STRIDES = ("as_strided", "view", "resize")
CUDA_ONLY = ("jiterator", "torch.ops.aten._efficient", "torch.ops.aten._flash", "torch._scaled")
ANY_OF_EQUALS = ("topk", "kthvalue", "median", "nanmedian", "mode")
"""These may give the index of any of several equal values."""
SORTS = ("sort", "msort")
SAVES_STATISTICS = re.compile(r"_?native_(layer|group|batch)_norm|_batch_norm_with_update")
"""As on CUDA, they are float32 for half floats. Their values are compared."""
COMPUTED_ANYWAY = ("unsupported operation", "single memory location", "up to 64 dims")
"""The CPU refuses an `out=` that overlaps an input, and very many axes. The device need not."""
TOLERANCES = {torch.float16: 5e-3, torch.bfloat16: 4e-2}
OPS = {op.full_name: op for op in op_db if not op.name.startswith(CUDA_ONLY)}


class Verdict(NamedTuple):
    name: str
    fault: str | None
    forward: set[str]
    """The ops that ran on the CPU."""
    backward: set[str]


def copied(value, device, storages):
    """A view with the same strides over a copy of the storage, which `.to` does not give."""
    if isinstance(value, torch.device) or (isinstance(value, str) and value == "cpu"):
        return device
    if not isinstance(value, torch.Tensor):
        return value
    if value.layout != torch.strided:
        return value.detach().to(device, copy=True)
    source = value.untyped_storage()
    storage = storages.setdefault(source.data_ptr(), source.clone().to(device=device))
    view = torch.empty(0, dtype=value.dtype, device=device)
    view.set_(storage, value.storage_offset(), value.shape, value.stride())
    return view.conj() if value.is_conj() else view


def tensors_in(values):
    return [x for x in tree_leaves(values) if isinstance(x, torch.Tensor)]


def functional(op, args, kwargs):
    return op(*args, **kwargs)


def in_place(op, args, kwargs):
    return op.inplace_variant(*args, **kwargs)


def with_out(op, args, kwargs):
    out = tree_map(lambda x: x.new_empty(0), op(*args, **kwargs))
    op(*args, **kwargs, out=tuple(out) if isinstance(out, tuple) else out)
    return out


def gradients(op, args, kwargs):
    inputs = [x.requires_grad_() for x in tensors_in(args[0])]
    outputs = [x for x in tensors_in(op(*args, **kwargs)) if x.requires_grad]
    seeded = torch.Generator().manual_seed(0)
    # Every type holds these exactly, so a run in float64 computes the same sum.
    weights = [torch.randn(x.shape, generator=seeded).bfloat16().to(x) for x in outputs]
    return torch.autograd.grad(outputs, inputs, weights, allow_unused=True)


def strided(op, args, kwargs):
    def spread(x):
        if not (isinstance(x, torch.Tensor) and x.layout == torch.strided and x.dim()):
            return x
        if x.is_cpu != tensors_in(args)[0].is_cpu or op.name.startswith(SEES_STRIDES):
            return x
        return x.new_zeros((*x.shape[::-1], 2))[..., 1].permute(*range(x.dim())[::-1]).copy_(x)

    return op(*tree_map(spread, args), **tree_map(spread, kwargs))


FORMS = (functional, in_place, with_out, gradients, strided)


def run(form, op, sample, device, widen=False):
    storages = {}
    arguments = ((sample.input, *sample.args), sample.kwargs)
    args, kwargs = tree_map(lambda x: copied(x, device, storages), arguments)
    if widen:
        args, kwargs = tree_map(widened, (args, kwargs))
    if op.name == "tensor_split":
        args = (args[0], *sample.args)  # As on CUDA, its indices stay on the CPU.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = form(op, args, kwargs)
    if op.name in ANY_OF_EQUALS and isinstance(result, tuple) and form is not gradients:
        result = (result[0], chosen_by(result[1], op, args, kwargs))
    if op.name in (*ANY_OF_EQUALS, *SORTS) and form is gradients:
        result = summed_over_equals(result[0], args[0])
    if SAVES_STATISTICS.match(op.name) and form is not gradients and args[0].itemsize == 2:
        result = (
            result[0],
            *(x.to(args[0].dtype) if x.is_floating_point() else x for x in result[1:]),
        )
    return result, tensors_in(args), {str(warning.message)[:30] for warning in caught}


def widened(x):
    if isinstance(x, torch.Tensor) and (x.is_floating_point() or x.is_complex()):
        return x.to(torch.promote_types(x.dtype, torch.float64))
    return x


def summed_over_equals(gradient, x):
    """Half floats have ties, of which any may take the gradient."""
    if x.detach().cpu().unique().numel() == x.numel():
        return gradient
    values, places = x.detach().cpu().double().unique(return_inverse=True)
    return torch.zeros_like(values).index_add_(0, places.ravel(), gradient.cpu().double().ravel())


def chosen_by(indices, op, args, kwargs):
    x, position = args[0].cpu(), 1 + (op.name in ("topk", "kthvalue"))
    dim = kwargs.get("dim", args[position] if len(args) > position else -1)
    indices = indices.cpu() if indices.dim() == x.dim() else indices.cpu().unsqueeze(dim)
    return x.gather(dim, indices)


def compare(form, op, sample, dtype):
    state = torch.get_rng_state()
    try:
        want, inputs_after, expected_warnings = run(form, op, sample, "cpu")
    except Exception:
        if form is functional:
            raise
        return  # The CPU has no such form either.
    is_random = not torch.equal(state, torch.get_rng_state()) or uses_seed(op)
    for _ in range(2):  # A repeat runs from the launch cache.
        run(form, op, sample, "ocl")
    got, our_inputs_after, our_warnings = run(form, op, sample, "ocl")
    assert our_warnings <= expected_warnings, our_warnings
    if is_random or op.name.startswith(UNDEFINED_VALUES):
        got, want = ([(x.shape, x.dtype) for x in tensors_in(y)] for y in (got, want))
        assert got == want
    elif isinstance(want, str | torch.dtype | type(None)):
        assert got == want
    else:
        tolerance = TOLERANCES.get(dtype, 1e-4)
        close = functools.partial(
            torch.testing.assert_close,
            rtol=tolerance,
            atol=tolerance,
            equal_nan=True,
            check_device=False,
        )
        try:
            close((got, our_inputs_after), (want, inputs_after))
        except AssertionError as error:
            # The CPU's own rounding may be the larger one.
            try:
                assert [x.dtype for x in tensors_in(got)] == [x.dtype for x in tensors_in(want)]
                exact = run(form, op, sample, "cpu", widen=True)[:2]
                close((got, our_inputs_after), exact, check_dtype=False)
            except Exception:
                raise error from None


def uses_seed(op):
    """Such samples seed and restore the generators themselves."""
    return "wrapper_set_seed" in getattr(getattr(op.op, "__code__", None), "co_names", ())


def refuses(op, case, device):
    try:
        run(functional, op, case.sample_input, device)
        torch.ocl.synchronize()
    except Exception as error:
        return isinstance(error, case.error_type)
    return False


def judge(name, dtype, most_samples, errors=False):
    op, fallbacks = OPS[name], (set(), set())
    torch.manual_seed(0)
    samples = list(itertools.islice(op.sample_inputs("cpu", dtype), 200))
    samples = random.Random(0).sample(samples, min(most_samples, len(samples)))
    for sample, form in itertools.product(samples, FORMS):
        torch.ocl.reset_fallback_counts()
        try:
            compare(form, op, sample, dtype)
            torch.ocl.synchronize()
        except Exception as error:
            shown = f"{form.__name__}: {error!r:.300} on {sample.summary():.300}"
            return Verdict(name, shown, *fallbacks)
        fallbacks[form is gradients].update(torch.ocl.fallback_counts())
    for case in op.error_inputs("cpu") if errors and op.error_inputs_func else ():
        if any(words in case.error_regex for words in COMPUTED_ANYWAY):
            continue
        if refuses(op, case, "cpu") and not refuses(op, case, "ocl"):
            return Verdict(name, f"no {case.error_type.__name__}: {case.error_regex}", *fallbacks)
    return Verdict(name, None, fallbacks[0], fallbacks[1] - fallbacks[0])


def start_worker():
    faulthandler.enable()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    fill_new_memory(setattr)


def names_with(dtype):
    return [name for name, op in OPS.items() if dtype in op.supported_dtypes("cpu")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these ops")
    parser.add_argument("--dtype", default="float32", type=lambda name: getattr(torch, name))
    parser.add_argument("--samples", type=int, default=8, help="at most this many for each op")
    parser.add_argument("--errors", action="store_true", help="also try torch's bad arguments")
    parser.add_argument("--table", type=Path, help="write the table of ops to this file")
    options = parser.parse_args()
    names = [x for x in names_with(options.dtype) if x in options.names or not options.names]
    task = functools.partial(
        judge, dtype=options.dtype, most_samples=options.samples, errors=options.errors
    )
    verdicts, context = [], multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(os.cpu_count(), 8), context, start_worker) as pool:
        for verdict in pool.map(task, names):
            verdicts.append(verdict)
            if verdict.fault:
                print(f"{verdict.name}, {verdict.fault}", flush=True)
            elif verdict.forward or verdict.backward:
                used = " ".join(sorted(verdict.forward)), " ".join(sorted(verdict.backward))
                print(f"{verdict.name} on the CPU: {' | '.join(used)}", flush=True)
    print(op_table.summary(verdicts))
    if options.table:
        options.table.write_text(op_table.document(verdicts, options.samples))
    return any(verdict.fault for verdict in verdicts)


if __name__ == "__main__":
    raise SystemExit(main())
