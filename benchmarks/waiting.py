"""What a call costs besides its kernels: host time, the first build, and memory."""

import os
import subprocess
import sys
import tempfile
import time
from typing import Any

import click
import numpy as np
import pyopencl as cl
import torch

import backend_bridge  # noqa: F401
from benchmarks import models
from benchmarks.harness import Contender, race
from examples.vector_add import add
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import get_device


def _compare(title: str, contenders: dict[str, Contender], expected: Any) -> None:
    (own, ours), (other, theirs) = race(contenders, expected).items()
    times = f"{own} {ours * 1e6:.1f} us, {other} {theirs * 1e6:.1f} us"
    click.echo(f"{title}: {times}, {ours / theirs:.1f} times as long")


def small_add() -> None:
    host = torch.arange(8.0)
    x = host.to("ocl")
    contenders = {
        "ocl": Contender(lambda: x + x, get_device().synchronize, lambda: (x + x).cpu().numpy()),
        "the CPU": Contender(lambda: host + host, lambda: None, (host + host).numpy),
    }
    _compare("Adding 8 elements", contenders, 2 * host.numpy())


def small_launch() -> None:
    queue, host = get_device().queue, np.arange(8, dtype=np.float32)
    x, y, out, bare_out = (Array.from_numpy(data) for data in (host, host, *[host * np.nan] * 2))
    compiled = add[(1,)](x, y, out, 8, BLOCK=8)
    program = cl.Program(queue.context, compiled.source).build()
    bare: Any = cl.Kernel(program, compiled.program.name)
    bare.set_scalar_arg_dtypes([None, np.int64, np.int64] * 3 + [np.int32] * 5)
    arguments = [part for each in (x, y, bare_out) for part in (each.buffer.memory, 0, 8)]
    shape = compiled.program.group_shape
    contenders = {
        "DSL": Contender(lambda: add[(1,)](x, y, out, 8, BLOCK=8), queue.finish, out.numpy),
        "pyopencl": Contender(
            lambda: bare(queue, shape, shape, *arguments, 8, 1, 1, 1, 0),
            queue.finish,
            bare_out.numpy,
        ),
    }
    _compare("A launch", contenders, 2 * host)


def first_inference() -> None:
    step, times = models.MODELS[0].prepare(torch.device("ocl")), []
    for _ in range(4):
        started = time.perf_counter()
        step()
        get_device().synchronize()
        times.append(time.perf_counter() - started)
    click.echo(f"first {times[0]:.2f} s, a repeat {min(times[1:]):.2f} s")


def first_inferences() -> None:
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(["OCL_DSL_CACHE_DIR", "XDG_CACHE_HOME", "POCL_CACHE_DIR"], folder)
        for state in ("empty", "warm"):
            click.echo(f"ResNet-18 inference with {state} caches: ", nl=False)
            code = "from benchmarks.waiting import first_inference; first_inference()"
            subprocess.run([sys.executable, "-c", code], env=os.environ | caches, check=True)


def peak_memory() -> None:
    training = models.MODELS[1].prepare
    with torch.profiler.profile(profile_memory=True) as profile:
        step = training(torch.device("cpu"))
        step()
    changes = [x for x in profile.profiler.kineto_results.events() if x.name() == "[memory]"]
    theirs = np.cumsum([x.nbytes() for x in sorted(changes, key=lambda x: x.start_ns())]).max()
    pool = get_device().pool
    pool.reset_peaks()
    training(torch.device("ocl"))()
    sizes = f"{pool.peak_allocated >> 20} MiB in use, {pool.peak_reserved >> 20} reserved"
    click.echo(f"ResNet-18 training step: {sizes}; the CPU has {theirs >> 20} in use")


if __name__ == "__main__":
    for measure in (small_add, small_launch, first_inferences, peak_memory):
        measure()
