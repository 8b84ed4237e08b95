import copy
import pickle

import pytest
import torch
from torch.testing import assert_close

from tests.support import run_python


@pytest.fixture
def state():
    whole = torch.randn(4, 3).ocl()
    whole.note = "kept"
    weight = torch.nn.Parameter(torch.randn(5).bfloat16().ocl())
    return {"whole": whole, "column": whole[:, 1], "weight": weight, "none": whole.new_empty(0)}


def described(state):
    return {name: (x.dtype, x.stride(), x.tolist()) for name, x in state.items()}


def assert_restored(loaded, state, device):
    assert described(loaded) == described(state)
    assert {x.device.type for x in loaded.values()} == {device}
    assert isinstance(loaded["weight"], torch.nn.Parameter)
    assert loaded["whole"].note == "kept"
    loaded["column"].zero_()
    assert loaded["whole"][:, 1].tolist() == [0] * 4
    assert 0 not in state["column"].tolist()


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("weights_only", [False, True])
@pytest.mark.parametrize("location", [None, "cpu", "ocl"])
def test_saving_and_loading(state, tmp_path, location, weights_only, mmap):
    torch.save(state, tmp_path / "state.pt")
    loaded = torch.load(tmp_path / "state.pt", location, weights_only=weights_only, mmap=mmap)
    assert_restored(loaded, state, location or "ocl")


def test_the_legacy_format(state, tmp_path):
    torch.save(state, tmp_path / "state.pt", _use_new_zipfile_serialization=False)
    assert_restored(torch.load(tmp_path / "state.pt", weights_only=False), state, "ocl")


def test_deep_copies(state):
    assert_restored(copy.deepcopy(state), state, "ocl")


def test_pickling(state):
    loaded = pickle.loads(pickle.dumps(state))
    assert_close(loaded["column"].cpu(), state["column"].cpu())
    assert (loaded["whole"].is_ocl, loaded["whole"].note) == (True, "kept")


def test_a_cpu_checkpoint_loads_onto_the_device(tmp_path):
    model = torch.nn.Linear(3, 2)
    torch.save(model.state_dict(), tmp_path / "model.pt")
    loaded = torch.load(tmp_path / "model.pt", map_location="ocl")
    assert loaded["weight"].is_ocl
    assert_close(loaded, model.state_dict(), check_device=False)


def test_a_checkpoint_loads_without_this_package(state, tmp_path):
    torch.save(state, tmp_path / "state.pt")
    source = f"""
        import sys
        sys.modules["backend_bridge"] = sys.modules["ocl_dsl"] = None
        import torch
        print(torch.load({str(tmp_path / "state.pt")!r}, map_location="cpu")["column"].tolist())
    """
    assert run_python(tmp_path, source).stdout.strip() == str(state["column"].tolist())
