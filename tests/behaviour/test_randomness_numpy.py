"""NumPy's random draws match, and leave each stream where plain execution leaves it."""

import numpy as np

from tests.support.drivers import drive
from tests.support.harness import matches_eager
from tests.support.inputs import array


@matches_eager
def test_numpy_global_stream_and_generator(jit):
    generator = np.random.default_rng(7)
    f = jit(lambda x: x * np.random.rand(4) + generator.normal(size=4) + np.random.randint(9))
    return drive(f, lambda: (array(4),), 6), generator.integers(2**30)
