import pytest

from ocl_dsl.passes.scans import expand_scans
from tests.passes.ir_text import assert_rewrites, assert_unchanged


@pytest.mark.parametrize(("length", "steps"), [(8, 3), (9, 4)])
def test_a_scan_becomes_steps_of_doubling_distance_that_keep_the_operands_order(length, steps):
    diff = f"""
      kernel k(%x: float32[{length}]):
    -   %y: float32[{length}] = scan %x axis=0
    -     block(%left: float32, %right: float32):
    -       %combined: float32 = sub %left, %right
    -       yield %combined
    +   %zero: int32 = const value=0
    +   %one: int32 = const value=1
    +   %steps: int32 = const value={steps}
    +   %y: float32[{length}] = for %zero, %steps, %one, %x
    +     block(%step: int32, %right: float32[{length}]):
    +       %i: int32[{length}] = iota
    +       %distance: int32 = shl %one, %step
    +       %earlier: int32[{length}] = sub %i, %distance
    +       %clamped: int32[{length}] = max %earlier, %zero
    +       %exists: int1[{length}] = ge %earlier, %zero
    +       %left: float32[{length}] = gather %right, %clamped axis=0
    +       %combined: float32[{length}] = sub %left, %right
    +       %next: float32[{length}] = select %exists, %combined, %right
    +       yield %next
    """
    assert_rewrites(expand_scans, diff)


def test_a_reduction_is_not_expanded():
    text = """
    kernel k(%x: float32[8]):
      %y: float32 = reduce %x axis=0
        block(%left: float32, %right: float32):
          %sum: float32 = add %left, %right
          yield %sum
    """
    assert_unchanged(expand_scans, text)
