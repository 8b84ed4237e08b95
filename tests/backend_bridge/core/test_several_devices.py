from tests.support import run_python

TWO_DEVICES = {"POCL_DEVICES": "pthread pthread"}


def test_two_devices(tmp_path):
    source = """
        import io, threading
        import pytest, torch, backend_bridge
        from torch.testing import assert_close

        first, second = torch.device("ocl:0"), torch.device("ocl:1")
        host = torch.randn(5, 7)
        x = host.to(first).requires_grad_()
        y = x.t().to(second)
        assert y.device == second
        (y * y).sum().backward()
        assert x.grad.device == first
        assert_close(x.grad.cpu(), 2 * host)

        for op in (torch.add, torch.mm, torch.atan2):
            with pytest.raises(RuntimeError, match="same device.*ocl:[01] and ocl:[01]"):
                op(torch.ones(2, 2, device=first), torch.ones(2, 2, device=second))

        for sparse in (host.to_sparse().to(second), host.to(second).to_sparse_csr()):
            assert_close(sparse.clone().neg_().to_dense(), -host.to(second))

        seen = []
        def in_a_thread():
            z = host.to(second).requires_grad_()
            z.exp().sum().backward()
            seen.extend([torch.ocl.current_device(), z.grad.device])

        with torch.ocl.device(1):
            made = [host.ocl(), host.to("ocl"), x.to("ocl"), torch.rand(2, device="ocl")]
            made.append(torch.nn.Linear(2, 2).to("ocl").weight)
            assert {z.device for z in made} == {second}
            assert (x + 1).device == first
            thread = threading.Thread(target=in_a_thread)
            thread.start()
            thread.join()
        assert seen == [0, second]
        assert host.to("ocl").device == first

        state = torch.ocl.get_rng_state(0)
        torch.rand(2, device=second)
        assert torch.equal(torch.ocl.get_rng_state(0), state)

        torch.save(y.detach(), file := io.BytesIO())
        for location, device in ((None, second), ({"ocl:1": "ocl:0"}, first)):
            loaded = torch.load(io.BytesIO(file.getvalue()), location)
            assert loaded.device == device
            assert_close(loaded.cpu(), host.t())
    """
    run_python(tmp_path, source, OCL_DSL_DEVICE="0", OCL_DSL_FALLBACK="silent", **TWO_DEVICES)


def test_the_setting_chooses_the_first_current_device(tmp_path):
    source = """
        import torch, backend_bridge
        print(torch.ones(1).to("ocl").device, torch.ones(1, device="ocl").device)
    """
    result = run_python(tmp_path, source, OCL_DSL_DEVICE="1", **TWO_DEVICES)
    assert result.stdout.split() == ["ocl:1", "ocl:1"]
