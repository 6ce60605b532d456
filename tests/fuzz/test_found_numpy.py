"""The smallest inputs of faults that generated NumPy programs have found."""

import warnings

import numpy as np
import pytest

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


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(), (17,)])
@pytest.mark.parametrize("base", [lambda x: x + x, lambda x: 0.0], ids=["array", "number"])
@compiled
def test_zero_to_the_power_of_minus_infinity_warns_if_numpy_does(jit, dtype, shape, base):
    @jit
    def f(x, y):
        return base(x) ** y + x

    drive(f, lambda: (np.ones(17, dtype), np.full(shape, 3, dtype)))
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = f(np.zeros(17, dtype), np.full(shape, -np.inf, dtype))
    return result, [str(warning.message) for warning in caught]
