"""What is drawn at random is never taken for a constant."""

import numpy as np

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
