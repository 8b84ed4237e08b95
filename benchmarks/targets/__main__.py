"""Builds the default products with vendors' compilers, and fails if one falls short."""

from collections.abc import Sequence

import click

from benchmarks.targets.compilers import TARGETS, assemble
from benchmarks.targets.kernels import KERNELS, faults


@click.command(help=__doc__)
@click.option("--profile", "targets", multiple=True, type=click.Choice(TARGETS))
@click.option("--only", default="", help="Take the kernels whose names contain this.")
@click.option("--show", type=click.Choice(["source", "assembly"]), help="Print that instead.")
def main(targets: Sequence[str], only: str, show: str | None) -> None:
    chosen = {key: make for key, make in KERNELS.items() if only in " ".join(key)}
    failed = False
    if not show:
        click.echo(
            "| Profile | Kernel | Group | Registers | Waves | Local KiB | Multiply-adds | Faults |"
        )
        click.echo("|---" * 8 + "|")
    for target in targets or TARGETS:
        for (kernel, dtype), make in chosen.items():
            for program in make(target):
                built, resources = assemble(program, target), program.resources
                found = list(faults(kernel, dtype, target, program, built))
                failed |= bool(found)
                cells = (
                    *(target, f"{kernel} {dtype}", resources.group_size, built.registers),
                    *(built.waves, f"{resources.local_bytes / 1024:.1f}"),
                    *(
                        f"{built.multiply_add_share:.0%} of {len(built.main_loop)}",
                        ", ".join(found),
                    ),
                )
                row = f"| {' | '.join(map(str, cells))} |"
                click.echo({"source": program.source, "assembly": built.text, None: row}[show])
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
