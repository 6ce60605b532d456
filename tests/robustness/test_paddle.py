"""Threads, leaks and a failed allocation, for the parts that Paddle does in its own way."""

import paddle
import pytest

import sot
from tests.support.compare import assert_same
from tests.support.drivers import attempt, together
from tests.support.harness import assert_compiled, compiled
from tests.support.inputs import array
from tests.support.memory import address_space_limited, growth


def chain(x):
    y = paddle.tanh(x * 2 + 1) * x
    return (y * y + x).exp() - y


@compiled
@pytest.mark.usefixtures("eager_switching")
def test_eight_threads_call_while_the_cache_grows(jit):
    f = jit(chain)

    def job(number):
        shapes = [(size, 8) if number % 2 else (size,) for size in (5, 9, 9000, 7) * 2]
        inputs = [paddle.to_tensor(array(*shape)) for shape in shapes]
        return lambda: [f(x) for x in inputs]

    return together(*map(job, range(8)))


def test_training_steps_leave_nothing_behind():
    translated, data = sot.symbolic_translate(chain), paddle.to_tensor(array(60, 8))
    large = paddle.ones([1 << 16])

    def step(number):
        translated(large)
        x = data[: 2 + number % 53].clone()
        x.stop_gradient = False
        y = translated(x)
        if number % 2:
            y.sum().backward()

    grown = growth(step, 100, 1000)
    assert grown.heap_bytes < 1 << 14
    assert grown.python_blocks < 100
    assert_compiled(translated)
    assert sot.stats(translated).native_ops > 0


def test_a_huge_result():
    def outer(x):
        return (x.unsqueeze(1) * x.unsqueeze(0) + 1).tanh()

    translated = sot.symbolic_translate(outer)
    for size in (5, 6, 7):
        translated(paddle.ones([size]))
    assert sot.stats(translated).native_ops > 0
    x = paddle.ones([1 << 18])
    with address_space_limited(1 << 32):
        expected = attempt(outer, x)
        assert isinstance(expected, Exception)
        assert type(attempt(translated, x)) is type(expected)
    assert_same(translated(paddle.ones([8])), outer(paddle.ones([8])))
