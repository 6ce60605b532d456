"""torch views, overlap and in-place writes."""

import torch

from tests.support.drivers import drive, sweep
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import tensor


@compiled
def test_read_before_write_keeps_old_value(jit):
    @jit
    def f(x):
        old = x * 2 + 1
        x[1].zero_()
        x.t()[0].add_(5)
        return old - x

    return drive(f, lambda: (tensor(4, 9),))


@compiled
def test_same_tensor_passed_twice(jit):
    @jit
    def f(a, b):
        a.mul_(3)
        return a + b

    return sweep(f, lambda: (tensor(9), tensor(9)), lambda: (tensor(9),) * 2)


@compiled
def test_copy_of_own_permutation(jit):
    @jit
    def f(x):
        x.copy_(x.flip(0) + x.roll(5))
        x.copy_(x.t() * 2)
        return x.sum(0)

    return drive(f, lambda: (tensor(19, 19),))


@compiled
def test_results_do_not_share_storage(jit):
    f = jit(lambda x: (x + 1, x + 1, x * 1, x.clone(), torch.zeros(5)))
    seen = []
    for _ in range(4):
        x = tensor(5)
        results = f(x)
        for i, result in enumerate(results):
            result.add_(i + 1)
        seen.append((x, results))
    return seen


@compiled
def test_returned_view_writes_through(jit):
    f = jit(lambda x: (x.add_(1), x[:, 1], x.contiguous(), x.detach()))
    seen = []
    for (same, column, contiguous, detached), (x,) in drive(f, lambda: (tensor(3, 4),)):
        column.fill_(7)
        detached[0].neg_()
        seen.append((x, same is x, contiguous is x, column.storage_offset(), column.stride()))
    return seen


@matches_eager
def test_argument_overlaps_captured_numpy_array(jit):
    memory = tensor(6).numpy()

    @jit
    def f(x):
        early = x * 2
        memory[:] += 1
        return early + x

    return sweep(f, lambda: (tensor(6),), lambda: (torch.from_numpy(memory),)), memory
