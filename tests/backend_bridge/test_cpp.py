import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import ROOT


def run(*command, status=0):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == status, result.stdout + result.stderr
    return result


@pytest.mark.tools
def test_cpp_programs_build_train_and_exit(tmp_path):
    source = Path(__file__).with_name("cpp")
    run("cmake", "-S", source, "-B", tmp_path, f"-DPython_EXECUTABLE={sys.executable}")
    run("cmake", "--build", tmp_path)

    devices, *lines = run(tmp_path / "example" / "train").stdout.splitlines()
    cpu, ours = np.array([line.split()[-2:] for line in lines], float).T
    assert devices.split() == ["cpu", "ocl:0"]
    np.testing.assert_allclose(ours, cpu, rtol=1e-4)
    assert ours[-2] < ours[0] / 2

    assert "no Python at" in run(tmp_path / "example" / "train", "nowhere", status=1).stderr

    printed = run(tmp_path / "lifetimes").stdout
    assert printed.count("gradient 3 on this thread") == 2
    for text in ("only one Session", "exit handlers ran", "caught ", "(2x3 and 2x3)"):
        assert text in printed
