import random

import numpy as np

from tests.codegen.random_programs import BUFFER_LENGTH, ProgramWriter
from tests.support import kernel_from, run_interpreted


def test_a_random_program_agrees_with_the_interpreter(schedule, program_seed):
    source, choose = ProgramWriter(program_seed).program(), random.Random(program_seed).choice
    program = kernel_from(source)
    apart = BUFFER_LENGTH
    starts = choose([(0, apart, 2 * apart), (0, apart, 0), (0, 3, apart), (4, 4, 4)])
    scalars = choose([3, 7, 16, 40]), choose([0, 1, 2, 4])
    options = {"num_warps": choose([1, 2]), "dot_staging": choose(["both", "none", "a"])}
    options["debug"] = program_seed % 16 == 15
    memory = np.random.default_rng(program_seed).integers(-50, 50, 3 * apart, np.int32)
    log = np.full(16 * 1200, -1, np.int32)

    def arguments(memory, log):
        return (*(memory[start : start + BUFFER_LENGTH] for start in starts), log, *scalars)

    expected = memory.copy(), log.copy()
    run_interpreted(program, (1,), *arguments(*expected))
    program[(1,)](*arguments(memory, log), **options)
    np.testing.assert_array_equal(memory, expected[0], source)
    np.testing.assert_array_equal(log, expected[1], source)
