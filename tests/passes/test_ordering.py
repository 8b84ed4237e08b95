import pytest

from ocl_dsl.passes.ordering import Cooperation, cooperation_of, summed_buffers
from tests.passes.ir_text import ParsedIR

INDEPENDENT = Cooperation(frozenset(), False, {})


def with_constants(*lines):
    text = """
    kernel k(flag: *int32, data: *int32, %on: int1):
      %zero: int32 = const value=0
      %one: int32 = const value=1"""
    return ParsedIR("\n      ".join([text, *lines]))


def spin(access, *after):
    return with_constants(
        "%done: int1 = while %on",
        "  block(%again: int1):",
        f"    %seen: int32 = {access}",
        "    %busy: int1 = ne %seen, %zero",
        "    yield %busy",
        *after,
    )


def last_one_reads(ordered):
    return with_constants(
        "store %zero, %on, %one root=data",
        f"%arrived: int32 = atomic %zero, %on, %one root=flag kind=add ordered={ordered}",
        "%theirs: int32 = load %arrived, %on, %zero root=data volatile=False",
    )


def test_an_atomic_that_publishes_data_is_fenced_unless_it_is_relaxed():
    ir = last_one_reads(ordered=True)
    assert cooperation_of(ir.function) == Cooperation(frozenset(ir.ops("atomic")), False, {})
    assert cooperation_of(last_one_reads(ordered=False).function) == INDEPENDENT


def test_a_counter_that_publishes_nothing_is_not_fenced():
    ir = with_constants("%old: int32 = atomic %zero, %on, %one root=flag kind=add ordered=True")
    assert cooperation_of(ir.function) == INDEPENDENT


def test_a_spin_lock_is_not_a_wait_for_a_later_program():
    ir = spin(
        "atomic %zero, %on, %one, %zero root=flag kind=cas ordered=True",
        "store %zero, %on, %one root=data",
        "atomic %zero, %on, %zero root=flag kind=xchg ordered=True",
    )
    assert cooperation_of(ir.function) == Cooperation(frozenset(ir.ops("atomic")), True, {})


def test_polling_a_flag_is_a_wait():
    ir = spin("load %zero, %on, %zero root=flag volatile=True", "store %one, %on, %zero root=flag")
    signals = frozenset(ir.ops("load") + ir.ops("store"))
    assert cooperation_of(ir.function) == Cooperation(signals, False, {ir["done"].op: []})


def test_drawing_from_a_queue_is_no_wait():
    ir = spin("atomic %zero, %on, %one root=flag kind=add ordered=False")
    assert cooperation_of(ir.function) == INDEPENDENT


@pytest.mark.parametrize(
    ("access", "is_summed"),
    [
        ("atomic %one, %on, %one root=data kind=add ordered=False", True),
        ("atomic %one, %on, %one root=data kind=max ordered=False", False),
        ("%old: int32 = atomic %one, %on, %one root=data kind=add ordered=False", False),
        ("%old: int32 = load %one, %on, %one root=data volatile=False", False),
    ],
)
def test_a_buffer_is_summed_if_nothing_sees_its_partial_sums(access, is_summed):
    ir = with_constants("atomic %zero, %on, %one root=data kind=add ordered=False", access)
    assert summed_buffers(ir.function) == ({ir["data"].buffer} if is_summed else set())
