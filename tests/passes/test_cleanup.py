from ocl_dsl.passes import cleanup
from tests.passes.ir_text import assert_rewrites, assert_unchanged


def test_equal_ops_and_loads_of_a_read_only_buffer_are_merged():
    diff = """
      kernel k(x: *int32, out: *int32, %n: int32, %on: int1):
        %a: int32 = add %n, %n
        %b: int32 = add %n, %n
        %p: int32 = load %a, %on, %n root=x volatile=False
    -   %q: int32 = load %b, %on, %n root=x volatile=False
    -   store %p, %on, %q root=out
    +   %q: int32 = load %a, %on, %n root=x volatile=False
    +   store %p, %on, %p root=out
    """
    assert_rewrites(cleanup.merge_duplicates, diff)


def test_loads_that_may_differ_are_not_merged():
    text = """
    kernel k(x: *int32, flag: *int32, out: *int32, %n: int32, %on: int1):
      %before: int32 = load %n, %on, %n root=x volatile=False
      store %n, %on, %n root=out
      %after: int32 = load %n, %on, %n root=x volatile=False
      %first: int32 = load %n, %on, %n root=flag volatile=True
      %second: int32 = load %n, %on, %n root=flag volatile=True
      store %before, %on, %after root=out
      store %first, %on, %second root=out
    """
    assert_unchanged(cleanup.merge_duplicates, text, aliased=("x", "out"))


def test_signed_zeros_and_values_of_a_finished_branch_are_not_merged():
    text = """
    kernel k(out: *float32, %n: int32, %on: int1):
      if %on
        block():
          %inner: float32 = const value=0.0
        block():
      %plus: float32 = const value=0.0
      %minus: float32 = const value=-0.0
      store %n, %on, %plus root=out
      store %n, %on, %minus root=out
    """
    assert_unchanged(cleanup.merge_duplicates, text)


def test_a_value_that_a_loop_only_passes_on_is_forwarded():
    diff = """
      kernel k(out: *int32, %n: int32, %stride: int32, %on: int1):
        %same: int32, %sum: int32 = for %n, %n, %n, %stride, %n
          block(%i: int32, %kept: int32, %partial: int32):
    -       %next: int32 = add %partial, %kept
    -       yield %kept, %next
    -   store %same, %on, %sum root=out
    +       %next: int32 = add %partial, %stride
    +       yield %stride, %next
    +   store %stride, %on, %sum root=out
    """
    assert_rewrites(cleanup.forward_unchanged, diff)


def test_only_a_result_on_which_both_branches_agree_is_forwarded():
    diff = """
      kernel k(out: *int32, %n: int32, %m: int32, %on: int1):
        %same: int32, %either: int32 = if %on
          block():
            yield %n, %n
          block():
            yield %n, %m
    -   store %same, %on, %either root=out
    +   store %n, %on, %either root=out
    """
    assert_rewrites(cleanup.forward_unchanged, diff)


SWAPS = """
kernel k(out: *int32, %n: int32, %m: int32, %on: int1):
  %first: int32, %second: int32 = for %n, %n, %n, %n, %m
    block(%i: int32, %a: int32, %b: int32):
      yield %b, %a
  store %n, %on, %first root=out
"""


def test_values_that_a_loop_swaps_are_not_forwarded():
    assert_unchanged(cleanup.forward_unchanged, SWAPS)


def test_a_carried_value_that_feeds_a_used_one_is_not_removed():
    assert_unchanged(cleanup.remove_unused, SWAPS)


def test_unused_ops_and_carried_values_are_removed_but_effects_stay():
    diff = """
      kernel k(x: *int32, %n: int32, %on: int1):
    -   %unused: int32 = load %n, %on, %n root=x volatile=False
        %polled: int32 = load %n, %on, %n root=x volatile=True
    -   %count: int32 = for %n, %n, %n, %n
    -     block(%i: int32, %partial: int32):
    -       %old: int32 = atomic %i, %on, %n root=x kind=add ordered=False
    -       %next: int32 = add %partial, %old
    -       yield %next
    +   for %n, %n, %n
    +     block(%i: int32):
    +       atomic %i, %on, %n root=x kind=add ordered=False
    """
    assert_rewrites(cleanup.remove_unused, diff)


def test_an_invariant_is_hoisted_as_far_as_its_operands_allow():
    diff = """
      kernel k(out: *int32, %n: int32, %on: int1):
    +   %square: int32 = mul %n, %n
        for %n, %n, %n
          block(%i: int32):
    +       %row: int32 = add %square, %i
            for %n, %n, %n
              block(%j: int32):
    -           %square: int32 = mul %n, %n
    -           %row: int32 = add %square, %i
                store %row, %on, %j root=out
    """
    assert_rewrites(cleanup.hoist_invariants, diff)


def test_a_load_and_what_follows_from_it_are_not_hoisted():
    text = """
    kernel k(x: *int32, %n: int32, %on: int1):
      for %n, %n, %n
        block(%i: int32):
          %old: int32 = load %n, %on, %n root=x volatile=False
          %new: int32 = add %old, %n
          store %n, %on, %new root=x
    """
    assert_unchanged(cleanup.hoist_invariants, text)
