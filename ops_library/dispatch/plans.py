"""Launch plans: a repeated call is a dictionary look-up and an enqueue."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ocl_dsl.autotune.request import Request
from ocl_dsl.autotune.search import Outcome
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.ir.types import DType, int32, int64
from ocl_dsl.runtime import recording
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit.binding import ALIGNED_ELEMENTS, WIDE_ELEMENTS, Scalar
from ocl_dsl.runtime.jit.compiled import CompiledKernel, driver_arguments, pointer_arguments
from ops_library.dispatch import untuned_log
from tuning_db.records import Label

if TYPE_CHECKING:
    from ocl_dsl.autotune.sharing import Storage

OPS = ("attention", "conv2d", "conv3d", "ctc", "elementwise", "gemm", "random", "reduction", "scan")
"""What calls are labelled as. A 1-d convolution is a 2-d one."""
Operand = Array | Scalar | None
_MAX_PLANS = 4096


@dataclass(frozen=True)
class Call:
    """A launch of a library kernel. Its arrays start where the op's operands do."""

    kernel: Autotuner
    grid: Callable[[Mapping[str, Any]], tuple[int, ...]]
    arguments: dict[str, Any]
    label: Label

    def request(self) -> Request:
        return Request(self.kernel, self.grid, self.arguments, label=self.label)

    def tune(self, budget: float, storage: "Storage | None" = None) -> Outcome:
        return self.kernel.search(self.request(), budget, storage=storage)

    def compile(self, spec: DeviceSpec, **overrides: Any) -> CompiledKernel:
        """Compile the default configuration for a device that need not be present."""
        config = self.kernel.space_for(spec, spec.kind, self.arguments).default() | overrides
        return self.kernel.kernel.compile(**self.arguments, **config, target=spec)


class _Plan:
    def __init__(
        self, planner: Callable[..., Call], operands: Sequence[Operand], settings: Sequence[Any]
    ) -> None:
        call = planner(operands, *settings)
        request = call.request()
        choice = call.kernel.choose(request)
        self._launch, runtime = request.prepare(choice.values)
        self._launch.title = f"{call.label.op} {call.label.shape}"
        self._has_users_code = _has_users_code(tuple(settings))
        self._tally = untuned_log.Tally()
        if not choice.is_tuned:
            self._tally = untuned_log.tally(
                request.problem, call.label, planner, operands, settings
            )
        self._template: list[Any] = []
        self._sources: list[tuple[int, int]] = []
        for value in runtime:
            arguments = driver_arguments([value])
            sources = [i for i, operand in enumerate(operands) if _supplies(operand, value)]
            assert sources or not isinstance(value, Array)
            if sources:
                self._sources.append((len(self._template), sources[0]))
                arguments = [None] * len(arguments)
            self._template += arguments

    def is_current(self) -> bool:
        """Only a user's function can meet a global or a helper that has changed."""
        return not self._has_users_code or self._launch.compiled.is_current()

    def run(self, operands: Sequence[Any]) -> None:
        arguments = self._template.copy()
        for position, source in self._sources:
            operand = operands[source]
            if type(operand) is Array:
                arguments[position : position + 3] = pointer_arguments(operand)
            else:
                arguments[position] = operand.value
        self._launch.enqueue(arguments)
        self._tally.count()
        recording.also(self._tally.count)


def _has_users_code(setting: Any) -> bool:
    if isinstance(setting, DslFunction):
        return not setting.fn.__module__.startswith("ops_library.")
    return isinstance(setting, tuple) and any(map(_has_users_code, setting))


def _supplies(operand: Operand, value: Any) -> bool:
    if isinstance(operand, Array) and isinstance(value, Array):
        return operand.has_address_of(value)
    return operand is value


_plans: dict[Hashable, _Plan] = {}


def run(planner: Callable[..., Call], operands: Sequence[Operand], *settings: Hashable) -> None:
    """Run `planner(operands, *settings)`, which is called only for a new kind of operands."""
    device = next(x for x in operands if isinstance(x, Array)).device
    kind = (device.schedule, Autotuner.searches_run, *_signature(operands))
    key = (planner, settings, kind)
    plan = _plans.get(key)
    if plan is None or not plan.is_current():
        if len(_plans) >= _MAX_PLANS:
            _plans.clear()
            untuned_log.forget()
        plan = _plans[key] = _Plan(planner, operands, settings)
    plan.run(operands)


def _signature(operands: Sequence[Operand]) -> list[Hashable]:
    parts: list[Hashable] = []
    seen: dict[Hashable, int] = {}
    for operand in operands:
        if isinstance(operand, Array):
            buffer, offset, dtype = operand.buffer, operand.offset, operand.dtype
            sharing = (
                seen.setdefault(buffer, len(seen)),
                seen.setdefault((buffer, offset), len(seen)),
            )
            wide = buffer.nbytes >= WIDE_ELEMENTS * dtype.itemsize
            layout = operand.shape, operand.strides, offset % ALIGNED_ELEMENTS
            parts.append((buffer.device, dtype, layout, sharing, wide))
        else:
            parts.append(operand and operand.dtype)
    return parts


def bytes_moved(operands: Sequence[Operand]) -> float:
    return float(sum(x.size * x.dtype.itemsize for x in operands if isinstance(x, Array)))


def index_type(operands: Sequence[Operand]) -> DType:
    """The type for a kernel's own index arithmetic."""
    arrays = [x for x in operands if isinstance(x, Array)]
    longest = max(max(x.buffer.nbytes // x.dtype.itemsize, x.size) for x in arrays)
    return int64 if longest >= WIDE_ELEMENTS else int32
