"""`fit.py NODES DEVICES`: train with Lightning, then print this process's place and the sum of all ranks."""

import sys

import lightning
import torch


class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 1)

    def training_step(self, batch):
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


nodes, devices = map(int, sys.argv[1:])
trainer = lightning.Trainer(
    accelerator="cpu", strategy="ddp", num_nodes=nodes, devices=devices, max_epochs=1, barebones=True
)
trainer.fit(Line(), torch.utils.data.DataLoader(torch.randn(16, 3)))
total = trainer.strategy.reduce(torch.tensor(trainer.global_rank), reduce_op="sum")
sys.stdout.write(
    f"rank {trainer.global_rank} of {trainer.world_size} on node {trainer.node_rank}: sum {total}\n"
)
sys.stdout.flush()
trainer.strategy.barrier()  # The job ends with its task, so that waits until all have printed.
torch.distributed.destroy_process_group()  # Or a thread of gloo may abort the exit.
