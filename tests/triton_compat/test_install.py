import pytest

from tests.support import run_python


def test_a_file_written_for_triton_runs_beside_torch(tmp_path):
    script = """
        import ocl_dsl

        ocl_dsl.triton_compat.install()
        ocl_dsl.triton_compat.install()

        import torch
        import triton
        import triton.language as tl
        from triton.language.extra.cuda import libdevice
        from triton.language.math import tanh
        from triton.runtime import driver

        @triton.autotune([triton.Config({"BLOCK": 64, "waves_per_eu": 2}, num_stages=5)], ["n"])
        @triton.jit(noinline=False)
        def squash(x, bits, n, BLOCK: tl.constexpr, num_stages: tl.constexpr):
            i = tl.arange(0, BLOCK)
            tl.store(x + i, tanh(libdevice.pow(tl.load(x + i, i < n), num_stages)), i < n)
            tl.store(bits, tl.load(bits) >> 1)

        device = driver.active.get_active_torch_device()
        x, bits = torch.rand(50), torch.tensor([-2], dtype=torch.int8, device=device)
        y = x.to(device)
        compiled = squash[(1,)](y, triton.reinterpret(bits, tl.uint8), 50)
        torch.testing.assert_close(y.cpu(), (x**5).tanh())
        assert (device.type, bits.item()) == ("ocl", 127)
        assert compiled.n_regs and compiled.metadata.shared

        class Logged(triton.runtime.Autotuner):
            pass

        assert driver.active.get_benchmarker()(lambda: None, rep=1) >= 0
        from triton.runtime.cache import FileCacheManager

        logged = Logged(squash.fn, squash.arg_names, squash.configs, ["n"], None, None, rep=1)
        logged[(1,)](y, bits, 50)
        assert (logged.base_fn.__name__, bits.item()) == ("squash", 63)

        # torch's optimisers import its compiler, which looks into any triton that it finds.
        weight = torch.ones(2, requires_grad=True)
        weight.sum().backward()
        torch.optim.Adam([weight]).step()
    """
    run_python(tmp_path, script)


def test_it_does_not_replace_a_triton_that_is_in_use(tmp_path):
    (tmp_path / "triton.py").touch()
    script = """
        import triton, ocl_dsl
        try:
            ocl_dsl.triton_compat.install()
        except ocl_dsl.OclDslError as error:
            print(error)
    """
    assert "already imported" in run_python(tmp_path, script).stdout


@pytest.mark.parametrize("interpret", ["0", "1"])
def test_what_inductor_and_other_libraries_reach_for(tmp_path, interpret):
    script = """
        import ocl_dsl

        ocl_dsl.triton_compat.install()

        import torch
        import triton
        import triton.language as tl
        from torch._inductor.runtime import triton_helpers as helpers

        backend = triton.runtime.driver.active.get_current_target().backend
        assert getattr(torch, backend).is_available()

        @triton.jit
        def argsort(x, out):
            i = tl.arange(tl.core.CONSTEXPR_0, helpers.constexpr_next_power_of_2(7))[None, :]
            values = tl.load(x + i, None, helpers.if_mask(None, 0.0))
            tl.store(out + i, helpers.sort_with_index(values, i, None, 1)[1])

        x, out = torch.randperm(8).float(), torch.zeros(8, dtype=torch.int64)
        argsort[(1,)](x, out)
        assert torch.equal(out, x.argsort())
    """
    run_python(tmp_path, script, OCL_DSL_INTERPRET=interpret)
