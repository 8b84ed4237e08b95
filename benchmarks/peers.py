"""CLBlast and tinygrad as contenders on one of our devices."""

import importlib
import os
from typing import Any

import numpy as np
import pyopencl.array

from benchmarks.harness import Contender
from benchmarks.rows import Row, data
from ocl_dsl.runtime.driver.device import Device


def clblast(row: Row, device: Device) -> Contender | None:
    """Its Python binding has no convolution, and no batch here."""
    if not row.layout or len(row.shapes[0]) != 2:
        return None
    library, queue = importlib.import_module("pyclblast"), device.queue
    a, b = (pyopencl.array.to_device(queue, x.numpy()) for x in data(row.shapes))
    turned = [letter == "T" for letter in row.layout]
    (m, k), n = a.shape[:: -1 if turned[0] else 1], b.shape[not turned[1]]
    out = pyopencl.array.zeros(queue, (m, n), np.float32)

    def run() -> None:
        if m == 1:
            vectors = a[0], out[0]
            library.gemv(queue, *b.shape, b, *vectors, b.shape[1], a_transp=not turned[1])
        else:
            steps = a.shape[1], b.shape[1], n
            library.gemm(queue, m, n, k, a, b, out, *steps, a_transp=turned[0], b_transp=turned[1])

    return Contender(run, queue.finish, out.get)


def import_tinygrad(device: Device) -> tuple[Any, str]:
    """The module, and its name for the device."""
    os.environ["DEV"] = "CL"
    library = importlib.import_module("tinygrad")
    for name in (f"CL:{index}" for index in range(16)):
        if library.Device[name].device_name.strip() == device.handle.name.strip():
            return library, name
    raise SystemExit(f"tinygrad does not find {device.name}")


def tinygrad(row: Row, device: Device) -> Contender | None:
    if (function := row.in_tinygrad) is None:
        return None
    library, place = import_tinygrad(device)
    inputs = [library.Tensor(x.numpy(), device=place).realize() for x in data(row.shapes)]
    compiled = library.TinyJit(lambda *given: function(*given).realize())
    for _ in range(2):  # It traces the second call.
        compiled(*inputs)
    return Contender(
        lambda: compiled(*inputs),
        library.Device[place].synchronize,
        lambda: compiled(*inputs).numpy(),
    )


PEERS = {"CLBlast": clblast, "tinygrad": tinygrad}
