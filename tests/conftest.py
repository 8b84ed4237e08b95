import contextlib
import os
import re
import sysconfig

import numpy as np
import pytest

from ocl_dsl import settings
from ocl_dsl.runtime.driver.device import get_device
from ocl_dsl.runtime.jit import launch_cache
from tests import rotation
from tests.codegen.random_programs import DEFAULT_PROGRAMS
from tests.support import fill_new_memory

_EXECUTORS = settings.cache_dir() / "native"


def _with_the_executor(cache):
    """It takes half a minute to build, so new processes share the usual cache's."""
    for folder in (_EXECUTORS, cache):
        folder.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(OSError):
        (cache / "native").symlink_to(_EXECUTORS)
    return cache


def pytest_addoption(parser):
    parser.addoption(
        "--schedule", choices=["cpu", "gpu"], help="run kernel tests under one schedule"
    )
    parser.addoption("--no-executor", action="store_true", help="leave the native executor out")
    parser.addoption("--no-launch-cache", action="store_true", help="plan every call anew")
    parser.addoption("--thorough", action="store_true", help="run all the tests marked `thorough`")
    parser.addoption(
        "--rotation",
        type=int,
        default=rotation.of_this_commit(),
        help="which slice of OpInfo and of the `thorough` tests to run; by default the commit's",
    )
    parser.addoption("--update-golden", action="store_true", help="rewrite the golden OpenCL C")
    parser.addoption("--storage", help="the URL of an empty database for the shared search")
    parser.addoption(
        "--programs", type=int, default=DEFAULT_PROGRAMS, help="how many random programs to try"
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("thorough"):
        return
    thorough = [item for item in items if item.get_closest_marker("thorough")]
    left_out = set(thorough)
    # CI names the gpu schedule for Oclgrind, which is slow on arrays as large as theirs.
    if config.getoption("schedule") != "gpu":
        left_out -= set(rotation.thorough_slice(thorough, config.getoption("rotation")))
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.write_line(f"To run the same slice: --rotation {config.getoption('rotation')}")


def pytest_generate_tests(metafunc):
    chosen = metafunc.config.getoption("schedule")
    names = [chosen] if chosen else ["cpu", "gpu"]
    schedules = [pytest.param(name, marks=pytest.mark.kernels) for name in names]
    if "schedule" in metafunc.fixturenames:
        metafunc.parametrize("schedule", schedules, indirect=True)
    if "one_schedule" in metafunc.fixturenames:
        metafunc.parametrize("one_schedule", schedules[:1], indirect=True)
    if "everywhere" in metafunc.fixturenames:
        metafunc.parametrize("everywhere", ["interpreter", *schedules], indirect=True)
    if "program_seed" in metafunc.fixturenames:
        metafunc.parametrize("program_seed", range(metafunc.config.getoption("programs")))


@pytest.fixture(scope="session", autouse=True)
def private_settings(tmp_path_factory, pytestconfig):
    for name in [name for name in os.environ if name.startswith("OCL_DSL_")]:
        if name != "OCL_DSL_DEVICE":
            del os.environ[name]
    os.environ["OCL_DSL_CACHE_DIR"] = str(_with_the_executor(tmp_path_factory.mktemp("cache")))
    if pytestconfig.getoption("no_executor"):
        os.environ["OCL_DSL_GUARD"] = "0"
    if pytestconfig.getoption("no_launch_cache"):
        os.environ["OCL_DSL_LAUNCH_CACHE"] = "0"


@pytest.fixture(autouse=True)
def poisoned_memory(monkeypatch):
    fill_new_memory(monkeypatch.setattr)


@pytest.fixture(autouse=True)
def no_earlier_command_lists():
    """They would go round whatever a test has patched."""
    launch_cache.forget()


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_DSL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def built_executor(empty_cache):
    """An empty cache, but for the native executor."""
    return _with_the_executor(empty_cache)


@pytest.fixture
def only_bundled(tmp_path, monkeypatch):
    """New processes see no driver but the one that pip installs."""
    if sysconfig.get_platform() != "linux-x86_64":
        pytest.skip("no driver is bundled for this system")
    (tmp_path / "vendors").mkdir()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "vendors"))
    monkeypatch.delenv("OCL_DSL_DEVICE", raising=False)


def _use_schedule(name, monkeypatch):
    monkeypatch.setenv("OCL_DSL_SCHEDULE", name)


@pytest.fixture
def schedule(request, monkeypatch, no_findings):
    _use_schedule(request.param, monkeypatch)
    return request.param


@pytest.fixture
def one_schedule(request, monkeypatch, no_findings):
    """For tests that build many kernels: `cpu`, unless `--schedule` names the other."""
    _use_schedule(request.param, monkeypatch)
    return request.param


@pytest.fixture
def everywhere(request, monkeypatch):
    """Runs a test under each schedule, and in the interpreter."""
    if request.param == "interpreter":
        monkeypatch.setenv("OCL_DSL_INTERPRET", "1")
    else:
        request.getfixturevalue("no_findings")
        _use_schedule(request.param, monkeypatch)
    return request.param


@pytest.fixture
def no_findings(capfd):
    yield
    if "Oclgrind" in get_device().name:
        # Oclgrind reports races and bad accesses only by printing them.
        get_device().synchronize()
        findings = re.sub(r"\d+ warnings? generated.\n", "", capfd.readouterr().err)
        assert not findings, findings[:4000]


@pytest.fixture
def rng():
    return np.random.default_rng(0)
