"""Sorts the shapes to be tuned into families, and says what each is worth."""

import functools
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field

from ocl_dsl.autotune.request import Request
from ocl_dsl.autotune.search import AlwaysCrashes, NotTuned
from ocl_dsl.autotune.shapes import Case
from ocl_dsl.errors import CompilationError, DeviceError, OutOfResources
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.driver.device import Device
from ops_library.diagnostics.workloads import Workload
from ops_library.dispatch import call_records, untuned_log
from tuning_db.records import LEAST_SECONDS, Miss, Problem

_NOT_HERE = (NotTuned, AlwaysCrashes, DeviceError, OutOfResources, MemoryError)
_BAD_RECIPE = (LookupError, AttributeError, TypeError, ValueError, ArithmeticError, StopIteration)
"""One that is damaged, or that this version of the library cannot follow."""
CANNOT_RUN = (*_NOT_HERE, CompilationError, *_BAD_RECIPE)
_MOST_MISSES, _MOST_SHAPES, _MOST_BYTES = 1024, 24, 384 << 20
_LONGEST_STANDARD_SECONDS = 6e-3
_ASSUMED_PEAKS = {"GFLOP/s": 300.0, "GB/s": 30.0}
_ASSUMED_EFFICIENCY = 0.5


@dataclass(eq=False)
class Member:
    workload: Workload
    miss: Miss | None
    nbytes: int
    least_seconds: float | None
    """What the device's peak rates allow, if they say anything of this kernel."""
    seconds: float
    """A guess until it has been timed."""
    default_seconds: float | None = None

    @property
    def calls(self) -> float:
        return untuned_log.calls_of(self.miss) if self.miss else 0

    @property
    def headroom(self) -> float:
        return max(1 - (self.least_seconds or 0) / self.seconds, 0.05)

    def skipped(self, error: Exception) -> None:
        if not self.miss and not isinstance(error, _NOT_HERE):
            raise error
        warnings.warn(f"{self.workload.op} {self.workload.shape} is skipped: {error}", stacklevel=2)


@dataclass(eq=False)
class Family:
    kernel: str
    name: str
    members: list[Member] = field(default_factory=list)
    hope: float = 1.0
    """How much of its headroom a further survey may be expected to gain."""

    def cases(
        self, device: Device, weights: Mapping[Member, float]
    ) -> Iterator[tuple[Member, Case]]:
        """The heaviest first, with data, and as many as may be held at once."""
        held, buckets = 0, set[Problem]()
        for member in sorted(self.members, key=lambda x: -weights[x]):
            if buckets and (held + member.nbytes > _MOST_BYTES or len(buckets) >= _MOST_SHAPES):
                continue
            try:
                call = member.workload.call(device)
                request = call.request()
            except CANNOT_RUN as error:
                member.skipped(error)
                continue
            if request.problem not in buckets:
                held += member.nbytes
                buckets.add(request.problem)
                details = weights[member], member.calls, member.least_seconds
                yield member, Case(request, call.label, *details)


def families_of(
    device: Device, misses: Sequence[Miss], standard: Sequence[Workload], peaks: Mapping[str, float]
) -> tuple[list[Family], list[Miss]]:
    """Also gives the misses that there is nothing to do for."""
    found: dict[tuple[str, str], Family] = {}
    useless: list[Miss] = []
    listed = [(_replayed(x), x) for x in misses[:_MOST_MISSES]]
    for workload, miss in [*listed, *((x, None) for x in standard)]:
        try:
            request = tracing.run_under(tracing.Trace(), _request, workload, device)
        except CANNOT_RUN as error:
            Member(workload, miss, 0, None, 0).skipped(error)
            useless += filter(None, [miss])
            continue
        member, space = _member(workload, miss, request, peaks), request.space
        is_long = member.seconds * _ASSUMED_EFFICIENCY > _LONGEST_STANDARD_SECONDS
        if miss and not space.choices and len(space.listed) == 1:
            useless.append(miss)
        elif miss or not is_long or workload is standard[0]:
            key = request.problem.kernel, request.family
            found.setdefault(key, Family(*key)).members.append(member)
    return list(found.values()), useless


def _replayed(miss: Miss) -> Workload:
    call = functools.partial(call_records.follow, miss.recipe)
    return Workload(**asdict(miss.label), share=miss.cost, call=call)


def _request(workload: Workload, device: Device) -> Request:
    return workload.call(device).request()


def _member(
    workload: Workload, miss: Miss | None, request: Request, peaks: Mapping[str, float]
) -> Member:
    arrays = [x for x in request.signature.runtime if isinstance(x, Array)]
    nbytes, rates = (
        sum({x.buffer: x.buffer.nbytes for x in arrays}.values()),
        {**_ASSUMED_PEAKS, **peaks},
    )
    moved = sum(min(x.buffer.nbytes, x.size * x.dtype.itemsize) for x in arrays)
    work = workload.work if workload.unit == "GFLOP/s" else 0
    computing, moving = work / rates["GFLOP/s"] / 1e9, moved / rates["GB/s"] / 1e9
    # The peak of arithmetic is float32's, which matrix units pass.
    has_unit = any(request.device.target.matrix_unit(x.dtype) for x in arrays)
    least = max(moving, computing * (not has_unit), LEAST_SECONDS)
    guess = max(computing, moving, math.ulp(1)) / _ASSUMED_EFFICIENCY
    return Member(workload, miss, nbytes, least if peaks else None, guess)
