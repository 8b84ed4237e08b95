import pytest

from ocl_dsl.passes import dots
from tests.passes.ir_text import assert_rewrites, assert_unchanged

KERNEL = "kernel k(%a: float32[4, 12], %b: float32[12, 8], %c: float32[4, 8], %n: int32):"
ONE_DOT = f"""
{KERNEL}
  %d: float32[4, 8] = dot %a, %b, %c
"""


@pytest.mark.parametrize("operands", ["%c, %product", "%product, %c"])
def test_an_addend_becomes_the_accumulator(operands):
    diff = f"""
      {KERNEL}
        %zero: float32 = const value=0.0
        %zeros: float32[4, 8] = broadcast %zero
        %product: float32[4, 8] = dot %a, %b, %zeros
    -   %sum: float32[4, 8] = add {operands}
    +   %sum: float32[4, 8] = dot %a, %b, %c
        %square: float32[4, 8] = mul %sum, %sum
    """
    assert_rewrites(dots.fold_accumulation, diff)


@pytest.mark.parametrize(
    ("start", "addend", "squared"),
    [("1.0", "%c", "%sum"), ("0.0", "%start", "%sum"), ("0.0", "%c", "%product")],
    ids=["it has an accumulator", "the addend is a scalar", "the product has another use"],
)
def test_an_addend_is_not_folded(start, addend, squared):
    text = f"""
    {KERNEL}
      %start: float32 = const value={start}
      %starts: float32[4, 8] = broadcast %start
      %product: float32[4, 8] = dot %a, %b, %starts
      %sum: float32[4, 8] = add {addend}, %product
      %square: float32[4, 8] = mul %sum, {squared}
    """
    assert_unchanged(dots.fold_accumulation, text)


def test_a_dot_is_not_folded_into_a_loop():
    text = f"""
    {KERNEL}
      %zero: float32 = const value=0.0
      %zeros: float32[4, 8] = broadcast %zero
      %product: float32[4, 8] = dot %a, %b, %zeros
      for %n, %n, %n
        block(%i: int32):
          %sum: float32[4, 8] = add %c, %product
    """
    assert_unchanged(dots.fold_accumulation, text)


def test_a_deep_dot_is_sliced_by_the_largest_divisor_of_k_that_is_allowed():
    diff = f"""
      {KERNEL}
    -   %d: float32[4, 8] = dot %a, %b, %c
    +   %first: int32 = const value=0
    +   %whole: int32 = const value=12
    +   %step: int32 = const value=4
    +   %d: float32[4, 8] = for %first, %whole, %step, %c slices=True
    +     block(%k: int32, %partial: float32[4, 8]):
    +       %left: float32[4, 4] = slice %a, %k axis=1
    +       %right: float32[4, 8] = slice %b, %k axis=0
    +       %next: float32[4, 8] = dot %left, %right, %partial
    +       yield %next
    """
    assert_rewrites(lambda f: dots.slice_depth(f, lambda dot: 5), diff)


def test_a_dot_that_fits_is_not_sliced():
    assert_unchanged(lambda f: dots.slice_depth(f, lambda dot: 12), ONE_DOT)


def test_only_the_operand_that_the_schedule_wants_is_packed():
    diff = f"""
      {KERNEL}
    -   %d: float32[4, 8] = dot %a, %b, %c
    +   %packed: float32[12, 8] = pack %b side=1
    +   %d: float32[4, 8] = dot %a, %packed, %c
    """
    assert_rewrites(lambda f: dots.pack_operands(f, lambda dot, side: {} if side else None), diff)
    assert_unchanged(lambda f: dots.pack_operands(f, lambda dot, side: None), ONE_DOT)


def test_a_slice_of_a_wanted_tile_gets_a_window():
    diff = f"""
      {KERNEL}
        %left: float32[4, 4] = slice %a, %n axis=1
        %right: float32[4, 8] = slice %b, %n axis=0
    -   %d: float32[4, 8] = dot %left, %right, %c
    +   %a_window: float32[4, 12] = pack %a, %n side=0 window=4 each_turn=True
    +   %part: float32[4, 4] = slice %a_window, %n axis=1
    +   %d: float32[4, 8] = dot %part, %right, %c
    """
    assert_rewrites(lambda function: dots.pack_windows(function, lambda x: x.name == "a"), diff)
