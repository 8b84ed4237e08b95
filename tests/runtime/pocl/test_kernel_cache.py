import pytest

from ocl_dsl.runtime.driver.device import get_device
from tests.support import run_python

LAUNCH = """
    import os, numpy as np
    from tests.kernels import add
    x = np.arange(10, dtype=np.float32)
    add[(1,)](x, x, x, 10, 16)
    assert x[9] == 18
    if "KILLED" in os.environ:
        os._exit(0)
"""


@pytest.fixture
def launch(tmp_path, monkeypatch):
    if not get_device().target.caches_binaries:
        pytest.skip("only PoCL has this cache")
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path / "pocl"))
    return lambda **environment: run_python(tmp_path, LAUNCH, **environment)


def only(tmp_path, name):
    (path,) = tmp_path.glob(f"pocl/??/**/{name}")
    return path


def test_an_intact_entry_is_used_again(tmp_path, launch):
    launch(KILLED="1")
    made = only(tmp_path, "*.so").stat()
    launch()
    launch()
    assert only(tmp_path, "*.so").stat().st_mtime_ns == made.st_mtime_ns


def test_a_damaged_entry_heals_without_a_failed_run(tmp_path, launch):
    launch()
    for name, damage in [
        ("program.bc", lambda data: b""),
        ("program.bc", lambda data: data[: len(data) // 2]),
        ("*.so", lambda data: data[:400] + b"\xcc" * (len(data) - 400)),
    ]:
        path = only(tmp_path, name)
        path.write_bytes(damage(path.read_bytes()))
        launch()


def test_so_does_one_that_a_killed_process_left(tmp_path, launch):
    launch(KILLED="1")
    path = only(tmp_path, "*.so")
    path.write_bytes(path.read_bytes()[:1000])
    launch()


def test_a_cache_that_cannot_be_written_does_not_hide_the_device(tmp_path, launch):
    (tmp_path / "file").touch()
    launch(POCL_CACHE_DIR=str(tmp_path / "file" / "pocl"))
