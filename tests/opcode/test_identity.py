"""Programs that look at the identity of values, or count references."""

import copy
import functools

import numpy as np

import sot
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


class Options:
    def __init__(self, first, second):
        self.first, self.second = first, second


def with_copied_options(x, options):
    own = copy.deepcopy(options)
    own.first.append(0)
    return x * len(own.second) + 1, own.first is own.second


def test_deepcopy_of_a_new_object_in_each_call_is_recorded_once():
    f = sot.symbolic_translate(with_copied_options, strict=True)
    kept = [Options([1], [1]) for _ in range(5)]
    assert [f(np.ones(1), options) for options in kept] == [(2, False)] * 5
    assert sot.stats(f).translations == 1, sot.explain(f)


@matches_eager
def test_deepcopy_keeps_what_is_shared(jit):
    f, shared = jit(with_copied_options), [1]
    pairs = [([1], [1])] * 2 + [(shared, shared)] * 2 + [([1], [1])]
    return [f(np.ones(1), Options(*pair)) for pair in pairs]


@matches_eager
def test_deepcopy_heeds_a_given_memo(jit):
    spared = [1]

    @jit
    def f(x, options, memo):
        own = copy.deepcopy(options, dict(memo))
        return x * 2, own.first is options.first

    firsts = [[1], [1], spared, spared, [1]]
    return [f(np.ones(1), Options(first, [2]), {id(spared): spared}) for first in firsts]
