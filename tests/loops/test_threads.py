"""Threads share a loop whose iterations are independent, and nothing else shows of that."""

import math
import os

import numpy as np
import pytest
import threadpoolctl

import sot
from tests.support.loops import check, compare, floats, forced, integers

pytestmark = pytest.mark.usefixtures("two_threads")


@pytest.fixture
def two_threads(monkeypatch):
    assert len(os.sched_getaffinity(0)) > 1
    for name in [name for name in os.environ if name.endswith("_NUM_THREADS")]:
        monkeypatch.delenv(name)
    with threadpoolctl.threadpool_limits(2):
        yield


def shared(function, make, **options):
    translated = forced(function)
    for _ in range(2):
        compare(function, translated, make, **options)
    loops = sot.explain(translated).loops
    assert loops[0].runs > 0
    return loops[0].shared


def escape_time(x, y):
    a = b = 0.0
    for step in range(200):
        a, b = a * a - b * b + x, 2 * a * b + y
        if a * a + b * b > 4:
            return step
    return -1


def fractal(image):
    for i in range(image.shape[0]):
        for j in range(image.shape[1]):
            image[i, j] = escape_time(3 * j / image.shape[1] - 2, 2 * i / image.shape[0] - 1)
    return i, j


def product(a, b, c):
    for j in range(b.shape[1]):
        for i in range(len(a)):
            for k in range(len(b)):
                c[i, j] += a[i, k] * b[k, j]


def last_seen(x, y):
    for i in range(len(x)):
        if x[i, 0] > 1:
            first = second = x[i]
        if x[i, 1] > 1:
            other = x[i, ::-1]
        y[i] = math.sin(x[i, 2])
    return first, second, other


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (fractal, lambda: (np.zeros((40, 30), np.int32),)),
        (fractal, lambda: (np.zeros((30, 80))[::-1, ::2].T,)),
        (product, lambda: (floats(5, 6), floats(6, 40, seed=1), np.zeros((5, 40)))),
        (last_seen, lambda: (floats(200, 3), np.zeros(200))),
    ],
)
def test_independent_iterations(function, make):
    assert shared(function, make) > 0


def test_a_loop_at_module_level():
    code = compile("for i in range(len(x)):\n    t = x[i] * 2\n    x[i] = t + i", "cell", "exec")

    def run(x):
        variables = {"x": x}
        exec(code, variables)
        return variables["t"], variables["i"]

    assert shared(run, lambda: (floats(60),)) > 0


def running_sum(x, y):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
        y[i] = total


def neighbour(x, y):
    for i in range(1, len(x)):
        y[i] = y[i - 1] + x[i]


def scatter(x, y):
    for i in range(len(x)):
        y[i % 3] += x[i]


def rebinds(x, y):
    for i in range(len(x)):
        value = x[i]
        i //= 2
        y[i] += value


def through_a_view(x, y):
    for i in range(len(x)):
        turned = y[::-1]
        y[i] += turned[i] + x[i]


def through_a_branch(x, y):
    for i in range(len(x)):
        y[i] += (x if i % 2 else y)[0]


def through_a_tuple(x, y):
    pair = x, y
    for i in range(len(x)):
        y[i] += pair[1][0]


def through_an_alias(x, y):
    before = y[:-1]
    after = y[1:]
    for i in range(len(after)):
        after[i] = before[i] + x[i]


def from_below_zero(x, y):
    for i in range(-len(x), 0):
        y[i] += y[i] * x[i]


@pytest.mark.parametrize(
    "function",
    [
        running_sum,
        neighbour,
        scatter,
        rebinds,
        through_a_view,
        through_a_branch,
        through_a_tuple,
        through_an_alias,
        from_below_zero,
    ],
)
def test_dependent_iterations(function):
    assert shared(function, lambda: (floats(60), floats(60, seed=1))) == 0


def test_two_axes_of_one_array():
    def symmetrize(a):
        for i in range(len(a)):
            for j in range(len(a)):
                a[i, j] += a[j, i]

    assert shared(symmetrize, lambda: (floats(30, 30),)) == 0


def test_an_array_that_overlaps_itself():
    def count(a):
        for i in range(len(a)):
            a[i] += i

    assert shared(count, lambda: (np.lib.stride_tricks.as_strided(np.zeros(1), (60,), (0,)),)) == 0


@pytest.mark.parametrize("at", [17, 18, 23, 59])
def test_later_iterations_are_undone(at):
    def divide(x, y, divisors):
        for i in range(len(x)):
            x[i, 0] += 1
            y[i] = 100 // int(divisors[i])
            x[i, 1] += 1

    def make():
        divisors = integers(9, 60) + 1
        divisors[at] = 0
        return floats(60, 2), np.zeros(60), divisors

    assert shared(divide, make, raises=ZeroDivisionError) > 0


def test_an_endless_iteration_after_the_last():
    def spin(x):
        for i in range(len(x)):
            if i == 25:
                break
            x[i] = 1
            while i > 25:
                x[i] = -x[i]

    assert shared(spin, lambda: (np.zeros(60),)) > 0


def test_an_array_that_is_too_short():
    check(product, floats(5, 6), floats(6, 40), np.zeros((5, 30)), raises=IndexError)


def test_one_thread_if_so_limited():
    with threadpoolctl.threadpool_limits(1):
        assert shared(fractal, lambda: (np.zeros((40, 30)),)) == 0
