"""SQLite storage of autotuning trials and winners."""

from tuning_db.connection import DatabaseWarning
from tuning_db.database import Database
from tuning_db.records import Entry, Label, Miss, Problem, Trial, Winner

__all__ = ["Database", "DatabaseWarning", "Entry", "Label", "Miss", "Problem", "Trial", "Winner"]
