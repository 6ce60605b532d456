"""Random draws match, and leave each stream where plain execution leaves it."""

import random

import torch

from tests.support.drivers import drive
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import tensor


@compiled
def test_dropout_and_noise_follow_the_torch_stream(jit):
    @jit
    def f(x):
        torch.rand(3)
        return torch.nn.functional.dropout(x, 0.4) + torch.randn_like(x) - torch.randn_like(x)

    return [(f(tensor(37)), torch.rand(2)) for _ in range(5)]


@matches_eager
def test_python_random_picks_the_path(jit):
    @jit
    def f(x):
        order = [0, 1, 2, 3]
        random.shuffle(order)
        return x[order] * random.uniform(1, 2) if random.random() < 0.5 else x - order[0]

    return drive(f, lambda: (tensor(4),), 12)
