import copy

import pytest
import torch
from torch.testing import assert_close

from tests.backend_bridge.models import MODELS


@pytest.mark.large
@pytest.mark.parametrize("kind", MODELS)
def test_a_model_trains_and_evaluates_as_on_the_cpu(one_schedule, kind):
    model = kind()
    batch = model.batch()

    def trained(device):
        net, inputs, record = copy.deepcopy(model).to(device), [x.to(device) for x in batch], []
        optimizer = torch.optim.SGD(net.parameters(), lr=0.05, momentum=0.9, weight_decay=0.01)
        for _ in range(2):
            optimizer.zero_grad()
            (loss := net(*inputs)).backward()
            record += loss.detach(), [x.grad.cpu().clone() for x in net.parameters()]
            torch.nn.utils.clip_grad_norm_(net.parameters(), 1)
            optimizer.step()
        with torch.no_grad():
            return record, net.state_dict(), net.eval()(*inputs)

    assert_close(trained("ocl"), trained("cpu"), rtol=1e-3, atol=2e-5, check_device=False)
