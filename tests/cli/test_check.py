import json

import pytest

from ocl_dsl.autotune import keys
from tests.planting import CRASH, HANG, WRONG, planted
from tests.support import run_python

pytestmark = pytest.mark.usefixtures("built_executor", "only_bundled")


def check(tmp_path, *only, budget=570, **environment):
    """The exit status, and the report."""
    report = tmp_path / "report.json"
    arguments = ["check", f"-o{report}", f"--budget={budget}", *(f"--only={x}" for x in only)]
    source = f"""
        from cli.main import main
        try:
            main({arguments!r})
        except SystemExit as stop:
            print(stop.code)
    """
    status = run_python(tmp_path, source, **environment).stdout.split()[-1]
    return int(status), json.loads(report.read_text())


def statuses(report):
    return {name: entry["status"] for name, entry in report["results"].items()}


def test_it_reports_a_wrong_kernel_a_crash_and_a_hang_and_goes_on(tmp_path):
    want = {
        "broadcast add, float32": "crashed",
        "gemm, NT": "wrong",
        "conv2d 3x3": "ok",
        "softmax, 16x40 tiles": "hung",
    }
    faults = {("", "pointwise_kernel"): CRASH, ("", "gemm"): WRONG, ("", "normalise_rows"): HANG}
    status, report = check(tmp_path, *want, budget=75, **planted(tmp_path, faults))
    assert (status, statuses(report)) == (1, {"self-test": "ok", **want})


def test_it_compares_tunes_and_times_and_logs_no_shape_of_its_own(tmp_path):
    steps = ["torch layer norm, float16", "tune elementwise add 16777216 float32"]
    steps.append("time add of 8, float32")
    status, report = check(tmp_path, *steps, budget=200)
    assert (status, statuses(report)) == (0, dict.fromkeys(["self-test", *steps], "ok"))
    assert report["results"][steps[2]]["seconds"].keys() == {"cpu", "ocl"}
    assert (len(keys.database().entries()), keys.database().misses()) == (1, [])


@pytest.mark.thorough
def test_it_reports_on_the_device_that_failed_its_self_test(tmp_path):
    faults = {("basic", "double_in_place"): WRONG, ("basic", "pointwise_kernel"): WRONG}
    environment = planted(tmp_path, faults) | {"POCL_DEVICES": "basic pthread"}
    step = "torch elementwise, float32"
    status, report = check(tmp_path, step, **environment)
    assert report["device"]["name"].startswith("basic")
    assert (status, statuses(report)) == (1, {"self-test": "failed", step: "wrong"})


def test_what_the_budget_leaves_out_is_not_a_pass(tmp_path):
    status, report = check(tmp_path, budget=0.01)
    assert (status, set(statuses(report).values())) == (1, {"ok", "not run"})
