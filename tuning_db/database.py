"""Reads and writes one database file."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from sqlite3 import Connection as Sql
from typing import Any, TypeVar

from tuning_db import rows
from tuning_db.connection import Connection, DatabaseWarning
from tuning_db.reading import KEY, PROBLEM_ID, Reader, equal
from tuning_db.records import Entry, Miss, Predictor, Problem, Trial, Winner

T = TypeVar("T")
_NEW_TRIAL = "INSERT INTO trials VALUES (NULL, ?, ?, ?, ?, ?) ON CONFLICT (problem, config)"
_NEW_PREDICTOR = "INSERT OR {} INTO predictors VALUES (?, ?, ?, ?, ?, ?, ?)"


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
        return self._read(lambda reader: reader.winner(problem))

    def winners(self, problem: Problem) -> dict[tuple[int, ...], Winner]:
        """The winners, by their sizes, of every problem that differs from this only in size."""
        key = dict(zip(KEY[:-1], rows.key(problem), strict=False))
        found = self._read(lambda reader: reader.winners(**key))
        return {other.sizes: winner for other, winner in found}

    def related_winners(self, problem: Problem) -> list[tuple[Problem, Winner]]:
        """Those of the same kernel's name on the same device, however stale."""
        device, kernel, *_ = rows.key(problem)
        return self._read(lambda reader: reader.winners(device=device, kernel=kernel))

    def winners_elsewhere(self, problem: Problem) -> list[tuple[Problem, Winner]]:
        """Those of the same kernel's name and sizes, from any device and any version."""
        _, kernel, *_, sizes = rows.key(problem)
        return self._read(lambda reader: reader.winners(kernel=kernel, sizes=sizes))

    def statuses(self, problem: Problem, config: dict[str, Any]) -> set[str]:
        """A configuration's, for any variant and size of this kernel with this toolchain."""
        device, kernel, _, toolchain, *_ = rows.key(problem)
        among = f"SELECT id FROM problems WHERE {equal(['device', 'kernel', 'toolchain'])}"
        asked = f"problem IN ({among}) AND config = ?", device, kernel, toolchain, rows.text(config)
        return {x.status for x in self._read(lambda x: x.by_row("trials", *asked)).values()}

    def predictors(self, **key: str) -> list[Predictor]:
        """Those with these fields, the oldest first."""
        asked = equal(list(key)) or "1", *map(rows.encodable, key.values())
        return list(self._read(lambda reader: reader.by_row("predictors", *asked)).values())

    def set_predictor(self, predictor: Predictor) -> None:
        statement, row = _NEW_PREDICTOR.format("REPLACE"), rows.of_predictor(predictor)
        self._connection.run(lambda sql: sql.execute(statement, row), writes=True)

    def trials(self, problem: Problem) -> list[Trial]:
        return self._read(lambda reader: reader.trials(problem))

    def disputes(self, problem: Problem) -> dict[tuple[int, ...], list[Trial]]:
        """The trials of each size of this problem for which a candidate was found wrong."""
        wrong = "SELECT 1 FROM trials WHERE problem = problems.id AND status = 'wrong'"
        where = f"{equal(KEY[:-1])} AND EXISTS ({wrong})"

        def read(reader: Reader) -> dict[tuple[int, ...], list[Trial]]:
            found = reader.by_row("problems", where, *rows.key(problem)[:-1])
            return {x.sizes: reader.trials(x) for x in found.values()}

        return self._read(read)

    def add_trial(self, problem: Problem, trial: Trial) -> None:
        update = "status = excluded.status, seconds = excluded.seconds, detail = excluded.detail"
        self._connection.run(lambda sql: _put_trials(sql, problem, [trial], update), writes=True)

    def set_winner(self, problem: Problem, winner: Winner) -> None:
        self._connection.run(lambda sql: _put_winner(sql, problem, winner), writes=True)

    def entries(self) -> list[Entry]:
        def read(reader: Reader) -> list[Entry]:
            problems = reader.by_row("problems", "1", order="device, kernel, id")
            return [Entry(x, reader.winner(x), reader.trials(x)) for x in problems.values()]

        return self._read(read)

    def merge(self, entries: Sequence[Entry], predictors: Sequence[Predictor] = ()) -> int:
        """Keep the faster of two results, but never overrule a failure or a predictor from here.

        Return how many winners were taken.
        """

        def add(sql: Sql) -> int:
            sql.executemany(_NEW_PREDICTOR.format("IGNORE"), map(rows.of_predictor, predictors))
            return sum(_merge(sql, x) for x in entries)

        return self._connection.run(add, writes=True)

    def remove(
        self,
        problems: Iterable[Problem] = (),
        misses: Iterable[Miss] = (),
        predictors: Iterable[Predictor] = (),
    ) -> None:
        keys, buckets = list(map(rows.key, problems)), [(x.device, x.bucket) for x in misses]
        families = [rows.of_predictor(x)[:4] for x in predictors]
        where = equal(["device", "kernel", "family", "toolchain"])

        def delete(sql: Sql) -> None:
            sql.executemany(f"DELETE FROM problems WHERE {equal(KEY)}", keys)
            sql.executemany("DELETE FROM misses WHERE device = ? AND bucket = ?", buckets)
            sql.executemany(f"DELETE FROM predictors WHERE {where}", families)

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
        return list(self._read(lambda x: x.by_row("misses", "1", order="cost DESC")).values())

    def peaks(self, device: str) -> dict[str, float]:
        """A device's highest measured rates, by unit."""
        return dict(self._read(lambda x: x.by_row("peaks", "device = ?", device)).values())

    def set_peaks(self, device: str, rates: Mapping[str, float]) -> None:
        statement = "INSERT OR REPLACE INTO peaks VALUES (?, ?, ?)"
        values = [(device, *pair) for pair in rates.items()]
        self._connection.run(lambda sql: sql.executemany(statement, values), writes=True)

    def _read(self, read: Callable[[Reader], T]) -> T:
        """Damaged rows are deleted, so that they are reported once and can be written anew."""

        def work(sql: Sql, deletes: bool = False) -> tuple[T, dict[tuple[str, int], str]]:
            reader = Reader(sql)
            found = read(reader)
            for table, number in reader.damaged if deletes else ():
                sql.execute(f"DELETE FROM {table} WHERE rowid = ?", (number,))
            return found, reader.damaged

        found, damaged = self._connection.run(work)
        if damaged:
            found, damaged = self._connection.run(lambda sql: work(sql, True), writes=True)
        if damaged:
            (table, _), fault = next(iter(damaged.items()))
            more = f", and {len(damaged) - 1} more" * (len(damaged) > 1)
            message = f"{self.path}: dropped a damaged row of {table} ({fault}){more}"
            warnings.warn(message, DatabaseWarning, stacklevel=2)
        return found


def _id(sql: Sql, problem: Problem) -> int:
    key = rows.key(problem)
    added = sql.execute("INSERT OR IGNORE INTO problems VALUES (NULL, ?, ?, ?, ?, ?, ?)", key)
    number = int(sql.execute(f"SELECT {PROBLEM_ID}", key).fetchone()[0])
    # A problem that was lost may have left rows under the same number.
    for table in ("trials", "winners") if added.rowcount else ():
        sql.execute(f"DELETE FROM {table} WHERE problem = ?", (number,))
    return number


def _put_trials(sql: Sql, problem: Problem, trials: Iterable[Trial], update: str) -> None:
    """`update` says what becomes of a trial that is there already."""
    number = _id(sql, problem)
    values = (
        (number, rows.text(x.config), x.status, x.seconds, rows.encodable(x.detail)) for x in trials
    )
    sql.executemany(f"{_NEW_TRIAL} DO UPDATE SET {update}", values)


def _put_winner(sql: Sql, problem: Problem, winner: Winner) -> None:
    times, label = (winner.seconds, winner.default_seconds), rows.text(winner.label)
    row = _id(sql, problem), rows.text(winner.config), winner.space, *times, label
    statement = "INSERT OR REPLACE INTO winners VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
    sql.execute(statement, (*row, winner.code, winner.is_timed))


def _merge(sql: Sql, entry: Entry) -> bool:
    faster = "seconds = excluded.seconds WHERE status = 'ok' AND excluded.seconds < seconds"
    _put_trials(sql, entry.problem, entry.trials, faster)
    theirs, ours = entry.winner, Reader(sql).winner(entry.problem)
    if theirs is None or (ours and _rank(ours) <= _rank(theirs)):
        return False
    failed = f"SELECT 1 FROM trials WHERE problem = {PROBLEM_ID} AND config = ? AND status != 'ok'"
    if sql.execute(failed, (*rows.key(entry.problem), rows.text(theirs.config))).fetchone():
        return False
    _put_winner(sql, entry.problem, theirs)
    return True


def _rank(winner: Winner) -> tuple[bool, float]:
    """Two shapes in one bucket can differ in work."""
    return not winner.is_timed, winner.seconds / ((winner.label and winner.label.work) or 1)
