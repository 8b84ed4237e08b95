"""The tables. A format's version is its position in `MIGRATIONS`, counted from 1."""

import sqlite3

MIGRATIONS = [
    (
        """CREATE TABLE problems (
            id INTEGER PRIMARY KEY,
            device TEXT NOT NULL, kernel TEXT NOT NULL, version TEXT NOT NULL,
            variant TEXT NOT NULL, sizes TEXT NOT NULL,
            UNIQUE (device, kernel, version, variant, sizes))""",
        """CREATE TABLE trials (
            problem INTEGER NOT NULL REFERENCES problems,
            config TEXT NOT NULL, status TEXT NOT NULL, seconds REAL, detail TEXT NOT NULL,
            PRIMARY KEY (problem, config))""",
        """CREATE TABLE winners (
            problem INTEGER PRIMARY KEY REFERENCES problems,
            config TEXT NOT NULL, space TEXT NOT NULL,
            seconds REAL NOT NULL, default_seconds REAL NOT NULL)""",
    ),
]
VERSION = len(MIGRATIONS)


class NewerFormat(sqlite3.DatabaseError):
    pass


def _version(connection: sqlite3.Connection) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise NewerFormat(
            f"its format is version {version}, and this ocl-dsl reads up to {VERSION}"
        )
    return version


def migrate(connection: sqlite3.Connection) -> None:
    if _version(connection) == VERSION:
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        # Another process may have migrated while this one waited for the lock.
        for statements in MIGRATIONS[_version(connection) :]:
            for statement in statements:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {VERSION}")
