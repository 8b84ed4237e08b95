import json
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from click.testing import CliRunner

from cli.main import main
from ocl_dsl.autotune import keys
from ocl_dsl.autotune.remote import RemoteBench
from ocl_dsl.errors import DeviceError
from ocl_dsl.runtime.driver.device import get_device
from ocl_dsl.runtime.workers.worker import WorkerLost
from ops_library.diagnostics import workloads
from tests.support import ROOT, run_python
from tests.tuning_db.test_database import ENTRY, LABEL, PROBLEM, WINNER

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.fixture
def small_workloads(monkeypatch):
    small = (workloads.gemm_workload(64, 64, 64), workloads.add_workload(5000))
    monkeypatch.setattr("cli.tune.STANDARD", small)


def test_a_new_process_uses_the_winners_without_optuna_or_torch(small_workloads, tmp_path):
    result = CliRunner().invoke(main, ["--device", "0", "--budget", "4", "--op", "gemm"])
    assert result.exit_code == 0, result.output
    assert all(text in result.stdout for text in ("default", "tuned", "gemm, float32", "GFLOP/s"))
    source = """
        import sys, numpy as np, ops_library
        for n in (64, 100, 1000):
            a, b = np.ones((2, n, n), np.float32)
            assert (ops_library.gemm(a, b) == n).all()
        assert not {"optuna", "torch"} & set(sys.modules)
    """
    log = run_python(tmp_path, source, OCL_DSL_DEBUG="1", OCL_DSL_DEVICE="0").stderr
    decisions = [line.split(maxsplit=2)[2] for line in log.splitlines() if "] gemm_kernel:" in line]
    assert [decision.split()[0] for decision in decisions] == ["stored", "not", "not"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device", "99"], "there is no device 99"),
        (["--device", "no such name"], "no device matches"),
        (["show", "--device", "99"], "there is no device 99"),
        (["--op", "gem"], "there is no op 'gem'"),
        (["--storage", "nonsense"], "shared storage cannot be used"),
        (["import", "missing.json"], "missing.json"),
        (["import", __file__], "cannot be imported"),
        (["import", str(ROOT / "tests/tuning_db/samples/v1.sqlite")], "it is a database"),
        (["export", "a.json", "-o", "b.json"], "not both"),
        (["frobnicate"], "No such command"),
        (["--budget", "0"], "--budget"),
        (["--budget", "nan"], "--budget"),
        (["check", "--output", "no/such/folder.json"], "there is no folder"),
        (["report", "no/such/folder.html"], "there is no folder"),
        (["export", "no/such/folder.json"], "there is no folder"),
    ],
)
def test_bad_input_gets_a_message_and_a_failing_exit_code(arguments, message):
    result = CliRunner().invoke(main, arguments)
    assert isinstance(result.exception, SystemExit)
    assert result.exit_code != 0
    (line,) = result.stderr.splitlines()
    assert message in line


def invoke(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, (result.output, result.exception)
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def test_what_programs_ran_is_tuned_first_by_its_share_of_the_work(small_workloads, tmp_path):
    source = """
        import numpy as np, ops_library
        once, often = np.ones((40, 40), np.float32), np.ones((20, 30), np.float16)
        ops_library.gemm(once, once)
        for _ in range(50):
            ops_library.gemm(often, often.T)
    """
    run_python(tmp_path, source)
    untuned = invoke("show", "--json")["untuned"]
    assert [x["shape"] for x in untuned] == ["20x20x30 NT float16", "40x40x40 NN float32"]
    assert untuned[0]["cost"] == 50 * 2 * 20 * 20 * 30
    name = get_device().name[1:9].upper()
    (result,) = invoke("--device", name, "--budget", "1", "--json")["results"]
    assert (result["shape"], result["was_missed"]) == ("20x20x30 NT float16", True)
    assert run_python(tmp_path, source, OCL_DSL_DEBUG="1").stderr.count("stored winner") == 1
    assert [x["shape"] for x in invoke("--json", "show")["untuned"]] == ["40x40x40 NN float32"]


def test_devices(tmp_path):
    assert get_device().name in invoke("devices")
    assert invoke("devices", "--json")[0]["index"] == 0
    script = """
        import pyopencl, pytest
        from cli.main import main
        pyopencl.get_platforms = list
        assert pytest.raises(SystemExit, main, ["devices"]).value.code == 1
    """
    assert "Install an OpenCL driver" in run_python(tmp_path, script).stderr


def test_an_empty_export_does_not_replace_a_backup(tmp_path):
    (backup := tmp_path / "backup.json").write_text("precious")
    result = CliRunner().invoke(main, ["export", str(backup)])
    assert (result.exit_code, backup.read_text()) == (1, "precious")
    assert "nothing to export" in result.stderr


def test_export_clear_and_import(tmp_path):
    other = replace(ENTRY, problem=replace(PROBLEM, device="another", kernel="mine"), winner=None)
    keys.database().merge([ENTRY, other])
    invoke("export", tmp_path / "all.json")
    assert len(json.loads(invoke("export", "--op", "gemm"))["entries"]) == 1
    assert invoke("clear", "--device", "ANOTH", "--json") == {"searches": 1, "kernels": 0}
    assert keys.database().entries() == [ENTRY]
    invoke("clear")
    assert "Nothing has been tuned" in invoke("show")

    whole = (tmp_path / "all.json").read_text()
    (tmp_path / "bad.json").write_text(whole.replace('"mine"', "7"))
    assert CliRunner().invoke(main, ["import", str(tmp_path / "bad.json")]).exit_code == 1
    assert keys.database().entries() == []
    assert invoke("import", tmp_path / "all.json", "--json") == {"searches": 2, "winners_taken": 1}
    assert keys.database().entries() == [ENTRY, other]


def test_names_stay_text_in_the_report_and_in_a_terminal(tmp_path):
    name = '</svg><script>alert("x")</script>[bold]{{ 1 }}\x1b[2J'
    winner = replace(WINNER, config={name: name}, label=replace(LABEL, op=name, unit=name))
    keys.database().merge([replace(ENTRY, problem=replace(PROBLEM, device=name), winner=winner)])
    keys.database().set_peaks(name, {name: 0.008})
    invoke("report", "--output", tmp_path / "page.html")
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert {"svg", "circle"} <= tags
    assert not tags & {"script", "link", "img"}
    assert {name, "25%"} <= set(texts)
    shown = invoke("show")
    assert "\x1b" not in shown
    assert "[bold]{{ 1 }}" in shown


def test_the_report_measures_the_peaks_of_a_device_that_is_here(tmp_path):
    here = keys.device_key(get_device())
    keys.database().merge([replace(ENTRY, problem=replace(PROBLEM, device=here))])
    invoke("report", tmp_path / "page.html")
    assert keys.database().peaks(here).keys() == {"GFLOP/s", "GB/s"}
    assert "(stale)" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("error", [WorkerLost("crashed", "abort"), DeviceError("no build")])
def test_a_shape_that_the_driver_cannot_run_does_not_block_the_rest(monkeypatch, error):
    def build(self, image):
        if "gemm_kernel" in image.source:
            raise error

    standard = [workloads.gemm_workload(64, 64, 64), workloads.add_workload(64)]
    monkeypatch.setattr("cli.tune.STANDARD", standard)
    monkeypatch.setattr(RemoteBench, "build", build)
    result = CliRunner().invoke(main, ["--budget", "1", "--json"])
    assert (result.exit_code, "is skipped" in result.stderr) == (0, True), result.output
    assert len(json.loads(result.stdout)["results"]) == 1


def test_a_name_that_the_output_cannot_encode_is_escaped(tmp_path):
    keys.database().merge([ENTRY])
    source = "from cli.main import main; main(['show'])"
    assert r"50\xd7100" in run_python(tmp_path, source, PYTHONIOENCODING="cp1251").stdout


def test_trials_are_plain_builds_even_when_launches_are_checked(monkeypatch):
    monkeypatch.setenv("OCL_DSL_CHECK", "1")
    monkeypatch.setattr("cli.tune.STANDARD", [workloads.add_workload(64)])
    assert len(invoke("--budget", "1", "--json")["results"]) == 1
