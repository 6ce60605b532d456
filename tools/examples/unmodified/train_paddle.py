"""Trains a small residual network in plain Paddle; under a launcher, data-parallel.

It prints the loss ten times. The first argument is the number of steps.
"""

import os
import sys
from typing import Any

import paddle
from paddle import nn


class Block(nn.Layer):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 2 * width)
        self.down = nn.Linear(2 * width, width)

    def forward(self, x: Any) -> Any:
        return x + 0.5 * self.down(nn.functional.gelu(self.up(self.norm(x))))


steps = int(sys.argv[1]) if sys.argv[1:] else 3000
paddle.seed(0)
model = nn.Sequential(nn.Linear(16, 32), *(Block(32) for _ in range(3)), nn.Linear(32, 1))
if "PADDLE_TRAINER_ID" in os.environ:
    paddle.distributed.init_parallel_env()
    paddle.seed(1 + paddle.distributed.get_rank())
    model = paddle.DataParallel(model)
optimizer = paddle.optimizer.AdamW(3e-4, parameters=model.parameters())

for step in range(1, steps + 1):
    x = paddle.randn([64, 16])
    loss = nn.functional.mse_loss(model(x), x.sin().sum(1, keepdim=True))
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
    if step % (steps // 10) == 0:
        print(loss.item())
