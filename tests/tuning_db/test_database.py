import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from tuning_db import DatabaseWarning, schema
from tuning_db.database import Database
from tuning_db.records import Entry, Label, Miss, Problem, Trial, Winner

SAMPLES = Path(__file__).parent / "samples"
PROBLEM = Problem("a device", "gemm'; --", "float32", "driver 1", "abc", (64, 128))
LABEL = Label("gemm", "50×100", 1e6, "GFLOP/s")  # noqa: RUF001
WINNER = Winner({"BLOCK": 4, "staging": "a", "pad": True}, "space", 0.5, 1.0, LABEL)
TRIALS = [Trial({"BLOCK": 8}, "failed", None, "too large"), Trial(WINNER.config, "ok", 0.5)]
ENTRY = Entry(PROBLEM, WINNER, TRIALS)
MISS = Miss("a device", "bucket", LABEL, {"planner": "plan_gemm"}, 2e6)


@pytest.fixture
def path(tmp_path):
    Database(tmp_path / "db").merge([ENTRY])
    return tmp_path / "db"


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_results_survive_reopening_and_stay_with_their_problem(path):
    database = Database(path)
    assert database.entries() == [ENTRY]
    assert database.winners(replace(PROBLEM, sizes=(1, 1))) == {(64, 128): WINNER}
    for field in ("device", "kernel", "variant", "toolchain", "source"):
        other = replace(PROBLEM, **{field: "other"})
        assert (database.winner(other), database.winners(other), database.trials(other)) == (
            None,
            {},
            [],
        )


def test_misses_add_up_and_removal_leaves_nothing(path):
    database = Database(path)
    database.add_misses([replace(MISS, bucket="small", cost=3e6), MISS, MISS])
    assert [(x.bucket, x.cost) for x in database.misses()] == [("bucket", 4e6), ("small", 3e6)]
    database.remove([PROBLEM], database.misses())
    assert (database.entries(), database.misses(), execute(path, "SELECT * FROM trials")) == (
        [],
        [],
        [],
    )


def test_a_merge_keeps_the_faster_but_never_overrules_a_failure(path):
    database = Database(path)
    slower, failed_here = replace(WINNER, seconds=0.6), Winner({"BLOCK": 8}, "", 0.1, 1.0, LABEL)
    theirs = [Trial({"BLOCK": 8}, "ok", 0.1), Trial(WINNER.config, "ok", 0.6)]
    assert database.merge([Entry(PROBLEM, x, theirs) for x in (slower, failed_here)]) == 0
    assert database.entries() == [ENTRY]
    faster = replace(WINNER, config={"BLOCK": 2}, seconds=0.4)
    assert (database.merge([Entry(PROBLEM, faster, [])]), database.winner(PROBLEM)) == (1, faster)


@pytest.mark.parametrize("version", range(1, len(schema.MIGRATIONS) + 1))
@pytest.mark.parametrize("later", [[], [("CREATE TABLE later (x)",)]], ids=["now", "migrated"])
def test_every_format_opens_whole(tmp_path, monkeypatch, version, later):
    monkeypatch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS + later)
    path = shutil.copy(SAMPLES / f"v{version}.sqlite", tmp_path)
    database = Database(Path(path))
    assert (database.entries(), database.misses()) == ([ENTRY], [MISS])
    assert database.peaks("a device") == {"GB/s": 30.0}
    assert execute(path, "PRAGMA user_version") == [(len(schema.MIGRATIONS),)]


@pytest.mark.parametrize("opened_first", [False, True])
def test_a_newer_format_is_left_untouched(path, opened_first):
    database = Database(path) if opened_first else None
    execute(path, f"PRAGMA user_version = {len(schema.MIGRATIONS) + 1}")
    before = path.read_bytes()
    with pytest.warns(DatabaseWarning, match="will not be saved"):
        (database := database or Database(path)).set_winner(PROBLEM, WINNER)
    assert database.winner(PROBLEM) == WINNER
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:5000]),
    "overwritten": lambda path: path.write_bytes(b"not a database" * 100),
    "no table": lambda path: execute(path, "DROP TABLE winners"),
    "not JSON": lambda path: execute(path, "UPDATE winners SET config = '{'"),
    "not text": lambda path: execute(path, "UPDATE winners SET config = CAST(x'ff' AS TEXT)"),
    "no time": lambda path: execute(path, "UPDATE winners SET seconds = 0"),
    "no sizes": lambda path: execute(path, "UPDATE problems SET sizes = '3'"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_set_aside_with_one_warning(path, damage):
    bystander = Database(path)
    DAMAGE[damage](path)
    before = path.read_bytes()
    with pytest.warns(DatabaseWarning, match="is kept as") as warned:
        database = Database(path)
        assert database.winners(PROBLEM) == {}
        bystander.set_winner(PROBLEM, WINNER)
    (aside,) = path.parent.glob("db.damaged-*")
    assert (len(warned), aside.read_bytes(), Database(path).winner(PROBLEM)) == (1, before, WINNER)


def test_a_cache_that_cannot_be_made_degrades_to_memory(path):
    with pytest.warns(DatabaseWarning, match="will not be saved"):
        database = Database(path / "under a file" / "db")
    database.set_winner(PROBLEM, WINNER)
    assert database.winner(PROBLEM) == WINNER


def test_a_read_only_file_still_serves_its_winners(path, monkeypatch):
    connect = sqlite3.connect

    def read_only(name, *args, **kwargs):
        """File modes do not stop root."""
        return connect(
            name if name == ":memory:" else f"file:{name}?mode=ro", *args, uri=True, **kwargs
        )

    monkeypatch.setattr(sqlite3, "connect", read_only)
    database = Database(path)
    with pytest.warns(DatabaseWarning, match="will not be saved"):
        database.add_misses([MISS])
    assert (database.winner(PROBLEM), database.misses()) == (WINNER, [MISS])


def test_a_file_name_that_is_not_utf8_is_not_taken_for_damage(path):
    database, problem = Database(path), replace(PROBLEM, variant="caf\udce9")
    database.add_trial(problem, Trial({}, "failed", None, "caf\udce9/kernel.py:3"))
    assert [x.detail for x in database.trials(problem)] == [r"caf\udce9/kernel.py:3"]
    assert database.winner(PROBLEM) == WINNER
