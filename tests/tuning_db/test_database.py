import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from tuning_db import Database, DatabaseWarning, Problem, Trial, Winner, schema

PROBLEM = Problem("a device", "gemm'; --", "v1", "float32", (64, 128))
WINNER = Winner({"BLOCK": 4, "staging": "a"}, "space", 0.5, 1.0)


def test_results_survive_reopening_and_stay_with_their_problem(tmp_path):
    first, trial = Database(tmp_path / "db"), Trial({"BLOCK": 8}, "failed", None, "too large")
    first.add_trial(PROBLEM, Trial({"BLOCK": 8}, "ok", 1.0))
    first.add_trial(PROBLEM, trial)
    first.set_winner(PROBLEM, WINNER)
    second = Database(tmp_path / "db")
    assert second.trials(PROBLEM) == [trial]
    assert second.winners(replace(PROBLEM, sizes=(1, 1))) == {(64, 128): WINNER}
    for field in ("device", "kernel", "version", "variant"):
        other = replace(PROBLEM, **{field: "other"})
        assert (second.winners(other), second.trials(other)) == ({}, [])


def test_the_file_records_its_format(tmp_path):
    Database(tmp_path / "db")
    with closing(sqlite3.connect(tmp_path / "db")) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (schema.VERSION,)


@pytest.mark.parametrize("fault", ["newer", "damaged"])
def test_a_file_that_cannot_be_used_is_left_untouched(tmp_path, fault):
    path = tmp_path / "db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"PRAGMA user_version = {schema.VERSION + 1}")
    if fault == "damaged":
        path.write_bytes(b"not a database" * 100)
    before = path.read_bytes()
    with pytest.warns(DatabaseWarning):
        database = Database(path)
    database.set_winner(PROBLEM, WINNER)
    assert database.winners(PROBLEM) == {(64, 128): WINNER}
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "damage", ["winners SET config = '{'", "winners SET config = '3'", "problems SET sizes = 'x'"]
)
def test_a_damaged_value_gives_a_warning_and_no_winner(tmp_path, damage):
    Database(tmp_path / "db").set_winner(PROBLEM, WINNER)
    with closing(sqlite3.connect(tmp_path / "db")) as connection, connection:
        connection.execute(f"UPDATE {damage}")
    with pytest.warns(DatabaseWarning):
        assert Database(tmp_path / "db").winners(PROBLEM) == {}
