"""What a call costs besides its kernels: the first build, and memory."""

import os
import subprocess
import sys
import tempfile
import time

import click
import numpy as np
import torch

import backend_bridge  # noqa: F401
from benchmarks import models
from ocl_dsl.runtime.driver.device import get_device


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
    for measure in (first_inferences, peak_memory):
        measure()
