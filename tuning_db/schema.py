"""The tables. A format's version is its position in `MIGRATIONS`, counted from 1.

A step that changes only rows must be harmless when it runs twice, as the tables cannot show it.
"""

import contextlib
import sqlite3

from tuning_db import renames

MIGRATIONS: list[tuple[str, ...]] = [
    (
        """CREATE TABLE problems (
            id INTEGER PRIMARY KEY,
            device TEXT NOT NULL, kernel TEXT NOT NULL, variant TEXT NOT NULL,
            toolchain TEXT NOT NULL, source TEXT NOT NULL, sizes TEXT NOT NULL,
            UNIQUE (device, kernel, variant, toolchain, source, sizes))""",
        """CREATE TABLE trials (
            id INTEGER PRIMARY KEY,
            problem INTEGER NOT NULL REFERENCES problems ON DELETE CASCADE,
            config TEXT NOT NULL, status TEXT NOT NULL, seconds REAL, detail TEXT NOT NULL,
            UNIQUE (problem, config))""",
        """CREATE TABLE winners (
            problem INTEGER PRIMARY KEY REFERENCES problems ON DELETE CASCADE,
            config TEXT NOT NULL, space TEXT NOT NULL,
            seconds REAL NOT NULL, default_seconds REAL NOT NULL, label TEXT)""",
        """CREATE TABLE misses (
            device TEXT NOT NULL, bucket TEXT NOT NULL,
            label TEXT NOT NULL, recipe TEXT NOT NULL, cost REAL NOT NULL,
            PRIMARY KEY (device, bucket))""",
        """CREATE TABLE peaks (
            device TEXT NOT NULL, unit TEXT NOT NULL, rate REAL NOT NULL,
            PRIMARY KEY (device, unit))""",
    ),
    renames.TO_FORMAT_2,
    (
        "ALTER TABLE winners ADD COLUMN code TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE winners ADD COLUMN is_timed INTEGER NOT NULL DEFAULT 1",
        "CREATE INDEX problems_by_size ON problems (kernel, sizes)",
        """CREATE TABLE predictors (
            device TEXT NOT NULL, kernel TEXT NOT NULL, family TEXT NOT NULL,
            toolchain TEXT NOT NULL, lineage TEXT NOT NULL,
            configs TEXT NOT NULL, samples TEXT NOT NULL,
            PRIMARY KEY (kernel, family, device, toolchain))""",
    ),
]


class NewerFormat(sqlite3.DatabaseError):
    pass


def version_of(connection: sqlite3.Connection) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise NewerFormat(
            f"its format is version {version}, and this ocl-dsl reads up to {len(MIGRATIONS)}"
        )
    return version


def columns(connection: sqlite3.Connection) -> dict[str, list[str]]:
    """Of each table."""
    query = (
        "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
        "WHERE t.type = 'table' ORDER BY t.name, c.cid"
    )
    found: dict[str, list[str]] = {}
    for table, column in connection.execute(query):
        found.setdefault(table, []).append(column)
    return found


def _version_by_tables(connection: sqlite3.Connection) -> int:
    """An SQL dump leaves out `user_version`."""
    present, version = columns(connection), 0
    with contextlib.closing(sqlite3.connect(":memory:")) as model:
        for number, statements in enumerate(MIGRATIONS, 1):
            before = columns(model)
            model.executescript(";".join(statements))
            if before != (after := columns(model)) and all(
                present.get(table) == names for table, names in after.items()
            ):
                version = number
    return version


def migrate(connection: sqlite3.Connection) -> None:
    if version_of(connection) == len(MIGRATIONS):
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        # Another process may have migrated while this one waited for the lock.
        for statements in MIGRATIONS[
            max(version_of(connection), 0) or _version_by_tables(connection) :
        ]:
            for statement in statements:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
