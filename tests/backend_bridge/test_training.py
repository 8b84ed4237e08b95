import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset


def on_both(program, model, *inputs, **tolerances):
    got, want = (
        program(copy.deepcopy(model).to(device), *(x.to(device) for x in inputs))
        for device in ("ocl", "cpu")
    )
    assert_close(got, want, check_device=False, **tolerances)


def output_and_gradients(model, x):
    out = model(x)
    out = out[0] if isinstance(out, tuple) else out
    out.sin().sum().backward()
    return out, [p.grad for p in model.parameters()], list(model.buffers())


def network():
    return nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 1))


def test_moving_a_module_keeps_tied_weights():
    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    model[1].weight = model[0].weight
    for device in ("ocl", "cpu"):
        model.to(device)
        assert model[1].weight is model[0].weight
        assert model[0].weight.device.type == device


@pytest.mark.parametrize("sparse", [False, True])
def test_embedding_and_layer_norm(sparse, request):
    if sparse:
        request.getfixturevalue("fallback")
    model = nn.Sequential(nn.Embedding(10, 8, sparse=sparse), nn.LayerNorm(8))
    on_both(output_and_gradients, model, torch.randint(10, (3, 4)))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_recurrent_layers(kind):
    on_both(output_and_gradients, kind(3, 4, 2, bidirectional=True), torch.randn(3, 2, 3))


def test_a_transformer_in_eval_mode():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    padding = torch.tensor([[False, False, True], [False] * 3])
    with torch.no_grad():
        on_both(
            lambda model, x, mask: model(x, src_key_padding_mask=mask)[~mask],
            *(nn.TransformerEncoder(layer, 2).eval(), torch.randn(2, 3, 8), padding),
        )


def test_double_backward():
    def gradient_penalty(model, x):
        x = x.clone().requires_grad_()
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), model[0].weight)

    on_both(gradient_penalty, network(), torch.randn(4, 5))


def test_hooks_change_gradients():
    def hooked(model, x):
        model[0].weight.register_hook(lambda gradient: gradient * 3)
        model[2].register_full_backward_hook(lambda module, inputs, outputs: (-inputs[0],))
        return output_and_gradients(model, x)

    on_both(hooked, network(), torch.randn(4, 5))


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("place", ["tensor", "node", "accumulated", "function"])
def test_a_hook_that_raises_just_raises(place, error):
    def fail(*_):
        raise error("from the hook")

    class Failing(torch.autograd.Function):
        forward, backward = staticmethod(lambda context, y: y + 1), staticmethod(fail)

    x = torch.ones(3, device="ocl", requires_grad=True)
    y = Failing.apply(x) if place == "function" else x * 2
    {
        "tensor": y.register_hook,
        "node": y.grad_fn.register_hook,
        "accumulated": x.register_post_accumulate_grad_hook,
    }.get(place, id)(fail)
    with pytest.raises(error, match="from the hook"):
        y.sum().backward()
    other = torch.ones(3, device="ocl", requires_grad=True)
    assert torch.autograd.grad((other * 2).sum(), other)[0].tolist() == [2, 2, 2]


@pytest.mark.parametrize("way", [{}, {"foreach": True}, {"fused": True}], ids=str)
@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "Adagrad"])
def test_optimizers(name, way, request):
    if name == "Adagrad" and "fused" in way:
        request.getfixturevalue("fallback")

    def train(model, x):
        momentum = {"momentum": 0.9} if name == "SGD" else {}
        optimizer = getattr(torch.optim, name)(model.parameters(), lr=0.05, **momentum, **way)
        for _ in range(3):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
        return list(model.parameters())

    on_both(train, network(), torch.randn(4, 5))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast(dtype):
    conv, x = nn.Conv2d(3, 4, 3).ocl(), torch.randn(2, 3, 6, 6).ocl()
    with torch.autocast("ocl", dtype):
        features = conv(x)
        product, chances = features @ features.float(), features.softmax(1)
        loss = F.mse_loss(features, x[:, :1, :4, :4].expand_as(features))
        assert (features + 1).dtype == conv(x.half()).dtype == dtype
        with torch.autocast("ocl", enabled=False):
            exact = conv(x)
    assert [y.dtype for y in (features, product)] == [dtype] * 2
    assert [y.dtype for y in (chances, loss, exact)] == [torch.float32] * 3
    assert_close(features.float().cpu(), exact.cpu(), rtol=0, atol=4 * torch.finfo(dtype).eps)
    loss.backward()
    assert conv.weight.grad.dtype == torch.float32


@pytest.mark.parametrize("fused", [False, True])
def test_a_grad_scaler_skips_an_overflow_and_then_steps(fused):
    model, x = nn.Linear(4, 1, bias=False).ocl(), torch.ones(1, 4).ocl()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, fused=fused)
    scaler, start = torch.GradScaler("ocl", 2.0**16, growth_interval=1), model.weight.detach().cpu()
    for change, scale in ((0, 2**15), (0.5, 2**16)):
        optimizer.zero_grad()
        with torch.autocast("ocl"):
            loss = model(x).sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        assert_close(model.weight.detach().cpu(), start - change)
        assert scaler.get_scale() == scale


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("workers", [0, 2])
def test_a_data_loader_with_pinning(workers):
    data = torch.randn(10, 3)
    data.ocl()
    loader = DataLoader(TensorDataset(data), 4, num_workers=workers, pin_memory=True)
    batches = [batch for (batch,) in loader]
    assert all(batch.is_pinned() for batch in batches)
    assert_close(torch.cat([x.to("ocl", non_blocking=True) for x in batches]).cpu(), data)


def test_many_threads_train_at_once():
    def train(model, x):
        for _ in range(20):
            model.zero_grad()
            result = output_and_gradients(model, x)
        return result

    jobs = [(network(), torch.randn(rows, 5)) for rows in (3, 3, 4, 4, 5, 5, 6, 6)]
    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(lambda job: on_both(train, *job), jobs))


def test_group_norm_takes_channels_last():
    x = torch.randn(2, 4, 3, 3).to(memory_format=torch.channels_last)
    on_both(output_and_gradients, nn.Sequential(nn.PReLU(), nn.GroupNorm(2, 4)), x)


def test_a_lazy_module_can_be_moved():
    model, x = nn.LazyLinear(7).to("ocl").cpu().ocl(), torch.randn(4, 5)
    assert_close(model(x.ocl()).cpu(), model.cpu()(x))


def test_autocast_reaches_attention_in_eval_mode():
    layer = nn.TransformerEncoderLayer(4, 2, 4, batch_first=True).ocl().eval()
    x = torch.randn(1, 4, 4).ocl()
    with torch.no_grad():
        exact = layer(x)
        with torch.autocast("ocl"):
            assert layer.self_attn(x, x, x)[0].dtype == torch.float16
            assert_close(layer(x.half()).cpu(), exact.cpu(), rtol=0, atol=0.02)
