"""Workers with caches of their own share a search. `python dev.py postgres` uses a real server."""

import json
import os
import subprocess
import sys

import optuna

from tests.support import ROOT

WORKER = """
import sys
import cli.tune
from cli.main import main
from ops_library.diagnostics import workloads

cli.tune.STANDARD = [workloads.gemm_workload(96, 96, 96)]
main(["--budget", "12", "--json", "--storage", sys.argv[1]])
"""


def test_two_workers_split_the_candidates_and_learn_each_others_results(tmp_path, request):
    url = request.config.getoption("storage") or f"sqlite:///{tmp_path / 'shared.sqlite'}"
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER, url],
            cwd=ROOT,
            env=os.environ | {"OCL_DSL_CACHE_DIR": str(tmp_path / name), "OCL_DSL_DEBUG": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for name in "ab"
    ]
    own, known = [], []
    for worker in workers:
        printed, log = worker.communicate()
        assert worker.returncode == 0, log
        tried = [line.rpartition(":")[0] for line in log.splitlines() if "] tried" in line]
        own.append(set(tried[1:]))  # Each checks against its own run of the default.
        known.append(json.loads(printed)["results"][0]["trials"])
    assert all(own)
    assert own[0].isdisjoint(own[1])
    assert all(count > len(tried) + 1 for count, tried in zip(known, own, strict=True))
    assert len(optuna.get_all_study_names(url)) == 1
