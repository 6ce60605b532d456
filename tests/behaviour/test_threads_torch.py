"""One wrapped function shared between threads."""

from concurrent.futures import ThreadPoolExecutor

import torch

from tests.support.drivers import drive, together
from tests.support.harness import matches_eager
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
