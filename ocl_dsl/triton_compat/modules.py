"""Triton's tree of modules, filled with our names."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

from ocl_dsl import integers, language, testing
from ocl_dsl.autotune.decorator import autotune
from ocl_dsl.autotune.space import Config
from ocl_dsl.errors import CompilationError, FailedCheck, OclDslError, OutOfResources
from ocl_dsl.frontend.semantic.constants import ConstexprFunction
from ocl_dsl.language import extra
from ocl_dsl.runtime.arrays.descriptors import TensorDescriptor
from ocl_dsl.runtime.jit.heuristics import Heuristics, heuristics
from ocl_dsl.runtime.jit.launchable import Launchable
from ocl_dsl.runtime.jit.launcher import Kernel, kernel
from ocl_dsl.runtime.jit.lowered import LoweredKernel
from ocl_dsl.triton_compat import internals, stand_ins

_VERSION = "3.9.0"
_ERRORS = {
    "TritonError": OclDslError,
    "CompilationError": CompilationError,
    "CompileTimeAssertionFailure": CompilationError,
    "InterpreterError": FailedCheck,
    "OutOfResources": OutOfResources,
}
_JIT = {
    "jit": kernel,
    "JITFunction": Kernel,
    "KernelInterface": Launchable,
    "constexpr_function": ConstexprFunction,
    "reinterpret": stand_ins.reinterpret,
    "TensorWrapper": stand_ins.TensorWrapper,
    "MockTensor": stand_ins.MockTensor,
}
_TUNING = {
    "autotune": autotune,
    "Autotuner": stand_ins.TritonAutotuner,
    "Config": Config,
    "heuristics": heuristics,
    "Heuristics": Heuristics,
}
_CACHES = ("CacheManager", "FileCacheManager")


def _tree() -> dict[str, dict[str, Any] | ModuleType]:
    driver = {"active": stand_ins.Driver()}
    compiler = {"CompiledKernel": LoweredKernel, "compile": stand_ins.compile}
    return {
        "triton": {
            **_ERRORS,
            **_JIT,
            **_TUNING,
            "__version__": _VERSION,
            "cdiv": integers.cdiv,
            "next_power_of_2": integers.next_power_of_2,
            "compile": stand_ins.compile,
            "must_use_result": lambda x, s=True: (lambda fn: fn) if isinstance(x, str) else x,
            "set_allocator": lambda allocator: None,
        },
        "triton.backends": {"backends": {}},
        "triton.backends.compiler": {"GPUTarget": stand_ins.GPUTarget},
        "triton.compiler": _ERRORS | compiler,
        "triton.compiler.compiler": compiler | {"triton_key": lambda: f"ocl-dsl as {_VERSION}"},
        "triton.compiler.errors": _ERRORS,
        "triton.errors": _ERRORS,
        "triton.language": language,
        **dict.fromkeys((f"triton.language.{x}" for x in ("core", "standard", "random")), language),
        "triton.language.math": language.math,
        "triton.language.target_info": language.target_info,
        "triton.language.libdevice": extra.libdevice,
        "triton.language.extra": extra,
        "triton.language.extra.cuda": extra.cuda,
        "triton.language.extra.hip": extra.hip,
        **{f"triton.language.extra.{x}libdevice": extra.libdevice for x in ("", "cuda.", "hip.")},
        "triton.runtime": _ERRORS | _JIT | _TUNING,
        "triton.runtime.autotuner": _ERRORS | _TUNING,
        "triton.runtime.cache": dict.fromkeys(_CACHES, stand_ins.CacheManager),
        "triton.runtime.driver": driver | {"driver": SimpleNamespace(**driver)},
        "triton.runtime.errors": _ERRORS,
        "triton.runtime.jit": _JIT,
        "triton.testing": testing,
        "triton.tools": {},
        "triton.tools.tensor_descriptor": {"TensorDescriptor": TensorDescriptor},
    }


def install() -> None:
    """Make `import triton` and `import triton.language` give ocl-dsl, in this process."""
    if (present := sys.modules.get("triton")) is not None:
        if getattr(present, "jit", None) is kernel:
            return
        raise OclDslError("Triton itself is already imported; call install() before that")
    # `tl.core.sum` goes by attribute, and would find our own, smaller module of that name.
    vars(language).update(internals.NAMES, core=language, standard=language)
    made = {}
    for name, contents in _tree().items():
        parent, _, last = name.rpartition(".")
        if isinstance(contents, dict):
            made[name] = ModuleType(name)
            vars(made[name]).update(contents, __path__=[], __spec__=ModuleSpec(name, None))
        sys.modules[name] = contents if isinstance(contents, ModuleType) else made[name]
        if parent in made:
            setattr(made[parent], last, sys.modules[name])
    for name, attribute in stand_ins.COMPILED_KERNEL_ATTRIBUTES.items():
        setattr(LoweredKernel, name, attribute)
