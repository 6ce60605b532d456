"""One wrapped NumPy function shared between threads."""

import numpy as np

from tests.support.drivers import together
from tests.support.harness import matches_eager
from tests.support.inputs import array


@matches_eager
def test_first_calls_race(jit):
    @jit
    def f(x):
        centred = np.tanh(x) - x.mean(axis=0)
        return (centred.T @ centred).sum(axis=0)

    batches = [[array(2000, 8) for _ in range(12)] for _ in range(4)]
    return together(*[lambda batch=batch: [f(x) for x in batch] for batch in batches])
