import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.support import run_python

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("c++") or torch.cuda.device_count() > 0,
    reason="the mock needs Linux, a C++ compiler and no real accelerator",
)


@pytest.fixture(scope="module")
def mock_accelerator(tmp_path_factory):
    library, root = tmp_path_factory.mktemp("mock") / "mock.so", Path(torch.__file__).parent
    source = Path(__file__).with_name("mock_accelerator.cpp")
    build = ["c++", "-std=c++20", "-shared", "-fPIC", source, "-o", library, f"-I{root}/include"]
    link = [f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-lc10", "-ltorch_cpu"]
    subprocess.run([*build, *link], check=True)
    return str(library)


@pytest.mark.parametrize("options", [[], ["--no-executor"]], ids=["native", "python"])
def test_beside_another_accelerator(tmp_path, mock_accelerator, options):
    source = f"""
        import contextlib, ctypes, sys
        import pytest, torch
        ctypes.CDLL({mock_accelerator!r})
        with contextlib.redirect_stdout(sys.stderr):
            sys.exit(pytest.main([{str(Path(__file__).with_name("beside.py"))!r}, *{options}]))
    """
    run_python(tmp_path, source, MOCK_ACCELERATOR=mock_accelerator)
