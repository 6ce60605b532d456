"""A check that keeps failing costs only its own step, and the reports tell what runs."""

import numpy as np
import pytest

import sot
from tests.support.drivers import runs_natively, together

CLEAN = np.linspace(1, 2, 64)
WITH_NAN = np.where(np.arange(64) == 3, np.nan, CLEAN)


def left_to_numpy(translated):
    stats, programs, *_ = sot.explain(translated)
    assert stats.native_ops == sum(op.native for program in programs for op in program.ops)
    return [op for op in programs[-1].ops if not op.native]


def with_a_sum(x, y):
    return (x * 2 - 3).sum(), np.tanh(y * 2 + 1) * y


def drive(f, arguments, times=20):
    translated = sot.symbolic_translate(f)
    for _ in range(times):
        for actual, expected in zip(translated(*arguments), f(*arguments)):
            np.testing.assert_allclose(actual, expected)
    return translated


def test_nan_in_a_sum_leaves_the_rest_native():
    translated = drive(with_a_sum, (WITH_NAN, CLEAN))
    assert runs_natively(translated, WITH_NAN, CLEAN)
    (op,) = left_to_numpy(translated)
    assert "sum" in op.name
    assert "kept failing" in str(sot.explain(translated))


def test_a_line_that_fails_in_each_pass_of_a_loop():
    def looped(x, y):
        totals = []
        for k in range(12):
            totals.append((x - k).sum())
            y = np.tanh(y * 2 + 1)
        return np.stack(totals), y

    arguments = WITH_NAN[::-1].copy(), CLEAN
    translated = drive(looped, arguments)
    assert len(left_to_numpy(translated)) == 12


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_a_step_that_keeps_warning():
    def f(x, y):
        return np.log(x - 1), np.tanh(y * 2 + 1) * y

    translated = drive(f, (CLEAN, CLEAN))
    with pytest.warns(RuntimeWarning, match="divide by zero") as caught:
        assert runs_natively(translated, CLEAN, CLEAN)
    assert [(w.filename, w.lineno) for w in caught] == [(__file__, f.__code__.co_firstlineno + 1)]
    assert [op.name for op in left_to_numpy(translated)] == ["log"]


def test_a_region_that_mostly_works_outlasts_a_bad_spell():
    translated = drive(with_a_sum, (CLEAN.copy(), CLEAN), times=200)
    for x in [WITH_NAN] * 12 + [CLEAN.copy()] * 64:
        translated(x, CLEAN)
    assert not left_to_numpy(translated)


def test_threads_go_on_while_the_plan_is_replaced():
    translated = sot.symbolic_translate(with_a_sum)
    x, y = np.tile(WITH_NAN, 1024), np.tile(CLEAN, 1024)
    expected = with_a_sum(x, y)[1]

    def work():
        for _ in range(30):
            total, rest = translated(x, y)
            assert np.isnan(total)
            assert np.allclose(rest, expected)

    together(work, work, work)
    assert runs_natively(translated, x, y)


def test_a_region_that_is_always_refused_is_not_counted_as_native():
    @sot.symbolic_translate
    def shift(x, y):
        x += y * 2

    for _ in range(5):
        whole = np.ones(9)
        shift(whole[1:], whole[:-1])
    assert sot.stats(shift).native_ops == sot.stats(shift).kernels == 0
    assert "a written input may overlap another" in str(sot.explain(shift))
    assert runs_natively(shift, np.ones(8), np.ones(8))
    assert not left_to_numpy(shift)


def search(table, keys):
    return np.searchsorted(table, keys * 2) + 1


def update(table, keys):
    table[keys] = table[keys] * 0.5 + 1
    return table[:2] * 2


@pytest.mark.parametrize(("f", "call"), [(search, "searchsorted"), (update, "setitem")])
def test_a_table_that_outgrows_its_keys_goes_back_to_numpy(f, call):
    translated, keys = sot.symbolic_translate(f), np.array([1, 3])
    for length in (5, 6, 7):
        translated(np.arange(float(length)), keys)
    assert not left_to_numpy(translated)
    for _ in range(5):
        actual = translated(np.arange(1e5), keys)
    np.testing.assert_array_equal(actual, f(np.arange(1e5), keys))
    assert any(call in op.name for op in left_to_numpy(translated))
    assert runs_natively(translated, np.arange(8.0), keys)


def test_kernels_that_suit_one_size_do_not_fill_the_cache():
    def horner(p, x):
        return np.polyval(p * 2, x) + 1

    translated = sot.symbolic_translate(horner)
    for length in [*range(2, 16)] * 6:
        p = np.ones(length) / 4
        np.testing.assert_allclose(translated(p, CLEAN), horner(p, CLEAN))
    stats = sot.stats(translated)
    assert 2 < stats.translations <= 8
    assert stats.fallbacks == 0


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_a_power_of_zero_is_one_for_any_base(dtype):
    x = np.array([np.nan, np.inf, 0, -2] if dtype != "int32" else [0, -2], dtype)
    translated = drive(lambda x: (x**0 + x, x), (x,), 2)
    assert runs_natively(translated, x)
