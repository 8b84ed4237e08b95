"""Configurations that disagree are never passed over in silence."""

import warnings

import numpy as np
import pytest
from click.testing import CliRunner

import ocl_dsl
import ocl_dsl.language as tl
from cli.main import main
from ocl_dsl import Config
from ocl_dsl.autotune import keys
from ocl_dsl.autotune.bench import Bench
from ocl_dsl.autotune.request import Request
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.driver.device import get_device
from ocl_dsl.runtime.driver.executable import Executable
from ops_library import Array
from ops_library.diagnostics.workloads import Workload
from ops_library.dispatch import plans
from tests.autotune.test_autotune import blocks, double, launch, ones, statuses
from tests.support import run_python
from tuning_db.records import Label, Trial, Winner

pytestmark = [
    pytest.mark.usefixtures("empty_cache", "timed"),
    pytest.mark.filterwarnings("error::UserWarning"),
]
SUSPECT = "first configuration.*check=False"


def tuned(*factors):
    """Only a factor of 2 is right. Later ones are faster. Each result is as new as a process."""
    configs = [Config({"BLOCK": 8 << i, "FACTOR": x}) for i, x in enumerate(factors)]
    return ocl_dsl.autotune(configs, ["n"])(double)


@pytest.mark.parametrize("factors", [(3, 2, 2), (3, 4, 2, 2), (3, 3, 2, 2, 2)])
def test_an_outvoted_first_configuration_is_an_error_on_every_run(factors, monkeypatch):
    same = tuned(*factors)
    for kernel in (same, same, tuned(*factors)):
        with pytest.raises(ocl_dsl.OclDslError, match=SUSPECT):
            launch(kernel)
    for name, value in (("OCL_DSL_TUNE", "off"), ("OCL_DSL_CHECK", "1")):
        monkeypatch.setenv(name, value)
        with pytest.raises(ocl_dsl.OclDslError, match=SUSPECT):
            launch(tuned(*factors))


@pytest.mark.parametrize("factors", [(2, 3), (2, 2, 3), (2, 3, 4), (2, 3, 3, 2)])
def test_others_are_skipped_with_a_warning_on_every_run(factors):
    for _ in range(2):
        with pytest.warns(UserWarning, match="computes something else.*check=False"):
            assert launch(tuned(*factors))["FACTOR"] == 2


@pytest.mark.parametrize(
    "options",
    [
        {"configs": blocks(16, 64)},
        {"configs": blocks(8, 16, 32)},
        {"configs": [*blocks(16), Config({"BLOCK": 16}, num_warps=2), *blocks(64)]},
        {"space": {"BLOCK": [16, 64, 128]}},
    ],
)
def test_a_fixed_grid_that_the_first_does_not_fill_is_an_error_until_it_is_mended(options):
    x = np.ones(100, np.float32)
    for grid in ((2,), (2,), lambda meta: (2,)):
        with pytest.raises(ocl_dsl.OclDslError, match=r"first configuration.*lambda meta"):
            ocl_dsl.autotune(key=["n"], **options)(double)[grid](x, 100)
    assert (x == 1).all()
    launch(ocl_dsl.autotune(key=["n"], **options)(double))


def test_a_winner_for_a_grid_that_follows_it_is_not_used_with_a_fixed_one():
    kernel, x = ocl_dsl.autotune(blocks(16, 64), ["n"])(double), np.ones(100, np.float32)
    launch(kernel)
    with pytest.raises(ocl_dsl.OclDslError, match=SUSPECT):
        kernel[(1,)](Array.from_numpy(x), 100)


def test_the_error_comes_in_later_processes_too(tmp_path):
    source = """
        import numpy as np, ocl_dsl
        from examples.vector_add import add

        x = np.ones(64, np.float32)
        configs = [ocl_dsl.Config({"BLOCK": n}) for n in (16, 64, 128)]
        try:
            ocl_dsl.autotune(configs)(add)[(1,)](x, x, x.copy(), 64)
        except ocl_dsl.OclDslError as error:
            print(error)
    """
    for _ in range(2):
        assert "first configuration" in run_python(tmp_path, source).stdout


def test_a_stored_winner_that_others_contradicted_is_not_believed():
    kernel = tuned(3, 2, 2)
    request = Request(kernel, callable, {"x": np.ones(100, np.float32), "n": 100})
    first, *others = (x.kwargs for x in kernel.configs)
    for trial in (Trial(first, "ok", 1.0), *(Trial(x, "wrong") for x in others)):
        keys.database().add_trial(request.problem, trial)
    keys.database().set_winner(request.problem, Winner(first, request.space.digest(), 1.0, 1.0))
    with pytest.raises(ocl_dsl.OclDslError, match=SUSPECT):
        launch(kernel)


def test_earlier_trials_vote_on_a_new_first_configuration():
    launch(ocl_dsl.autotune(blocks(16, 32), ["n"])(double))
    configs = [Config({"BLOCK": 128, "FACTOR": 3}), *blocks(16, 32)]
    with pytest.raises(ocl_dsl.OclDslError, match=SUSPECT):
        launch(ocl_dsl.autotune(configs, ["n"])(double))


def test_a_winner_is_checked_against_a_new_first_configuration():
    wrong = [Config({"BLOCK": 128, "FACTOR": 3}), Config({"BLOCK": 13})]
    ocl_dsl.autotune(wrong, ["n"])(double)[lambda meta: (1,)](np.ones(100, np.float32), 100)
    with pytest.warns(UserWarning, match="computes something else"):
        assert launch(ocl_dsl.autotune([*blocks(4), *wrong], ["n"])(double)) == {"BLOCK": 4}


def test_the_warning_ends_with_its_cause(tried):
    with pytest.warns(UserWarning, match="computes something else"):
        launch(tuned(2, 2, 3))
    launch(tuned(2, 2))
    tried.clear()
    launch(tuned(2, 2))
    assert not tried


def library_call(factors, n):
    listed = [x.kwargs for x in tuned(*factors).configs]
    kernel = Autotuner(double, lambda *_: SearchSpace(listed=listed), ["n"], library=True)
    arguments = {"x": tracing.run_under(None, Array.from_numpy, np.ones(n, np.float32)), "n": n}
    label = Label("elementwise", f"double {n}", n, "GB/s")
    return plans.Call(kernel, lambda meta: (ocl_dsl.cdiv(n, meta["BLOCK"]),), arguments, label)


def result_of(call):
    plans.run(lambda operands: call, [call.arguments["x"]])
    return set(call.arguments["x"].numpy())


def test_a_library_default_that_is_outvoted_is_never_used_again(monkeypatch):
    workload = Workload("elementwise", "", 100, "GB/s", 1, lambda _: library_call((3, 2, 2), 100))
    monkeypatch.setattr("cli.tune.STANDARD", [workload])
    for _ in range(2):
        with warnings.catch_warnings(action="always"):
            result = CliRunner().invoke(main, ["--budget", "60"])
        assert (result.exit_code, "'FACTOR': 3" in result.stderr) == (0, True), result.output
        assert statuses() == ["wrong", "ok", "ok"]
        for n in (100, 100_000):
            with pytest.warns(UserWarning, match="disagreed"):
                assert result_of(library_call((3, 2, 2), n)) == {2}


def test_a_short_search_goes_on_until_a_tie_is_broken():
    call = library_call((3, 2, 2, 2), 100)
    with pytest.warns(UserWarning, match="'FACTOR': 3"):
        assert call.kernel.search(call.request(), 60, 2).config["FACTOR"] == 2


def test_a_library_op_warns_while_a_dispute_is_open():
    with pytest.warns(UserWarning, match="computes something else"):
        library_call((2, 3), 100).tune(60)
    with pytest.warns(UserWarning, match="may be wrong"):
        assert result_of(library_call((2, 3), 100)) == {2}


def test_poison_does_not_rely_on_the_drivers_fill(monkeypatch):
    monkeypatch.setattr("pyopencl.enqueue_fill_buffer", lambda *args, **kwargs: None)
    kernel, device = ocl_dsl.autotune(blocks(16, 8))(ones), get_device()
    bench = Bench(device, lambda image: Executable(image, device))
    request = Request(kernel, (1,), {"out": np.ones(16, np.float32)})
    (whole, data), (half, _) = (request.job({"BLOCK": n}, id) for n in (16, 8))
    bench.load(data)
    assert bench.first_run(whole, True) is None
    assert bench.first_run(half, True) is not None


@ocl_dsl.kernel
def spread(out, table, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(table + BLOCK - 1) - BLOCK + i)


@pytest.mark.parametrize("place", [np.asarray, Array.from_numpy])
def test_a_heuristic_may_make_an_array_for_each_configuration(place):
    def table(named):
        return place(np.arange(1, named["BLOCK"] + 1, dtype=np.float32))

    kernel = ocl_dsl.autotune(blocks(4, 16, 64))(ocl_dsl.heuristics({"table": table})(spread))
    out = np.zeros(64, np.float32)
    kernel[lambda meta: (64 // meta["BLOCK"],)](out)
    assert (out.tolist(), statuses()) == (list(range(64)), ["ok"] * 3)


def test_a_heuristics_wrong_array_cannot_win():
    def table(named):
        return np.full(64, 4 if named["BLOCK"] == 4 else 0, np.float32)

    @ocl_dsl.kernel
    def first(out, table, BLOCK: tl.constexpr):
        tl.store(out, tl.load(table))

    kernel = ocl_dsl.autotune(blocks(4, 16))(ocl_dsl.heuristics({"table": table})(first))
    out = np.zeros(1, np.float32)
    with pytest.warns(UserWarning, match="computes something else"):
        kernel[lambda meta: (64 // meta["BLOCK"],)](out)
    assert out[0] == 4
