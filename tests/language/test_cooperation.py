"""Programs that pass data to each other through atomics, or wait for each other."""

import re

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from benchmarks.targets.compilers import assemble, check_strict_opencl_1_2
from ocl_dsl.runtime.driver.device import get_device
from ops_library import Array
from tests.support import kernel_from, pretend


@ocl_dsl.kernel
def add_under_a_lock(data, lock):
    cells = data + tl.arange(0, 40)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(cells, tl.load(cells) + 1)
    tl.atomic_xchg(lock, 0)


@ocl_dsl.kernel
def last_one_sums(data, counter):
    i, program = tl.arange(0, 40), tl.program_id(0)
    tl.store(data + program, 1)
    if tl.atomic_add(counter, 1) == tl.num_programs(0) - 1:
        tl.store(data + i, tl.sum(tl.load(data + i)))


@ocl_dsl.kernel
def take_turns(data, turn):
    cells = data + tl.arange(0, 40)
    tl.atomic_poll(turn, tl.program_id(0))
    tl.store(cells, tl.load(cells) + 1)
    tl.atomic_add(turn, 1)


@ocl_dsl.kernel
def meet(data, arrived):
    program, count = tl.program_id(0), tl.num_programs(0)
    tl.store(data + program, program)
    tl.atomic_add(arrived, 1)
    while tl.load(arrived, volatile=True) < count:
        pass
    tl.store(data + count + program, tl.load(data + (program + 1) % count))


PASSING_DATA = [add_under_a_lock, last_one_sums, take_turns]


def arguments():
    return np.zeros(40, np.float32), np.zeros(1, np.int32)


@pytest.mark.parametrize("kernel", PASSING_DATA)
def test_each_program_sees_what_those_before_it_stored(everywhere, kernel):
    data, flag = arguments()
    kernel[(40,)](data, flag)
    assert (data == 40).all()


@pytest.mark.large
def test_a_lock_holds_under_contention(schedule):
    data = np.zeros(40, np.float16)
    add_under_a_lock[(500,)](data, np.zeros(1, np.int32))
    assert (data == 500).all()


@pytest.mark.parametrize("kernel", PASSING_DATA)
def test_without_fences_each_program_has_a_launch_of_its_own(monkeypatch, kernel):
    device, launches = pretend(device_fences=False, platform="another"), []
    monkeypatch.setattr(device, "launched", lambda event, name: launches.append(event))
    data, flag = (Array.from_numpy(x, device) for x in arguments())
    kernel[(40,)](data, flag)
    assert len(launches) == 40
    assert (data.numpy() == 40).all()


@pytest.mark.large
def test_programs_that_all_run_at_once_may_wait_for_later_ones(schedule):
    spec = get_device().spec
    target = get_device().target
    count = target.machine.cores if spec.device_fences and target.has_forward_progress else 1
    data = np.zeros(2 * count, np.float32)
    meet[(count,)](data, np.zeros(1, np.int32))
    np.testing.assert_array_equal(data[count:], np.roll(np.arange(count), -1))


@pytest.mark.large
def test_a_wait_for_a_program_that_cannot_start_raises(everywhere):
    with pytest.raises(ocl_dsl.OclDslError, match=r"program \(?0.*a second launch"):
        meet[(5000,)](np.zeros(10_000, np.float32), np.zeros(1, np.int32))


@ocl_dsl.kernel
def count_until_told(out, stop):
    turns = 0
    while tl.atomic_load(stop) == 0 and turns < 200_000:
        turns += 1
    tl.store(out, turns)


@pytest.mark.large
def test_a_long_loop_that_also_watches_a_flag_is_not_taken_for_stuck(one_schedule):
    out, stop = arguments()
    count_until_told[(1,)](out, stop)
    assert out[0] == 200_000


RETRY = "a = 0.0\n    while tl.atomic_cas(x, a, a * 2, R) != a: a = tl.atomic_load(x, None, R)"


@pytest.mark.parametrize(
    ("body", "alone_on_m1", "waits"),
    [
        ("tl.store(x + 1, 1); tl.atomic_add(x, 1)", False, False),
        ("tl.store(x + tl.atomic_add(f, 1), 1)", False, False),
        ("while tl.atomic_add(f, 1, sem=R) < 9: tl.store(x, 1)", False, False),
        ("while tl.load(x) < 9: tl.store(x, tl.load(x) + 1)", False, False),
        (RETRY, False, False),
        (
            "tl.atomic_add(x, 1, sem=R); tl.atomic_add(f, 1) and tl.store(f, tl.atomic_load(x))",
            True,
            False,
        ),
        ("while tl.atomic_xchg(f, 1, sem=R): pass\n    tl.atomic_xchg(f, 0, sem=R)", True, False),
        ("while tl.atomic_cas(f, 1, 1) != 1: pass", True, True),
        ("while tl.atomic_add(f, 0) == 0: pass", True, True),
        ("while tl.atomic_cas(f, 1, 0) != 1: pass\n    tl.atomic_xchg(f + 1, 1)", True, True),
        ("while tl.load(f, volatile=True) == 0: pass\n    tl.store(f + 1, 1)", True, True),
        ("while tl.atomic_load(f, sem=R) < 9: tl.atomic_add(f, 1, sem=R)", False, False),
    ],
)
def test_only_programs_that_depend_on_each_other_are_kept_apart(body, alone_on_m1, waits):
    kernel = kernel_from(f"@kernel\ndef k(x, f):\n    {body}\n", R="relaxed")
    on_m1, on_arc = (kernel.compile(*arguments(), target=x).program for x in ("m1", "arc-a770"))
    assert (on_m1.runs_alone, on_arc.runs_alone, on_arc.waits) == (alone_on_m1, False, waits)


@pytest.mark.tools
@pytest.mark.parametrize("kernel", [*PASSING_DATA, meet])
def test_the_vendors_compilers_make_fences_for_the_whole_device(kernel):
    fences = {
        "arc-a770": r"fence.ugm.(invalidate|evict).(tile|gpu)",
        "iris-xe": "flushing L1",
        "gfx90c": "buffer_wbinvl1_vol",
    }
    for target, fence in fences.items():
        program = kernel.compile(*arguments(), target=target).program
        assert "memory_order_acq_rel, memory_scope_device" in program.source
        assert re.search(fence, assemble(program, target).text)
    assert "membar.gl" in assemble(kernel.compile(*arguments(), target="h100").program, "h100").text
    check_strict_opencl_1_2(kernel.compile(*arguments(), target="m1").source)
