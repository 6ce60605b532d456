"""What is drawn at random is never taken for a constant."""

import numpy as np
import pytest

import sot
from tests.support.compare import assert_same
from tests.support.harness import compiled


@compiled
def test_a_drawn_class(jit):
    class A:
        k = 1

    class B:
        k = 2

    @jit
    def f(x):
        return x * np.random.choice([A, B]).k

    return [f(np.ones(2)) for _ in range(12)]


@compiled
def test_a_drawn_function(jit):
    @jit
    def f(x):
        return np.random.choice([np.min, np.max])(x)

    return [f(np.arange(3.0)) for _ in range(12)]


@compiled
def test_a_drawn_none(jit):
    rng = np.random.default_rng(1)

    @jit
    def f(x):
        return x.sum(axis=rng.choice([None, 0]))

    return [f(np.ones((2, 2))) for _ in range(12)]


@compiled
def test_a_drawn_dtype(jit):
    @jit
    def f(x):
        return x.astype(np.random.choice([np.float32, np.float64]))

    return [f(np.ones(2)) for _ in range(10)]


@compiled
def test_the_size_of_a_draw_in_a_generator(jit):
    def batches(n):
        b = np.random.rand(n)
        yield (b, len(b))

    @jit
    def f(x, n):
        for _, k in batches(n):
            x = x * k
        return x

    return [f(np.ones(2), n) for n in (3, 1, 1, 4, 5)]


@compiled
def test_the_size_of_a_draw_in_a_property(jit):
    class N:
        n = 3

        def __getattr__(self, k):
            raise AttributeError(k)

        @property
        def noise(self):
            z = np.random.randn(self.n)
            return (z, z.size)

    o = N()

    @jit
    def f():
        z, k = o.noise
        return z.sum() / k

    out = []
    for o.n in (3, 1, 1, 4):
        out.append(f())
    return out


SCALAR_DRAWS = {
    "normal": lambda rng: rng.normal(),
    "uniform": lambda rng: rng.uniform(1, 2),
    "random": lambda rng: rng.random(),
    "poisson": lambda rng: rng.poisson(30),
    "choice": lambda rng: rng.choice(1000),
    "legacy float": lambda rng: np.random.randn(),
    "legacy int": lambda rng: np.random.randint(2, 1000),
}


@pytest.mark.parametrize("draw", SCALAR_DRAWS.values(), ids=SCALAR_DRAWS)
def test_a_drawn_number_does_not_end_the_segment(draw):
    def f(x, rng):
        k = draw(rng)
        return np.sqrt(x) * (k + 1) + x, k

    def outcomes(function):
        np.random.seed(3)
        rng = np.random.default_rng(3)
        return [function(np.arange(64.0), rng) for _ in range(30)], rng.random(), np.random.rand()

    g = sot.symbolic_translate(f)
    assert_same(outcomes(f), outcomes(g))
    stats = sot.stats(g)
    assert (stats.graph_breaks, stats.graphs, stats.cache_hits) == (0, 1, 29)
    assert stats.native_ops == 3


@compiled
def test_a_branch_on_a_drawn_number(jit):
    rng = np.random.default_rng(5)

    @jit
    def f(x):
        y = np.sqrt(x) + 1
        return y[::-1] * 2 if rng.random() < 0.5 else y - 3

    return [f(np.arange(64.0)) for _ in range(80)]


@compiled
def test_a_drawn_index_and_a_drawn_size(jit):
    rng = np.random.default_rng(5)
    scales = [0.5, 2.0, 4.0]

    @jit
    def f(x):
        start, count = rng.poisson(2), np.random.randint(4)
        return (np.sqrt(x[start : start + count]) + 1) * scales[np.random.randint(3)]

    return [f(np.arange(64.0)) for _ in range(80)]


@compiled
def test_a_drawn_int_that_is_too_large_for_a_symbol(jit):
    @jit
    def f(x):
        k = np.random.randint(2**40 + 2**38)
        return np.sqrt(x) + k, k - 1

    return [f(np.arange(64.0)) for _ in range(40)]
