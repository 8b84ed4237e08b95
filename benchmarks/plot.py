"""Draws the times that `benchmarks.table --save` wrote, as speeds over torch's."""

import json
from pathlib import Path

import click
from matplotlib import rc_context
from matplotlib.figure import Figure

_MARKERS = {"ours": "o", "CLBlast": "s", "tinygrad": "^"}
_TICKS = (0.01, 0.03, 0.1, 0.3, 1, 3)


@click.command(help=__doc__)
@click.argument("times", type=Path)
@click.argument("picture", type=Path)
def main(times: Path, picture: Path) -> None:
    rows = json.loads(times.read_text(encoding="utf-8"))["rows"]
    figure = Figure(figsize=(9, 1 + 0.2 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for name, marker in _MARKERS.items():
        if points := [(x["torch"] / x[name], i) for i, x in enumerate(rows) if name in x]:
            axes.plot(*zip(*points, strict=True), marker, label=name)
    axes.set(xscale="log", xlabel="Speed over torch's on the CPU", ylim=(len(rows), -1))
    axes.set_xticks(_TICKS, [f"{x}x" for x in _TICKS])
    axes.set_yticks(range(len(rows)), [f"{x['group']}: {x['name']}" for x in rows], fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper right", ncols=len(_MARKERS))
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(picture)


if __name__ == "__main__":
    main()
