"""Checks and times kernels on a device, and writes what happened as JSON."""

import dataclasses
import json
import platform
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

import ocl_dsl
from ocl_dsl.autotune.bench import Bench
from ocl_dsl.runtime.device import Device
from ops_library.checks import TOLERANCES, Check, Checks, relative_error
from ops_library.workloads import STANDARD, Workload

Entry = dict[str, Any]
_SAMPLES = 5


def check_device(device: Device, output: Path) -> bool:
    """Return whether everything passed. The file is kept current, in case a driver crashes."""
    results: dict[str, Entry] = {}
    report = {
        "ocl_dsl": ocl_dsl.__version__,
        "system": f"{platform.platform()}, Python {platform.python_version()}",
        "device": dataclasses.asdict(device.spec),
        "schedule": device.schedule,
        "results": results,
    }
    steps: dict[str, Callable[[], Entry]] = {
        **{name: partial(_compare, check) for name, check in Checks(device).all().items()},
        **{f"{x.op} {x.shape}": partial(_time, x, device) for x in STANDARD},
    }
    click.echo(f"Checking device {device.index}, {device.name}")
    for name, step in steps.items():
        results[name] = {"status": "did not finish"}
        _write(output, report)
        try:
            results[name] = step()
        except ocl_dsl.OclDslError as error:
            results[name] = {"status": "failed", "summary": str(error)}
        click.echo(f"{results[name]['status']:7}{name}: {results[name]['summary']}")
    _write(output, report)
    failures = sum(entry["status"] != "ok" for entry in results.values())
    click.echo(f"{len(results) - failures} ok, {failures} not. Attach {output} to your report.")
    return not failures


def _write(output: Path, report: Entry) -> None:
    try:
        output.write_text(json.dumps(report, indent=1, default=sorted), encoding="utf-8")
    except OSError as error:
        raise click.FileError(str(output), error.strerror) from None


def _compare(check: Check) -> Entry:
    got, want = check()
    error = relative_error(got.numpy(), want)
    return {
        "status": "ok" if error <= TOLERANCES[got.dtype] else "wrong",
        "summary": f"error {error:.1e}",
    }


def _time(workload: Workload, device: Device) -> Entry:
    call, bench = workload.call(device), Bench(device)
    request = call.request()
    config = call.kernel.choose(request)
    launch, runtime = request.prepare(config)
    run, _ = bench.first_run(launch, runtime, check=False)
    batch = bench.batch_size(run)
    seconds = min(bench.sample(run, batch) for _ in range(_SAMPLES))
    return {
        "status": "ok",
        "summary": f"{workload.work / seconds / 1e9:.1f} {workload.unit}",
        "seconds": seconds,
        "config": config,
        "resources": dataclasses.asdict(launch.compiled.resources),
    }
