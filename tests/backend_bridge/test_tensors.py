import copy
import gc
import io

import pytest
import torch
from torch.testing import assert_close

import ocl_dsl
from tests.kernels import add
from tests.support import run_python


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.int16, torch.bfloat16, torch.float64, torch.complex128], ids=str
)
def test_views_and_copies_keep_values(dtype):
    def program(device):
        x = (torch.arange(60) % 7).to(dtype).reshape(3, 4, 5).to(device)
        x[1, :, ::2] = x[2, :, 1:4]
        x[0, 1:3, 0] = torch.ones(2, dtype=dtype)
        x[2, 3].zero_()
        return x.permute(2, 0, 1)[1:].contiguous(), x[1, 2, 2].item(), x[:0], x.unfold(2, 2, 3)

    assert_close(program("ocl"), program("cpu"), check_device=False)


def test_a_copy_to_a_host_view_leaves_the_gaps_alone():
    host = torch.zeros(6)
    host[::2].copy_(torch.ones(6).to("ocl")[::2])
    assert host.tolist() == [1, 0] * 3


def test_casts_and_lazy_conjugation():
    x, z = torch.randn(9) * 50, torch.randn(5, dtype=torch.complex64)
    assert_close(x.to("ocl").to(torch.int32).cpu(), x.to(torch.int32))
    assert_close(
        x.to("ocl", torch.float16).to("cpu", torch.float64, non_blocking=True), x.half().double()
    )
    assert_close(z.to("ocl").conj().resolve_conj().cpu(), z.conj().resolve_conj())
    assert_close(z.to("ocl").conj().imag.cpu(), -z.imag)


def test_views_follow_a_storage_that_grows():
    x = torch.arange(4.0).to("ocl")
    view = x[1:]
    x.resize_(5000)
    x[2] = 9
    assert view.tolist() == [1, 9, 3]


def test_memory_returns_to_the_pool_with_the_last_view():
    pool = ocl_dsl.devices()[0].pool
    gc.collect()
    before = pool.active_blocks
    view = torch.empty(1000, device="ocl")[5:]
    assert pool.active_blocks == before + 1
    del view
    assert pool.active_blocks == before


def test_an_absurd_size_raises():
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(2**50, device="ocl")


def test_saving_and_deep_copies():
    x, file = torch.randn(4, 3).to("ocl"), io.BytesIO()
    torch.save([x, x[1]], file)
    for whole, row in (torch.load(io.BytesIO(file.getvalue())), copy.deepcopy([x, x[1]])):
        assert_close(whole.cpu(), x.cpu())
        row.zero_()
        assert (whole.device.type, whole[1].tolist()) == ("ocl", [0, 0, 0])


def test_moving_a_module_keeps_tied_weights():
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Linear(3, 3))
    model[1].weight = model[0].weight
    model.to("ocl")
    assert model[1].weight is model[0].weight
    assert model[0].weight.is_ocl


@pytest.mark.parametrize("device", ["cpu", "ocl"])
def test_users_kernels_take_tensors(device):
    host = torch.randn(2, 50).bfloat16()
    x = host.to(device, copy=True)
    add[(1,)](x[0], x[1], x[1], 50, 64)
    torch.ocl.synchronize()
    assert_close(x.cpu(), torch.stack([host[0], host.sum(0)]))


def test_cpu_tensors_need_no_bridge(tmp_path):
    source = """
        import torch
        from tests.kernels import add
        x = torch.arange(6.0, requires_grad=True)
        out = torch.zeros(6)
        add[(1,)](x, x, out[1:], 5, 8)
        print(out.tolist())
    """
    assert run_python(tmp_path, source).stdout.strip() == "[0.0, 0.0, 2.0, 4.0, 6.0, 8.0]"


def test_mixing_devices_gives_torchs_error():
    for op in (torch.add, torch.mm, torch.atan2):
        with pytest.raises(RuntimeError, match="same device"):
            op(torch.ones(2, 2, device="ocl"), torch.ones(2, 2))


def test_floats_wrap_into_uint8():
    x = torch.tensor([-1.0, -0.5, -3.7, 0.9, 255.0, 300.0])
    assert_close(x.to("ocl").to(torch.uint8).cpu(), x.to(torch.uint8))
