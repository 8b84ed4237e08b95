import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from ocl_dsl import testing
from ocl_dsl.testing import measuring


def test_do_bench_leaves_out_the_first_call_and_the_warmup(monkeypatch):
    clock, durations = [0.0], itertools.chain([9.0, 0.5], itertools.cycle([0.001, 0.003]))
    monkeypatch.setattr(measuring, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    weight = SimpleNamespace(grad=1)

    def call():
        assert weight.grad is None
        weight.grad, clock[0] = 1, clock[0] + next(durations)

    found = testing.do_bench(call, rep=39, grad_to_none=[weight], quantiles=[0, 0.5, 1])
    assert found == pytest.approx([1, 2, 3])


@pytest.mark.filterwarnings("ignore:install matplotlib")
def test_perf_report_prints_and_saves_its_table(tmp_path, capsys):
    benchmark = testing.Benchmark(["m", "n"], [2, (3, 4)], "k", [1, 2], ["a", "b"], "t", {"c": 0.5})
    mark = testing.perf_report(benchmark)(lambda m, n, k, c: (m * n * k + c, 0, 99))
    mark.run(print_data=True, save_path=tmp_path)
    assert (tmp_path / "t.csv").read_text().split() == ["m,n,a,b", "2,2,4.5,8.5", "3,4,12.5,24.5"]
    assert capsys.readouterr().out.splitlines()[-1].split() == ["3", "4", "12.5", "24.5"]


def test_assert_close():
    testing.assert_close(np.array([1, np.nan]), np.array([1.005, np.nan]))
    with pytest.raises(AssertionError):
        testing.assert_close(np.ones(1), np.ones(1) + 0.005, atol=1e-3)
