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
