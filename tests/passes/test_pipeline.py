from ocl_dsl.passes import dots
from ocl_dsl.passes.pipeline import optimise
from tests.passes.ir_text import assert_rewrites, assert_unchanged


def pack_both(function):
    staging = {
        "slice_depth": lambda f: dots.slice_depth(f, lambda dot: 4),
        "pack_operands": lambda f: dots.pack_operands(f, lambda dot, side: {}),
    }
    optimise(function, staging, {})


def test_a_loop_of_dots_accumulates_in_place_and_packs_its_fixed_operand_once():
    diff = """
      kernel k(x: *int32, out: *int32, %at: int32[4, 4], %b: int32[4, 4], %n: int32, %on: int1):
    +   %b_packed: int32[4, 4] = pack %b side=1
        %total: int32[4, 4] = for %n, %n, %n, %b
          block(%i: int32, %partial: int32[4, 4]):
            %a: int32[4, 4] = load %at, %on, %i root=x volatile=False
    -       %zero: int32 = const value=0
    -       %zeros: int32[4, 4] = broadcast %zero
    -       %product: int32[4, 4] = dot %a, %b, %zeros
    -       %next: int32[4, 4] = add %partial, %product
    +       %a_packed: int32[4, 4] = pack %a side=0
    +       %next: int32[4, 4] = dot %a_packed, %b_packed, %partial
            yield %next
        store %at, %on, %total root=out
    """
    assert_rewrites(pack_both, diff)


def test_a_plain_copy_is_left_alone():
    text = """
    kernel k(x: *int32, out: *int32, %n: int32):
      %i: int32[8] = iota
      %mask: int1[8] = lt %i, %n
      %tile: int32[8] = load %i, %mask, %n root=x volatile=False
      store %i, %mask, %tile root=out
    """
    assert_unchanged(pack_both, text)
