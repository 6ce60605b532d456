"""NumPy layouts, broadcasting and shapes that depend on data."""

import numpy as np

from tests.support.drivers import drive, sweep
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import array, ints


@compiled
def test_same_shape_other_strides(jit):
    return sweep(
        jit(lambda x, y: (x * y + 1, (x - y).sum(axis=0))),
        lambda: (array(5, 7), array(5, 7)),
        lambda: (np.asfortranarray(array(5, 7)), array(5, 7)),
        lambda: (array(5, 7)[::-1, ::-1], array(10, 21)[::2, ::-3]),
        lambda: (np.broadcast_to(array(7), (5, 7)), array(5, 7)),
    )


@compiled
def test_fortran_order_carries_to_the_result(jit):
    f = jit(lambda x: np.exp(x) * 2 + x)
    runs = sweep(f, lambda: (array(4, 6),), lambda: (np.asfortranarray(array(4, 6)),))
    return [(y.strides, y.ravel("K")) for run in runs for y, _ in run]


@compiled
def test_empty_and_zero_dimensional_arrays(jit):
    f = jit(lambda x: (x * 2 + 1, np.sum(x * x)))
    return [drive(f, lambda s=shape: (array(*s),)) for shape in ((3,), (0,), (), (2, 0, 3))]


@matches_eager
def test_mask_and_unique_sizes_follow_the_data(jit):
    @jit
    def f(n):
        kept = n[n > 0] * 2
        values = np.unique(n)
        return (
            kept + len(kept),
            np.ones(values.shape[0]) * values,
            np.nonzero(n % 2)[0] + 1,
        )

    first = ints(12)
    same_sizes = [f(np.roll(first, shift)) for shift in range(4)]
    return same_sizes, sweep(f, lambda: (ints(12),), lambda: (ints(12, high=0),))
