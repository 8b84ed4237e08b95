"""The default kernels on each profile: what vendors' compilers make of them, and whole models'."""

import pytest
import torch
import torch.nn.functional as F

from benchmarks.targets import models
from benchmarks.targets.absent import standing_in
from benchmarks.targets.compilers import TARGETS, assemble
from benchmarks.targets.kernels import KERNELS, faults
from ocl_dsl.codegen.profiles import PROFILES

pytestmark = pytest.mark.tools
READ_PACKED_WEIGHTS_NARROWLY = ("m1", "m3", "meteor-lake", "iris-xe", "gfx90c")
"""They stage half floats as float32, so a turn takes only 16 or 32 bytes of each row."""
ALWAYS = ("arc-a770", "arc-b580", "gfx90c", "gfx1103", "h100", "m1")


def cases(profiles, names, is_basic=lambda name: True):
    """Each run takes the main profiles' basic cases, and a slice of the rest."""
    return [
        pytest.param(x, name, marks=() if x in ALWAYS and is_basic(name) else pytest.mark.thorough)
        for x in profiles
        for name in names
    ]


@pytest.fixture
def poisoned_memory():
    """Nothing runs, and whole models' weights should not be touched."""


@pytest.mark.parametrize(
    ("target", "kernel"), cases(TARGETS, KERNELS, lambda name: "trained" not in name[0]), ids=str
)
def test_a_default_product_suits_the_device(target, kernel):
    programs = KERNELS[kernel](target)
    assert programs
    assert [y for x in programs for y in faults(*kernel, target, x, assemble(x, target))] == []


@pytest.mark.parametrize(
    ("profile", "model"),
    cases(PROFILES, models.MODELS, lambda x: x.startswith(("resnet", "bert", "llama"))),
)
def test_a_models_notable_kernels_fill_the_device_and_read_well(profile, model):
    notable = [x for share, x in models.kernels_of(model, profile) if share > models.NOTABLE_SHARE]
    assert notable
    found = {x.launch.title: faults for x in notable if (faults := set(x.faults()))}
    if model == "quantised-prefill" and profile in READ_PACKED_WEIGHTS_NARROWLY:
        assert found, "the limit in docs/devices.md no longer holds"
        assert set().union(*found.values()) <= {"narrow loads", "scattered loads"}
    else:
        assert found == {}


@pytest.mark.parametrize(
    ("target", "model"),
    cases(TARGETS, ("quantised-prefill", "quantised-decoding", "depthwise"), lambda _: False),
)
def test_quantised_and_depthwise_kernels_do_not_spill(target, model):
    launches = [x.launch for _, x in models.kernels_of(model, target)]
    titles = {x.program.source: (x.title, x.program) for x in launches}.values()
    assert [title for title, program in titles if assemble(program, target).spills] == []


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("shape", [(512, 768), (12, 128, 512), (4096, 128), (128, 4096)], ids=str)
def test_a_norm_or_softmax_over_many_rows_is_one_launch(profile, shape):
    with standing_in(profile) as launches:
        x, weight = torch.empty(shape, device="ocl"), torch.empty(shape[-1], device="ocl")
        F.layer_norm(x, shape[-1:], weight, weight)
        x.softmax(-1)
    assert [x.count for x in launches] == [1, 1]
