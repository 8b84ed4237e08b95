import copy
import math
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

COUNT = 100_003
DRAWS = {
    "rand": lambda **where: torch.rand(COUNT, **where),
    "randn": lambda **where: torch.randn(COUNT, **where),
    "randn half": lambda **where: torch.randn(COUNT, dtype=torch.float16, **where),
    "randn double": lambda **where: torch.randn(COUNT, dtype=torch.float64, **where),
    "normal_": lambda **where: torch.empty(COUNT, **where).normal_(3, 0.5),
    "normal": lambda **where: torch.normal(1, 2, (COUNT,), **where),
    "uniform_": lambda **where: torch.empty(COUNT, 2, **where)[:, 1].uniform_(-2, 5),
    "exponential_": lambda **where: torch.empty(COUNT, **where).exponential_(3),
    "bernoulli_": lambda **where: torch.empty(COUNT, **where).bernoulli_(0.3),
    "bernoulli": lambda **where: torch.bernoulli(torch.full((COUNT,), 0.8, **where)),
    "randint": lambda **where: torch.randint(-5, 12, (COUNT,), **where),
    "randint wide": lambda **where: torch.randint(2**50, (COUNT,), **where),
    "random_": lambda **where: torch.empty(COUNT, dtype=torch.int8, **where).random_(),
    "dropout": lambda **where: F.dropout(torch.ones(COUNT, **where), 0.2),
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_is_distributed_as_on_the_cpu_and_follows_the_seed(name):
    torch.manual_seed(5)
    first, second = (DRAWS[name](device="ocl").cpu() for _ in range(2))
    torch.manual_seed(5)
    assert torch.equal(DRAWS[name](device="ocl").cpu(), first)
    assert abs(torch.corrcoef(torch.stack([first, second]).double())[0, 1]) < 5 / math.sqrt(COUNT)
    ours, theirs = (x.double().sort().values for x in (first, DRAWS[name](device="cpu")))
    ranks = [torch.searchsorted(x, theirs, right=True) for x in (ours, theirs)]
    kolmogorov_smirnov = (ranks[0] - ranks[1]).abs().max() / COUNT
    assert kolmogorov_smirnov < 2.2 * math.sqrt(2 / COUNT)


def test_the_device_leaves_the_cpus_generator_alone(fallback):
    before = torch.get_rng_state()
    torch.rand(5, device="ocl"), torch.randperm(9, device="ocl")
    assert torch.equal(torch.get_rng_state(), before)


def test_wrong_parameters_raise():
    x = torch.empty(3, device="ocl")
    for attempt in (lambda: x.uniform_(2, 1), lambda: x.normal_(0, -1), lambda: x.bernoulli_(2)):
        with pytest.raises(RuntimeError):
            attempt()


def test_a_generator_is_independent_and_can_be_copied(fallback):
    def draw(generator):
        options = {"device": "ocl", "generator": generator}
        return torch.randn(4, **options).tolist(), torch.randperm(20, **options).tolist()

    generator, default = torch.Generator("ocl").manual_seed(3), torch.ocl.get_rng_state()
    assert isinstance(generator, torch.Generator)
    assert (generator.device.type, generator.initial_seed()) == ("ocl", 3)
    first = draw(generator)
    twins = [pickle.loads(pickle.dumps(generator)), copy.deepcopy(generator)]
    twins.append(torch.Generator(device="ocl").set_state(generator.get_state()))
    second = draw(generator)
    assert second != first
    assert [(x.device.type, draw(x)) for x in twins] == [("ocl", second)] * 3
    assert torch.equal(torch.ocl.get_rng_state(), default)


def test_states_are_restored():
    torch.ocl.manual_seed(11)
    assert torch.ocl.initial_seed() == 11
    states = torch.ocl.get_rng_state_all()
    with torch.random.fork_rng(device_type="ocl"):
        inside = torch.rand(5, device="ocl").tolist()
    assert torch.rand(5, device="ocl").tolist() == inside
    torch.ocl.seed()
    assert torch.rand(5, device="ocl").tolist() != inside
    torch.ocl.set_rng_state_all(states)
    assert torch.rand(5, device="ocl").tolist() == inside


def test_dropouts_gradient_has_its_mask():
    x = torch.randn(37, 21).t().ocl().requires_grad_()
    out = F.dropout(x, 0.25)
    out.backward(torch.ones_like(out))
    assert_close(x.grad.cpu(), (out.cpu() != 0) / 0.75)
    assert_close(out.cpu(), (x * x.grad).cpu())


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_replays_dropout(reentrant):
    def gradient(call):
        torch.manual_seed(1)
        x = torch.randn(500, device="ocl", requires_grad=True)
        out = call(lambda y: F.dropout(y, 0.5) * y, x)
        torch.rand(3, device="ocl")
        out.backward(torch.ones_like(out))
        return x.grad.tolist(), torch.rand(3, device="ocl").tolist()

    replayed = gradient(lambda f, x: checkpoint(f, x, use_reentrant=reentrant))
    assert replayed == gradient(lambda f, x: f(x))
