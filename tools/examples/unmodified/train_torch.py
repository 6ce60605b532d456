"""Trains a small residual network in plain PyTorch; under a launcher, data-parallel.

It prints the loss ten times. The first argument is the number of steps.
"""

import os
import sys
from typing import Any

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 2 * width)
        self.down = nn.Linear(2 * width, width)

    def forward(self, x: Any) -> Any:
        return x + 0.5 * self.down(nn.functional.gelu(self.up(self.norm(x))))


steps = int(sys.argv[1]) if sys.argv[1:] else 3000
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(16, 32), *(Block(32) for _ in range(3)), nn.Linear(32, 1))
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
    torch.manual_seed(1 + torch.distributed.get_rank())
    model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)

for step in range(1, steps + 1):
    x = torch.randn(64, 16)
    loss = nn.functional.mse_loss(model(x), x.sin().sum(1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % (steps // 10) == 0:
        print(loss.item())

if "RANK" in os.environ:
    torch.distributed.destroy_process_group()
