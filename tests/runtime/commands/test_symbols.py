"""Wherever a trace's guards hold, it must give what the traced code would."""

import math
import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from ocl_dsl.integers import cdiv, next_power_of_2
from ocl_dsl.runtime.commands import symbols

FUNCTIONS = [
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.truediv),
    *(min, max, cdiv, operator.eq, operator.ne, operator.ge, math.copysign),
    lambda a, b: abs(a) or -b,
    lambda a, b: next_power_of_2(a),
    lambda a, b: len(range(int(a))[:9]),
    lambda a, b: {2: 5}.get(a, b),
    lambda a, b: a * 0.5 + 0 * b,
]
NUMBERS = st.lists(st.integers(-4, 9), min_size=3, max_size=3)
PROGRAMS = st.lists(st.tuples(st.sampled_from(FUNCTIONS), *[st.integers(0, 20)] * 2), max_size=5)


def run(program, numbers):
    values = [*numbers, 0, 1, 4]
    for function, left, right in program:
        try:
            values.append(function(values[left % len(values)], values[right % len(values)]))
        except ZeroDivisionError:
            return None
    return values


@settings(derandomize=True, max_examples=400, deadline=None)
@given(PROGRAMS, NUMBERS, st.lists(NUMBERS, min_size=10, max_size=10))
def test_a_trace_agrees_with_its_code(program, first, others):
    steps = symbols.Steps()
    if (traced := run(program, map(steps.symbol, range(3), first))) is None:
        return
    places = [steps.index_of(x) for x in traced]
    assert symbols.evaluate(steps.listed, first) is not None
    for numbers in (first, *others):
        if (values := symbols.evaluate(steps.listed, numbers)) is not None:
            assert repr([values[i] for i in places]) == repr(run(program, numbers))


def test_arithmetic_and_comparisons_leave_a_size_free():
    steps = symbols.Steps()
    n = steps.symbol(0, 100)
    place = steps.index_of(cdiv(max(n, 1), next_power_of_2(n) // 8))
    assert not steps.specialised
    assert symbols.evaluate(steps.listed, [127])[place] == 8
    assert symbols.evaluate(steps.listed, [129]) is None
