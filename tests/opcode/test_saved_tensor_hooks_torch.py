"""Hooks run Python inside tensor calls, which must then never be repeated."""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from tests.support.harness import matches_eager


@matches_eager
def test_a_pack_hook_runs_once_for_each_tensor(jit):
    n = []

    @jit
    def g(x, k):
        return x.tanh()[:k].exp().sum()

    with torch.autograd.graph.saved_tensors_hooks(lambda t: (n.append(1), t)[1], lambda t: t):
        for k in (2, 3, 3, 1):
            g(torch.ones(6, requires_grad=True), k)
    return len(n)


@matches_eager
def test_checkpointing_a_warm_module(jit):
    m = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.Sigmoid())
    g = jit(m)
    out = []
    for n in (2, 2, 3, 4, 5):
        x = torch.randn(n, 4, requires_grad=True)
        g(x)
        checkpoint(g, x, use_reentrant=False).sum().backward()
        out.append(x.grad)
    return out


@matches_eager
def test_checkpointing_with_changing_sizes(jit):
    @jit
    def g(x, k):
        h = x.tanh()
        return h[:k].exp().sum()

    out = []
    for k in (2, 3, 3, 4, 1, 9, 0):
        x = torch.randn(6, 4, requires_grad=True)
        with torch.utils.checkpoint.set_checkpoint_early_stop(False):
            y = checkpoint(g, x, k, use_reentrant=False)
        y.backward()
        out.append(x.grad)
    return out
