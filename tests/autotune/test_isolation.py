"""Candidates that crash or hang, searches that are killed, and processes that share a cache."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl import Config
from ocl_dsl.autotune import keys, remote
from ocl_dsl.runtime.driver.device import get_device
from tests.support import ROOT

pytestmark = pytest.mark.usefixtures("empty_cache")
on_a_cpu = pytest.mark.skipif(
    get_device().spec.kind != "cpu", reason="a hung or faulting GPU can take the display with it"
)


@ocl_dsl.kernel
def increment(x, HOW: tl.constexpr):
    i = tl.arange(0, 8)
    if HOW == "crash":
        tl.store(x - tl.arange(0, 4096) * 250_000, 0)
    if HOW == "hang":
        while tl.load(x + 1) < 100:
            tl.atomic_add(x, 1)
    if HOW == "print":
        print("chatter", i)
    tl.store(x + i, tl.load(x + i) + (2 if HOW == "wrong" else 1))


def tuned(*hows):
    return ocl_dsl.autotune([Config({"HOW": how}) for how in hows])(increment)


def verdicts():
    (entry,) = keys.database().entries()
    return [(trial.config["HOW"], trial.status) for trial in entry.trials]


@on_a_cpu
def test_bad_candidates_are_recorded_and_skipped(monkeypatch):
    monkeypatch.setattr(remote, "_PATIENCE", 2)
    x = np.zeros(8, np.float32)
    with pytest.warns(UserWarning, match="computes something else"):
        tuned("crash", "plain", "hang", "wrong", "print")[(1,)](x)
    assert (x == 1).all()
    expected = {"crash": "crashed", "plain": "ok", "hang": "hung", "wrong": "wrong", "print": "ok"}
    assert dict(verdicts()) == expected


@on_a_cpu
def test_a_kernel_that_always_crashes_raises_and_leaves_the_data():
    x = np.zeros(8, np.float32)
    configs = [Config({"HOW": "crash"}, num_warps=n) for n in (1, 2)]
    with pytest.raises(ocl_dsl.OclDslError, match=r"crashes with every.*OCL_DSL_CHECK"):
        ocl_dsl.autotune(configs)(increment)[(1,)](x)
    assert not x.any()


def test_without_a_worker_the_kernel_runs_untuned(monkeypatch):
    monkeypatch.setattr(remote, "_spare", [])
    monkeypatch.setattr(sys, "executable", "no-such-python")
    x = np.zeros(8, np.float32)
    with pytest.warns(UserWarning, match="runs untuned"):
        tuned("plain", "other")[(1,)](x)
    assert (x == 1).all()


SCRIPT = """
import sys
import numpy as np
import ocl_dsl
from examples.vector_add import add

print("started")
x = np.ones(5000, np.float32)
out = np.zeros_like(x)
tuned = ocl_dsl.autotune([ocl_dsl.Config({"BLOCK": 64 << n}) for n in range(int(sys.argv[1]))])(add)
tuned[lambda meta: (ocl_dsl.cdiv(5000, meta["BLOCK"]),)](x, x, out, 5000)
assert (out == 2).all()
"""


def start(tmp_path, configs):
    script = tmp_path / "script.py"
    if not script.exists():
        script.write_text(SCRIPT)
    paths = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHONPATH": paths, "OCL_DSL_DEBUG": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, script, str(configs)], env=environment, **pipes)


@pytest.mark.parametrize("how", [signal.SIGTERM] + [signal.SIGINT] * (os.name == "posix"))
def test_a_stopped_search_resumes(tmp_path, how):
    with start(tmp_path, 9) as first:
        finished = 0
        while finished < 5:
            line = first.stderr.readline()
            assert line
            finished += "tried add" in line
        first.send_signal(how)
    (entry,) = keys.database().entries()
    assert entry.winner is None
    assert [trial.status for trial in entry.trials] == ["ok"] * len(entry.trials)
    with start(tmp_path, 9) as second:
        printed, log = second.communicate()
    assert (second.returncode, printed) == (0, "started\n")
    assert log.count("tried add") == 9 - len(entry.trials) <= 4


@on_a_cpu
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_hung_worker_ends_with_its_killed_parent(tmp_path):
    (tmp_path / "script.py").write_text(
        "from tests.autotune.test_isolation import *\n"
        "tuned('hang', 'plain')[(1,)](np.zeros(8, np.float32))"
    )
    with start(tmp_path, 0) as parent:
        assert "compiled increment" in parent.stderr.readline()
        time.sleep(4)
        with open(f"/proc/{parent.pid}/task/{parent.pid}/children") as file:
            workers = file.read().split()
        parent.kill()

    def is_running(worker):
        try:
            with open(f"/proc/{worker}/stat") as file:
                return file.read().rpartition(")")[2].split()[0] != "Z"
        except (FileNotFoundError, ProcessLookupError):
            return False

    for _ in range(600):
        if any(map(is_running, workers)):
            time.sleep(0.1)
    assert workers
    assert not any(map(is_running, workers))


def test_eight_processes_share_an_empty_cache(tmp_path):
    processes = [start(tmp_path, 2) for _ in range(8)]
    for process in processes:
        log = process.communicate()[1]
        assert (process.returncode, "Warning" in log) == (0, False), log
    (entry,) = keys.database().entries()
    assert (len(entry.trials), entry.winner is None) == (2, False)
