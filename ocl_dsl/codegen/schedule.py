"""What both schedules share: the kernel's signature, scalars, control flow and stage versions."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePath

from ocl_dsl.codegen.arguments import PointerArgument
from ocl_dsl.codegen.evaluator import GRID, PROGRAM, Coordinates, Evaluator, interior_test
from ocl_dsl.codegen.opencl import fences, ranges
from ocl_dsl.codegen.opencl.emitter import Emitter
from ocl_dsl.codegen.opencl.memory import ALIGNED_BYTES, Memory
from ocl_dsl.codegen.opencl.terms import Atom, Sum, Term, c_type, literal
from ocl_dsl.codegen.options import ScheduleOptions
from ocl_dsl.codegen.program import KernelProgram, Resources
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.syntax import printer
from ocl_dsl.codegen.syntax import statements as s
from ocl_dsl.codegen.syntax.expressions import (
    Cast,
    Expression,
    Name,
    Unary,
    binary,
    call,
    expression,
)
from ocl_dsl.errors import Location
from ocl_dsl.integers import round_up
from ocl_dsl.ir.nodes import ACCESSES, Block, Function, Op, Root, Value
from ocl_dsl.ir.types import int32, uint64
from ocl_dsl.passes.indexing import scalar_divisors
from ocl_dsl.passes.interior import InteriorAnalysis, InteriorFacts
from ocl_dsl.passes.ordering import cooperation_of, summed_buffers
from ocl_dsl.passes.storage import StoragePlan
from ocl_dsl.passes.work import is_open_ended

_MOST_TURNS_ALONE = 1 << 17
_FIRST_PROGRAM, _GROUP = Name("first_program"), call("get_group_id", 0)


def _for_each_ticket(body: s.Body) -> s.Body:
    """Every group draws one ticket too many, and the last of those resets the count."""
    ticket, tickets, programs = map(Name, ("ticket", "tickets", "programs"))
    drawn = binary("=", ticket, call("atomic_inc", tickets))
    program = s.Declare("const int", PROGRAM.text, _FIRST_PROGRAM + Cast("int", ticket))
    is_last = binary("==", ticket, programs + call("get_num_groups", 0) - 1)
    return [
        s.Declare("uint", ticket.text),
        s.Loop(binary("<", drawn, programs), body=[program, *body]),
        s.If(is_last, body=[s.Assign(Unary("*", tickets), expression(0))]),
    ]


class Schedule(ABC):
    """Writes one kernel. A subclass says where tiles live and how stages run over them."""

    vector_access: str

    def __init__(
        self, function: Function, plan: StoragePlan, spec: DeviceSpec, options: ScheduleOptions
    ) -> None:
        self.function = function
        self.plan = plan
        self.options = options
        self.out = Emitter(spec)
        self.scalars: dict[Value, Term] = {}
        self.pointers: dict[Root, PointerArgument] = {}
        self.written = function.written_buffers()
        self.attributes: list[Expression] = []
        self.build_options: list[str] = []
        self.scratch_bytes = 0
        self.interior = InteriorAnalysis(function, plan.stored)
        self._divisors = scalar_divisors(function)
        self._summed = summed_buffers(function)
        cooperation = cooperation_of(function)
        self._waits = cooperation.waits
        self._runs_alone = fences.must_run_alone(cooperation, self.out.target)
        self._fenced = frozenset() if self._runs_alone else cooperation.fenced
        if self._fenced and not self.out.target.fence:
            self.out.c_standard, self.out.has_scoped_atomics = spec.c_standard, True
        self._noted: tuple[str, int] | None = None
        self._offsetting: s.Body = []
        self._signature = list(map(self._declare_param, function.params))

    @abstractmethod
    def declare(self, value: Value) -> None:
        """Make storage for a value that is its own home."""

    @abstractmethod
    def read(self, value: Value, at: Coordinates) -> Term: ...

    @abstractmethod
    def fill(self, target: Value, source: Value, stage: Op) -> None:
        """Evaluate `source` into the storage of `target`."""

    @abstractmethod
    def perform(self, op: Op) -> None:
        """Do an action that has no result, such as a store."""

    @abstractmethod
    def dot(self, op: Op) -> None: ...

    @abstractmethod
    def combine(self, op: Op) -> None:
        """Write a reduction or a scan."""

    @abstractmethod
    def scalar_from_memory(self, op: Op) -> Term:
        """Evaluate a scalar op that reads a tile, or a buffer that the kernel writes."""

    @abstractmethod
    def finished(self, value: Value) -> None:
        """Called when a stored value has been written, before anything reads it."""

    def versions(self, stage: Op, inputs: Sequence[Value]) -> Iterator[Evaluator]:
        """Have a stage written for interior tiles, if that helps, and then for any tile."""
        facts, general = (
            self.interior.facts(stage, inputs),
            Evaluator(self, stage, InteriorFacts()),
        )
        if not facts:
            yield general
            return
        test = interior_test(self, facts, self.interior.indices)
        if test.constant is not None:
            yield Evaluator(self, stage, facts) if test.constant else general
            return
        with self.out.when(test):
            yield Evaluator(self, stage, facts)
        with self.out.otherwise():
            yield general

    def in_scratch(self, memory: Memory, size: int, offset: Expression | None = None) -> None:
        """Declare an array of `size` elements in this program's part of the scratch buffer."""
        memory.space, pointer = "__global", f"__global {memory.element}*"
        start = Cast(pointer, Name("scratch") + self.scratch_bytes)
        self.out.line(s.Declare(pointer, memory.name, start + offset if offset else start))
        self.scratch_bytes += round_up(size * memory.itemsize, ALIGNED_BYTES)

    def assemble(
        self,
        resources: Resources,
        group_width: int = 1,
        declarations: Sequence[s.Statement] = (),
        *,
        takes_tickets: bool = False,
        is_outlined: bool = False,
    ) -> KernelProgram:
        """If it `is_outlined`, the program is a function that the kernel calls."""
        name = self.out.names.fresh(self.function.name)
        grid = [s.Declare("int", x.text) for x in GRID]
        signature = [*self._signature, [*grid, s.Declare("int", _FIRST_PROGRAM.text)]]
        opening, body, extras = [*declarations], self.out.body, list[list[s.Declare]]()
        if self._runs_alone:
            opening.append(s.Comment("On this device the programs must run one at a time."))
        if takes_tickets := takes_tickets and not (self._runs_alone or self._waits):
            tickets = s.Declare("volatile __global uint*", "tickets")
            signature.append([s.Declare("uint", "programs"), tickets])
        else:
            program = _FIRST_PROGRAM + Cast("int", _GROUP)
            opening.append(s.Declare("const int", PROGRAM.text, program))
        if self._waits:
            stalled = s.Declare("volatile __global int*", "stalled")
            extras.append([s.Declare("int", "alone"), stalled])
        if resources.scratch_bytes:
            extras.append([s.Declare("__global uchar*", "scratch")])
            share = literal(resources.scratch_bytes, uint64)
            opening.append(s.Assign(Name("scratch"), _GROUP * share, "+="))
        functions: s.Body = []
        if is_outlined:
            parameters = [*self._signature, [*grid, s.Declare("int", PROGRAM.text)], *extras]
            own, whole = f"{name}_program", [*self._offsetting, *body]
            functions = [s.Kernel(own, parameters, [Name("noinline")], "static", body=whole)]
            run = s.Evaluate(call(own, *(Name(x.name) for row in parameters for x in row)))
            body = [s.If(GRID[0], body=[run])]
        else:
            opening += self._offsetting
        body = _for_each_ticket(body) if takes_tickets else body
        shape = (group_width, resources.group_size // group_width)
        attributes = [call("reqd_work_group_size", *shape, 1), *self.attributes]
        body = [*opening, *self.out.target.prologue(body), *body]
        kernel = s.Kernel(name, signature + extras, attributes, body=body)
        pragmas_first = sorted(self.out.preamble, key=lambda text: not text.startswith("#"))
        printed = printer.lines([*functions, kernel])
        lines = ["#pragma OPENCL FP_CONTRACT OFF", *pragmas_first, "", *printed, ""]
        flags = [f"-cl-std={self.out.c_standard}", *self.build_options]
        flags += ["-cl-fp32-correctly-rounded-divide-sqrt"] * self.out.spec.exact_division
        source = "\n".join(lines)
        return KernelProgram(
            name,
            source,
            kernel,
            tuple(flags),
            self.function,
            resources,
            shape,
            takes_tickets,
            runs_alone=self._runs_alone,
            waits=bool(self._waits),
            can_idle=is_outlined,
            is_open_ended=self.out.retries or is_open_ended(self.function),
        )

    def _declare_param(self, param: Value | Root) -> list[s.Declare]:
        name = self.out.names.fresh(param.name)
        if isinstance(param, Value):
            self.scalars[param] = Atom(
                Name(name), param.dtype, divisor=self._divisors.get(param, 1)
            )
            return [s.Declare(c_type(param.dtype), name)]
        read_only, on_cpu = param.buffer not in self.written, self.vector_access == "unaligned"
        memory = Memory(
            self.out,
            name,
            param.dtype,
            "const __global" if read_only else "__global",
            compact=True,
            vectors=self.vector_access,
            divisor=param.divisor,
            resource=None if read_only else param.buffer,
        )
        offset, length = Name(f"{name}_offset"), Name(f"{name}_length")
        self.pointers[param] = PointerArgument(
            memory, offset, length, read_only, on_cpu, param.buffer in self._summed
        )
        self._offsetting.append(s.Assign(Name(name), offset, "+="))
        element = memory.element if read_only else self._aliasing_element(param, memory.element)
        pointer = s.Declare(f"{memory.space} {element}*{' restrict' * read_only}", name)
        return [pointer, s.Declare("long", offset.text), s.Declare("long", length.text)]

    def _aliasing_element(self, root: Root, element: str) -> str:
        """C lets a compiler assume that pointers to different types do not overlap."""
        roots = (x for x in self.function.params if isinstance(x, Root))
        if element == "half" or all(
            x.dtype is root.dtype for x in roots if x.buffer == root.buffer
        ):
            return element
        self.out.require(f"typedef {element} __attribute__((may_alias)) aliasing_{element};")
        return f"aliasing_{element}"

    def write_block(self, block: Block) -> None:
        for op in block.ops:
            tiles = [result for result in op.results if result.shape]
            if tiles and tiles[0] not in self.plan.stored:
                continue
            if op.opcode != "const":
                self._note(op.location)
            for tile in tiles:
                if self.plan.home(tile) is tile:
                    self.declare(tile)
            if op in self._fenced:
                self._fence()
            self._write_op(op)
            if op in self._fenced and op.results:
                self._fence()
            for tile in tiles:
                self.finished(tile)

    def write_turn(self, loop: Op) -> None:
        self.write_block(loop.blocks[0])

    def _fence(self) -> None:
        """It counts as a write of every buffer, which puts barriers around it."""
        with self.out.phase():
            fences.write_fence(self.out)
            for buffer in self.written:
                self.out.touch(buffer, writes=True)

    def _write_op(self, op: Op) -> None:
        match op.opcode:
            case "for" | "while":
                self._write_loop(op)
            case "if":
                self._write_branches(op)
            case "dot":
                self.dot(op)
            case "reduce" | "scan":
                self.combine(op)
            case "barrier":
                pass  # It only keeps loads in place: both schedules order accesses themselves.
            case _ if not op.results:
                self.perform(op)
            case _ if op.result.shape:
                self.fill(op.result, op.result, op)
            case _:
                self._bind(op.result, self._scalar(op))

    def _scalar(self, op: Op) -> Term:
        may_change = op.opcode in ACCESSES and (
            op.attrs["root"].buffer in self.written or op.has_effect
        )
        if may_change or any(operand.shape for operand in op.operands):
            return self.scalar_from_memory(op)
        return Evaluator(self, op, InteriorFacts()).value(op.result, ())

    def _bind(self, value: Value, term: Term) -> None:
        if isinstance(term, Sum) and term.terms and (value.name or len(term.terms) > 2):
            term = self.out.atom(term, value.name)
        self.scalars[value] = term

    def _note(self, location: Location | None) -> None:
        if location and (location.file, location.line) != self._noted:
            self._noted = (location.file, location.line)
            place = f"{PurePath(location.file).name}:{location.line}"
            self.out.line(s.Comment(f"{place}: {location.text.strip()}"))

    def _atom(self, scalar: Value) -> Atom:
        return self.out.atom(self.scalars[scalar])

    def loop_start(self, start: Expression) -> Expression:
        """The first value of a variable that a loop changes."""
        return start

    def _snapshot(self, value: Value, variable: Atom) -> None:
        divisor = self._divisors.get(value, 1)
        self.scalars[value] = self.out.snapshot(
            value.dtype, 1, variable, value.name, divisor=divisor
        )

    def _write_loop(self, op: Op) -> None:
        out, home = self.out, self.plan.home
        tiles = [carry for carry in op.carries() if carry.param.shape]
        variables = {
            carry: out.variable(
                carry.param.dtype, 1, self.loop_start(self._atom(carry.initial)), carry.param.name
            )
            for carry in op.carries()
            if not carry.param.shape
        }
        for carry in tiles:
            if home(carry.initial) is not home(carry.param):
                self.fill(carry.param, carry.initial, op)
        is_counted = op.opcode == "for"
        with self._counting(op) if is_counted else self._repeating(op, variables[op.carries()[0]]):
            for carry, variable in variables.items():
                self._snapshot(carry.param, variable)
            for carry in tiles:
                self.finished(carry.param)
            self.write_turn(op)
            for carry in tiles:
                if home(carry.updated) is not home(carry.param):
                    self.fill(carry.param, carry.updated, Op("yield", [], []))
            for carry, variable in variables.items():
                out.assign(variable, self._atom(carry.updated))
        for carry, variable in variables.items():
            self._snapshot(carry.result, variable)

    @contextmanager
    def _repeating(self, op: Op, condition: Atom) -> Iterator[None]:
        out = self.out
        if op not in self._waits:
            with out.block(s.Loop(condition)):
                yield
            return
        spins = out.variable(int32, 1, self.loop_start(expression(0)), "spins")
        with out.block(s.Loop(binary("&&", condition, binary("<", spins, _MOST_TURNS_ALONE)))):
            yield
            is_idle: Expression = Name("alone")
            for carry in self._waits[op]:
                same = binary("==", self._atom(carry.param), self._atom(carry.updated))
                is_idle = binary("&&", is_idle, same)
            out.line(s.Assign(spins, is_idle, "+="))
        with out.when(condition):
            out.line(s.Evaluate(call("atomic_cmpxchg", Name("stalled"), 0, PROGRAM + 1)))
            out.line(s.Jump("return"))

    @contextmanager
    def _counting(self, op: Op) -> Iterator[int]:
        out, index = self.out, op.blocks[0].params[0]
        name, kind = Name(out.names.fresh(index.name)), c_type(index.dtype)
        start, stop, step = (out.atom(self.scalars[x]) for x in op.operands[:3])
        if counts_turns := ranges.may_overflow(start, stop, step):
            turn, turns = Name(out.names.fresh("turn")), ranges.turns(out, start, stop, step)
            first = s.Declare(c_type(turns.dtype), turn.text, self.loop_start(expression(0)))
            loop = s.For(binary("<", turn, turns), first, s.Increment(turn))
        else:
            first = s.Declare(kind, name.text, self.loop_start(start))
            test = binary("<" if step.constant > 0 else ">", name, stop)
            loop = s.For(test, first, s.Assign(name, step, "+="))
        with out.block(loop) as depth:
            if counts_turns:
                out.line(s.Declare(f"const {kind}", name.text, ranges.index_at(start, step, turn)))
            divisor = self._divisors.get(index, 1)
            limit = op.operands[1].constant if op.attrs.get("slices") else None
            self.scalars[index] = Atom(name, index.dtype, 1, depth, divisor=divisor, limit=limit)
            yield depth

    def _write_branches(self, op: Op) -> None:
        variables = {
            position: self.out.variable(result.dtype, 1, None, result.name)
            for position, result in enumerate(op.results)
            if not result.shape
        }
        arms = self.out.block(s.If(self._atom(op.operands[0]))), self.out.otherwise()
        for arm, branch in zip(arms, op.blocks, strict=True):
            if branch is op.blocks[0] or branch.ops or variables:
                with arm:
                    self.write_block(branch)
                    for position, variable in variables.items():
                        self.out.assign(variable, self._atom(branch.yields[position]))
        for position, variable in variables.items():
            self._snapshot(op.results[position], variable)
