from ocl_dsl.passes.bounds import drop_idle_clamps
from tests.passes.ir_text import assert_rewrites


def test_only_clamps_that_cannot_bite_are_dropped():
    diff = """
      kernel k(out: *int32, %byte: uint8, %signed: int8, %on: int1):
        %zero: int32 = const value=0
        %four: int32 = const value=4
        %top: int32 = const value=15
        %wide: int32 = cast %byte
        %high: int32 = shr %wide, %four
        %a: int32 = max %high, %zero
        %b: int32 = min %high, %top
        %c: int32 = min %wide, %top
        %other: int32 = cast %signed
        %low: int32 = and %other, %top
        %d: int32 = max %low, %zero
        %halved: int32 = shr %other, %four
        %e: int32 = max %halved, %zero
    -   store %b, %on, %c root=out
    -   store %d, %on, %e root=out
    +   store %high, %on, %c root=out
    +   store %low, %on, %e root=out
    """
    assert_rewrites(drop_idle_clamps, diff)
