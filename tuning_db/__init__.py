"""SQLite storage of autotuning trials and winners."""

from tuning_db.connection import DatabaseWarning

__all__ = ["DatabaseWarning"]
