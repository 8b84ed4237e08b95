"""Trains one network on several ranks, each with its own share of the data.

torchrun --nproc-per-node 2 examples/data_parallel.py
"""

import os

import torch
import torch.distributed as dist
from torch import nn

import backend_bridge  # noqa: F401


def main():
    if dist.is_torchelastic_launched():
        dist.init_process_group("ocl")
    else:
        dist.init_process_group("ocl", store=dist.HashStore(), rank=0, world_size=1)
    rank, ranks = dist.get_rank(), dist.get_world_size()
    torch.ocl.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.ocl.device_count())

    torch.manual_seed(0)
    inputs = torch.randn(64, 8)
    targets = inputs @ torch.randn(8, 1)
    inputs, targets = inputs[rank::ranks].to("ocl"), targets[rank::ranks].to("ocl")
    network = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1)).to("ocl")
    model = nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for step in range(31):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            dist.all_reduce(loss := loss.detach(), dist.ReduceOp.AVG)
            if rank == 0:
                print(f"step {step:2}: loss {loss.item():.4f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
