"""Many writers to one address."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from benchmarks.targets.compilers import assemble, check_strict_opencl_1_2
from ocl_dsl.runtime.driver.executable import KernelImage
from ops_library import Array
from ops_library.ops import indexing
from ops_library.ops.indexing import Index, Places
from tests.support import kernel_from, pretend, skip_unless_the_device_has


@ocl_dsl.kernel
def crowd(cells, values, UPDATE: tl.constexpr):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    UPDATE(cells + i % 3, tl.load(values + i))


def compiled(update, target, dtype="float32"):
    return crowd.compile(np.zeros(4, dtype), np.zeros(4, dtype), update, target=target)


@pytest.mark.tools
def test_writers_in_lockstep_add_in_a_few_tries_each(tmp_path):
    functions = compiled(tl.atomic_add, "m1").source.partition("__kernel")[0]
    (tmp_path / "update.h").write_text(functions)
    name = re.search(r"(\w+)\(volatile", functions)[1]
    build = ["clang-19", "-w", f"-I{tmp_path}", "-DWRITERS=2048", f"-DUPDATE={name}"]
    subprocess.run([*build, Path(__file__).with_name("lockstep.c")], cwd=tmp_path, check=True)
    atomics, total = map(int, subprocess.check_output(tmp_path / "a.out").split())
    assert total == 2048 * 2049 // 2
    assert atomics < 8 * 2048


@pytest.mark.tools
@pytest.mark.parametrize(
    ("update", "target", "instruction"),
    [
        (tl.atomic_add, "arc-a770", "atomic_fadd"),
        (tl.atomic_add, "gfx90c", "atomic_swap"),
        (tl.atomic_max, "gfx90c", "atomic_smax"),
        (tl.atomic_min, "arc-a770", "atomic_umax"),
    ],
)
def test_the_vendors_instructions_are_used(update, target, instruction):
    assert instruction in assemble(compiled(update, target).program, target).text
    for dtype in ("float16", "float32"):
        check_strict_opencl_1_2(compiled(update, "m1", dtype).source)


@pytest.mark.tools
def test_nvidia_adds_in_one_instruction():
    assert "atom.global.add.f32" in assemble(compiled(tl.atomic_add, "h100").program, "h100").text


@pytest.mark.large
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_crowd_loses_no_term_and_spares_its_neighbour(schedule, monkeypatch, rng, dtype):
    """Few threads rarely collide twice, so merging is made to start at once."""
    skip_unless_the_device_has(dtype, atomic=True)
    image_of = KernelImage.of
    monkeypatch.setattr(
        KernelImage, "of", lambda x: image_of(replace(x, source=x.source.replace("tries < 2", "0")))
    )
    values = np.zeros(256 * 4000, dtype)
    count = 2000 if dtype == "float16" else len(values)
    values[:count] = rng.choice([-1, 1], count)
    rng.shuffle(values)
    cells = np.array([5, 6, 7, np.nan], dtype)
    expected = np.add(cells, [*(values[i::3].sum(dtype="f8") for i in range(3)), 0])
    crowd[(4000,)](cells, values, tl.atomic_add)
    np.testing.assert_array_equal(cells, expected)


@pytest.mark.parametrize("target", ["m1", "gfx90c", "iris-xe"])
def test_a_loop_that_may_retry_for_long_makes_its_launches_paced(target):
    fetching = kernel_from("@kernel\ndef k(x):\n    tl.store(x + 1, tl.atomic_add(x, 1))\n")
    assert fetching.compile(np.zeros(2, "f4"), target=target).program.is_open_ended
    assert not compiled(tl.atomic_add, target).program.is_open_ended


@pytest.mark.parametrize(
    ("fold", "reference", "with_own"),
    [("sum", np.sum, True), ("max", np.max, False), (None, lambda x, axis: x[-1], True)],
)
def test_under_a_watchdog_long_runs_of_one_index_are_folded_in_stretches(
    one_schedule, monkeypatch, rng, fold, reference, with_own
):
    monkeypatch.setattr(indexing, "_LEAST_STRETCH", 4)
    device, count = pretend(watchdog=True), 200
    places = rng.choice(4, count, p=[0.05, 0.7, 0.05, 0.2])
    values = rng.integers(-9, 9, (count, 3)).astype(np.float16)
    target, index = Array.from_numpy(np.full((4, 3), 50, "f2"), device), places[:, None]
    where = Places((count, 3), (0, 1), [Index(Array.from_numpy(index, device), 4, 3)], "put")
    indexing.put(
        target, where, Array.from_numpy(values, device), fold, ordered=True, with_own=with_own
    )
    expected = [reference(values[places == i], axis=0) + 50 * (fold == "sum") for i in range(4)]
    np.testing.assert_array_equal(target.numpy(), expected)


@pytest.mark.large
def test_no_work_item_walks_the_whole_of_a_long_run(monkeypatch):
    """The values are zeroed just before the walk, so the sum lacks those that it reads itself."""
    device, count, walks = pretend(watchdog=True), 40_000, []
    apply_to = indexing.pointwise.apply_to

    def with_spoiled_values(function, *rest):
        if function is indexing._put_in_order:
            walks.append(function)
            device.upload(values.buffer, 0, np.zeros(count, "f4"))
        apply_to(function, *rest)

    monkeypatch.setattr(indexing.pointwise, "apply_to", with_spoiled_values)
    target, values, index = (
        Array.from_numpy(x, device)
        for x in (np.zeros(1, "f4"), np.ones(count, "f4"), np.zeros(count, "i8"))
    )
    where = Places((count,), (0,), [Index(index, 1, 1)], "put")
    indexing.put(target, where, values, "sum", ordered=True, with_own=True)
    assert walks and count - target.numpy()[0] < 1024
