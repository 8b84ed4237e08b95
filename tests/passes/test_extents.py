import pytest

from ocl_dsl.passes.extents import Cutoff, Demand, as_cutoffs, mask_cutoffs, zero_cutoff
from tests.passes.ir_text import ParsedIR


def with_masks(*lines):
    text = """
    kernel k(x: *int32, %m: int32, %n: int32, %at: int32[4, 4], %a: int32[4, 4]):
      %zero: int32 = const value=0
      %i: int32[4] = iota
      %row: int32[4, 1] = reshape %i
      %column: int32[1, 4] = reshape %i
      %rows: int1[4, 1] = lt %row, %m
      %columns: int1[1, 4] = gt %n, %column
      %inside: int1[4, 4] = and %rows, %columns"""
    return ParsedIR("\n      ".join([text, *lines]))


def both_cutoffs(ir):
    return [Cutoff(0, ir["row"], ir["m"]), Cutoff(1, ir["column"], ir["n"])]


def test_each_upper_bound_of_a_mask_is_a_cutoff():
    ir = with_masks()
    assert list(mask_cutoffs(ir["inside"])) == both_cutoffs(ir)


@pytest.mark.parametrize(
    "mask", ["int1[4, 4] = or %rows, %columns", "int1[4] = gt %i, %n", "int1[4] = lt %twice, %n"]
)
def test_other_masks_have_no_cutoff(mask):
    ir = with_masks("%twice: int32[4] = add %i, %i", f"%mask: {mask}")
    assert list(mask_cutoffs(ir["mask"])) == []


def test_a_test_that_is_met_along_two_axes_is_no_cutoff():
    ir = with_masks("%turned: int1[4, 4] = permute %inside order=(1, 0)")
    found = as_cutoffs([ir["turned"]], [ir["rows"]], (4, 4))
    assert found == {ir["rows"]: Cutoff(1, ir["row"], ir["m"])}
    assert as_cutoffs([ir["inside"], ir["turned"]], [ir["rows"]], (4, 4)) == {}


def test_only_a_load_that_fills_with_zero_is_zero_past_its_mask():
    ir = with_masks(
        "%zeros: int32[4, 4] = load %at, %rows, %zero root=x volatile=False",
        "%others: int32[4, 4] = load %at, %rows, %n root=x volatile=False",
        "%turned: int32[4, 4] = permute %zeros order=(1, 0)",
    )
    assert zero_cutoff(ir["turned"], 1) == Cutoff(1, ir["row"], ir["m"])
    assert zero_cutoff(ir["turned"], 0) is None
    assert zero_cutoff(ir["others"], 0) is None


@pytest.mark.parametrize(
    ("another_use", "kept"),
    [
        ("", 2),
        ("store %at, %rows, %product root=x", 1),
        ("%again: int32[4, 4] = dot %product, %a, %a", 0),
        ("%old: int32[4, 4] = atomic %at, %inside, %product root=x kind=add ordered=False", 0),
    ],
)
def test_a_tile_is_needed_up_to_the_cutoffs_that_all_its_uses_share(another_use, kept):
    ir = with_masks(
        "%product: int32[4, 4] = dot %a, %a, %a",
        "%scaled: int32[4, 4] = mul %product, %n",
        "store %at, %inside, %scaled root=x",
        another_use,
    )
    assert Demand(ir.function).cutoffs(ir["product"]) == both_cutoffs(ir)[:kept]


def test_a_bound_that_changes_in_a_loop_limits_no_demand():
    ir = with_masks(
        "for %zero, %n, %m",
        "  block(%stop: int32):",
        "    %mask: int1[4, 1] = lt %row, %stop",
        "    store %at, %mask, %a root=x",
    )
    assert Demand(ir.function).cutoffs(ir["a"]) == []
