"""Reads records within one transaction, and passes over the rows that hold none."""

from collections.abc import Callable, Sequence
from sqlite3 import Connection as Sql
from typing import Any

from tuning_db import rows
from tuning_db.records import Problem, Trial, Winner

KEY = ("device", "kernel", "variant", "toolchain", "source", "sizes")
_TABLES: dict[str, tuple[str, Callable[..., Any]]] = {
    "problems": (", ".join(KEY), rows.problem),
    "trials": ("config, status, seconds, detail", rows.trial),
    "winners": ("config, space, seconds, default_seconds, label, code, is_timed", rows.winner),
    "predictors": ("device, kernel, family, toolchain, lineage, configs, samples", rows.predictor),
    "misses": ("device, bucket, label, recipe, cost", rows.miss),
    "peaks": ("unit, rate", rows.peak),
}


def equal(columns: Sequence[str]) -> str:
    return " AND ".join(f"{column} = ?" for column in columns)


PROBLEM_ID = f"(SELECT id FROM problems WHERE {equal(KEY)})"


class Reader:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql
        self.damaged: dict[tuple[str, int], str] = {}
        """What is wrong, by table and row."""

    def by_row(self, table: str, where: str, *values: Any, order: str = "rowid") -> dict[int, Any]:
        (columns, parse), found = _TABLES[table], {}
        query = f"SELECT rowid, {columns} FROM {table} WHERE {where} ORDER BY {order}"
        for number, *row in self._sql.execute(query, values):
            try:
                found[number] = parse(*row)
            except rows.DamagedValue as error:
                self.damaged[table, number] = str(error)
        return found

    def winner(self, problem: Problem) -> Winner | None:
        found = self.by_row("winners", f"problem = {PROBLEM_ID}", *rows.key(problem))
        return next(iter(found.values()), None)

    def trials(self, problem: Problem) -> list[Trial]:
        return list(self.by_row("trials", f"problem = {PROBLEM_ID}", *rows.key(problem)).values())

    def winners(self, **key: str | None) -> list[tuple[Problem, Winner]]:
        """Of the problems with these columns, the oldest first."""
        where, values = equal(list(key)), key.values()
        problems = self.by_row("problems", where, *values)
        among = f"problem IN (SELECT id FROM problems WHERE {where})"
        found = self.by_row("winners", among, *values)
        # A winner's row has its problem's number.
        return [(problems[number], x) for number, x in found.items() if number in problems]
