"""What vendors' compilers make of the library's default kernels, with no GPU present."""

import click

from benchmarks.vendor_compilers import TARGETS, assemble
from ocl_dsl.codegen.profiles import PROFILES
from ocl_dsl.ir.types import float16, float32
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import Device, get_device
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.diagnostics import workloads
from ops_library.dispatch.plans import Call
from ops_library.ops.attention import plan_attention


def _attention(device: Device) -> Call:
    out, q, k, v = (Array.empty((8, 12, 128, 64), float32, device) for _ in range(4))
    log_norms, scale = Array.empty((8, 12, 128, 2), float32, device), Scalar(0.125, float32)
    return plan_attention((out, log_norms, q, k, v, None, scale, None, None), "forward", False)


KERNELS = {
    "gemm": workloads.gemm_workload(1024, 1024, 1024).call,
    "gemm, B transposed": workloads.gemm_workload(1024, 3072, 768, linear=True).call,
    "gemm, float16": workloads.gemm_workload(1024, 1024, 1024, dtype=float16).call,
    "conv2d 3x3": workloads.conv_workload((8, 128, 28, 28), 128, 3).call,
    "attention": _attention,
}


@click.command(help=__doc__)
@click.option("--assembly", type=click.Choice(TARGETS), help="Print GEMM's assembly instead.")
def main(assembly: str | None) -> None:
    calls = {name: plan(get_device()) for name, plan in KERNELS.items()}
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
