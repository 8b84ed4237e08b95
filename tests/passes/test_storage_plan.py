import pytest

from ocl_dsl.passes.storage import copy_yields, plan_storage
from tests.passes.ir_text import ParsedIR, assert_rewrites, assert_unchanged, names

WRITE = "store %i, %on, %tile root=out"


def after_a_load(*lines, aliased=()):
    text = """
    kernel k(x: *float32, out: *float32, %n: int32, %s: float32, %on: int1):
      %i: int32[8] = iota
      %reversed: int32[8] = sub %n, %i
      %tile: float32[8] = load %i, %on, %s root=x volatile=False"""
    return ParsedIR("\n      ".join([text, *lines]), aliased)


def stored(ir, store_divisions=False):
    return names(plan_storage(ir.function, store_divisions=store_divisions).stored)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([WRITE], set()),
        (["store %i, %on, %tile root=x"], set()),
        (["store %reversed, %on, %tile root=x"], {"tile"}),
        (["store %i, %on, %s root=x", WRITE], {"tile"}),
        ([WRITE, "store %i, %on, %s root=x"], set()),
        (["for %n, %n, %n", "  block(%k: int32):", f"    {WRITE}"], {"tile"}),
    ],
    ids=["copy", "in place", "reversal", "write between", "write after", "use in a loop"],
)
def test_a_load_is_stored_only_if_it_cannot_be_deferred(lines, expected):
    assert stored(after_a_load(*lines)) == expected


def test_a_load_is_not_deferred_past_a_write_through_an_alias():
    lines = "store %reversed, %on, %s root=out", WRITE
    assert stored(after_a_load(*lines)) == set()
    assert stored(after_a_load(*lines, aliased=("x", "out"))) == {"tile"}


@pytest.mark.parametrize(("store_divisions", "expected"), [(True, {"row"}), (False, set())])
def test_of_values_with_two_uses_only_the_costly_are_stored(store_divisions, expected):
    ir = after_a_load(
        "%row: int32[8] = div %i, %n",
        "%e: float32[8] = math %tile function=exp",
        *["store %row, %on, %e root=out"] * 2,
    )
    assert stored(ir, store_divisions) == {"e", *expected}


@pytest.mark.parametrize(("left", "in_place"), [("%a", True), ("%partial", False)])
def test_an_accumulator_is_updated_in_place_unless_it_is_also_an_operand(left, in_place):
    ir = ParsedIR(f"""
    kernel k(%a: float32[4, 4], %n: int32):
      %total: float32[4, 4] = for %n, %n, %n, %a
        block(%i: int32, %partial: float32[4, 4]):
          %next: float32[4, 4] = dot {left}, %a, %partial
          yield %next
    """)
    plan = plan_storage(ir.function, store_divisions=False)
    assert plan.home(ir["partial"]) is ir["total"]
    assert plan.home(ir["next"]) is ir["total" if in_place else "next"]


def test_a_tile_that_is_yielded_twice_or_comes_from_outside_is_copied():
    diff = """
      kernel k(%a: float32[4, 4], %on: int1):
        %p: float32[4, 4], %q: float32[4, 4] = if %on
          block():
            %d: float32[4, 4] = dot %a, %a, %a
    -       yield %d, %d
    +       %again: float32[4, 4] = copy %d
    +       yield %d, %again
          block():
            %e: float32[4, 4] = dot %a, %a, %a
    -       yield %a, %e
    +       %own: float32[4, 4] = copy %a
    +       yield %own, %e
    """
    assert_rewrites(copy_yields, diff)


def test_a_yielded_scalar_is_not_copied():
    text = """
    kernel k(%n: int32):
      %last: int32 = for %n, %n, %n, %n
        block(%i: int32, %previous: int32):
          yield %i
    """
    assert_unchanged(copy_yields, text)
