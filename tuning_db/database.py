"""Reads and writes one database file."""

import json
import sqlite3
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tuning_db import schema
from tuning_db.records import Problem, Trial, Winner

_BUSY_SECONDS = 60
_FAMILY = "device = ? AND kernel = ? AND version = ? AND variant = ?"
_PROBLEM_ID = f"(SELECT id FROM problems WHERE {_FAMILY} AND sizes = ?)"

Statement = tuple[str, tuple[Any, ...]]


class DatabaseWarning(UserWarning):
    """The file cannot be used, so results last only as long as the process."""


class Database:
    """Threads and processes may share one. A file that cannot be used is left as it is."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = _connect(str(path))
        except (OSError, sqlite3.Error) as error:
            self._move_to_memory(error)

    def trials(self, problem: Problem) -> list[Trial]:
        query = f"SELECT config, status, seconds, detail FROM trials WHERE problem = {_PROBLEM_ID}"
        return self._run((query, _key(problem)), parse=_trial)

    def winners(self, problem: Problem) -> dict[tuple[int, ...], Winner]:
        """The winners, by their sizes, of every problem that differs from this only in size."""
        query = (
            "SELECT sizes, config, space, seconds, default_seconds "
            f"FROM problems JOIN winners ON problem = id WHERE {_FAMILY}"
        )
        return dict(self._run((query, _key(problem)[:-1]), parse=_sized_winner))

    def add_trial(self, problem: Problem, trial: Trial) -> None:
        self._put("trials", problem, trial.config, trial.status, trial.seconds, trial.detail)

    def set_winner(self, problem: Problem, winner: Winner) -> None:
        self._put(
            "winners", problem, winner.config, winner.space, winner.seconds, winner.default_seconds
        )

    def _put(self, table: str, problem: Problem, config: dict[str, Any], *columns: Any) -> None:
        row = (*_key(problem), json.dumps(config, sort_keys=True), *columns)
        self._run(
            ("INSERT OR IGNORE INTO problems VALUES (NULL, ?, ?, ?, ?, ?)", _key(problem)),
            (f"INSERT OR REPLACE INTO {table} VALUES ({_PROBLEM_ID}, ?, ?, ?, ?)", row),
        )

    def _run(self, *statements: Statement, parse: Callable[..., Any] = tuple) -> list[Any]:
        with self._lock:
            try:
                return [parse(*row) for row in self._transaction(statements)]
            except (sqlite3.DatabaseError, ValueError) as error:
                self._connection.close()
                self._move_to_memory(error)
                return self._transaction(statements)

    def _transaction(self, statements: tuple[Statement, ...]) -> list[Any]:
        with self._connection:
            results = [self._connection.execute(*statement).fetchall() for statement in statements]
        return results[-1]

    def _move_to_memory(self, error: Exception) -> None:
        message = f"{self.path} cannot be used ({error}); tuning results will not be saved"
        warnings.warn(message, DatabaseWarning, stacklevel=2)
        self._connection = _connect(":memory:")


def _connect(name: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        name, _BUSY_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False
    )
    try:
        schema.migrate(connection)
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _parsed(text: str, kind: type) -> Any:
    """SQLite does not notice damage inside a value."""
    value = json.loads(text)
    if not isinstance(value, kind):
        raise ValueError(f"{text!r} is not a {kind.__name__}")
    return value


def _trial(config: str, *columns: Any) -> Trial:
    return Trial(_parsed(config, dict), *columns)


def _sized_winner(sizes: str, config: str, *columns: Any) -> tuple[tuple[int, ...], Winner]:
    return tuple(_parsed(sizes, list)), Winner(_parsed(config, dict), *columns)


def _key(problem: Problem) -> tuple[str, ...]:
    return (
        problem.device,
        problem.kernel,
        problem.version,
        problem.variant,
        json.dumps(problem.sizes),
    )
