"""What vendors' compilers make of the library's default kernels, with no GPU present."""

import click

from benchmarks.vendor_compilers import TARGETS, assemble
from ocl_dsl.codegen.profiles import PROFILES
from ocl_dsl.ir.types import float16
from ocl_dsl.runtime.device import get_device
from ops_library import workloads

KERNELS = {
    "gemm": workloads.gemm_workload(1024, 1024, 1024),
    "gemm, B transposed": workloads.gemm_workload(1024, 3072, 768, linear=True),
    "gemm, float16": workloads.gemm_workload(1024, 1024, 1024, dtype=float16),
    "conv2d 3x3": workloads.conv_workload((8, 128, 28, 28), 128, 3),
}


@click.command(help=__doc__)
@click.option("--assembly", type=click.Choice(TARGETS), help="Print GEMM's assembly instead.")
def main(assembly: str | None) -> None:
    calls = {name: workload.call(get_device()) for name, workload in KERNELS.items()}
    if assembly:
        click.echo(assemble(calls["gemm"].compile(PROFILES[assembly]).program, assembly).text)
        return
    click.echo("| Target | Kernel | Registers | Spills | Occupancy | Local KiB | Multiply-adds |")
    click.echo("|---" * 7 + "|")
    for target in TARGETS:
        for name, call in calls.items():
            compiled = call.compile(PROFILES[target])
            result = assemble(compiled.program, target)
            cells = (
                *(target, name, result.registers, "yes" if result.spills else "no"),
                *(result.occupancy, f"{compiled.resources.local_bytes / 1024:.1f}"),
                f"{result.multiply_add_share:.0%} of {len(result.main_loop)}",
            )
            click.echo(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
