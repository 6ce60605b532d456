"""One wrapped function shared between threads."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.support.drivers import drive, together
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import tensor


@matches_eager
def test_grad_mode_is_per_thread(jit):
    f = jit(lambda x: (x * 2).sigmoid())

    def job(enabled):
        inputs = [tensor(9, grad=True) for _ in range(20)]

        def run():
            with torch.set_grad_enabled(enabled):
                return [f(x) for x in inputs]

        return run

    return together(job(True), job(False), job(True), job(False))


@matches_eager
def test_waits_for_a_thread_that_calls_it_too(jit):
    def body(x, delegate):
        y = x * 2
        return y + pool.submit(f, y, False).result() if delegate else y + 1

    f = jit(body)
    with ThreadPoolExecutor(1) as pool:
        return drive(f, lambda: (tensor(5), True))


@compiled
@pytest.mark.usefixtures("eager_switching")
def test_eight_threads_differentiate_while_the_cache_grows(jit):
    weight = tensor(16, grad=True)

    @jit
    def f(x):
        y = torch.tanh(x * weight + 1) * x.sigmoid()
        return ((y - y.mean(-1, keepdim=True)) ** 2 * 0.5 + y).mean()

    def job(number):
        shapes = [(size, 16) if number % 2 else (size, 2, 16) for size in (5, 9, 2000, 7) * 3]
        inputs = [tensor(*shape, grad=number < 6) for shape in shapes]

        def step(x):
            loss = f(x)
            return loss.detach(), torch.autograd.grad(loss, [weight, x][: 1 + x.requires_grad])

        return lambda: [step(x) for x in inputs]

    return together(*map(job, range(8)))
