"""Masked loads, stores and atomics through a kernel's pointer arguments."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from ocl_dsl.codegen.opencl import arithmetic, atomics
from ocl_dsl.codegen.opencl.conversions import bitcast, mask_for, packed
from ocl_dsl.codegen.opencl.memory import Memory
from ocl_dsl.codegen.opencl.terms import TRUE, Atom, Sum, Term, as_sum, c_type, constant, lanes
from ocl_dsl.codegen.syntax import expressions as e
from ocl_dsl.codegen.syntax.expressions import Expression, Name
from ocl_dsl.codegen.syntax.statements import If
from ocl_dsl.ir.types import int1, uint16, uint32


def _is_zero(term: Term) -> bool:
    return repr(term.constant) in ("0", "0.0")


def _doubled(x: Atom, half: int, width: int) -> Expression:
    """Each lane of one half of a vector, twice."""
    return e.Swizzle(x, "s" + "".join(f"{(half * width + i) // 2:x}" for i in range(width)))


def _lane_of(variable: Atom, lane: Atom) -> Expression:
    return e.Cast(f"{c_type(variable.dtype)}*", e.Unary("&", variable)).at(lane)


@dataclass
class PointerArgument:
    memory: Memory
    offset: Name
    length: Name
    read_only: bool
    """If so, masked lanes may read any element of the buffer, which saves branches."""
    tests_vectors: bool
    """Whether run-time tests of a vector's contiguity and bounds are worth their cost."""
    only_summed: bool
    """Whether the kernel does nothing with the buffer but add to it."""

    def load(self, index: Sum, mask: Atom, other: Term, hint: str) -> Term:
        out, memory = self.memory.out, self.memory
        if mask.constant is not None and not mask.constant:
            return other
        width = max(index.width, mask.width, other.width)
        fallback = out.atom(other)
        if index.step == -1 and index.width > 1 and self.tests_vectors:
            return self._load_backward(index, mask, fallback, hint)
        if self._covers_lanes(index, mask):
            return self._load_covering(index, mask, fallback, hint)
        if index.step == 2 and not mask.constant and self._masks_lanes(index):
            return self._load_stepped(index, mask, fallback, hint)
        contiguous, run = self._as_run(index) if index.width > 1 else (None, index)
        if mask.constant and (contiguous is None or contiguous.constant):
            return memory.read(index, hint)
        with out.hoisted([index, mask, fallback]):
            if contiguous is None:
                return out.snapshot(memory.dtype, width, self._by_lane(index, mask, fallback), hint)
            overreads = self.read_only and self.tests_vectors and mask.width > 1
            allowed = self._inside(run) if overreads else arithmetic.fold_lanes(out, mask)
            whole = arithmetic.both(out, contiguous, allowed)
            alternate = self._alternates(index, run) if self.read_only else None
            result = out.variable(memory.dtype, width, None, hint)
            with out.block(If(whole)):
                found = memory.reading(run)
                if overreads:
                    test = mask_for(mask, memory.dtype, width)
                    found = e.select(test, found, fallback.widened(width))
                out.assign(result, found)
            with out.otherwise(), ExitStack() as rest:
                if alternate:
                    self._load_every_other(result, alternate, run, mask, fallback)
                    rest.enter_context(out.otherwise())
                if contiguous.constant and mask.width == 1:
                    out.assign(result, fallback.widened(width))
                elif contiguous.constant and self._masks_lanes(run):
                    # It could serve every case, but is slow where it misses the cache.
                    loaded = out.snapshot(memory.dtype, width, memory.reading_masked(run, mask))
                    out.assign(result, out.atom(self._with_other(loaded, mask, fallback)))
                elif contiguous.constant and self._loops_over_lanes:
                    values = out.variable(memory.dtype, width, fallback.widened(width))
                    start, on = memory.place(run.uniform), out.variable(int1, width, mask, "on")
                    with out.loop(width, "lane", unroll=1) as turn:
                        lane = out.atom(turn)
                        with out.when(_lane_of(on, lane)):
                            out.assign(_lane_of(values, lane), Name(memory.name).at(start + lane))
                    out.assign(result, values)
                else:
                    out.assign(result, self._by_lane(index, mask, fallback))
        return result

    def load_packed(self, index: Sum, mask: Atom, other: Term, width: int, hint: str) -> Atom:
        """The elements' bits, as `conversions.packed` gives them."""
        out, dtype = self.memory.out, self.memory.dtype
        is_zero = _is_zero(other)
        parts = (
            self.memory.words(index) if is_zero and mask.width == 1 and dtype.itemsize < 4 else []
        )
        if parts:
            count = width * dtype.itemsize // 4
            found = parts[0] if len(parts) == 1 else e.vector(c_type(uint32, count), parts)
            result = out.variable(uint32, count, 0, hint)
            with out.when(mask):
                out.assign(result, found)
            return result
        pointer = self
        if dtype.is_half():
            pointer = replace(self, memory=self.memory.as_bits())
            other = constant(0, uint16) if is_zero else bitcast(out, other, uint16)
        return packed(out, out.atom(pointer.load(index, mask, other, hint)), width)

    def _masks_lanes(self, index: Sum) -> bool:
        return self.tests_vectors and self.memory.masks_lanes(index.width)

    def _with_other(self, loaded: Atom, mask: Atom, other: Atom) -> Term:
        return (
            loaded if _is_zero(other) else arithmetic.select(self.memory.out, mask, loaded, other)
        )

    def _load_backward(self, index: Sum, mask: Atom, other: Atom, hint: str) -> Atom:
        out, width = self.memory.out, index.width

        def turned(x: Atom) -> Atom:
            order = "s" + "".join(f"{i:x}" for i in reversed(range(width)))
            return x if x.width == 1 else out.snapshot(x.dtype, width, e.Swizzle(x, order))

        run = index.uniform + lanes(width, index.dtype) + (1 - width)
        return turned(out.atom(self.load(run, turned(mask), turned(other), hint)))

    def _load_stepped(self, index: Sum, mask: Atom, other: Atom, hint: str) -> Atom:
        out, memory, width = self.memory.out, self.memory, index.width
        run = index.uniform + lanes(width, index.dtype)
        with out.hoisted([index, mask, other]), ExitStack() as rest:
            result = out.variable(memory.dtype, width, None, hint)
            if self.read_only:
                self._load_every_other(result, self._inside(run, 2), run, mask, other)
                rest.enter_context(out.otherwise())
            halves = (memory.reading_masked(*each) for each in self._spread_out(index, mask))
            evens = e.vector(c_type(memory.dtype, width), (e.Swizzle(x, "even") for x in halves))
            loaded = out.snapshot(memory.dtype, width, evens)
            out.assign(result, out.atom(self._with_other(loaded, mask, other)))
        return result

    def _spread_out(self, index: Sum, mask: Atom) -> Iterator[tuple[Sum, Atom]]:
        """Every other element, as two runs with their masks."""
        out, width = self.memory.out, index.width
        evens = e.vector(c_type(int1, width), [e.expression(i % 2 - 1) for i in range(width)])
        for half in (0, 1):
            doubled = _doubled(mask, half, width) if mask.width > 1 else mask.widened(width)
            on = out.temp(int1, width, doubled & evens, [mask])
            yield index.uniform + lanes(width, index.dtype) + half * width, on

    def _covers_lanes(self, index: Sum, mask: Atom) -> bool:
        """Whether to read a whole run on a GPU, where a branch for each lane would diverge."""
        if not self.read_only or self.tests_vectors or not 1 < index.width <= 8:
            return False
        return index.step == 2 or (index.step == 1 and mask.width > 1)

    def _load_covering(self, index: Sum, mask: Atom, other: Atom, hint: str) -> Atom:
        out, memory, width = self.memory.out, self.memory, index.width
        run = index.uniform + lanes(width * (index.step or 1), index.dtype)
        with out.hoisted([index, mask, other]):
            is_wanted = arithmetic.fold_lanes(out, mask, "|")
            result = out.variable(memory.dtype, width, other.widened(width), hint)
            with out.block(If(arithmetic.both(out, is_wanted, self._inside(run)))):
                found = memory.reading(run)
                out.assign(result, e.Swizzle(found, "even") if run.width > width else found)
            with out.otherwise(), out.when(is_wanted):
                out.assign(result, self._by_lane(index, mask, other))
            return out.atom(arithmetic.select(out, mask, result, other))

    def _alternates(self, index: Sum, run: Sum) -> Atom | None:
        """Whether the lanes take every other element, as under a stride of 2."""
        if index.step is not None or not self.tests_vectors or self.memory.itemsize != 4:
            return None
        out, steps = self.memory.out, lanes(index.width, index.dtype)
        varying = out.atom(index.varying)
        spaced = arithmetic.compare(out, "eq", varying, as_sum(varying.lane(0)) + steps * 2)
        return arithmetic.both(out, arithmetic.fold_lanes(out, spaced), self._inside(run, 2))

    def _load_every_other(
        self, result: Atom, condition: Atom, run: Sum, mask: Atom, other: Atom
    ) -> None:
        out, memory, width = self.memory.out, self.memory, run.width
        with out.block(If(condition)):
            halves = memory.read(run), memory.read(run + width)
            evens = e.vector(c_type(memory.dtype, width), (e.Swizzle(x, "even") for x in halves))
            test = mask_for(mask, memory.dtype, width)
            out.assign(result, e.select(test, evens, other.widened(width)))

    def load_volatile(self, index: Sum, mask: Atom, other: Term, width: int) -> Term:
        out, memory = self.memory.out, self.memory
        fallback = out.atom(other)
        scalars: list[Expression] = [
            e.select(mask.lane(i), memory.reading_volatile(index.lane(i)), fallback.lane(i))
            for i in range(width)
        ]
        return out.snapshot(
            memory.dtype, width, memory.assembled(scalars) if width > 1 else scalars[0]
        )

    def update(
        self, kind: str, index: Sum, mask: Atom, operands: Sequence[Term], width: int
    ) -> Term:
        """Apply an atomic to each lane, and return the old values."""
        out, memory = self.memory.out, self.memory
        bits, olds = atomics.bits_type(memory.dtype), []
        values = [bitcast(out, operand, bits) for operand in operands]
        memory.touch(writes=True)
        for i in range(width):
            address = memory.address(memory.place(index.lane(i)))
            lane = [x.lane(i) for x in values]
            called = atomics.call(out, kind, memory.dtype, address, lane, self.only_summed)
            olds.append(out.snapshot(bits, 1, e.select(mask.lane(i), called, 0), "old"))
        old = out.snapshot(bits, width, e.vector(c_type(bits, width), olds))
        return bitcast(out, old, memory.dtype)

    def store(self, index: Sum, mask: Atom, payload: Term, width: int) -> None:
        out, memory = self.memory.out, self.memory
        value = out.atom(payload)
        if index.step == 2 and value.width > 1 and self._masks_lanes(index):
            for half, (run, on) in enumerate(self._spread_out(index, mask)):
                doubled = out.snapshot(value.dtype, width, _doubled(value, half, width))
                memory.write_masked(run, on, doubled)
            return
        contiguous, run = self._as_run(index) if index.width > 1 else (None, index)
        if contiguous is None:
            self._store_by_lane(index, mask, value, width)
            return
        whole = arithmetic.both(out, contiguous, arithmetic.fold_lanes(out, mask))
        with out.when(whole):
            memory.write(run, value)
        if not whole.constant and not (contiguous.constant and mask.width == 1):
            with out.otherwise():
                if contiguous.constant and self._masks_lanes(run):
                    memory.write_masked(run, mask, value)
                elif mask.width > 1 and self.tests_vectors:
                    self._store_in_a_loop(index, mask, value)
                else:
                    self._store_by_lane(index, mask, value, width)

    def _store_in_a_loop(self, index: Sum, mask: Atom, value: Atom) -> None:
        """It builds several times faster than a branch for each lane."""
        out, width = self.memory.out, index.width
        vectors = [
            out.variable(x.dtype, width, x.widened(width)) for x in (mask, out.atom(index), value)
        ]
        with out.loop(width, "lane", unroll=1) as turn:
            on, place, element = (_lane_of(x, out.atom(turn)) for x in vectors)
            with out.when(on):
                element = -element if value.dtype is int1 else element
                offset = as_sum(out.snapshot(index.dtype, 1, place))
                self.memory.write(offset, out.snapshot(value.dtype, 1, element))

    @property
    def _loops_over_lanes(self) -> bool:
        """A row's last vector is rare, and a loop builds faster than a branch for each lane."""
        return self.tests_vectors and self.memory.element == c_type(self.memory.dtype)

    def _store_by_lane(self, index: Sum, mask: Atom, value: Atom, width: int) -> None:
        for i in range(width):
            with self.memory.out.when(mask.lane(i)):
                self.memory.write(index.lane(i), value.lane(i))

    def _as_run(self, index: Sum) -> tuple[Atom | None, Sum]:
        """The condition under which the lanes are neighbours, and their index if they are."""
        if index.step == 1:
            return TRUE, index
        if index.step is not None or not self.tests_vectors:
            return None, index
        out, steps = self.memory.out, lanes(index.width, index.dtype)
        varying = out.atom(index.varying)
        first = as_sum(varying.lane(0))
        neighbours = arithmetic.compare(out, "eq", varying, first + steps)
        return arithmetic.fold_lanes(out, neighbours), index.uniform + first + steps

    def _inside(self, run: Sum, vectors: int = 1) -> Atom:
        out = self.memory.out
        first, room = (
            self.memory.place(run.uniform),
            self.length - self.offset - run.width * vectors,
        )
        test = e.binary("&&", e.binary(">=", first, -self.offset), e.binary("<=", first, room))
        return out.temp(int1, 1, test, [run])

    def _by_lane(self, index: Sum, mask: Atom, other: Atom) -> Expression:
        out, memory = self.memory.out, self.memory
        width = max(index.width, mask.width, other.width)
        if self.read_only and not mask.constant and (mask.width > 1 or not self.tests_vectors):
            # Without branches: masked lanes read the pointer's own element, which always exists.
            safe = as_sum(arithmetic.select(out, mask, index, constant(0, index.dtype)))
            test = mask_for(mask, memory.dtype, width)
            return e.select(test, memory.read(safe).widened(width), other.widened(width))
        scalars = [memory.reading(index.lane(i)) for i in range(width)]
        if not mask.constant:
            scalars = [e.select(mask.lane(i), x, other.lane(i)) for i, x in enumerate(scalars)]
        return memory.assembled(scalars) if width > 1 else scalars[0]
