"""Sizes, ints, floats and strings that change from call to call."""

import math

import numpy as np
import pytest

import sot
from tests.support.compare import assert_same
from tests.support.inputs import array

SIZED = {
    "broadcast": lambda x: (x - x.mean(axis=0)) / x.shape[0],
    "slices": lambda x: x[1:] * x[:-1] + x[: len(x) // 2].sum(),
    "reshape": lambda x: x.reshape(3, -1).sum(axis=1) * math.sqrt(x.size),
    "concatenate": lambda x: np.concatenate([x, x * 2, x[:1]])[::2] + 1,
    "framework calls": lambda x: np.sort(np.cumsum(x, axis=0), axis=0)[2:] * 2,
    "constructors": lambda x: np.arange(x.shape[0] + 1)[1:, None] * np.ones(x.shape) + x,
    "sizes that escape": lambda x: (x + 1, x.shape, [len(x) * 2], f"{len(x)} rows"),
}


@pytest.mark.parametrize("name", SIZED)
def test_a_third_size_needs_no_translation_and_no_kernel(name):
    function = SIZED[name]
    translated = sot.symbolic_translate(function, strict=True)
    for rows in (7, 11, 13, 40, 9, 1000):
        x = array(rows, 3)
        assert_same(translated(x), function(x))
        if rows == 11:
            settled = sot.stats(translated)
    stats = sot.stats(translated)
    assert (stats.translations, stats.kernels) == (2, settled.kernels)
    assert stats.cache_hits == 4
    assert stats.native_ops > 0


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x * n + 0.9**n,
        lambda x, n: (x / (n + 0.5), n * n - 3, n % 4, -n // 3, float(n)),
        lambda x, n: (x[n % 5] + 1, {"n": n, "items": [n, 5]}),
        lambda x, n: (x + min(n, 8) + max(n * 0.5, 4.0), "step %d" % n),  # noqa: UP031
    ],
)
def test_a_changing_int_is_translated_twice(function):
    translated, x = sot.symbolic_translate(function, strict=True), array(5)
    for n in (5, 6, 7, 5, 8, 300, 11, 12):
        assert_same(translated(x, n), function(x, n))
    assert sot.stats(translated).translations == 2


def test_a_symbol_is_not_confused_with_an_equal_constant():
    def function(x, sizes):
        pair = [sizes[0], 2, *sizes]
        return x * pair[0] + pair[1], pair, (2, 3)

    translated, x = sot.symbolic_translate(function), array(3)
    for sizes in ((1, 3), (2, 3), (5, 3), (2, 3), (9, 3)):
        assert_same(translated(x, sizes), function(x, sizes))
    assert sot.stats(translated).translations == 2


def test_ints_beyond_a_machine_word_stay_exact():
    def function(x, n):
        for _ in range(4):
            n = n * n + 1
        return x + n % 7, n

    translated, x = sot.symbolic_translate(function), array(3)
    for n in (1, 2, 3, 10**6, 2**70, -(2**39), 0, 4):
        assert_same(translated(x, n), function(x, n))
    assert sot.stats(translated).cache_hits > 0


def test_a_branch_on_a_size_is_guarded():
    function = lambda x: x * 2 if len(x) > 10 else x - 1  # noqa: E731
    translated = sot.symbolic_translate(function)
    for rows in (3, 4, 5, 11, 12, 10, 1, 0, 50):
        x = array(rows)
        assert_same(translated(x), function(x))
    assert sot.stats(translated).translations == 5


def test_a_loop_of_changing_length_reuses_its_body():
    def function(x, steps):
        for i in range(steps):
            x = x * 0.5 + i
        return x

    translated, x = sot.symbolic_translate(function), array(3)
    for steps in (2, 3, 4, 5, 6):
        assert_same(translated(x, steps), function(x, steps))
    settled = sot.stats(translated).translations
    for steps in (100, 0, 17):
        assert_same(translated(x, steps), function(x, steps))
    assert sot.stats(translated).translations == settled


def test_input_spec_makes_a_size_dynamic_from_the_start():
    spec = [sot.InputSpec([None, 3], "float64"), None]
    translated = sot.symbolic_translate(lambda x, k: (x * k).sum(0), input_spec=spec)
    for rows in (4, 9, 20):
        x = array(rows, 3)
        assert_same(translated(x, 2.0), (x * 2.0).sum(0))
    assert sot.stats(translated).translations == 1


@pytest.mark.parametrize(
    ("value", "actual"),
    [
        (np.ones((2, 4)), r"InputSpec\(\[2, 4\], 'float64'\)"),
        (np.ones(3), r"InputSpec\(\[3\], 'float64'\)"),
        (np.ones((2, 3), np.int32), r"InputSpec\(\[2, 3\], 'int32'\)"),
        ([1.0], "a value of type list"),
    ],
)
def test_a_call_that_contradicts_input_spec_is_refused(value, actual):
    spec = [sot.InputSpec([None, 3], np.float64)]
    translated = sot.symbolic_translate(lambda batch: batch + 1, input_spec=spec)
    message = r"'batch' must match InputSpec\(\[None, 3\], 'float64'\), but is " + actual
    for call in (lambda: translated(value), lambda: translated(batch=value)):
        with pytest.raises(ValueError, match=message):
            call()
