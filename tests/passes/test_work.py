import pytest

from ocl_dsl.passes.work import estimate_operations, is_open_ended
from tests.passes.ir_text import ParsedIR

DOT = 2 * 4 * 4 * 4


def dots_up_to(stop):
    return ParsedIR(f"""
    kernel k(x: *int32, %n: int32):
      %zero: int32 = const value=0
      %two: int32 = const value=2
      %on: int1 = const value=True
      %a: int32[4, 4] = broadcast %n
      %program: int32 = program_id axis=0
      %stop: int32 = {stop}
      for %zero, %stop, %two
        block(%i: int32):
          %product: int32[4, 4] = dot %a, %a, %a
    """).function


@pytest.mark.parametrize(("n", "iterations"), [(10, 5), (11, 6), (-4, 0)])
def test_a_loop_counts_once_for_each_iteration(n, iterations):
    function = dots_up_to("add %n, %zero")
    assert not is_open_ended(function)
    # The addition is of known scalars, and is free.
    assert estimate_operations(function, (1, 1, 1), [None, n]) == iterations * DOT


def test_the_busiest_program_counts():
    assert estimate_operations(dots_up_to("mul %program, %n"), (8, 1, 1), [None, 2]) == 7 * DOT


def test_a_bound_from_memory_is_open_ended_and_taken_to_be_large():
    function = dots_up_to("load %zero, %on, %zero root=x volatile=False")
    assert is_open_ended(function)
    assert estimate_operations(function, (1, 1, 1), [None, 0]) > 100 * DOT


def test_scattered_and_contended_accesses_cost_more():
    def cost(access):
        ir = ParsedIR(f"""
        kernel k(x: *int32, %n: int32, %on: int1):
          %i: int32[64] = iota
          %loaded: int32[64] = load %i, %on, %n root=x volatile=False
          {access}
        """)
        return estimate_operations(ir.function, (1, 1, 1), [None, 0, True])

    plain, scattered = cost("store %i, %on, %n root=x"), cost("store %loaded, %on, %n root=x")
    assert cost("") < plain < scattered < cost("atomic %i, %on, %n root=x kind=add ordered=False")
