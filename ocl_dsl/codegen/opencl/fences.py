"""What a device can promise to programs that cooperate, and its fence as OpenCL C."""

from ocl_dsl.codegen.opencl.emitter import Emitter
from ocl_dsl.codegen.syntax.expressions import Name, call
from ocl_dsl.codegen.syntax.statements import GLOBAL_FENCE, Evaluate
from ocl_dsl.codegen.targets.base import Target
from ocl_dsl.passes.ordering import Cooperation


def must_run_alone(cooperation: Cooperation, target: Target) -> bool:
    """Whether each program needs a launch of its own, whose end is a fence on any device."""
    unseen = cooperation.fenced and not (target.spec.device_fences or target.fence)
    starved = (cooperation.has_locks or cooperation.waits) and not target.has_forward_progress
    return bool(unseen or starved)


def write_fence(out: Emitter) -> None:
    order = map(Name, (GLOBAL_FENCE, "memory_order_acq_rel", "memory_scope_device"))
    own = out.target.fence
    out.line(Evaluate(out.call(own) if own else call("atomic_work_item_fence", *order)))
