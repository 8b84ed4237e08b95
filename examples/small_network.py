"""Runs a small network on the CPU and on the `ocl` device, and compares results and times."""

import copy
import time

import torch
from torch import nn

import backend_bridge  # noqa: F401


def best_time(model, images):
    times = []
    for _ in range(10):
        started = time.perf_counter()
        logits = model(images).cpu()
        times.append(time.perf_counter() - started)
    return logits, min(times)


@torch.no_grad()
def main():
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 64, 3, padding=1), nn.ReLU(),
        nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(),
        nn.Conv2d(64, 16, 3, stride=2, padding=1), nn.ReLU(),
        nn.Flatten(), nn.Linear(16 * 28 * 28, 10),
    )  # fmt: skip
    images = torch.randn(8, 3, 56, 56)
    got, ocl_seconds = best_time(copy.deepcopy(model).to("ocl"), images.to("ocl"))
    want, cpu_seconds = best_time(model, images)
    torch.testing.assert_close(got, want)
    print(f"ocl: {ocl_seconds * 1e3:6.1f} ms on {torch.ocl.get_device_name()}")
    print(f"cpu: {cpu_seconds * 1e3:6.1f} ms")
    print(f"They agree: the largest difference is {(got - want).abs().max():.1e}")


if __name__ == "__main__":
    main()
