import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from tuning_db import DatabaseWarning, schema
from tuning_db.database import Database
from tuning_db.records import Entry, Label, Miss, Predictor, Problem, Sample, Trial, Winner

SAMPLES = Path(__file__).parent / "samples"
PROBLEM = Problem("a device", "gemm'; --", "float32", "driver 1", "abc", (64, 128))
LABEL = Label("gemm", "50×100", 1e6, "GFLOP/s")  # noqa: RUF001
WINNER = Winner({"BLOCK": 4, "staging": "a", "pad": True}, "space", 0.5, 1.0, LABEL)
TRIALS = [Trial({"BLOCK": 8}, "failed", None, "too large"), Trial(WINNER.config, "ok", 0.5)]
ENTRY = Entry(PROBLEM, WINNER, TRIALS)
MISS = Miss("a device", "bucket", LABEL, {"planner": "gemm"}, 2e6)
SAMPLE = Sample(LABEL, (6.0, 7.0), 2.0, 0.25, 1.0, 0.5, (0.5,), (1.0,))
PREDICTOR = Predictor("a device", "gemm", "float32", "driver 1", "a", (WINNER.config,), (SAMPLE,))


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
    assert database.predictors() == [PREDICTOR] * (version >= 3)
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


def test_what_can_be_read_of_a_damaged_file_is_kept(path):
    Database(path).add_misses([MISS])
    execute(path, "DROP TABLE winners")
    with pytest.warns(DatabaseWarning, match="is kept as"):
        assert Database(path).entries() == [replace(ENTRY, winner=None)]
    assert Database(path).misses() == [MISS]


def test_a_bad_page_loses_only_its_rows(path):
    Database(path).add_misses([replace(MISS, bucket=f"bucket {i:04}") for i in range(500)])
    data, ((page,),) = bytearray(path.read_bytes()), execute(path, "PRAGMA page_size")
    start = data.index(b'bucket 0250{"op"') // page * page
    data[start : start + page] = bytes(page)
    path.write_bytes(data)
    with pytest.warns(DatabaseWarning, match="is kept as"):
        assert 450 < len(Database(path).misses()) < 500
    assert Database(path).entries() == [ENTRY]


OTHER = replace(ENTRY, problem=replace(PROBLEM, sizes=(2, 2)))
NOT_UTF8 = "CAST(x'ff' AS TEXT)"
BAD_ROWS = {
    "problems": ["sizes = '3'", "sizes = '[64,128]'", f"kernel = {NOT_UTF8}"],
    "trials": [
        *("config = '{bad'", "config = '[]'", """config = '{"a": [1]}'""", "status = 'odd'"),
        *(f"config = '{'[' * 5000}'", f"detail = {NOT_UTF8}", "status = 'ok'"),
    ],
    "winners": [
        *("config = '{'", f"config = {NOT_UTF8}", "space = x'00'", "label = '{}'"),
        *("seconds = 0", "seconds = 1e999", "default_seconds = 'soon'"),
    ],
    "misses": ["recipe = '7'", "label = ''", "cost = 1e999", "cost = -1", f"bucket = {NOT_UTF8}"],
    "predictors": [
        *("configs = '{'", "configs = '[]'", "samples = '[{}]'", f"family = {NOT_UTF8}"),
        "samples = replace(samples, '0.25', 'NaN')",
    ],
    "peaks": ["rate = 'fast'", "rate = 0", f"unit = {NOT_UTF8}"],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("table", "change"),
    [(table, x) for table, changes in BAD_ROWS.items() for x in changes],
    ids=lambda text: text[:24],
)
def test_a_bad_row_loses_only_itself(path, table, change):
    database, misses = Database(path), [MISS, replace(MISS, bucket="other", cost=1.0)]
    predictors = [PREDICTOR, replace(PREDICTOR, family="other")]
    database.merge([OTHER], predictors)
    database.add_misses(misses)
    database.set_peaks("a device", {"GB/s": 1.0, "GFLOP/s": 2.0})
    execute(path, f"UPDATE {table} SET {change} WHERE rowid = 1")

    def contents():
        found = database.entries(), database.misses(), database.predictors()
        return *found, database.peaks("a device")

    left = {
        "problems": [],
        "trials": [replace(ENTRY, trials=TRIALS[1:])],
        "winners": [replace(ENTRY, winner=None)],
    }
    want = (
        [*left.get(table, [ENTRY]), OTHER],
        misses[table == "misses" :],
        predictors[table == "predictors" :],
        {"GFLOP/s": 2.0} | ({} if table == "peaks" else {"GB/s": 1.0}),
    )
    with pytest.warns(DatabaseWarning, match=f"row of {table}") as warned:
        assert contents() == want
    assert (len(warned), contents(), list(path.parent.iterdir())) == (1, want, [path])


def test_a_new_problem_does_not_adopt_the_rows_of_a_lost_one(path):
    execute(path, "DELETE FROM problems")
    database = Database(path)
    database.add_trial(OTHER.problem, TRIALS[0])
    assert database.entries() == [Entry(OTHER.problem, None, TRIALS[:1])]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("later", [[], [("CREATE TABLE later (x)",)]], ids=["now", "migrated"])
def test_a_database_restored_from_an_sql_dump_opens_whole(path, monkeypatch, later):
    restored = path.with_name("restored")
    with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(restored)) as target:
        target.executescript("\n".join(source.iterdump()))
    monkeypatch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS + later)
    assert Database(restored).entries() == [ENTRY]
    assert execute(restored, "PRAGMA user_version") == [(len(schema.MIGRATIONS),)]


def test_merging_reads_no_more_rows_than_it_is_given(path, monkeypatch):
    """A file could otherwise repeat one problem, and take a time that grows as its square."""
    parsed, loads = [], json.loads
    monkeypatch.setattr(json, "loads", lambda text: parsed.append(text) or loads(text))
    Database(path).merge([Entry(PROBLEM, None, [Trial({"n": n}, "ok", 1.0)]) for n in range(100)])
    assert len(parsed) <= 200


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
