"""A clock chooses only between ways that give the same bits.

No test depends on a close race: a lowering is made hundreds of times too slow, or either side may
win.
"""

import numpy as np
import pytest

import sot
from sot import _core
from sot._frameworks.numpy import binning, ufuncs
from tests.support.compare import assert_same

LOST = "eager code was faster"
X = np.random.default_rng(0).standard_normal(4096)


@pytest.fixture(autouse=True)
def _races():
    with sot.config(races=True):
        yield


@pytest.fixture
def slow_integers(monkeypatch):
    """Each operation on integers first divides 200 times, which changes nothing."""
    compute = ufuncs.compute

    def slowly(b, op, x, *others):
        for _ in range(200 * (x.dtype == "int64")):
            x = b.apply("floor_div", x, b.to(b.apply("ge", x, 0), "int64"))
        return compute(b, op, x, *others)

    monkeypatch.setattr(ufuncs, "compute", slowly)


def called(function, times, *arguments):
    translated = sot.symbolic_translate(function)
    for _ in range(times):
        assert_same(translated(*arguments), function(*arguments))
    return translated


def native_runs(translated):
    return _core.native_runs(translated)[0]


@pytest.mark.usefixtures("slow_integers")
def test_a_region_that_loses_is_left_to_the_framework():
    translated = called(lambda i: (i + 3) * i, 60, np.arange(2048))
    assert 0 < native_runs(translated) < 40
    assert sot.stats(translated).native_ops == 0
    assert LOST in str(sot.explain(translated))


@pytest.mark.usefixtures("slow_integers")
def test_a_region_that_rounds_differently_is_never_timed():
    translated = called(lambda i: np.tanh((i + 3) * i), 60, np.arange(2048))
    assert native_runs(translated) == 59


@pytest.mark.usefixtures("slow_integers")
def test_races_can_be_turned_off():
    with sot.config(races=False):
        translated = called(lambda i: (i + 3) * i, 60, np.arange(2048))
    assert native_runs(translated) == 59


@pytest.mark.parametrize(
    ("function", "is_timed"),
    [
        (lambda x: np.where((x > 0.1) & (x < 1), x, -x), True),
        (lambda x: np.where((x > 0.1) & (x < 1), x, -x).argmax(), True),
        (lambda x: (x * 0.1 + 3) / x - x, False),
        (lambda x: np.maximum(np.where(x > 0.1, x, -x), x), False),
        (lambda x: (x * 0.1 + 3).sum(), False),
        (lambda x: np.exp(x * 0.1 + 3), False),
    ],
)
def test_the_bits_stay_the_same_through_a_race(function, is_timed):
    translated = sot.symbolic_translate(function)
    translated(X)
    assert len({translated(X).tobytes() for _ in range(40)}) == 1
    assert (native_runs(translated) < 40) == is_timed


def test_a_search_is_timed_apart_from_what_rounds_differently():
    table = np.arange(9.0)
    translated = called(lambda x: np.exp(np.searchsorted(table, x * 3) * 2), 2, X)
    assert native_runs(translated) == 3


@pytest.mark.parametrize(
    ("function", "regions"),
    [(lambda x, mask: np.exp(x[mask] * 2 + 1), 2), (lambda x, mask: np.exp(x[mask]).sum(), 1)],
)
def test_a_selection_is_timed_apart_unless_it_needs_no_positions(function, regions):
    assert native_runs(called(function, 2, X, X > 0)) == regions


def test_a_whole_call_is_timed_against_cpython():
    calls = []

    def f(x):
        calls.append(1)
        return ((x + 1) * x - 2) * x + x

    translated = sot.symbolic_translate(f)
    whole = np.arange(8)
    expected = f(whole)
    for _ in range(200):
        assert_same(translated(whole), expected)
    stats = sot.stats(translated)
    assert (len(calls), stats.cache_hits, stats.fallbacks) == (201, 199, 0)
    assert 128 < native_runs(translated) < 199


def test_an_interpolation_is_timed_and_keeps_the_bits_of_nan():
    x = X.copy()
    x[[3, 9]] = np.array([0x7FF8000000000123, 0xFFF8000000000000], np.uint64).view(float)
    knots, heights = np.arange(9.0), np.sin(np.arange(9.0))
    translated = sot.symbolic_translate(lambda x: np.interp(x, knots, heights))
    results = {translated(x).tobytes() for _ in range(40)}
    assert len(results) == 1
    assert np.frombuffer(results.pop(), np.uint64)[3] == 0x7FF8000000000123
    assert 0 < native_runs(translated) < 39 or not binning._interpolates_without_fma()
