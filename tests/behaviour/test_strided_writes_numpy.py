"""Reading a large array after a write with a step must not copy all of it."""

import numpy as np

import sot
from tests.support.memory import warmed


def red_black(u):
    for _ in range(2):
        u[1:-1:2] = 0.5 * (u[:-2:2] + u[2::2])
        u[2:-1:2] += 0.5 * (u[1:-2:2] + u[3::2])


def test_each_sweep_is_one_kernel_that_writes_in_place():
    actual = np.random.default_rng(0).normal(size=10_000)
    expected = actual.copy()
    translated = warmed(red_black, actual.copy())
    translated(actual)
    red_black(expected)
    np.testing.assert_array_equal(actual, expected)
    # One for each colour, and those that stage its result and copy that in.
    assert sot.stats(translated).kernels <= 4
