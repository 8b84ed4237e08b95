import json
import os
import subprocess
import sys

import pytest

from tests.backend_bridge.ranks import CHECKS
from tests.support import ROOT


@pytest.mark.skipif(os.name == "nt", reason="torchrun needs libuv, which Windows builds may lack")
def test_two_ranks_on_loopback(tmp_path):
    torchrun = (sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2")
    on_loopback = ("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1")
    interface = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    result = subprocess.run(
        [*torchrun, *on_loopback, "-m", "tests.backend_bridge.ranks", tmp_path],
        cwd=ROOT,
        env=os.environ | interface,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    passed = dict.fromkeys(CHECKS, "")
    assert json.loads((tmp_path / "0.json").read_text()) == passed
    del passed["a_dead_rank_raises"]
    assert json.loads((tmp_path / "1.json").read_text()) == passed
