"""Times a winner's look-up in a database of 100,000 trials."""

import statistics
import tempfile
import time
from pathlib import Path

from tuning_db.database import Database
from tuning_db.records import Entry, Problem, Trial, Winner

_PROBLEMS, _TRIALS_EACH = 2500, 40


def main() -> None:
    trials = [Trial({"BLOCK": n}, "ok", 1.0 + n) for n in range(_TRIALS_EACH)]
    winner = Winner(trials[0].config, "space", 1.0, 2.0)
    problems = [Problem("device", "gemm", "f32", "driver", "hash", (n,)) for n in range(_PROBLEMS)]
    with tempfile.TemporaryDirectory() as folder:
        Database(Path(folder, "db")).merge([Entry(x, winner, trials) for x in problems])
        database, times = Database(Path(folder, "db")), []
        for problem in problems:
            started = time.perf_counter()
            found = database.winner(problem)
            times.append((time.perf_counter() - started) * 1e3)
            if found != winner:
                raise SystemExit(f"{found} is not what was stored")
    print(f"median {statistics.median(times):.3f} ms, first {times[0]:.3f} ms")


if __name__ == "__main__":
    main()
