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
from ocl_dsl.runtime.compiled import driver_arguments
from ocl_dsl.runtime.device import Device
from ops_library.checks import TOLERANCES, Check, Checks, relative_error
from ops_library.workloads import STANDARD, Workload

Entry = dict[str, Any]


def check_device(device: Device, output: Path, *, to_stderr: bool) -> bool:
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
    say = partial(click.echo, err=to_stderr)
    say(f"Checking device {device.index}, {device.name}")
    for name, step in steps.items():
        results[name] = {"status": "did not finish"}
        _write(output, report)
        try:
            results[name] = step()
        except ocl_dsl.OclDslError as error:
            results[name] = {"status": "failed", "summary": str(error)}
        say(f"{results[name]['status']:7}{name}: {results[name]['summary']}")
    _write(output, report)
    failures = sum(entry["status"] != "ok" for entry in results.values())
    say(f"{len(results) - failures} ok, {failures} not. Attach {output} to your report.")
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
    call = workload.call(device)
    request = call.request()
    config = call.kernel.choose(request).values
    launch, runtime = request.prepare(config)
    run = partial(launch.enqueue, driver_arguments(runtime))
    seconds = ocl_dsl.testing.do_bench(run, return_mode="min") / 1e3
    return {
        "status": "ok",
        "summary": f"{workload.work / seconds / 1e9:.1f} {workload.unit}",
        "seconds": seconds,
        "config": config,
        "resources": dataclasses.asdict(launch.compiled.resources),
    }
