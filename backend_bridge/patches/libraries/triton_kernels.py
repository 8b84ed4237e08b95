"""Libraries of Triton kernels whose host code names the devices that it knows."""

import functools
import inspect
import operator
import sys
from typing import Any

from backend_bridge.core.current import DEVICE_TYPE
from backend_bridge.device_module.devices import resolve
from backend_bridge.patches.importing import after_import, rebind, rename, set_default
from ocl_dsl import settings
from ocl_dsl.runtime.jit.launcher import kernel

_NPU = "npu"
_PROGRAMS_PER_CORE = 4
_LOGITS_PER_HIDDEN_STATE = 16
"""What Liger allows its own KL divergence."""
_LIGERS_LOSS = {
    "liger_kernel.ops.fused_linear_cross_entropy": "LigerFusedLinearCrossEntropyFunction.forward",
    "liger_kernel.transformers.functional": "liger_fused_linear_cross_entropy",
}


def _runs_on_us() -> bool:
    return getattr(sys.modules.get("triton"), "jit", None) is kernel and not settings.interpret()


def _renamed(constant: Any) -> Any:
    if type(constant) is tuple:
        return tuple(map(_renamed, constant))
    return DEVICE_TYPE if type(constant) is str and constant == _NPU else constant


def _take_the_npus_place(function: Any) -> None:
    """Ascend's device needs torch's one slot for an outside device, so it cannot be here too."""
    function = inspect.unwrap(function)
    function.__code__ = function.__code__.replace(co_consts=_renamed(function.__code__.co_consts))


def _name_ligers_device(utils: Any) -> None:
    infer, gibibytes = utils.infer_device, utils.get_total_gpu_memory
    rebind(infer, lambda: DEVICE_TYPE if _runs_on_us() else infer())
    rebind(gibibytes, lambda: resolve(None).pool.capacity >> 30 if _runs_on_us() else gibibytes())


def _fill_the_device_with_ligers_norms(ops: Any) -> None:
    """On a device that they do not know, their backward passes run a single program."""
    count = ops.utils.get_npu_core_count

    def get_npu_core_count(default: int = 0) -> int:
        return resolve(None).target.machine.cores * _PROGRAMS_PER_CORE

    modules = (x for x in vars(ops).values() if inspect.ismodule(x))
    for function in [x for module in modules for x in vars(module).values()]:
        if inspect.isfunction(function) and count.__name__ in function.__code__.co_names:
            _take_the_npus_place(function)
    rebind(count, get_npu_core_count)


def _let_ligers_mlp_run(mlp: Any) -> None:
    """It asserts `is_cuda`."""
    if _runs_on_us():
        rename(mlp.LigerMLPFunction.forward, "is_cuda", f"is_{DEVICE_TYPE}")


def _give_ligers_loss_larger_chunks(name: str, module: Any) -> None:
    """It would read the whole output layer three times for every few tokens."""
    if _runs_on_us():
        set_default(operator.attrgetter(name)(module), "chunk_mem_const", _LOGITS_PER_HIDDEN_STATE)


def _let_flas_loss_run(module: Any) -> None:
    _take_the_npus_place(module.FusedCrossEntropyLoss.forward)


def install() -> None:
    after_import("liger_kernel.utils", _name_ligers_device)
    after_import("liger_kernel.ops", _fill_the_device_with_ligers_norms)
    after_import("liger_kernel.ops.mlp", _let_ligers_mlp_run)
    for module, name in _LIGERS_LOSS.items():
        after_import(module, functools.partial(_give_ligers_loss_larger_chunks, name))
    after_import("fla.modules.fused_cross_entropy", _let_flas_loss_run)
