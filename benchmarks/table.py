"""The `ocl` device beside torch on the CPU, and beside OpenCL libraries on the same device."""

import ctypes
import json
import re
import statistics
import sys
from pathlib import Path

import click
import torch

import backend_bridge  # noqa: F401
from benchmarks import harness
from benchmarks.models import MODELS
from benchmarks.peers import PEERS
from benchmarks.rows import NUMERICAL, OPS, contender
from ocl_dsl.runtime.driver.device import get_device

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Otherwise page faults on every large result would slow torch several times over."""
    if sys.platform == "linux":
        ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@click.command(help=__doc__)
@click.option("--device", type=int, help="Our device's number.")
@click.option("--only", default="", metavar="REGEX", help="Only the rows that match.")
@click.option("--numerical", is_flag=True, help="FFTs and factorisations, in place of the rest.")
@click.option("--peers", is_flag=True, help="Also time CLBlast and tinygrad.")
@click.option("--rounds", default=harness.ROUNDS, help="How often the contenders take turns.")
@click.option("--save", type=Path, help="Write the times to this JSON file.")
def main(
    device: int | None, only: str, numerical: bool, peers: bool, rounds: int, save: Path | None
) -> None:
    keep_freed_memory()
    chosen, others, found = get_device(device), PEERS if peers else {}, {}
    title = f"{chosen.name} ({chosen.spec.driver}); torch {torch.__version__} on the CPU"
    click.echo(
        f"{title}\n{'Our speed over:':62}{'ms':>8}" + "".join(f"{x:>9}" for x in ("torch", *others))
    )
    listed = NUMERICAL if numerical else [*OPS, *MODELS]
    for row in (x for x in listed if re.search(only, f"{x.group} {x.name}")):
        contenders = {
            "torch": contender(row.prepare(torch.device("cpu")), lambda: None),
            "ours": contender(row.prepare(torch.device(f"ocl:{chosen.index}")), chosen.synchronize),
            **{name: peer for name, make in others.items() if (peer := make(row, chosen))},
        }
        seconds = harness.race(contenders, contenders["torch"].result(), rounds, row.tolerance)
        found[row.group, row.name] = seconds
        ratios = (
            f"{seconds[x] / seconds['ours']:9.2f}" if x in seconds else " " * 9
            for x in ("torch", *others)
        )
        click.echo(f"{row.group:12}{row.name:50}{seconds['ours'] * 1e3:8.2f}{''.join(ratios)}")
    for group in dict.fromkeys(group for group, _ in found):
        own = [x["torch"] / x["ours"] for (kind, _), x in found.items() if kind == group]
        click.echo(
            f"{group}: {statistics.geometric_mean(own):.2f}x torch, {min(own):.2f}x at least"
        )
    leads = [
        min(x[name] for name in others if name in x) / x["ours"]
        for (group, _), x in found.items()
        if group in ("gemm", "convolution") and others.keys() & x.keys()
    ]
    if leads:
        click.echo(f"gemm and convolution: {statistics.geometric_mean(leads):.2f}x the best peer")
    if save:
        rows = [{"group": group, "name": name, **times} for (group, name), times in found.items()]
        save.write_text(json.dumps({"title": title, "rows": rows}, indent=1) + "\n")


if __name__ == "__main__":
    main()
