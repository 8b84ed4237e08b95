import pytest

from ocl_dsl.passes import indexing
from ocl_dsl.passes.indexing import IndexAnalysis
from tests.passes.ir_text import ParsedIR

IR = ParsedIR("""
kernel k(x: *int32, %n: int32, %on: int1):
  %four: int32 = const value=4
  %i: int32[4] = iota
  %column: int32[1, 4] = reshape %i
  %row: int32[4, 1] = reshape %i
  %row_start: int32[4, 1] = mul %row, %four
  %dense: int32[4, 4] = add %row_start, %column
  %transposed: int32[4, 4] = permute %dense order=(1, 0)
  %overlapping: int32[4, 4] = add %row, %column
  %reversed: int32[4] = sub %n, %i
  %scaled: int32[4] = mul %i, %n
  %wrapped: int32[4] = rem %i, %n
  %wide: int64[4] = cast %i
  %widened_late: int64[4] = cast %reversed
  %by_rows: int32[4, 4] = load %dense, %on, %n root=x volatile=False
  %by_columns: int32[4, 4] = load %transposed, %on, %n root=x volatile=False
  %turned: int32[4, 4] = permute %by_rows order=(1, 0)
  %scattered: int32[4, 4] = load %by_rows, %on, %n root=x volatile=False
""")


@pytest.mark.parametrize(
    ("name", "strides", "span", "is_one_to_one", "is_free"),
    [
        ("dense", (4, 1), (0, 15), True, True),
        ("transposed", (1, 4), (0, 15), True, True),
        ("overlapping", (1, 1), (0, 6), False, True),
        ("reversed", (-1,), (-3, 0), True, True),
        ("wide", (1,), (0, 3), True, True),
        ("widened_late", (None,), None, False, True),
        ("scaled", (None,), None, False, True),
        ("wrapped", (None,), None, False, False),
        ("by_rows", (None, None), None, False, False),
    ],
)
def test_what_is_known_of_an_index(name, strides, span, is_one_to_one, is_free):
    analysis, value = IndexAnalysis(), IR[name]
    assert (analysis.strides(value), analysis.span(value)) == (strides, span)
    assert (analysis.is_one_to_one(value), analysis.is_free(value)) == (is_one_to_one, is_free)


def test_a_remainder_is_linear_when_it_is_assumed_not_to_wrap():
    assert IndexAnalysis({IR["wrapped"]}).strides(IR["wrapped"]) == (1,)
    assert IndexAnalysis(guess=True).strides(IR["wrapped"]) == (1,)


@pytest.mark.parametrize(
    ("name", "axis"), [("by_rows", 1), ("by_columns", 0), ("turned", 0), ("scattered", None)]
)
def test_the_contiguous_axis(name, axis):
    assert indexing.contiguous_axis(IR[name]) == axis


def test_the_rows_of_a_stored_tile_are_followed_through_a_transpose():
    assert indexing.stored_row_axis(IR["turned"], {IR["by_rows"]}) == 0
    assert indexing.stored_row_axis(IR["turned"], set()) is None


def test_divisors_hold_on_every_iteration():
    ir = ParsedIR("""
    kernel k(%aligned: int32, %n: int32):
      %twelve: int32 = const value=12
      %product: int32 = mul %aligned, %twelve
      %sum: int32 = add %aligned, %n
      %end: int32 = for %product, %n, %aligned, %aligned
        block(%i: int32, %offset: int32):
          %next: int32 = add %offset, %twelve
          yield %next
    """)
    ir.function.divisors[ir["aligned"]] = 16
    found = {value.name: n for value, n in indexing.scalar_divisors(ir.function).items()}
    expected = {"aligned": 16, "twelve": 4, "product": 64, "sum": 1, "i": 16}
    assert found == expected | {"offset": 4, "next": 4, "end": 4}
