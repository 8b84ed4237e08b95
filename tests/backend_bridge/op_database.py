"""Compares the device with the CPU on torch's own samples: results, other forms and gradients."""

import argparse
import faulthandler
import itertools
import random
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

import backend_bridge  # noqa: F401

UNDEFINED_VALUES = ("empty", "new_empty", "resize_")
CUDA_ONLY = ("jiterator", "torch.ops.aten._efficient", "torch.ops.aten._flash", "torch._scaled")
CLOSE = {"rtol": 1e-4, "atol": 1e-4, "equal_nan": True, "check_device": False}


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
    weights = [torch.randn(x.shape, generator=seeded).to(x) for x in outputs]
    return torch.autograd.grad(outputs, inputs, weights, allow_unused=True)


def run(form, op, sample, device):
    storages = {}
    arguments = ((sample.input, *sample.args), sample.kwargs)
    args, kwargs = tree_map(lambda x: copied(x, device, storages), arguments)
    if op.name == "tensor_split":
        args = (args[0], *sample.args)  # As on CUDA, its indices stay on the CPU.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = form(op, args, kwargs)
    return result, tensors_in(args), {str(warning.message)[:50] for warning in caught}


def compare(form, op, sample):
    state = torch.get_rng_state()
    try:
        want, inputs_after, expected_warnings = run(form, op, sample, "cpu")
    except Exception:
        if form is functional:
            raise
        return  # The CPU has no such form either.
    is_random = not torch.equal(state, torch.get_rng_state()) or uses_seed(op)
    got, our_inputs_after, our_warnings = run(form, op, sample, "ocl")
    assert our_warnings <= expected_warnings, our_warnings
    if is_random or op.name.startswith(UNDEFINED_VALUES):
        got, want = ([(x.shape, x.dtype) for x in tensors_in(y)] for y in (got, want))
        assert got == want
    elif isinstance(want, str | torch.dtype | type(None)):
        assert got == want
    else:
        torch.testing.assert_close(got, want, **CLOSE)
        torch.testing.assert_close(our_inputs_after, inputs_after, **CLOSE)


def uses_seed(op):
    """Such samples seed and restore the generators themselves."""
    return "wrapper_set_seed" in getattr(getattr(op.op, "__code__", None), "co_names", ())


def agrees(op, dtype, most_samples):
    torch.manual_seed(0)
    samples = list(itertools.islice(op.sample_inputs("cpu", dtype), 200))
    samples = random.Random(0).sample(samples, min(most_samples, len(samples)))
    for sample, form in itertools.product(samples, (functional, in_place, with_out, gradients)):
        try:
            compare(form, op, sample)
        except Exception as error:
            print(f"{op.full_name}, {form.__name__}: {error!r:.200}", flush=True)
            return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these ops")
    parser.add_argument("--dtype", default="float32", type=lambda name: getattr(torch, name))
    parser.add_argument("--samples", type=int, default=8, help="at most this many for each op")
    options = parser.parse_args()
    faulthandler.enable()
    warnings.simplefilter("ignore")
    ops = [op for op in op_db if options.dtype in op.supported_dtypes("cpu")]
    ops = [op for op in ops if not op.name.startswith(CUDA_ONLY)]
    ops = [op for op in ops if op.name in options.names or not options.names]
    agreeing = sum(agrees(op, options.dtype, options.samples) for op in ops)
    print(f"{agreeing} of {len(ops)} ops agree")
    return agreeing < len(ops)


if __name__ == "__main__":
    raise SystemExit(main())
