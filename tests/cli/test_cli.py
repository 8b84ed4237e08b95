import json

import pytest
from click.testing import CliRunner

from cli.main import main
from ops_library import checks, workloads
from tests.support import run_python

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.fixture
def small_workloads(monkeypatch):
    small = (workloads.gemm_workload(64, 64, 64), workloads.add_workload(5000))
    for module in ("cli.tune", "cli.check"):
        monkeypatch.setattr(f"{module}.STANDARD", small)


def test_a_new_process_uses_the_winners_without_optuna_or_torch(small_workloads, tmp_path):
    result = CliRunner().invoke(main, ["--device", "0", "--budget", "5"])
    assert result.exit_code == 0, result.output
    assert all(text in result.stdout for text in ("default", "tuned", "64x64x64", "GFLOP/s"))
    source = """
        import sys, numpy as np, ops_library
        for n in (64, 100, 1000):
            a, b = np.ones((2, n, n), np.float32)
            assert (ops_library.gemm(a, b) == n).all()
        assert not {"optuna", "torch"} & set(sys.modules)
    """
    log = run_python(tmp_path, source, OCL_DSL_DEBUG="1", OCL_DSL_DEVICE="0").stderr
    decisions = [line.split()[2] for line in log.splitlines() if "] gemm_kernel:" in line]
    assert decisions == ["stored", "winner", "not"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device", "99"], "there is no device 99"),
        (["--budget", "0"], "--budget"),
        (["--budget", "nan"], "--budget"),
        (["check", "--output", "no/such/folder.json"], "there is no folder"),
    ],
)
def test_bad_input_gets_a_message_and_a_failing_exit_code(arguments, message):
    result = CliRunner().invoke(main, arguments)
    assert isinstance(result.exception, SystemExit)
    assert result.exit_code != 0
    assert message in result.stderr


def test_check_writes_a_report_and_fails_on_a_wrong_result(small_workloads, tmp_path, monkeypatch):
    reference = checks.reference_conv2d
    monkeypatch.setattr(checks, "reference_conv2d", lambda *a, **k: reference(*a, **k) * 1.01)
    result = CliRunner().invoke(main, ["check", "--output", str(tmp_path / "report.json")])
    results = json.loads((tmp_path / "report.json").read_text())["results"]
    wrong = [name for name, entry in results.items() if entry["status"] != "ok"]
    assert (result.exit_code, wrong) == (1, ["conv2d 3x3", "conv2d, strided and grouped"])
    assert results["gemm 64x64x64"]["seconds"] > 0
