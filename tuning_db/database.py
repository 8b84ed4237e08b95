"""Reads and writes one database file."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from sqlite3 import Connection as Sql
from typing import Any, TypeVar

from tuning_db import rows
from tuning_db.connection import Connection
from tuning_db.records import Entry, Miss, Problem, Trial, Winner

T = TypeVar("T")
_KEY = ("device", "kernel", "variant", "toolchain", "source", "sizes")
_WINNER = "config, space, seconds, default_seconds, label"
_WINNERS = "problems JOIN winners ON problem = id"


def _equal(columns: Sequence[str]) -> str:
    return " AND ".join(f"{column} = ?" for column in columns)


_PROBLEM_ID = f"(SELECT id FROM problems WHERE {_equal(_KEY)})"


class Database:
    """Threads and processes may share one. Each method is one transaction."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection = Connection(path)
        self._connection.run(lambda sql: None)

    @property
    def unusable(self) -> str | None:
        """Why results are being kept only in memory, if they are."""
        return self._connection.unusable

    def winner(self, problem: Problem) -> Winner | None:
        return self._connection.run(lambda sql: _winner(sql, problem))

    def winners(self, problem: Problem) -> dict[tuple[int, ...], Winner]:
        """The winners, by their sizes, of every problem that differs from this only in size."""
        query = f"SELECT sizes, {_WINNER} FROM {_WINNERS} WHERE {_equal(_KEY[:-1])}"
        return dict(self._select(query, rows.key(problem)[:-1], _sized_winner))

    def related_winners(self, problem: Problem) -> list[tuple[Problem, Winner]]:
        """Those of the same kernel's name on the same device, however stale."""
        query = f"SELECT {', '.join(_KEY)}, {_WINNER} FROM {_WINNERS} WHERE {_equal(_KEY[:2])}"
        return self._select(query, rows.key(problem)[:2], _problem_and_winner)

    def trials(self, problem: Problem) -> list[Trial]:
        return self._connection.run(lambda sql: _trials(sql, problem))

    def add_trial(self, problem: Problem, trial: Trial) -> None:
        self._connection.run(lambda sql: _put_trials(sql, problem, [trial]), writes=True)

    def set_winner(self, problem: Problem, winner: Winner) -> None:
        self._connection.run(lambda sql: _put_winner(sql, problem, winner), writes=True)

    def entries(self) -> list[Entry]:
        def read(sql: Sql) -> list[Entry]:
            query = f"SELECT {', '.join(_KEY)} FROM problems ORDER BY device, kernel, id"
            problems = itertools.starmap(rows.problem, sql.execute(query).fetchall())
            return [Entry(x, _winner(sql, x), _trials(sql, x)) for x in problems]

        return self._connection.run(read)

    def merge(self, entries: Sequence[Entry]) -> int:
        """Keep the faster of two results, but never overrule a failure seen here.

        Return how many winners were taken.
        """
        return self._connection.run(lambda sql: sum(_merge(sql, x) for x in entries), writes=True)

    def remove(self, problems: Iterable[Problem] = (), misses: Iterable[Miss] = ()) -> None:
        keys, buckets = list(map(rows.key, problems)), [(x.device, x.bucket) for x in misses]

        def delete(sql: Sql) -> None:
            sql.executemany(f"DELETE FROM problems WHERE {_equal(_KEY)}", keys)
            sql.executemany("DELETE FROM misses WHERE device = ? AND bucket = ?", buckets)

        self._connection.run(delete, writes=True)

    def add_misses(self, misses: Sequence[Miss]) -> None:
        """Costs add up, and the first recipe of a bucket stays."""
        statement = (
            "INSERT INTO misses VALUES (?, ?, ?, ?, ?) "
            "ON CONFLICT (device, bucket) DO UPDATE SET cost = cost + excluded.cost"
        )
        values = [
            (x.device, x.bucket, rows.text(x.label), rows.text(x.recipe), x.cost) for x in misses
        ]
        self._connection.run(lambda sql: sql.executemany(statement, values), writes=True)

    def misses(self) -> list[Miss]:
        """The costliest first."""
        query = "SELECT device, bucket, label, recipe, cost FROM misses ORDER BY cost DESC"
        return self._select(query, (), rows.miss)

    def peaks(self, device: str) -> dict[str, float]:
        """A device's highest measured rates, by unit."""
        query = "SELECT unit, rate FROM peaks WHERE device = ?"
        return dict(self._select(query, (device,), lambda *row: row))

    def set_peaks(self, device: str, rates: Mapping[str, float]) -> None:
        statement = "INSERT OR REPLACE INTO peaks VALUES (?, ?, ?)"
        values = [(device, *pair) for pair in rates.items()]
        self._connection.run(lambda sql: sql.executemany(statement, values), writes=True)

    def _select(self, query: str, values: Sequence[Any], parse: Callable[..., T]) -> list[T]:
        return self._connection.run(lambda sql: [parse(*x) for x in sql.execute(query, values)])


def _sized_winner(sizes: str, *columns: Any) -> tuple[tuple[int, ...], Winner]:
    return rows.sizes(sizes), rows.winner(*columns)


def _problem_and_winner(*columns: Any) -> tuple[Problem, Winner]:
    return rows.problem(*columns[: len(_KEY)]), rows.winner(*columns[len(_KEY) :])


def _winner(sql: Sql, problem: Problem) -> Winner | None:
    query = f"SELECT {_WINNER} FROM winners WHERE problem = {_PROBLEM_ID}"
    row = sql.execute(query, rows.key(problem)).fetchone()
    return rows.winner(*row) if row else None


def _trials(sql: Sql, problem: Problem) -> list[Trial]:
    query = f"SELECT config, status, seconds, detail FROM trials WHERE problem = {_PROBLEM_ID}"
    return [rows.trial(*row) for row in sql.execute(f"{query} ORDER BY id", rows.key(problem))]


def _id(sql: Sql, problem: Problem) -> int:
    sql.execute("INSERT OR IGNORE INTO problems VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows.key(problem))
    return int(sql.execute(f"SELECT {_PROBLEM_ID}", rows.key(problem)).fetchone()[0])


def _put_trials(sql: Sql, problem: Problem, trials: Iterable[Trial]) -> None:
    number = _id(sql, problem)
    sql.executemany(
        "INSERT INTO trials VALUES (NULL, ?, ?, ?, ?, ?) ON CONFLICT (problem, config) DO UPDATE "
        "SET status = excluded.status, seconds = excluded.seconds, detail = excluded.detail",
        [
            (number, rows.text(x.config), x.status, x.seconds, rows.encodable(x.detail))
            for x in trials
        ],
    )


def _put_winner(sql: Sql, problem: Problem, winner: Winner) -> None:
    times, label = (winner.seconds, winner.default_seconds), rows.text(winner.label)
    row = (_id(sql, problem), rows.text(winner.config), winner.space, *times, label)
    sql.execute("INSERT OR REPLACE INTO winners VALUES (?, ?, ?, ?, ?, ?)", row)


def _merge(sql: Sql, entry: Entry) -> bool:
    known = {rows.text(trial.config): trial for trial in _trials(sql, entry.problem)}
    for trial in entry.trials:
        own = known.setdefault(rows.text(trial.config), trial)
        if own.seconds and trial.seconds and trial.seconds < own.seconds:
            known[rows.text(trial.config)] = trial
    _put_trials(sql, entry.problem, known.values())
    theirs, ours = entry.winner, _winner(sql, entry.problem)
    if theirs is None or (ours and _time_per_work(ours) <= _time_per_work(theirs)):
        return False
    verdict = known.get(rows.text(theirs.config))
    if verdict and verdict.status != "ok":
        return False
    _put_winner(sql, entry.problem, theirs)
    return True


def _time_per_work(winner: Winner) -> float:
    """Two shapes in one bucket can differ in work."""
    return winner.seconds / ((winner.label and winner.label.work) or 1)
