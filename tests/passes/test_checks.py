from ocl_dsl.passes import checks
from tests.passes.ir_text import assert_rewrites, assert_unchanged

OVERFLOWED = "'{} overflowed int32; cast an operand with .to(tl.int64) first'"


def test_a_32_bit_offset_is_compared_with_its_exact_value():
    diff = f"""
      kernel k(out: *int32, %row: int32, %stride: int32, %on: int1):
        %offset: int32 = mul %row, %stride
    +   %wide_row: int64 = cast %row
    +   %wide_stride: int64 = cast %stride
    +   %exact: int64 = mul %wide_row, %wide_stride
    +   %widened: int64 = cast %offset
    +   %differs: int1 = ne %exact, %widened
    +   %failed: int1 = and %differs, %on
    +   assert %failed, %exact message={OVERFLOWED}
        store %offset, %on, %row root=out
    """
    assert_rewrites(checks.assert_no_overflow, diff)


def test_64_bit_offsets_and_products_that_are_never_widened_get_no_check():
    text = """
    kernel k(out: *int32, %row: int32, %stride: int64, %on: int1):
      %wide: int64 = cast %row
      %offset: int64 = mul %wide, %stride
      %hash: int32 = mul %row, %row
      store %offset, %on, %hash root=out
    """
    assert_unchanged(checks.assert_no_overflow, text)


def test_an_access_out_of_bounds_is_reported_and_masked_off():
    diff = """
    - kernel k(out: *int64, %i: int64, %on: int1):
    + kernel k(out: *int64, %i: int64, %on: int1, %low: int64, %high: int64):
    +   %below: int1 = lt %i, %low
    +   %above: int1 = ge %i, %high
    +   %outside: int1 = or %below, %above
    +   %failed: int1 = and %outside, %on
    +   assert %failed, %i message='store of out[{}] is out of bounds' root=out
    +   %safe: int1 = xor %failed, %on
    +   store %i, %safe, %i root=out
    -   store %i, %on, %i root=out
    """
    assert_rewrites(checks.assert_in_bounds, diff)


def test_a_kernel_without_pointers_gets_no_bounds_check():
    text = """
    kernel k(%n: int32):
      print %n format='n is known'
    """
    assert_unchanged(checks.assert_in_bounds, text)


def test_an_assertion_becomes_a_store_of_its_least_failing_detail():
    diff = f"""
    - kernel k(out: *int64, %bad: int1, %detail: int64):
    + kernel k(out: *int64, %bad: int1, %detail: int64, report: *int64):
        store %detail, %bad, %detail root=out
    -   assert %bad, %detail message='it is {{}}'
    +   %passed: int64 = const value={checks.PASSED}
    +   %slot: int64 = const value=0
    +   %highest: int64 = const value={checks.PASSED - 1}
    +   %capped: int64 = min %detail, %highest
    +   %mine: int64 = select %bad, %capped, %passed
    +   %failed: int1 = ne %mine, %passed
    +   %always: int1 = const value=True
    +   %held: int64 = load %slot, %always, %passed root=report volatile=False
    +   %least: int64 = min %mine, %held
    +   store %slot, %failed, %least root=report
    """
    assert_rewrites(checks.report_assertions, diff)
