"""Programs that look at the identity of values, or count references."""

import functools

import numpy as np

from tests.support.drivers import attempt, drive_failing
from tests.support.harness import matches_eager


@matches_eager
def test_a_string_sentinel(jit):
    auto = "auto"

    @jit
    def f(x, mode):
        return x * 2 if mode is auto else x * 3

    return [f(np.ones(2), m) for m in ("sum", auto, auto)]


@matches_eager
def test_a_nan_sentinel(jit):
    @jit
    def f(x, v):
        return x * 2 if v is np.nan else x * v  # noqa: PLW0177

    return [f(np.ones(2), m) for m in (1.0, np.nan, np.nan)]


@matches_eager
def test_nan_in_a_tuple(jit):
    @jit
    def f(x, v):
        return x * 2 if v in (None, np.nan) else x * v

    return [f(np.ones(2), m) for m in (1.0, np.nan, np.nan)]


@matches_eager
def test_a_list_keeps_its_own_items(jit):
    @jit
    def f(x, items):
        return x * sum(1 for _ in items)

    f(np.ones(2), [1.0])
    items = [np.nan]
    f(np.ones(2), items)
    return np.nan in items  # noqa: PLW0177


@matches_eager
def test_a_numpy_bool(jit):
    @jit
    def f(x):
        return x * (2 if (x > 0).all() is np.True_ else 3)

    return [f(np.ones(2) * s) for s in (-1, -1, -1, 1, 1)]


@matches_eager
def test_resize_finds_no_extra_reference(jit):
    @jit
    def f(x):
        y = x * 2
        y.resize(8)
        return y

    return drive_failing(f, lambda: (np.ones(3),))


@matches_eager
def test_a_method_wrapped_twice_gets_its_instance(jit):
    class A:
        @jit
        @jit
        def m(self, x):
            return x * 2

    return attempt(A().m, np.ones(2))


@matches_eager
def test_a_cached_method_gets_its_instance(jit):
    class A:
        @jit
        @functools.lru_cache  # noqa: B019
        def m(self, n):
            return np.ones(n) * 2

    return attempt(A().m, 2)
