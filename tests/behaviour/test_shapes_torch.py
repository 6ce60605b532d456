"""torch layouts, changing sizes and shapes that depend on data."""

import torch

from tests.support.drivers import drive, sweep
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import ints, tensor


@compiled
def test_sizes_change_and_feed_arithmetic(jit):
    @jit
    def f(x):
        rows, columns = x.shape
        return x.reshape(columns, rows).sum(0) / rows + torch.arange(rows), x[: rows // 2] * 2

    return [drive(f, lambda n=n: (tensor(n, 4),)) for n in (4, 7, 16, 1, 0)]


@compiled
def test_dimension_starts_to_broadcast(jit):
    return sweep(
        jit(lambda a, b: (a * b + 1).squeeze()),
        lambda: (tensor(5, 5), tensor(5, 5)),
        lambda: (tensor(5, 1), tensor(1, 5)),
        lambda: (tensor(1, 5), tensor(5)),
        lambda: (tensor(), tensor(5, 5)),
    )


@compiled
def test_strides_and_storage_offset(jit):
    runs = sweep(
        jit(lambda x: x.tanh() * 2 + x),
        lambda: (tensor(2, 3, 4, 5),),
        lambda: (tensor(2, 3, 4, 5).contiguous(memory_format=torch.channels_last),),
        lambda: (tensor(121)[1:].view(2, 3, 4, 5),),
        lambda: (tensor(3, 1, 5).expand(2, 3, 4, 5),),
    )
    return [(y, y.stride()) for run in runs for y, _ in run]


@matches_eager
def test_item_feeds_a_shape_and_a_loop(jit):
    @jit
    def f(x, lengths):
        n = lengths.max().item()
        head = x[:n] + torch.ones(n)
        for _ in range(n % 3):
            head = head * 2
        return head, n

    return [drive(f, lambda n=n: (tensor(9), torch.tensor([0, n]))) for n in (4, 5, 0, 9, 4)]


@matches_eager
def test_nonzero_size_decides_a_branch(jit):
    @jit
    def f(n):
        hits = (n > 0).nonzero()
        if hits.shape[0] == 0:
            return n.float().mean()
        return n[hits[:, 0]].float().sum() / hits.numel()

    return sweep(f, lambda: (torch.tensor(ints(9)),), lambda: (torch.tensor(ints(9, high=0)),))


@matches_eager
def test_a_new_shape_on_every_call(jit):
    f = jit(lambda x: (x - x.mean()).abs().sum(-1))
    return [f(tensor(2 + n % 7, 2 + n)) for n in range(150)]
