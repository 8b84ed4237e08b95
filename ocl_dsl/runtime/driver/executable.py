"""OpenCL C made ready to run on a device, following `KernelProgram`'s launch convention."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from ocl_dsl import settings
from ocl_dsl.codegen.program import KernelProgram, Resources
from ocl_dsl.errors import DeviceError, OutOfResources
from ocl_dsl.ir.nodes import Root
from ocl_dsl.ir.types import computed_as, int1
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.commands.lists import Enqueue, Places, Waves
from ocl_dsl.runtime.commands.tracing import Placeholder, Trace
from ocl_dsl.runtime.driver import binaries, waves
from ocl_dsl.runtime.driver.device import Buffer, Device

Grid = tuple[int, int, int]
_SCRATCH_PROGRAMS_PER_UNIT = 8
_SCRATCH_BUDGET = 256 << 20
_MAX_WORK_ITEMS = 1 << 31
_OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE


@dataclass(frozen=True)
class KernelImage:
    """All that a process needs in order to run a kernel, without its Python source."""

    name: str
    source: str
    build_options: tuple[str, ...]
    resources: Resources
    group_shape: tuple[int, int]
    takes_tickets: bool
    runs_alone: bool
    waits: bool
    can_idle: bool
    is_open_ended: bool
    argument_types: tuple[str | None, ...]
    """NumPy's name for each scalar's type, and None for each buffer."""

    @staticmethod
    def of(program: KernelProgram) -> "KernelImage":
        kinds: list[str | None] = []
        for param in program.function.params:
            if isinstance(param, Root):
                kinds += [None, "int64", "int64"]
            else:
                kinds.append("int32" if param.dtype is int1 else computed_as(param.dtype).name)
        kinds += ["int32"] * 4 + ["uint32", None] * program.takes_tickets
        kinds += ["int32", None] * program.waits
        kinds += [None] * bool(program.resources.scratch_bytes)
        return KernelImage(
            program.name,
            program.source,
            program.build_options,
            program.resources,
            program.group_shape,
            program.takes_tickets,
            program.runs_alone,
            program.waits,
            program.can_idle,
            program.is_open_ended,
            tuple(kinds),
        )


def _zeroed_counter(device: Device) -> Buffer:
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    context = device.bare_queue.context
    return Buffer(device, cl.Buffer(context, flags, hostbuf=np.zeros(1, np.uint32)), 4)


def placed(given: Sequence[Any], trace: Trace | None) -> tuple[tuple[Any, ...], Places, Places]:
    """The numbers, buffers and keys. Outside a trace, the arguments serve as their own slots."""
    buffers = (i for i, x in enumerate(given) if isinstance(x, Buffer))
    return (
        tuple(None if isinstance(x, Buffer | Placeholder) else x for x in given),
        tuple((i, trace.slot_of(given[i]) if trace else i) for i in buffers),
        tuple((i, x.slot) for i, x in enumerate(given) if type(x) is Placeholder),
    )


class Executable:
    def __init__(self, image: KernelImage, device: Device) -> None:
        self.device = device
        self._name, self.image = image.name, image
        self._last: Enqueue | None = None
        """The command whose numbers the kernel has been given."""
        self._group = image.resources.group_size
        self._shape = image.group_shape
        self._scratch = image.resources.scratch_bytes
        self.build = binaries.Build(device, image.name, image.source, image.build_options)
        self._kernel = self.build.kernel
        self._kernel.set_scalar_arg_dtypes([x and np.dtype(x) for x in image.argument_types])
        self._most_programs = _MAX_WORK_ITEMS // self._group
        if self._scratch:
            spec = device.spec
            affordable = max(min(_SCRATCH_BUDGET, spec.max_allocation) // self._scratch, 1)
            self._most_programs = min(spec.compute_units * _SCRATCH_PROGRAMS_PER_UNIT, affordable)
        self._tickets = _zeroed_counter(device) if image.takes_tickets else None
        # A user's own queue may overlap launches, which must not share scratch or tickets.
        overlaps = device.bare_queue.properties & _OUT_OF_ORDER
        self._runs_alone = bool(overlaps and (self._scratch or image.takes_tickets))
        self._check_group_size()

    def _check_group_size(self) -> None:
        limit = self.group_size_limit()
        if self._group > limit:
            raise OutOfResources(self._group, limit, f"work-items in a group of {self._name}")

    def group_size_limit(self) -> int:
        """A kernel's own limit, which can be below the device's."""
        query = cl.kernel_work_group_info.WORK_GROUP_SIZE
        return int(self._kernel.get_work_group_info(query, self.device.handle))

    def finish_building(self) -> None:
        """PoCL makes the machine code at the first launch, so this is one that does nothing."""
        if self.image.can_idle:
            queue = cl.CommandQueue(self.device.bare_queue.context)
            nowhere, kinds = _zeroed_counter(self.device).memory, self.image.argument_types
            self._kernel.set_args(*(nowhere if kind is None else 0 for kind in kinds))
            started = time.perf_counter()
            cl.enqueue_nd_range_kernel(queue, self._kernel, self._shape, self._shape).wait()
            seconds = time.perf_counter() - started
            settings.debug(settings.COMPILES, f"first launch of {self._name} in {seconds:.2f} s")

    def enqueue(
        self,
        arguments: Sequence[Any],
        grid: Grid,
        per_launch: int,
        wait_for: Any = None,
        title: str = "",
    ) -> list[Any]:
        """Run the grid, `per_launch` programs at a time at the most, and return the events."""
        device, group, total = self.device, self._shape, grid[0] * grid[1] * grid[2]
        image, wave = self.image, min(per_launch, self._most_programs, total)
        if image.runs_alone or (image.waits and total > min(wave, device.target.machine.cores)):
            wave = 1
        is_paced = image.is_open_ended and device.spec.watchdog and wave > 1
        asks = (is_paced and total > min(device.spec.compute_units, wave)) or (
            image.waits and wave == 1
        )
        if asks and (trace := tracing.current()):
            trace.commands.append(Waves(self, title, grid, per_launch, *placed(arguments, trace)))
            return []
        stalled = tracing.run_under(None, _zeroed_counter, device) if image.waits else None
        scratch = [device.allocate(wave * self._scratch)] if self._scratch else []
        tail = [int(wave == 1), stalled] * image.waits + scratch
        events = []
        for first, programs in (
            waves.paced(total, wave, device) if is_paced else waves.even(total, wave)
        ):
            groups = programs
            place: list[Any] = [*grid, first]
            if self._tickets is not None:
                groups = min(programs, device.spec.compute_units)
                place += programs, self._tickets
            size = (groups * group[0], group[1])
            given = (*arguments, *place, *tail)
            events += self._issue(title or self._name, size, given, programs < total, wait_for)
            wait_for = events[-1:]
            # Reading waits for the device, so it is done ever more rarely.
            if image.waits and wave == 1 and (first & (first + 1) == 0 or first + 1 == total):
                self._refuse_if_stalled(stalled, events[-1:], total)
        return events

    def _refuse_if_stalled(self, stalled: Any, events: Any, total: int) -> None:
        found = np.zeros(1, np.int32)
        queue = self.device.queue
        self.device.in_flight.wait(
            lambda: cl.enqueue_copy(queue, found, stalled.memory, wait_for=events)
        )
        if found[0]:
            at_once = 1 if self.image.runs_alone else self.device.target.machine.cores
            raise DeviceError(
                f"program {found[0] - 1} of {total} in {self._name} waits for what no earlier "
                f"program did, and {self.device.name} is sure to run only {at_once} at once; "
                "wait only for programs with lower numbers, or end the kernel at the wait and "
                "do the rest in a second launch"
            )

    def _issue(
        self, title: str, size: Any, given: Sequence[Any], flushes: bool, wait_for: Any
    ) -> list[Any]:
        """Start one wave and give its event, or else add it to the thread's trace."""
        trace = tracing.current()
        command = Enqueue(self, title, size, *placed(given, trace), flushes)
        if trace is None:
            return [self.start(command, given, wait_for)]
        trace.commands.append(command)
        return []

    def submit(self, command: Enqueue, slots: Sequence[Any]) -> None:
        backlog = self.device.backlog
        if not backlog.waiting:
            self.start(command, slots)
            return
        kept = {slot: slots[slot].unowned() for _, slot in command.buffers}
        kept |= {slot: slots[slot] for _, slot in command.keys}
        backlog.add(lambda: self.start(command, kept))

    def start(self, command: Enqueue, slots: Any, wait_for: Any = None) -> Any:
        device, kernel = self.device, self._kernel
        _, title, size, numbers, buffers, keys, flushes = command
        queue = device.queue
        # A kernel's arguments are state that threads share.
        with device.lock:
            try:
                if command is self._last and not keys:
                    for position, slot in buffers:
                        kernel.set_arg(position, slots[slot].memory)
                else:
                    self._last, arguments = None, [*numbers]
                    for position, slot in buffers:
                        arguments[position] = slots[slot].memory
                    for position, slot in keys:
                        arguments[position] = slots[slot]
                    kernel.set_args(*arguments)
                    self._last = command
                event = cl.enqueue_nd_range_kernel(queue, kernel, size, self._shape, None, wait_for)
            except cl.Error as error:
                raise DeviceError(f"{device.name} could not run {self._name}: {error}") from error
            if self._runs_alone:
                cl.enqueue_barrier(queue)
            if flushes:
                queue.flush()
            device.launched(event, title)
        return event
