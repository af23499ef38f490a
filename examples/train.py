"""Fit a line with DistributedDataParallel. Leave out -g to run it on CPUs.

    wreckrun -n 4 -g 1 -o exit-on-error python train.py

Nothing here knows of lwj. The script reads the variables that torchrun would set.
"""

import os
import sys

import torch
from torch import distributed, nn

TRUE_WEIGHTS = torch.tensor([[2.0], [-3.0], [0.5]])
STEPS = 200


def main() -> None:
    gpus = torch.cuda.device_count()
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % gpus) if gpus else torch.device("cpu")
    if gpus:
        torch.cuda.set_device(device)
    # NCCL refuses tasks that share a GPU, as they do under -g 0.5.
    distributed.init_process_group("nccl" if gpus >= int(os.environ["LOCAL_WORLD_SIZE"]) else "gloo")
    rank, size = distributed.get_rank(), distributed.get_world_size()

    torch.manual_seed(rank)  # Each task sees different data, and all end with the same model.
    layer = nn.Linear(3, 1, bias=False).to(device)
    model = nn.parallel.DistributedDataParallel(layer)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(STEPS):
        inputs = torch.randn(32, 3)
        loss = nn.functional.mse_loss(model(inputs.to(device)), (inputs @ TRUE_WEIGHTS).to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    weights = " ".join(f"{weight:.2f}" for weight in layer.weight.flatten().tolist())
    sys.stdout.write(f"task {rank} of {size} learned {weights}\n")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
