"""NumPy promotion rules, special values and integer arithmetic."""

import warnings

import numpy as np

from tests.support.drivers import drive, sweep
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import array, ints, positive, specials


@compiled
def test_weak_and_strong_scalars(jit):
    @jit
    def f(x, n):
        weak = x * 2.5, x**3, n + 3, n * 0.5
        return weak, x * np.float64(2.5), n + np.int16(3), n / n.max(), x + n

    return drive(f, lambda: (array(9, dtype=np.float32), ints(9, low=1, dtype=np.uint8)))


@compiled
def test_reductions_give_numpy_scalars(jit):
    @jit
    def f(x, n):
        return (
            x.sum(),
            x.mean() * 2,
            x[0, 1] + 1,
            (x > 0).sum(),
            (x > 9).any(),
            n.sum(),
            n.mean(),
        )

    return drive(f, lambda: (array(3, 5, dtype=np.float32), ints(70, high=127, dtype=np.int8)))


@compiled
def test_integer_wraparound_and_floor_division(jit):
    @jit
    def f(a, b, big):
        return a * a + a, (a + a) // b, a % b, -a // -b, np.abs(a), big * big + 1 > big

    def args():
        a = ints(37, low=-128, high=128, dtype=np.int8)
        a[0] = -128
        b = ints(37, low=2, dtype=np.int8) * np.resize(np.int8([1, -1]), 37)
        return a, b, ints(37, low=2**61, high=2**63)

    return drive(f, args)


@compiled
def test_nan_and_infinity_propagate(jit):
    @jit
    def f(x, y):
        extremes = (
            np.maximum(x, y),
            np.fmin(x, y),
            np.clip(x, -1, 1),
            x.max(),
            np.argmax(x),
        )
        return extremes, np.sign(x), ~(x < y), x >= y, np.where(x > 0, x, y)

    return drive(f, lambda: (specials(), specials()))


@matches_eager
def test_no_unsafe_algebra(jit):
    @jit
    def f(x, large):
        return (
            x * 0,
            x + -x,
            np.log(np.exp(large)),
            (x + 1e30) - 1e30,
            np.log(np.abs(x) ** 0),
            1 / (x + 0.0),
        )

    with np.errstate(all="ignore"):
        return drive(f, lambda: (specials(np.float32), positive(9, dtype=np.float32) * 200))


@compiled
def test_long_float32_sum_stays_accurate(jit):
    f = jit(lambda x: ((x * 0.1 + 1000).sum(), (x + 100).var()))
    return [f(positive(1_000_003, dtype=np.float32)) for _ in range(4)]


@matches_eager
def test_runtime_warnings_follow_the_data(jit):
    f = jit(lambda x, n: (np.log(x) + 1, 7 // n))

    def record(x, n):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = f(x, n)
        return result, [str(w.message) for w in caught if w.category is RuntimeWarning]

    return sweep(
        record,
        lambda: (positive(5), ints(5, low=1)),
        lambda: (-positive(5), ints(5) * 0),
    )
