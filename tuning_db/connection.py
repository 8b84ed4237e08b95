"""A connection that outlives whatever happens to its file."""

import contextlib
import sqlite3
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tuning_db import renames, schema

T = TypeVar("T")
_BUSY_SECONDS = 60
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
"""The last is a missing table or column."""
_ATTEMPTS = 4
SQLITE_HEADER = b"SQLite format 3\0"
SIDE_FILES = ("-journal", "-wal", "-shm")
"""What SQLite adds to a database's name for the files that belong to it."""


class DatabaseWarning(UserWarning):
    """The file or a row of it was damaged, or the file cannot be used."""


class Connection:
    """A damaged file is set aside. With any other that cannot be used, work goes on in memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.unusable: str | None = None
        """Why nothing is being saved, if that is so."""
        self._lock = threading.Lock()
        self._sqlite: sqlite3.Connection | None = None
        self._identity: tuple[int, int] | None = None

    def run(self, work: Callable[[sqlite3.Connection], T], *, writes: bool = False) -> T:
        """Do `work` as one transaction. It starts over if the file has to be replaced."""
        with self._lock:
            for attempt in range(_ATTEMPTS):
                try:
                    return _transact(self._sqlite or self._open(), work, writes)
                except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
                    raise
                except (OSError, sqlite3.DatabaseError, UnicodeDecodeError) as error:
                    self._recover(error, give_up=attempt == _ATTEMPTS - 1)
            return _transact(self._sqlite or self._open(), work, writes)

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._sqlite, self._identity = _connect(str(self.path)), _identity_of(self.path)
        try:
            schema.migrate(self._sqlite)
        except KeyboardInterrupt:
            self._sqlite = None
            raise
        return self._sqlite

    def _recover(self, error: Exception, *, give_up: bool) -> None:
        old, self._sqlite = self._sqlite, None
        replaced = old is not None and self._identity != _identity_of(self.path)
        with contextlib.closing(old or _connect(":memory:")) as previous:
            if give_up or not (replaced or _is_damage(error)):
                self._move_to_memory(error, previous)
                return
        try:
            self._set_aside(error)
        except (OSError, sqlite3.Error):
            self._move_to_memory(error, None)

    def _set_aside(self, error: Exception) -> None:
        import filelock

        with filelock.FileLock(f"{self.path}.lock", _BUSY_SECONDS):
            # Another process may have done it, or the cache may have been cleared.
            if self._identity != _identity_of(self.path):
                return
            aside = self.path.with_name(f"{self.path.name}.damaged-{time.time_ns()}")
            draft = aside.with_name(f"{aside.name}.part")
            try:
                saved = _salvage(self.path, draft)
                for suffix in SIDE_FILES:
                    with contextlib.suppress(FileNotFoundError):
                        Path(f"{self.path}{suffix}").rename(f"{aside}{suffix}")
                self.path.rename(aside)
                if saved:
                    draft.replace(self.path)
            finally:
                draft.unlink(missing_ok=True)
        message = (
            f"{self.path} is damaged ({error}); it is kept as {aside.name}, "
            f"and a new one has the {saved} rows that could be read"
        )
        warnings.warn(message, DatabaseWarning, stacklevel=2)

    def _move_to_memory(self, error: Exception, previous: sqlite3.Connection | None) -> None:
        self.unusable = f"{self.path} cannot be used ({error})"
        message = f"{self.unusable}; tuning results will not be saved"
        warnings.warn(message, DatabaseWarning, stacklevel=2)
        self._sqlite = _connect(":memory:")
        is_readable = _code(error) in (
            sqlite3.SQLITE_READONLY,
            sqlite3.SQLITE_FULL,
            sqlite3.SQLITE_CANTOPEN,
        )
        if previous and is_readable:
            with contextlib.suppress(sqlite3.Error):
                previous.backup(self._sqlite)
        schema.migrate(self._sqlite)


def _connect(name: str) -> sqlite3.Connection:
    connection = sqlite3.connect(name, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA foreign_keys = ON")
    connection.text_factory = _decoded
    return connection


def _decoded(text: bytes) -> str | bytes:
    """Text that is not UTF-8 stays bytes, which spoils only its own row."""
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text


def _salvage(damaged: Path, new: Path) -> int:
    """Copy the rows that can still be read, and count them."""
    with (
        contextlib.closing(_connect(str(damaged))) as source,
        contextlib.closing(_connect(str(new))) as target,
    ):
        schema.migrate(target)
        target.execute("PRAGMA foreign_keys = OFF")
        with target:
            target.execute("BEGIN")
            for table, names in schema.columns(target).items():
                # An older format's columns are the first of today's.
                for count in range(len(names), 0, -1):
                    if _copy_rows(source, target, table, names[:count]):
                        break
        saved = target.total_changes
        with target:
            target.execute("BEGIN")
            for statement in renames.TO_FORMAT_2:
                target.execute(statement)
        return saved


def _copy_rows(
    source: sqlite3.Connection, target: sqlite3.Connection, table: str, names: list[str]
) -> bool:
    """Whether there were any. A scan ends at a bad page, so the table is read from both ends."""
    before, listed = target.total_changes, ", ".join(names)
    insert = f"INSERT OR IGNORE INTO {table} ({listed}) VALUES ({', '.join('?' * len(names))})"
    for order in ("ASC", "DESC"):
        with contextlib.suppress(sqlite3.DatabaseError, UnicodeDecodeError):
            for row in source.execute(f"SELECT {listed} FROM {table} ORDER BY rowid {order}"):
                target.execute(insert, row)
    return target.total_changes > before


def _transact(
    connection: sqlite3.Connection, work: Callable[[sqlite3.Connection], T], writes: bool
) -> T:
    with connection:
        connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        # A newer ocl-dsl may have migrated the file since it was opened.
        schema.version_of(connection)
        return work(connection)


def _identity_of(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _code(error: Exception) -> int | None:
    code: int | None = getattr(error, "sqlite_errorcode", None)
    return code and code & 0xFF


def _is_damage(error: Exception) -> bool:
    return isinstance(error, UnicodeDecodeError) or _code(error) in _DAMAGE
