import math
import random

import numpy as np

from ocl_dsl.ir import nodes
from ocl_dsl.passes.cleanup import remove_unused
from tests.codegen.random_programs import BUFFER_LENGTH, DEFAULT_PROGRAMS, LOG_LENGTH, ProgramWriter
from tests.support import kernel_from, lowered, run_interpreted


def new_memory(seed, grid):
    rng, programs = np.random.default_rng(seed), math.prod(grid)
    return {
        "integers": rng.integers(-50, 50, programs * 3 * BUFFER_LENGTH, np.int32),
        "floats": rng.integers(-40, 40, programs * BUFFER_LENGTH).astype(np.float32) / 4,
        "log": np.full(programs * LOG_LENGTH, -1, np.int32),
        "counts": np.zeros(BUFFER_LENGTH, np.int32),
        "sums": np.zeros(BUFFER_LENGTH, np.float32),
    }


def arguments(seed, memory):
    """The first three may overlap."""
    choose, apart = random.Random(seed).choice, BUFFER_LENGTH
    starts = choose([(0, apart, 2 * apart), (0, apart, 0), (0, 3, apart), (4, 4, 4)])
    integers, *others = memory.values()
    length = len(integers) - 2 * apart
    views = (integers[start : start + length] for start in starts)
    return (*views, *others, choose([3, 7, 16, 40]), choose([0, 1, 2, 4]))


def test_a_random_program_agrees_with_the_interpreter(schedule, program_seed):
    writer, choose = ProgramWriter(program_seed), random.Random(f"options {program_seed}").choice
    source = writer.program()
    program = kernel_from(source)
    options = {"num_warps": choose([1, 2]), "dot_staging": choose(["both", "none", "a"])}
    options["debug"] = program_seed % 16 == 9
    got, expected = (new_memory(program_seed, writer.grid) for _ in range(2))
    run_interpreted(program, writer.grid, *arguments(program_seed, expected))
    program[writer.grid](*arguments(program_seed, got), **options)
    for name in got:
        np.testing.assert_array_equal(got[name], expected[name], f"{name} after {source}")


def features(seed):
    """What the program's IR still has once its unused parts are gone."""
    writer = ProgramWriter(seed)
    function = lowered(
        kernel_from(writer.program()), *arguments(seed, new_memory(seed, writer.grid))
    )[0]
    remove_unused(function)
    for op in function.body.walk():
        yield op.opcode
        if op.opcode in ("mul", "dot", "reduce", "scan", *nodes.ACCESSES):
            yield f"{'float' if op.operands[-1].dtype.is_floating() else 'integer'} {op.opcode}"
        if op.opcode in nodes.ACCESSES and op.operands[1].shape:
            yield f"masked {op.opcode}"
        if op.opcode == "atomic" and op.attrs["root"].name in ("counts", "sums"):
            yield f"atomic across a grid of rank {len(writer.grid)}" * (writer.grid != (1,))
        if op.opcode == "atomic" and op.results:
            yield "atomic with a result"
        if any(x.param.shape and x.param.dtype.is_floating() for x in op.carries()):
            yield "carried float tile"
        if op.opcode in nodes.LOOPS:
            yield from (f"{inner.opcode} in a loop" for inner in op.blocks[0].walk())


def test_the_default_seeds_cover_each_feature():
    typed = ("mul", "dot", "reduce", "scan", "load", "store", "atomic")
    wanted = {
        *(f"{kind} {opcode}" for kind in ("integer", "float") for opcode in typed),
        *(f"masked {opcode}" for opcode in nodes.ACCESSES),
        *(f"{opcode} in a loop" for opcode in ("dot", "reduce", "store", "atomic")),
        *(f"atomic across a grid of rank {rank}" for rank in (1, 2)),
        *("for", "while", "if", "program_id", "carried float tile", "atomic with a result"),
    }
    assert wanted - {x for seed in range(DEFAULT_PROGRAMS) for x in features(seed)} == set()
