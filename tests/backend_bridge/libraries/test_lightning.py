import lightning
import pytest
import torch
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch.testing import assert_close
from torch.utils.data import DataLoader

import backend_bridge  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.seen = torch.nn.Linear(4, 1), set()

    def training_step(self, batch):
        out = self.layer(batch)
        self.seen.add((out.device.type, out.dtype))
        return out.float().square().mean() / 100

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 10)


def fitted(**options):
    model = Regression()
    lightning.Trainer(max_epochs=1, **QUIET, **options).fit(model, DataLoader(torch.eye(4), 2))
    return model


@pytest.mark.parametrize(
    ("options", "dtype"),
    [
        ({}, torch.float32),
        ({"accelerator": "gpu", "devices": [0], "precision": "bf16-mixed"}, torch.bfloat16),
        ({"accelerator": "ocl", "precision": "16-mixed"}, torch.float16),
        ({"strategy": SingleDeviceStrategy("ocl:0")}, torch.float32),
    ],
)
def test_the_trainer_matches_the_cpu(options, dtype):
    got, want = fitted(**options), fitted(accelerator="cpu")
    assert (got.seen, want.seen) == ({("ocl", dtype)}, {("cpu", torch.float32)})
    assert_close(got.state_dict(), want.state_dict(), rtol=0, atol=2 * torch.finfo(dtype).eps)


def test_fabric_moves_and_autocasts():
    fabric, model = lightning.Fabric(accelerator="ocl", precision="bf16-mixed"), Regression()
    wrapped, optimizer = fabric.setup(model, model.configure_optimizers())
    for batch in fabric.setup_dataloaders(DataLoader(torch.eye(4), 2)):
        optimizer.zero_grad()
        with fabric.autocast():
            loss = wrapped.training_step(batch)
        fabric.backward(loss)
        optimizer.step()
    assert model.seen == {("ocl", torch.bfloat16)}
    assert_close(
        model.cpu().state_dict(), fitted(accelerator="cpu").state_dict(), rtol=0, atol=0.01
    )


def test_several_processes_stay_on_the_cpu_or_are_refused():
    assert lightning.Fabric(devices=2).accelerator.name() == "cpu"
    assert {lightning.Fabric(accelerator="gpu", devices=x).device.index for x in (-1, "0,")} == {0}
    with pytest.raises(ValueError, match="one ocl device"):
        lightning.Fabric(accelerator="ocl", devices=2)
