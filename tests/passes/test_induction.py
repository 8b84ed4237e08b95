import pytest

from ocl_dsl.passes.induction import split_induction_tiles
from tests.passes.ir_text import assert_rewrites, assert_unchanged


@pytest.mark.parametrize("opcode", ["add", "sub"])
def test_a_tile_that_advances_by_a_scalar_is_carried_as_that_scalar(opcode):
    diff = f"""
      kernel k(out: *int32, %n: int32, %step: int32, %on: int1):
        %start: int32[8] = iota
    -   %end: int32[8] = for %n, %n, %n, %start
    -     block(%i: int32, %offsets: int32[8]):
    +   %zero: int32 = const value=0
    +   %distance: int32 = for %n, %n, %n, %zero
    +     block(%i: int32, %advance: int32):
    +       %offsets: int32[8] = add %start, %advance
            store %offsets, %on, %i root=out
            %next: int32[8] = {opcode} %offsets, %step
    -       yield %next
    +       %further: int32 = {opcode} %advance, %step
    +       yield %further
    +   %end: int32[8] = add %start, %distance
        store %end, %on, %n root=out
    """
    assert_rewrites(split_induction_tiles, diff)


@pytest.mark.parametrize(
    ("dtype", "update"),
    [
        ("int32", "add %tile, %start"),
        ("int32", "sub %step, %tile"),
        ("int32", "mul %tile, %step"),
        ("float32", "add %tile, %step"),
    ],
)
def test_other_updates_and_sums_that_round_stay_tiles(dtype, update):
    text = f"""
    kernel k(%n: int32, %start: {dtype}[8], %step: {dtype}):
      %end: {dtype}[8] = for %n, %n, %n, %start
        block(%i: int32, %tile: {dtype}[8]):
          %next: {dtype}[8] = {update}
          yield %next
    """
    assert_unchanged(split_induction_tiles, text)
