"""Long checks of training on the device: Ctrl-C, exits and leaks. Linux only."""

import argparse
import os
import random
import select
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

import backend_bridge  # noqa: F401
from ocl_dsl.runtime.jit import launch_cache

PATIENCE_SECONDS = 120


def trainer():
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 4)).ocl()
    optimizer = torch.optim.Adam(model.parameters())

    def step(rows=8):
        x = torch.randn(rows, 16)
        labels = x[:, :4].argmax(1)
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x.ocl()), labels.ocl())
        loss.backward()
        optimizer.step()
        return loss

    return step


def child(role, *arguments):
    command = [sys.executable, "-m", __spec__.name, role, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)


def be_interrupted(count):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    step = trainer()
    step(), step()
    for _ in range(count):
        try:
            print("training", flush=True)
            while True:
                step()
        except KeyboardInterrupt:
            print("KeyboardInterrupt", flush=True)
    loss = sum(step().item() for _ in range(400)) / 400
    assert loss < 1, loss


def interrupts(count=200):
    process, delays = child("be_interrupted", count), random.Random(0)

    def expect(wanted):
        ready = select.select([process.stdout], [], [], PATIENCE_SECONDS)[0]
        if not ready or process.stdout.readline().decode().strip() != wanted:
            process.kill()
            raise SystemExit(f"press {press}: no {wanted}\n{process.stderr.read().decode()}")

    for press in range(count):  # noqa: B007
        expect("training")
        time.sleep(delays.uniform(0.005, 0.05))
        process.send_signal(signal.SIGINT)
        expect("KeyboardInterrupt")
    errors = process.communicate(timeout=PATIENCE_SECONDS)[1]
    assert (process.returncode, errors) == (0, b""), errors.decode()
    print(f"{count} presses of Ctrl-C all raised KeyboardInterrupt, and training went on")


def train_and_exit(number):
    """It ends with work pending, and by turns in a thread, by sys.exit, or with a live graph."""
    global kept
    step = trainer()
    if number % 3 == 0:
        threading.Thread(target=lambda: [step() for _ in range(5)]).start()
        return
    kept = [step() for _ in range(1 + number % 7)]
    if number % 3 == 1:
        sys.exit()


def exits(count=100):
    endings = Counter()
    for first in range(0, count, 2):
        for process in [child("train_and_exit", n) for n in range(first, min(first + 2, count))]:
            errors = process.communicate(timeout=PATIENCE_SECONDS)[1]
            endings[process.returncode, errors.decode()] += 1
    assert endings == {(0, ""): count}, endings
    print(f"{count} training scripts all exited with status 0, and printed nothing")


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def leaks(count=20_000, largest_batch=200):
    step, sizes, peaks = trainer(), random.Random(0), []
    print(f"{'Steps':>7}{'Tensors KiB':>13}{'Reserved KiB':>14}{'Host MiB':>10}{'Plans':>7}")
    for quarter in range(1, 5):
        torch.ocl.reset_peak_memory_stats()
        most_plans = 0
        for _ in range(count // 4):
            step(sizes.randint(1, largest_batch))
            most_plans = max(most_plans, len(launch_cache._entries))
        device = torch.ocl.memory_allocated(), torch.ocl.max_memory_reserved()
        peaks.append((device[0] >> 10, device[1] >> 10, resident_bytes() >> 20, most_plans))
        print("{:7}{:13}{:14}{:10}{:7}".format(quarter * count // 4, *peaks[-1]), flush=True)
    assert all(last <= 1.02 * half for half, last in zip(peaks[1], peaks[3], strict=True))


def main():
    checks = {check.__name__: check for check in (interrupts, exits, leaks)}
    roles = {role.__name__: role for role in (be_interrupted, train_and_exit)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", nargs="?", help=f"one of {', '.join(checks)}; by default, all")
    parser.add_argument("numbers", nargs="*", type=int, help="its count, and the largest batch")
    options = parser.parse_args()
    for check in [(checks | roles)[options.check]] if options.check else checks.values():
        check(*options.numbers)


if __name__ == "__main__":
    main()
