"""Exceptions and warnings come from their line, after all earlier writes."""

import math
import warnings

import numpy as np
import pytest

from tests.support.loops import assert_native, check, compare, floats, forced

# Each goes wrong once `k` is zero, and not before.
RAISING = [
    ("a[30 - 30 * min(k, 1) + i]", IndexError),
    ("[1.0][1 - min(k, 1)]", IndexError),
    ("1 / k", ZeroDivisionError),
    ("7 % k", ZeroDivisionError),
    ("1.5 // k", ZeroDivisionError),
    ("math.log(k)", ValueError),
    ("math.exp(1000 - 1000 * min(k, 1))", OverflowError),
    ("1 << (k - 1)", ValueError),
    ("np.uint8(k - 1)", OverflowError),
    ("table[k]", KeyError),
    ("(a[:2] + a[: 3 - min(k, 1)])[0]", ValueError),
    ("a[:k].max()", ValueError),
    ("a[:2] @ a[: 3 - min(k, 1)]", ValueError),
]
WARNING = [
    "a[0] / k",
    "np.int64(5) // k",
    "np.int8(127) + np.int8(k == 0)",
    "np.log(np.float64(k))",
    "np.sqrt(k - 0.5)",
    "(1 / (1 / (a[:3] * k)))[0]",
    "np.log(abs(a[:3]) * k)[0]",
]


def countdown(expression, inlined=False):
    scope = {"np": np, "math": math, "table": dict.fromkeys(range(1, 30), 1.0)}
    source = f"""
def helper(a, i, k):
    return {expression}

def loop(a, before, after):
    for i in range(21):
        k = 20 - i
        before[i] = k + 1
        after[i] = {"helper(a, i, k)" if inlined else expression}
"""
    exec(source, scope)
    return scope["loop"], floats(24), np.zeros(24), np.zeros(24)


@pytest.mark.parametrize("inlined", [False, True])
@pytest.mark.parametrize(("expression", "error"), RAISING)
def test_exception(expression, error, inlined):
    check(*countdown(expression, inlined), raises=error, whole=True)


@pytest.mark.parametrize("inlined", [False, True])
@pytest.mark.parametrize("expression", WARNING)
def test_warning(expression, inlined):
    assert check(*countdown(expression, inlined), whole=True)["warned"]


def divide(rows, by):
    for i in range(len(rows)):
        rows[i, 0] = i / by[i]
        rows[i] /= by[i]
        rows[i, 1:] = rows[i, :-1] * 1e-300 * by[i] * 1e-300


def with_a_zero():
    by = np.ones(24)
    by[20] = 0
    return floats(24, 3), by


def test_a_warning_that_is_an_error():
    check(divide, make=with_a_zero, raises=RuntimeWarning, action="error")


def test_an_update_that_raises_has_written_its_elements():
    def scale(rows, by):
        for i in range(len(rows)):
            rows[i] //= by[i]

    with np.errstate(divide="raise"):
        check(scale, make=with_a_zero, raises=FloatingPointError)


def test_errstate_changes_between_calls():
    translated = forced(divide)
    for modes, raises in [
        ({"all": "ignore"}, None),
        ({}, None),
        ({"divide": "raise"}, FloatingPointError),
        ({"under": "warn"}, None),
        ({"under": "raise"}, FloatingPointError),
        ({"all": "ignore"}, None),
    ]:
        with np.errstate(**modes):
            compare(divide, translated, with_a_zero, raises)
    assert_native(translated)


def test_a_hook_sees_the_earlier_writes_and_may_change_a_variable():
    scale = 1.0

    def logs(a, out):
        for i in range(len(a)):
            out[i] = scale
            out[i] += np.log(a[i : i + 1]).clip(-9, 9)[0]

    def run(function):
        nonlocal scale
        scale, out, seen = 1.0, np.zeros(24), []

        def hook(*_):
            nonlocal scale
            scale += 1
            seen.append(out.tolist())

        with np.errstate(divide="call", call=hook):
            function(np.arange(1.0, 25.0) % 10, out)
        return out.tolist(), seen

    translated = forced(logs)
    assert run(translated) == run(logs)
    assert_native(translated)


def test_the_default_filter_shows_a_line_once():
    def invert(a):
        for i in range(len(a)):
            a[i] = 1 / a[i]

    translated = forced(invert)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        translated(np.arange(1.0, 50.0) % 10)
    assert len(caught) == 1
    assert_native(translated)


def test_handlers_within_the_loop_see_every_variable():
    def guarded(a, log):
        for i in range(len(a)):
            try:
                half = a[i] * 0.5
                a[i] = 1 / (i % 7)
                half = None
            except ZeroDivisionError:
                log.append((i, half))
            finally:
                a[i] += 1

    check(guarded, floats(30), [])


def test_an_array_that_is_no_longer_writable():
    def fill(rows):
        for row in rows:
            row[0] = 1

    def make():
        return ([np.zeros(2) for _ in range(20)] + [np.broadcast_to(0.0, 2)],)

    check(fill, make=make, raises=ValueError)


def test_an_expression_that_is_dropped_still_warns():
    def divide(a, b):
        for i in range(len(a)):
            a[i] / b[i]

    b = np.ones((40, 4))
    b[30] = 0
    assert check(divide, floats(40, 4), b)["warned"]


@pytest.mark.parametrize("exit_period", [0, 1])
@pytest.mark.parametrize("mode", ["ignore", "warn", "raise"])
def test_errstate_within_a_loop(mode, exit_period):
    def invert(a, out):
        for i in range(len(a)):
            with np.errstate(divide=mode):
                out[i, 0] = 1 / a[i]
                out[i, 1:] = 1 / a[i : i + 1]
            out[i, 0] += 1 / (a[i] - 1)

    a = floats(60)
    a[[30, 40, 50]], a[55] = 0, 1
    raises = FloatingPointError if mode == "raise" else None
    check(invert, a, np.zeros((60, 2)), raises=raises, whole=True, exit_period=exit_period)
    assert np.geterr()["divide"] == "warn"
