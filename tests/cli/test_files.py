"""The files that `ocl-tune` writes, and those that the first release wrote."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from cli.main import main
from ocl_dsl.autotune import keys
from ocl_dsl.runtime.driver.device import get_device
from ops_library.dispatch import call_records, stored_names
from tests.cli.test_cli import invoke
from tests.tuning_db.test_database import ENTRY, MISS, SAMPLES, execute
from tuning_db import exchange, renames
from tuning_db.database import Database

pytestmark = pytest.mark.usefixtures("empty_cache")
RELEASE = SAMPLES / "first_release"


def files_in(folder):
    return {x: x.read_bytes() for x in folder.rglob("*") if x.is_file()}


@pytest.mark.parametrize("command", [["export"], ["export", "-o"], ["report"], ["check", "-o"]])
def test_no_database_is_written_over(command, tmp_path, monkeypatch):
    keys.database().merge([ENTRY])
    monkeypatch.chdir(tmp_path)
    Database(Path("other/copy.db")).merge([ENTRY])
    os.link("cache/tuning.sqlite", "hard.json")
    targets = ["hard.json", "other/../cache/tuning.sqlite", "other/tuning.sqlite", "other/copy.db"]
    targets += [f"cache/tuning.sqlite{x}" for x in ("-wal", "-shm", "-journal")]
    targets += ["other/copy.db-wal"]
    if os.name == "posix":
        os.symlink("cache/tuning.sqlite", "soft.json")
        os.symlink("cache/tuning.sqlite-wal", "dangling.json")
        targets += ["soft.json", "dangling.json"]
    before = files_in(tmp_path)
    for target in targets:
        result = CliRunner().invoke(main, [*command, target])
        assert (result.exit_code, "is a database" in result.stderr) == (2, True), target
    assert files_in(tmp_path) == before


def test_an_export_may_lie_beside_the_database_and_replace_another(empty_cache):
    keys.database().merge([ENTRY])
    for _ in range(2):
        invoke("export", empty_cache / "tuning.sqlite.json")
    assert exchange.loads((empty_cache / "tuning.sqlite.json").read_bytes()).entries == [ENTRY]


def test_an_export_that_could_not_be_imported_is_refused(tmp_path, monkeypatch):
    keys.database().merge([ENTRY])
    monkeypatch.setattr(exchange, "MAX_BYTES", 10)
    result = CliRunner().invoke(main, ["export", str(tmp_path / "all.json")])
    assert (result.exit_code, (tmp_path / "all.json").exists()) == (1, False)
    assert "--device or --op" in result.stderr


@pytest.fixture
def released_cache(empty_cache):
    return shutil.copytree(RELEASE / "cache", empty_cache)


@pytest.mark.filterwarnings("error::tuning_db.DatabaseWarning")
def test_the_released_database_and_export_open_whole(released_cache):
    shown = invoke("show", "--json")
    assert [(x["problem"]["kernel"], x["trials"]) for x in shown["entries"]] == [
        ("double", 3),
        *(("gemm_kernel", trials) for trials in (3, 5, 1)),
    ]
    assert shown["entries"][0]["winner"]["config"] == {"BLOCK": 1024}
    assert len(shown["untuned"]) == 19
    assert shown["untuned"][0]["shape"] == "threshold_backward 25088 float32"
    released = json.loads((RELEASE / "export.json").read_bytes())
    for entry in released["entries"]:
        entry["winner"] |= {"code": "", "is_timed": True}
    assert json.loads(invoke("export")) == released | {"version": 3, "predictors": []}
    entries = keys.database().entries()
    invoke("clear", "--yes")
    assert invoke("import", RELEASE / "export.json", "--json")["winners_taken"] == 4
    assert keys.database().entries() == entries


def test_one_bad_trial_leaves_the_rest_of_the_released_database(released_cache):
    execute(released_cache / "tuning.sqlite", "UPDATE trials SET config = '{bad' WHERE id = 1")
    shown = invoke("show", "--json")
    assert ([x["trials"] for x in shown["entries"]], len(shown["untuned"])) == ([2, 3, 5, 1], 19)


def test_each_released_miss_still_compiles_as_the_call_that_it_was(released_cache):
    for miss in keys.database().misses():
        call = call_records.follow(miss.recipe, get_device())
        assert call.label == miss.label
        assert "__kernel" in call.compile(get_device().spec).source


@pytest.mark.parametrize(
    "which", ["%fused_silu%", pytest.param("%", marks=pytest.mark.thorough)], ids=["fused", "all"]
)
def test_released_misses_are_tuned(released_cache, monkeypatch, which):
    with closing(sqlite3.connect(released_cache / "tuning.sqlite")) as sql, sql:
        sql.execute("DELETE FROM misses WHERE label NOT LIKE ?", (which,))
        sql.execute("UPDATE misses SET device = ?", (keys.device_key(get_device()),))
    monkeypatch.setattr("cli.tune.STANDARD", [])
    calls = (call_records.follow(x.recipe, get_device()) for x in keys.database().misses())
    spaces = {x.label.shape: x.request().space for x in calls}
    missed = {shape for shape, x in spaces.items() if x.choices or len(x.listed) > 1}
    due = (x for x in missed if keys.database().misses())
    runs = [invoke("--budget", "0.1", "--json")["results"] for _ in due]
    assert {x["shape"] for results in runs for x in results if x["was_missed"]} == missed != set()
    assert keys.database().misses() == []


@pytest.mark.parametrize(
    "arguments", [[], [[], 1, 2], [[{"array": "float32", "shape": [1], "strides": []}]]]
)
def test_a_recipe_that_cannot_be_followed_is_dropped(arguments, monkeypatch):
    recipe = {"planner": "plan_pointwise", "arguments": arguments}
    keys.database().add_misses([replace(MISS, device=keys.device_key(get_device()), recipe=recipe)])
    monkeypatch.setattr("cli.tune.STANDARD", [])
    result = CliRunner().invoke(main, ["--budget", "1"])
    assert ("is skipped" in result.stderr, keys.database().misses()) == (True, [])


def test_format_1s_names_become_todays(released_cache):
    kernels = {entry.problem.kernel for entry in keys.database().entries()}
    buckets = {json.loads(miss.bucket)[0] for miss in keys.database().misses()}
    assert {"pointwise_kernel", "random_kernel"} <= kernels | buckets
    assert not {"map_kernel", "sample_kernel"} & (kernels | buckets)
    exported = exchange.loads((RELEASE / "export.json").read_bytes())
    assert {entry.problem.kernel for entry in exported.entries} == kernels


def test_a_dump_of_format_1_is_migrated_too(released_cache):
    execute(released_cache / "tuning.sqlite", "PRAGMA user_version = 0")
    planners = {miss.recipe["planner"] for miss in keys.database().misses()}
    assert {"gemm", "pointwise"} <= planners <= stored_names.planners.keys()


def test_a_users_kernel_keeps_a_name_that_the_library_gave_up():
    assert renames.kernel_in_format_2("map_kernel", "n=int32 x=*float32") == "map_kernel"
