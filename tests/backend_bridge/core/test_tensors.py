from contextlib import nullcontext

import pytest
import torch
from torch.testing import assert_close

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


TYPE_NAMES = {
    torch.bool: "Bool",
    torch.uint8: "Byte",
    torch.int8: "Char",
    torch.int16: "Short",
    torch.int32: "Int",
    torch.int64: "Long",
    torch.float16: "Half",
    torch.bfloat16: "BFloat16",
    torch.float32: "Float",
    torch.float64: "Double",
}


@pytest.mark.parametrize("dtype", TYPE_NAMES, ids=str)
def test_type_names(dtype):
    name, host = f"{TYPE_NAMES[dtype]}Tensor", torch.tensor([0, 1, 1]).to(dtype)
    kind = getattr(torch.ocl, name)
    assert host.ocl().type() == f"torch.ocl.{name}"
    assert isinstance(host.ocl(), kind)
    assert not isinstance(host, kind)
    for made in (host.type(kind), host.type(f"torch.ocl.{name}"), kind(host.tolist())):
        assert made.is_ocl
        assert_close(made.cpu(), host)


@pytest.mark.filterwarnings("ignore:TypedStorage")
def test_everything_that_has_cuda_has_ocl():
    host = torch.arange(4.0)
    for thing in (host, host.untyped_storage(), host.storage()):
        assert (thing.is_ocl, thing.ocl().is_ocl) == (False, True)
        assert thing.ocl().cpu().tolist() == thing.tolist()
    assert torch.nn.Linear(2, 2).ocl().weight.is_ocl
    assert repr(host.ocl()) == f"tensor([0., 1., 2., 3.], device='{host.ocl().device}')"


@pytest.mark.parametrize("shift", [1, 7, -3])
def test_an_overlapping_copy_reads_before_it_writes(shift):
    host, ahead, behind = torch.randn(5000), slice(abs(shift), None), slice(None, -abs(shift))
    source, target = (ahead, behind) if shift < 0 else (behind, ahead)
    x = host.ocl()
    x[target] = x[source]
    host[target] = host[source].clone()
    assert_close(x.cpu(), host)


def test_set_shares_and_grows_a_storage():
    x = torch.arange(6.0).ocl()
    view = torch.empty(0, device="ocl").set_(x.untyped_storage(), 1, (2, 2), (1, 2))
    assert view.tolist() == [[1, 3], [2, 4]]
    assert torch.empty(0, device="ocl").set_(x).is_set_to(x)
    view.set_(x.untyped_storage(), 4, (100,)).fill_(9)
    assert x.tolist() == [0, 1, 2, 3, 9, 9]
    assert view.set_().numel() == 0


def test_storages():
    storage = torch.UntypedStorage(5, device="ocl")
    storage.copy_(torch.UntypedStorage([1, 2, 3, 4, 5]))
    assert storage.resize_(70_000).cpu().tolist()[:5] == [1, 2, 3, 4, 5]
    assert storage.resize_(2).clone().cpu().tolist() == [1, 2]
    for size in (2**60, -1):
        with pytest.raises(RuntimeError):
            storage.resize_(size)
    assert storage.cpu().tolist() == [1, 2]
    assert storage.new().is_ocl


def test_a_tensor_beyond_its_shrunken_storage_is_refused():
    x = torch.ones(1000, device="ocl")
    x.untyped_storage().resize_(0)
    for use in (x.cpu, x.neg):
        with pytest.raises(RuntimeError, match="beyond the end"):
            use()


def test_pinned_memory():
    host = torch.randn(7, 3).t()
    pinned = host.pin_memory()
    assert [x.is_pinned() for x in (host, pinned, pinned[1:])] == [False, True, True]
    assert pinned.stride() == host.stride()
    assert host.untyped_storage().pin_memory("ocl").is_pinned("ocl")
    x = pinned.to("ocl", non_blocking=True)
    pinned.zero_()
    assert_close(x.to("cpu", non_blocking=True), host)


@pytest.mark.parametrize("pins", [False, True])
def test_a_large_upload_that_does_not_block_lets_go_of_its_source(pins):
    host = torch.randn(1 << 20)
    source, busy = host.pin_memory() if pins else host.clone(), torch.ones(1 << 22).ocl()
    for _ in range(20):
        busy.neg_()
    x = source.to("ocl", non_blocking=True)
    source.zero_()
    del source
    torch.zeros(1 << 20).pin_memory()
    assert_close(x.cpu(), host)


def test_a_slice_of_a_storage_shares_its_memory(has_executor):
    x = torch.arange(8.0).ocl()
    part = x.untyped_storage()[8:20]
    if not has_executor:
        with pytest.raises(RuntimeError, match="needs the native executor"):
            part.cpu()
        return
    y = x.new_empty(0).set_(part)
    for _ in range(3):
        y.mul_(2)
    assert x.tolist() == [0, 1, 16, 24, 32, 5, 6, 7]
    with pytest.raises(RuntimeError, match="not aligned"):
        x.new_empty(0).set_(x.untyped_storage()[2:10]).neg()
    del x
    torch.zeros(8).ocl()
    assert y[1:].tolist() == [24, 32]


def test_factories_pin_with_the_executor_and_raise_without(has_executor):
    with nullcontext() if has_executor else pytest.raises(RuntimeError):
        assert torch.ones(3, pin_memory=True).is_pinned()


def test_an_empty_slice_of_a_tensor():
    x = torch.randn(5, 4).ocl()
    assert (x[2:2] + 1).cpu().shape == (0, 4)
    assert x[:, 4:].contiguous().tolist() == [[]] * 5


def test_a_number_in_a_comparison_is_not_rounded():
    assert (torch.tensor([0.1]).ocl() > 0.25).tolist() == [False]
    assert (torch.tensor([0, 1]).ocl() > 0.25).tolist() == [False, True]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "attempt",
    [
        lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8),
        lambda x: torch.nested.nested_tensor([x[0], x[1, :1]]) * 2,
        lambda x: x.numpy(),
        lambda x: x._lazy_clone().add_(1),
        lambda x: x.untyped_storage()._share_fd_cpu_(),
    ],
)
def test_what_the_device_lacks_raises(attempt, fallback):
    with pytest.raises((RuntimeError, TypeError, ValueError, BufferError)):
        attempt(torch.ones(2, 2, device="ocl"))
