import pytest

from ocl_dsl.passes.interior import InteriorAnalysis
from tests.passes.ir_text import ParsedIR, names


def facts(mask="and %on, %inside", stored=(), beside=""):
    ir = ParsedIR(f"""
    kernel k(x: *int32, out: *int32, %n: int32, %on: int1):
      %i: int32[8] = iota
      %inside: int1[8] = lt %i, %n
      %other: int1[8] = ne %i, %n
      %mask: int1[8] = {mask}
      %wrapped: int32[8] = rem %i, %n
      {beside}
      %tile: int32[8] = load %wrapped, %mask, %n root=x volatile=False
      %positive: int1[8] = gt %tile, %n
      store %i, %positive, %tile root=out
    """)
    (store,) = ir.ops("store")
    found = InteriorAnalysis(ir.function, {ir[x] for x in stored}).facts(store, store.operands)
    return names(found.true), names(found.unwrapped)


def test_an_interior_tile_drops_bounds_and_remainders_but_no_test_of_loaded_values():
    assert facts() == ({"on", "inside"}, {"wrapped"})


@pytest.mark.parametrize("mask", ["and %inside, %other", "or %on, %inside"])
def test_a_mask_that_the_corners_do_not_decide_is_kept(mask):
    assert facts(mask) == (set(), {"wrapped"})


def test_a_remainder_that_splits_an_index_is_kept():
    assert facts(beside="%row: int32[8] = div %i, %n") == ({"on", "inside"}, set())


def test_a_load_that_an_earlier_stage_has_stored_gives_no_facts():
    assert facts(stored=["tile"]) == (set(), set())
