"""Compares the device with the CPU on torch's own samples of its ops, in float32."""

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


def moved(value, storages):
    """A view with the same strides over a copy of the storage, which `.to` does not give."""
    if isinstance(value, torch.device) or (isinstance(value, str) and value == "cpu"):
        return "ocl"
    if not isinstance(value, torch.Tensor):
        return value
    if value.layout != torch.strided:
        return value.to("ocl")
    source = value.untyped_storage()
    storage = storages.setdefault(source.data_ptr(), source.to(device="ocl"))
    view = torch.empty(0, dtype=value.dtype, device="ocl")
    return view.set_(storage, value.storage_offset(), value.shape, value.stride())


def run(op, args, kwargs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return op(*args, **kwargs), {str(warning.message)[:50] for warning in caught}


def compare(op, sample):
    arguments, storages = ((sample.input, *sample.args), sample.kwargs), {}
    args, kwargs = tree_map(lambda x: moved(x, storages), arguments)
    if op.name == "tensor_split":
        args = (args[0], *arguments[0][1:])  # As on CUDA, its indices stay on the CPU.

    state = torch.get_rng_state()
    want, expected_warnings = run(op, *arguments)
    is_random = not torch.equal(state, torch.get_rng_state()) or uses_seed(op)
    got, our_warnings = run(op, args, kwargs)
    assert our_warnings <= expected_warnings, our_warnings
    if is_random or op.name.startswith(UNDEFINED_VALUES):
        got, want = ([(x.shape, x.dtype) for x in tensors_in(y)] for y in (got, want))
        assert got == want
    elif isinstance(want, str | torch.dtype | type(None)):
        assert got == want
    else:
        close = {"rtol": 1e-4, "atol": 1e-4, "equal_nan": True, "check_device": False}
        torch.testing.assert_close(got, want, **close)
        torch.testing.assert_close(tensors_in(args), tensors_in(arguments[0]), **close)


def uses_seed(op):
    """Such samples seed and restore the generators themselves."""
    return "wrapper_set_seed" in getattr(getattr(op.op, "__code__", None), "co_names", ())


def tensors_in(values):
    return [x for x in tree_leaves(values) if isinstance(x, torch.Tensor)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these ops")
    parser.add_argument("--ops", type=int, help="a seeded choice of this many ops")
    parser.add_argument("--samples", type=int, default=8, help="at most this many for each op")
    options = parser.parse_args()
    faulthandler.enable()
    warnings.simplefilter("ignore")
    ops = [op for op in op_db if torch.float32 in op.supported_dtypes("cpu")]
    ops = [op for op in ops if not op.name.startswith(CUDA_ONLY)]
    ops = [op for op in ops if op.name in options.names or not options.names]
    ops = random.Random(0).sample(ops, options.ops) if options.ops else ops
    failures = 0
    for op in ops:
        torch.manual_seed(0)
        samples = list(itertools.islice(op.sample_inputs("cpu", torch.float32), 200))
        try:
            for sample in random.Random(0).sample(samples, min(options.samples, len(samples))):
                compare(op, sample)
        except Exception as error:
            failures += 1
            print(f"{op.full_name}: {type(error).__name__}: {str(error)[:200]!r}", flush=True)
    print(f"{len(ops) - failures} of {len(ops)} ops agree")
    return bool(failures)


if __name__ == "__main__":
    raise SystemExit(main())
