"""Runs IR in NumPy, one program after another. It is the reference for both schedules."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ocl_dsl.errors import FailedCheck
from ocl_dsl.ir import nodes, numerics
from ocl_dsl.ir.nodes import Block, Function, Op, Root, Value
from ocl_dsl.ir.numerics import Numbers
from ocl_dsl.ir.types import computed_as


class FailedAssertion(Exception):
    def __init__(self, assertion: Op, detail: int) -> None:
        super().__init__(assertion.attrs["message"].format(detail))
        self.assertion = assertion


def interpret(function: Function, grid: tuple[int, int, int], arguments: Sequence[Any]) -> None:
    """Run every program. A root's argument is a flat array and the pointer's index in it."""
    for program in itertools.product(*map(range, grid)):
        Program(function, grid, program, arguments).run(function.body, [])


class Program:
    def __init__(
        self,
        function: Function,
        grid: Sequence[int],
        program: Sequence[int],
        arguments: Sequence[Any],
    ) -> None:
        self._position = {"num_programs": grid, "program_id": program}
        self._memory: dict[Root, tuple[Numbers, int]] = {}
        self._changes = 0
        self.values: dict[Value, Numbers] = {}
        for param, argument in zip(function.params, arguments, strict=True):
            if isinstance(param, Root):
                self._memory[param] = argument
            else:
                self.values[param] = numerics.convert(argument, param.dtype)

    def run(self, block: Block, arguments: Sequence[Numbers]) -> list[Numbers]:
        self.values.update(zip(block.params, arguments, strict=True))
        for op in block.ops:
            self.execute(op)
        return [self.values[value] for value in block.yields]

    def execute(self, op: Op) -> None:
        operands = [self.values[operand] for operand in op.operands]
        if op.opcode == "for":
            start, stop, step, *results = operands
            for index in range(int(start), int(stop), int(step)) if step else ():
                results = self.run(op.blocks[0], [np.asarray(index, start.dtype), *results])
        elif op.opcode == "while":
            results = self._repeat(op, operands)
        elif op.opcode == "if":
            results = self.run(op.blocks[0 if operands[0] else 1], [])
        elif op.opcode == "reduce":
            results = self._reduce(op, operands)
        elif op.opcode == "scan":
            results = self._scan(op, operands)
        elif op.opcode in nodes.ACCESSES:
            results = self._access(op, operands)[: len(op.results)]
        elif op.opcode in nodes.ACTIONS:
            results = []
            _report(op, np.broadcast_arrays(*operands))
        else:
            results = [np.asarray(self._compute(op, operands)) for _ in op.results]
        self.values.update(zip(op.results, results, strict=True))

    def _repeat(self, op: Op, carried: list[Numbers]) -> list[Numbers]:
        while carried[0]:
            changes, before = self._changes, [x.tobytes() for x in carried]
            carried = self.run(op.blocks[0], carried)
            if changes == self._changes and before == [x.tobytes() for x in carried]:
                ids = ", ".join(map(str, self._position["program_id"]))
                raise FailedCheck(
                    f"this loop never ends in program ({ids}), since a turn changes nothing. The "
                    "interpreter runs programs one by one: wait only for earlier ones, or do the "
                    "rest in a second launch",
                    op.location,
                )
        return carried

    def _compute(self, op: Op, operands: list[Numbers]) -> Any:
        dtype, shape = op.result.dtype, op.result.shape
        if op.opcode in nodes.ELEMENTWISE:
            return numerics.evaluate(op.opcode, op.attrs, operands, op.operands[-1].dtype, dtype)
        match op.opcode:
            case "const":
                return np.asarray(op.attrs["value"], computed_as(dtype).numpy)
            case "program_id" | "num_programs":
                return np.int32(self._position[op.opcode][op.attrs["axis"]])
            case "iota":
                return np.arange(shape[0], dtype=np.int32)
            case "broadcast":
                return np.broadcast_to(operands[0], shape)
            case "reshape":
                return operands[0].reshape(shape)
            case "permute":
                return operands[0].transpose(op.attrs["order"])
            case "slice":
                axis = op.attrs["axis"]
                return operands[0].take(operands[1] + np.arange(shape[axis]), axis)
            case "gather":
                return np.take_along_axis(operands[0], operands[1], op.attrs["axis"])
            case "dot":
                a, b, accumulator = (numerics.convert(x, dtype) for x in operands)
                with np.errstate(all="ignore"):
                    return accumulator + a @ b
            case _:
                return operands[0]

    def _reduce(self, op: Op, operands: list[Numbers]) -> list[Numbers]:
        rows = [np.moveaxis(operand, op.attrs["axis"], 0) for operand in operands]
        while (half := len(rows[0]) // 2) > 0:
            halves = [x[:half] for x in rows] + [x[half : 2 * half] for x in rows]
            combined = self.run(op.blocks[0], halves)
            rows = [
                np.concatenate([np.broadcast_to(new, old[:half].shape), old[2 * half :]])
                for new, old in zip(combined, rows, strict=True)
            ]
        return [np.asarray(x[0]) for x in rows]

    def _scan(self, op: Op, operands: list[Numbers]) -> list[Numbers]:
        rows, done = [np.moveaxis(x, op.attrs["axis"], 0).copy() for x in operands], 1
        while done < len(rows[0]):
            pairs = [x[:-done].copy() for x in rows] + [x[done:].copy() for x in rows]
            for row, combined in zip(rows, self.run(op.blocks[0], pairs), strict=True):
                row[done:] = combined
            done *= 2
        return [np.moveaxis(x, 0, op.attrs["axis"]) for x in rows]

    def _access(self, op: Op, operands: list[Numbers]) -> list[Numbers]:
        root = op.attrs["root"]
        memory, start = self._memory[root]
        offsets, mask, payload, *more = (np.broadcast_to(x, nodes.domain(op)) for x in operands)
        places = offsets[mask].astype(np.int64) + start
        if (outside := places[(places < 0) | (places >= len(memory))]).size:
            message = f"{op.opcode} of {root.name}[{outside[0] - start}] is out of bounds"
            raise FailedCheck(message, op.location)
        before, old = memory[places], payload.copy()
        if op.opcode == "load":
            old[mask] = numerics.from_memory(before, root.dtype)
            return [old]
        if op.opcode == "store":
            memory[places] = numerics.to_memory(payload[mask], root.dtype)
        else:
            old[...] = 0
            old[mask] = _update(op, memory, places, [x[mask] for x in (payload, *more)])
        self._changes += before.tobytes() != memory[places].tobytes()
        return [old]


def _update(op: Op, memory: Numbers, places: Numbers, operands: list[Numbers]) -> Numbers:
    """Apply an atomic in rounds, in each of which no two elements share a place."""
    dtype, old, waiting = op.attrs["root"].dtype, operands[0].copy(), np.arange(len(places))
    while waiting.size:
        firsts = np.unique(places[waiting], return_index=True)[1]
        now, waiting = waiting[firsts], np.delete(waiting, firsts)
        old[now] = numerics.from_memory(memory[places[now]], dtype)
        new = numerics.updated(op.attrs["kind"], dtype, old[now], [x[now] for x in operands])
        memory[places[now]] = numerics.to_memory(new, dtype)
    return old


def _report(op: Op, operands: Sequence[Numbers]) -> None:
    if op.opcode == "print":
        for numbers in zip(*(x.reshape(-1).tolist() for x in operands), strict=True):
            print(op.attrs["format"] % numbers, end="")
    elif operands[0].any():
        raise FailedAssertion(op, int(operands[1][operands[0]].min()))
