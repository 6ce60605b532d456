"""Aliasing in PyTorch that changes after warm-up."""

import torch
import torch.nn.functional as F

from tests.support.harness import compiled


@compiled
def test_flatten_becomes_a_view(jit):
    @jit
    def f(x, n):
        return F.relu(x[:, :n].flatten(), inplace=True).sum()

    out = []
    for n in (2, 3, 3, 4, 6):
        x = -torch.ones(4, 6)
        out.append((f(x, n), x))
    return out


@compiled
def test_contiguous_becomes_a_view(jit):
    @jit
    def f(x, n):
        y = x[:, :n].contiguous()
        y.add_(1)
        return y

    out = []
    for n in (2, 3, 3, 4, 6):
        x = torch.zeros(4, 6)
        out.append((f(x, n), x))
    return out


@compiled
def test_contiguous_becomes_a_copy(jit):
    @jit
    def f(x, n):
        y = x[:, :n].contiguous()
        y += 1
        return y.sum()

    out = []
    for n in (2, 6, 6, 6, 4):
        x = torch.zeros(4, 6)
        out.append((f(x, n), x))
    return out


@compiled
def test_inputs_start_to_share_a_history(jit):
    w = torch.ones(3, requires_grad=True)

    @jit
    def f(a, b):
        a.add_(w)
        return (b * 2).sum()

    out = []
    for i in range(5):
        a = torch.ones(3)
        out.append(f(a, a[:] if i > 2 else torch.ones(3)))
    return out
