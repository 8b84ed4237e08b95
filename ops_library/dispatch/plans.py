"""From a planner's description of a launch to the launch."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ocl_dsl.autotune.request import Request
from ocl_dsl.autotune.search import Outcome
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.ir.types import DType, int32, int64
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.jit import launch_cache
from ocl_dsl.runtime.jit.binding import WIDE_ELEMENTS, Scalar
from ocl_dsl.runtime.jit.compiled import CompiledKernel, Launch, driver_arguments
from ocl_dsl.runtime.jit.launcher import assume_current
from ops_library.dispatch import untuned_log
from tuning_db.records import Label

OPS = (
    *("attention", "conv2d", "conv3d", "ctc", "elementwise", "fft", "gemm", "linalg", "random"),
    *("reduction", "scan"),
)
"""What calls are labelled as. A 1-d convolution is a 2-d one."""
Operand = Array | Scalar | None


@dataclass(frozen=True)
class Call:
    """A launch of a library kernel. Its arrays start where the op's operands do."""

    kernel: Autotuner
    grid: Callable[[Mapping[str, Any]], tuple[int, ...]]
    arguments: dict[str, Any]
    label: Label

    @property
    def title(self) -> str:
        return f"{self.label.op} {self.label.shape}"

    def request(self) -> Request:
        return Request(self.kernel, self.grid, self.arguments, label=self.label)

    def tune(self, budget: float) -> Outcome:
        return self.kernel.search(self.request(), budget)

    def compile(self, spec: DeviceSpec, **overrides: Any) -> CompiledKernel:
        """Compile the default configuration for a device that need not be present."""
        config = self.kernel.space_for(spec, spec.kind, self.arguments).default() | overrides
        return self.kernel.kernel.compile(**self.arguments, **config, target=spec)


def run(planner: Callable[..., Call], operands: Sequence[Operand], *settings: Hashable) -> None:
    """Launch `planner(operands, *settings)`, through the launch cache."""

    def launch(*operands: Operand) -> None:
        call = planner(operands, *settings)
        request = call.request()
        has_users_code, trace = _has_users_code(settings), tracing.current()
        may_wait = trace and trace.runs_ahead and not has_users_code
        choice = call.kernel.foreseen(request) if may_wait else None
        if choice and (build := choice.compiled.start_building(request.device)):
            early, runtime = request.compiled(choice.values)
            early.title = call.title

            def otherwise() -> Launch:
                return request.prepare(call.kernel.choose(request).values)[0]

            early.enqueue_later(driver_arguments(runtime), build, otherwise)
        else:
            choice = call.kernel.choose(request)
            prepared, runtime = request.prepare(choice.values)
            prepared.title = call.title
            if has_users_code:
                assume_current(prepared.compiled)
            prepared.enqueue(driver_arguments(runtime))
        if not choice.is_tuned:
            tally = untuned_log.tally(choice.problem, call.label, planner, operands, settings)
            if tally is not None:
                tracing.count(tally)

    launch_cache.call(launch, operands, {}, (planner, settings))


def _has_users_code(setting: Any) -> bool:
    """Only a user's function can meet a global or a helper that has changed."""
    if isinstance(setting, DslFunction):
        return not setting.fn.__module__.startswith("ops_library.")
    return isinstance(setting, tuple) and any(map(_has_users_code, setting))


def bytes_moved(operands: Sequence[Operand]) -> float:
    return 1.0 * sum(x.size * x.dtype.itemsize for x in operands if isinstance(x, Array))


def index_type(operands: Sequence[Operand]) -> DType:
    """The type for a kernel's own index arithmetic."""
    arrays = [x for x in operands if isinstance(x, Array)]
    lengths = (n for x in arrays for n in (x.buffer.nbytes // x.dtype.itemsize, x.size))
    return int64 if any(n >= WIDE_ELEMENTS for n in lengths) else int32
