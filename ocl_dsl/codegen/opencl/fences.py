"""What a device can promise to programs that cooperate, and its fence as OpenCL C."""

from ocl_dsl.codegen.opencl.emitter import Emitter
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.passes.ordering import Cooperation


def must_run_alone(cooperation: Cooperation, spec: DeviceSpec) -> bool:
    """Whether each program needs a launch of its own, whose end is a fence on any device."""
    unseen = cooperation.fenced and not (spec.device_fences or spec.takes_ptx)
    starved = (cooperation.has_locks or cooperation.waits) and not spec.has_forward_progress
    return bool(unseen or starved)


def write_fence(out: Emitter) -> None:
    if out.spec.takes_ptx:
        out.line('__asm__ volatile("membar.gl;" ::: "memory");')
    else:
        order = "memory_order_acq_rel, memory_scope_device"
        out.line(f"atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, {order});")
