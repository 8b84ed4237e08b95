"""SQLite storage of autotuning trials and winners."""

from tuning_db.database import Database, DatabaseWarning
from tuning_db.records import Problem, Trial, Winner

__all__ = ["Database", "DatabaseWarning", "Problem", "Trial", "Winner"]
