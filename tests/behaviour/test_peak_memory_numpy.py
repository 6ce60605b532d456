"""Updating much state takes little more memory than in eager, from the first call on."""

import types
import warnings

import numpy as np
import pytest

import sot
from sot import _core
from tests.support.drivers import runs_natively
from tests.support.memory import peak_growth, warmed

#: The C library maps arrays of over 32 MiB afresh, so each one shows.
LENGTH, COUNT = 2**22 + 1024, 6


def arrays():
    return [np.ones(LENGTH) for _ in range(COUNT)]


def in_place(state):
    for array in state:
        array *= 0.5
        array += 1


def in_place_with_reductions(state):
    for array in state:
        array *= 0.5
        array += array.max() * 0 + 1


def in_list(state):
    for i in range(len(state)):
        state[i] = state[i] * 0.5 + 1


def in_dict(state):
    for key in state:
        state[key] = state[key] * 0.5 + 1


def in_attributes(state):
    for layer in state:
        layer.weight = layer.weight * 0.5 + 1


@pytest.mark.parametrize(
    ("update", "make", "contents"),
    [
        (in_place, arrays, list),
        (in_place, lambda: [np.ones(COUNT * LENGTH)], list),
        (in_place_with_reductions, arrays, list),
        (in_list, arrays, list),
        (in_dict, lambda: dict(enumerate(arrays())), dict.values),
        (
            in_attributes,
            lambda: [types.SimpleNamespace(weight=array) for array in arrays()],
            lambda state: [layer.weight for layer in state],
        ),
    ],
)
def test_the_state_is_not_held_twice(update, make, contents):
    state, translated = make(), sot.symbolic_translate(update)
    peaks = [peak_growth(translated, state) for _ in range(3)]
    assert max(peaks) < 3.5 * 8 * LENGTH
    assert _core.native_runs(translated)[0] > 0
    assert all((array == 1.875).all() for array in contents(state))


def test_a_large_update_that_fails_late_has_written_nothing():
    state = arrays()[:2]

    def scale(state):
        for array in state:
            array *= 2
            array += 1

    translated = warmed(scale, state)
    state[0][:], state[1][:] = 1, 1
    state[1][-1] = 1e308
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert not runs_natively(translated, state)
    assert (state[0] == 3).all()
    assert (state[1][:-1] == 3).all()
    assert state[1][-1] == np.inf


def test_a_large_update_with_a_checked_sum_matches_eager():
    def centre(rows):
        rows -= rows.sum(axis=1, keepdims=True) / 64

    actual = np.random.default_rng(0).random((2**17, 64))
    translated = warmed(centre, actual.copy())
    expected = actual.copy()
    centre(expected)
    with warnings.catch_warnings(action="error"):
        assert runs_natively(translated, actual)
    np.testing.assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("update", [in_place, in_list])
def test_many_smaller_arrays_stay_in_one_region(update):
    state = [np.ones(2**16) for _ in range(40)]
    translated = warmed(update, state)
    before = _core.native_runs(translated)[0]
    translated(state)
    assert _core.native_runs(translated)[0] == before + 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sort(x) * 2 + 1,
        lambda x: np.interp(x, x[:9], x[:9]),
        lambda x: np.histogram(x, 10),
    ],
)
def test_a_region_needs_no_large_array_that_eager_does_without(function):
    x, translated = np.arange(2.0 * LENGTH), sot.symbolic_translate(function)
    warmed(lambda x: x + 1, x[:9])
    # Under a sanitizer, even eager's small temporaries add up.
    eager, ours = (max(peak_growth(each, x) for _ in range(3)) for each in (function, translated))
    assert ours < eager + 0.5 * x.nbytes
    assert sot.stats(translated).cache_hits == 2
