"""The smallest inputs of faults that generated NumPy programs have found."""

import warnings

import numpy as np

from tests.support.drivers import drive
from tests.support.harness import compiled


@compiled
def test_value_used_for_its_shape_alone_still_warns(jit):
    @jit
    def f(x):
        return np.zeros_like(np.arccos(x)[1:])

    drive(f, lambda: (np.zeros(4),))
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = f(np.full(4, 2.0))
    return result, [str(warning.message) for warning in caught]


@compiled
def test_value_that_is_computed_twice_equals_itself(jit):
    @jit
    def f(x):
        y = np.cos(x) * 2
        return (y - y[0])[0] == 0, y - y[0]

    return [f(np.arange(8.0) * 0.25 + shift / 7)[0] for shift in range(200)]


@compiled
def test_dot_with_a_lone_zero_hides_an_infinity_as_in_eager(jit):
    @jit
    def f(x, y):
        return np.dot(x, y) * 2 + 1

    with np.errstate(all="ignore"):
        return drive(f, lambda: (np.full((9, 1), np.inf), np.zeros(1)))
