"""How near `ocl-tune` brings shapes that it never saw to the best that a long search finds."""

import contextlib
import itertools
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ocl_dsl.autotune.measuring import Measurer
from ocl_dsl.autotune.racing import race
from ocl_dsl.autotune.shapes import Case, Shape
from ocl_dsl.autotune.space import SearchSpace, Values, identity, stored_form
from ocl_dsl.autotune.survey import Survey
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.runtime.driver import building
from ocl_dsl.runtime.driver.device import get_device
from ops_library.diagnostics.workloads import (
    Workload,
    attention_workload,
    conv_workload,
    gemm_workload,
)

_PRODUCTS = (197, 768, 384), (20, 1536, 576), (3000, 96, 384), (77, 320, 3072), (900, 1280, 320)
_PRODUCTS_TOO = (49, 160, 640), (400, 400, 400), (6000, 256, 48)
_IMAGES = ((1, 96, 48, 48), 192), ((3, 320, 16, 16), 160), ((6, 24, 32, 32), 24)
_HEADS = (1, 12, 197, 197), (2, 4, 700, 77), (24, 3, 49, 49), (1, 2, 1200, 1200)
UNSEEN = (
    [gemm_workload(*x, linear=True) for x in (*_PRODUCTS, *_PRODUCTS_TOO)],
    [conv_workload(*x, 3) for x in (*_IMAGES, ((1, 48, 96, 96), 96))],
    [attention_workload(*x, 64) for x in _HEADS],
)
_KEPT, _WHOLE_SPACE, _ROUNDS = 4, 100, 31
_BAD = {
    "cpu": {"BLOCK_M": 8, "BLOCK_N": 16, "BLOCK_K": 16, "dot_vectors": 1, "dot_unroll": 1},
    "gpu": {"BLOCK_M": 16, "BLOCK_N": 16, "BLOCK_K": 8, "group_size": 128, "dot_unroll": 1}
    | {"vector_width": 4, "num_stages": 2},
}


def _with_bad_defaults(space_for: Any) -> Any:
    """The cost model, and the default that it would choose, are taken away too."""

    def spoiled(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
        space: SearchSpace = space_for(spec, schedule, arguments)
        bad = {name: _BAD[schedule].get(name, x) for name, x in space.default().items()}
        listed = [bad, *space.listed[1:]]
        return replace(
            space, listed=listed, allows=lambda x: x == bad or space.allows(x), estimate=None
        )

    return spoiled


def spoil_defaults() -> None:
    for first, *_ in UNSEEN:
        tuner = first.call(get_device()).kernel
        tuner.space_for = _with_bad_defaults(tuner.space_for)


def _neighbours(shape: Shape) -> Iterator[Values]:
    """The whole space if it is small, and otherwise all that differs from the best in one knob."""
    whole = list(itertools.islice(shape.space.candidates(), _WHOLE_SPACE + 1))
    best, choices = shape.values[shape.best], shape.space.choices
    near = (best | {name: x} for name in choices for x in choices[name])
    listed = (
        whole
        if len(whole) <= _WHOLE_SPACE
        else filter(shape.space.suits, filter(None, map(shape.own, near)))
    )
    return (x for x in listed if identity(x) not in shape.trials)


def _search(workloads: Sequence[Workload], seconds: float) -> dict[str, list[Values]]:
    """The tuner's own search, on these very shapes, and then a climb from each one's best."""
    device, started = get_device(), time.monotonic()
    survey, calls = Survey(device), [x.call(device) for x in workloads]
    with contextlib.closing(survey.host):
        survey.add((Case(x.request(), x.label, 1) for x in calls), math.inf)
        survey.explore(started + seconds / 2)
        while time.monotonic() < started + seconds:
            climbs = [
                (x, list(itertools.islice(_neighbours(x), building.AT_ONCE))) for x in survey.shapes
            ]
            if not any(batch for _, batch in climbs):
                break
            survey.build((shape, x) for shape, batch in climbs for x in batch)
            for shape in survey.shapes:
                group = survey.group_of(shape)
                listed = (shape.own(x) for own, batch in climbs if own in group for x in batch)
                due = {identity(x): x for x in listed if x and identity(x) not in shape.trials}
                shape.try_out([*due.values()])
    found = {}
    for workload, shape in zip(workloads, survey.shapes, strict=True):
        left = len(list(_neighbours(shape)))
        click.echo(
            f"{workload.shape}: {len(shape.trials)} trials, {left} neighbours left", err=True
        )
        best = sorted(shape.trials, key=shape.seconds)[:_KEPT]
        found[workload.shape] = [stored_form(shape.values[x]) for x in best]
    return found


def _shares(workload: Workload, references: list[Values]) -> tuple[float, float]:
    """The default's and the predicted configuration's speed, over the best one's."""
    call = workload.call(get_device())
    request = call.request()
    contenders = [call.kernel.choose(request).values, request.space.default()]
    contenders += (x for x in map(request.space.find, references) if x and x not in contenders)
    measurer = Measurer(request)
    with contextlib.closing(measurer.bench.host):
        if any(measurer.trial(x, math.inf).status != "ok" for x in contenders):
            raise SystemExit(f"a configuration of {workload.shape} is wrong")
        distinct = {identity(x): x for x in contenders}
        times = dict(
            zip(distinct, race(measurer, [*distinct.values()], 0, (_ROUNDS,) * 2), strict=True)
        )
    chosen, default = (min(times.values()) / times[identity(x)] for x in contenders[:2])
    return default, chosen


@click.command(help=__doc__)
@click.argument("reference", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--search", default=180.0, help="Seconds for each family, if REFERENCE must be made.")
@click.option("--bad-defaults", is_flag=True, help="Start from tiny tiles, without a cost model.")
@click.option("--cache", help="Tune into this folder, and keep it.")
@click.option("--budget", default=120.0, help="For ocl-tune.")
def main(
    reference: Path, search: float, bad_defaults: bool, cache: str | None, budget: float
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if not reference.exists():
            os.environ["OCL_DSL_CACHE_DIR"] = f"{folder}/reference"
            found = [_search(workloads, search) for workloads in UNSEEN]
            reference.write_text(json.dumps({x: y for each in found for x, y in each.items()}))
        os.environ["OCL_DSL_CACHE_DIR"] = cache or f"{folder}/tuned"
        setup = f"from {__spec__.name} import spoil_defaults as s; s(); " * bad_defaults
        tuning = [sys.executable, "-c", f"{setup}import cli.__main__", f"--budget={budget}"]
        subprocess.run(tuning, check=True, env=os.environ | {"POCL_CACHE_DIR": f"{folder}/pocl"})
        if bad_defaults:
            spoil_defaults()
        best, rows = json.loads(reference.read_text()), []
        click.echo(f"\n{'Share of the best speed':52}default  predicted")
        for workload in itertools.chain(*UNSEEN):
            rows.append(shares := _shares(workload, best[workload.shape]))
            click.echo(f"{workload.op + ' ' + workload.shape:52}{shares[0]:7.2f}{shares[1]:11.2f}")
    for name, summary in (("Geometric mean", statistics.geometric_mean), ("Worst", min)):
        default, predicted = map(summary, zip(*rows, strict=True))
        click.echo(f"{name:52}{default:7.2f}{predicted:11.2f}")


if __name__ == "__main__":
    main()
