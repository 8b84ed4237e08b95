"""Writes a sweep of torch's op database as the manual's table of ops."""

import textwrap

import torch


def summary(verdicts):
    agreeing = [x for x in verdicts if not x.fault]
    native = [x for x in agreeing if not x.forward]
    return (
        f"{len(agreeing)} of {len(verdicts)} ops agree with the CPU, {len(native)} "
        f"({len(native) / len(verdicts):.1%}) with no fallback"
    )


def document(verdicts, samples):
    agreeing = [x for x in verdicts if not x.fault]
    groups = {
        "On the device": [x for x in agreeing if not (x.forward or x.backward)],
        "On the device, with gradients from the CPU": [
            x for x in agreeing if x.backward and not x.forward
        ],
        "On the CPU, for some or all arguments": [x for x in agreeing if x.forward],
        "Not in agreement with the CPU": [x for x in verdicts if x.fault],
    }
    method = (
        f"In float32 on torch {torch.__version__.partition('+')[0]}, {summary(verdicts)}. Each op "
        f"of torch's OpInfo database ran on up to {samples} of its samples: plainly, in place, "
        "with `out=`, with strided inputs, and through backward. Random ops are compared by shape, "
        "and those that only CUDA has are left out. [Contributing](contributing.md) has the "
        "command that writes this page."
    )
    parts = ["# Supported ops", textwrap.fill(method, 100)]
    for title, members in groups.items():
        if members:
            names = sorted((x.name.replace("nn.functional.", "F.") for x in members), key=str.lower)
            parts += f"## {title}", textwrap.fill(", ".join(f"`{x}`" for x in names), 100)
    return "\n\n".join(parts) + "\n"
