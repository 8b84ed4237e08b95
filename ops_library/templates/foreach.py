"""foreach: one launch that maps several arrays of different sizes, as an optimizer's step needs."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.integers import cdiv
from ocl_dsl.ir.types import DType, computed_as
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.driver.device import Buffer, Device
from ocl_dsl.runtime.jit.binding import ALIGNED_ELEMENTS
from ops_library.core import iterator
from ops_library.core.iterator import Role
from ops_library.core.operands import Group
from ops_library.dispatch import plans
from ops_library.templates import pointwise
from tuning_db.records import Label

_JOBS_PER_LAUNCH = 4
"""Adam has six arrays for each, and OpenCL promises room for only 40 among a kernel's arguments."""


class Job(NamedTuple):
    outs: Sequence[Array | None]
    operands: Sequence[Any]


@ocl_dsl.kernel(do_not_specialize=["sizes"])
def foreach_kernel(
    jobs: Group, shared: Group, sizes: Group, FUNCTION: tl.constexpr,
    COMMON: tl.constexpr, WORKING: tl.constexpr, INDEX: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    block = tl.program_id(0).to(INDEX)
    for (outs, operands), size in zip(jobs, sizes):  # noqa: B905
        if (block >= 0) & (block * BLOCK < size):
            columns = block * BLOCK + tl.arange(0, BLOCK)
            tile = iterator.tile_at(((), (), 1, size), tl.arange(0, 1), columns, 0)
            values = iterator.values_at(operands + shared, tile, COMMON, WORKING)
            iterator.store_at(outs, tile, FUNCTION(*values))
        block -= tl.cdiv(size, BLOCK)


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    return pointwise.pointwise_space(schedule, streams=len(arguments["jobs"][0][0]) == 1)


_tuned = Autotuner(foreach_kernel, _space, ["sizes"], library=True)


def plan_foreach(
    operands: Sequence[Any],
    function: DslFunction,
    common: DType,
    outputs: int,
    own_roles: Sequence[Role],
    shared_roles: Sequence[Role],
) -> plans.Call:
    """The operands are each job's outputs and inputs, and then those that all share."""
    roles, jobs, sizes = ["value"] * outputs + [*own_roles], [], []
    shared = operands[_JOBS_PER_LAUNCH * len(roles) :]
    for start in range(0, _JOBS_PER_LAUNCH * len(roles), len(roles)):
        own = operands[start : start + len(roles)]
        walk = iterator.TensorIterator(own[0].shape, [*own, *shared], [*roles, *shared_roles], [0])
        steps = tuple(isinstance(x, Array) and len(x.shape) for x in (*own, *shared))
        walk.arrange([iterator.Axis(own[0].size, tuple(map(int, steps)))], [], [])
        described = walk.described(outputs)
        jobs.append((described[:outputs], described[outputs : len(roles)]))
        sizes.append(own[0].size)
    arguments = {
        "jobs": tuple(jobs),
        "shared": described[len(roles) :],
        "sizes": tuple(sizes),
        "FUNCTION": function,
        "COMMON": common,
        "WORKING": computed_as(common),
        "INDEX": plans.index_type(operands),
    }

    def grid(meta: Mapping[str, Any]) -> tuple[int, ...]:
        return (sum(cdiv(size, meta["BLOCK"]) for size in sizes),)

    name = f"{iterator.title(function, own_roles)} {'+'.join(map(str, sizes))} {common}"
    label = Label("elementwise", name, plans.bytes_moved(operands), "GB/s")
    return plans.Call(_tuned, grid, arguments, label)


def apply_each(
    function: DslFunction, jobs: Sequence[Job], shared: Sequence[Any], common: DType
) -> None:
    """`function` gets a job's operands and then the shared ones, whose arrays are 0-dim.

    All jobs have the same kinds of operands, and take effect in order.
    """
    waiting: list[Job] = []
    for job in jobs:
        flat = _flattened(job)
        if waiting and not (flat and _is_apart(flat, waiting)):
            _launch(function, waiting, shared, common)
        if flat is None:
            shape = job.outs[0].shape  # type: ignore[union-attr]
            pointwise.apply_to(function, [*job.operands, *shared], job.outs, common, shape)
            continue
        waiting.append(flat)
        if len(waiting) == _JOBS_PER_LAUNCH:
            _launch(function, waiting, shared, common)
    if waiting:
        _launch(function, waiting, shared, common)


def _arrays(job: Job) -> list[Array]:
    return [x for x in itertools.chain(*job) if type(x) is Array]


def _flattened(job: Job) -> Job | None:
    """The job over vectors and 0-dim arrays, if they are dense alike and share all or nothing."""
    first, starts = job.outs[0], dict[Any, int]()
    assert first is not None
    for array in _arrays(job):
        is_alike = array.has_layout_of(first) and array.offset % ALIGNED_ELEMENTS == 0
        if starts.setdefault(array.buffer, array.offset) != array.offset:
            return None
        if not (is_alike or not array.shape):
            return None
    if not first.is_dense:
        return None
    shape = (first.size,)

    def flat(x: Any) -> Any:
        return x.view(shape, (1,)) if type(x) is Array and x.shape == first.shape else x

    return Job(*(list(map(flat, group)) for group in job))


def _is_apart(job: Job, others: Sequence[Job]) -> bool:
    used = {array.buffer for other in others for array in _arrays(other)}
    return not any(array.buffer in used for array in _arrays(job))


def _launch(function: DslFunction, jobs: list[Job], shared: Sequence[Any], common: DType) -> None:
    """It empties the list. Empty jobs fill the launch up, so that one compilation serves."""
    jobs += [_empty_like(jobs[0], place) for place in range(len(jobs), _JOBS_PER_LAUNCH)]
    operands = []
    for job in jobs:
        values, roles = iterator.separated(job.operands, common)
        operands += [*job.outs, *values]
    values, shared_roles = iterator.separated(shared, common)
    settings = function, common, len(jobs[0].outs), roles, shared_roles
    plans.run(plan_foreach, (*operands, *values), *settings)
    jobs.clear()


def _empty_like(job: Job, place: int) -> Job:
    buffers = dict.fromkeys(x.buffer for x in _arrays(job))
    spares = {own: _spare(own.device, place, i) for i, own in enumerate(buffers)}

    def emptied(x: Any) -> Any:
        if type(x) is not Array:
            return x
        return Array(spares[x.buffer], 0, (0,) * len(x.shape), (1,) * len(x.shape), x.dtype)

    return Job(*(list(map(emptied, group)) for group in job))


@tracing.table
def _spare(device: Device, *place: int) -> Buffer:
    return device.allocate(0)
