"""Trains a small network through torch.compile, and counts the kernels that this saves."""

import torch
from torch import nn

import backend_bridge  # noqa: F401


def main():
    torch.manual_seed(0)
    inputs = torch.randn(64, 8, device="ocl")
    targets = inputs.sum(1, keepdim=True)
    model = nn.Sequential(nn.Linear(8, 16), nn.SiLU(), nn.Linear(16, 1)).to("ocl")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

    def loss_of(x, y):
        return (model(x) - y).square().mean()

    compiled = torch.compile(loss_of, backend="ocl")
    for _ in range(30):
        optimizer.zero_grad()
        compiled(inputs, targets).backward()
        optimizer.step()
    for name, function in (("eager", loss_of), ("compiled", compiled)):
        with torch.ocl.profile() as profile:
            loss = function(inputs, targets)
        print(f"{name}: loss {loss.item():.4f}\n{profile}")


if __name__ == "__main__":
    main()
