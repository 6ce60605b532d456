"""NumPy views, overlap and in-place writes."""

import numpy as np

from tests.support.drivers import drive, sweep
from tests.support.harness import compiled
from tests.support.inputs import array


@compiled
def test_overlapping_slice_assignment(jit):
    @jit
    def f(x):
        x[2:] = x[:-2] * 0.5
        x[1:] += x[:-1]
        x[:] = x[::-1]
        return x * 2

    return drive(f, lambda: (array(67),))


@compiled
def test_arguments_start_to_overlap(jit):
    @jit
    def f(a, b):
        a += b * 2
        return a * b

    def shifted():
        base = array(40)
        return base[3:], base[:-3]

    return sweep(f, lambda: (array(37), array(37)), shifted, lambda: (array(37),) * 2)


@compiled
def test_out_argument_is_returned(jit):
    @jit
    def f(x, out):
        before = out + 1
        return np.multiply(np.add(x, 1, out=out), before, out=out)

    return [
        (result is args[1], result, args) for result, args in drive(f, lambda: (array(9), array(9)))
    ]


@compiled
def test_results_are_views_or_copies_as_in_numpy(jit):
    @jit
    def f(x):
        y = x * 2
        return x.T, x.reshape(-1), x + 0, x.T.reshape(-1), y, y[1], np.asarray(x)

    seen = []
    for results, (x,) in drive(f, lambda: (array(3, 4),)):
        everything = (x, *results)
        seen.append(
            (
                [[np.shares_memory(a, b) for a in everything] for b in everything],
                results,
            )
        )
        seen.append(results[-1] is x)
    return seen
