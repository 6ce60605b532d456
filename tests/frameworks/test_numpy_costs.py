"""Calls whose kernels have a short cut, and the choice between a region and NumPy's own calls."""

import numpy as np
import pytest

import sot
from tests.frameworks.matmuls import TILED, TILES_DOUBLES

RANDOM = np.random.default_rng(0)


def translate(function, *arguments):
    translated = sot.symbolic_translate(function)
    for _ in range(3):
        result = translated(*arguments)
    return result, translated


def natively(function, *arguments):
    result, translated = translate(function, *arguments)
    stats = sot.stats(translated)
    assert stats.native_ops == stats.ops > 0, sot.explain(translated)
    return result


@pytest.mark.parametrize("function", [np.sin, np.cos, np.tan])
def test_large_single_angles_among_small_ones(function):
    x = (2.0 ** RANDOM.uniform(-3, 45, 2000) * RANDOM.choice([-1, 1], 2000)).astype(np.float32)
    expected = function(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_array_max_ulp(natively(lambda x: function(x) * 1, x), expected, 4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", [np.log, np.sin, np.arcsin, np.log1p, np.cbrt])
def test_nan_stays_nan_and_warns_of_nothing(function, dtype):
    x = RANDOM.uniform(0.1, 0.9, 500).astype(dtype)
    x[::3] = np.nan
    with np.errstate(all="raise"):
        np.testing.assert_allclose(natively(lambda x: function(x) * 1, x), function(x), rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "function",
    [
        np.log,
        np.log1p,
        np.arccosh,
        np.arctanh,
        np.arcsin,
        np.tan,
        np.fmod,
        np.arctan2,
        np.hypot,
        np.power,
    ],
)
def test_poles_and_arguments_outside_the_domain(function, dtype):
    values = np.array([0, -0.0, 1, -1, 2, -2, 3, -3, -0.5, 1.5, np.inf, np.nan], dtype)
    operands = np.meshgrid(np.append(values, dtype(-np.inf)), values)[: function.nin]
    with np.errstate(all="ignore"):
        actual, expected = natively(lambda x: function(*x), operands), function(*operands)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)
    assert ((np.signbit(actual) == np.signbit(expected)) | np.isnan(expected)).all()


@pytest.mark.parametrize("shape", [(300, 257), (200, 64)])
def test_a_matrix_times_its_transpose_takes_fewer_multiplications(shape):
    a = RANDOM.integers(-3, 4, shape).astype(np.float32)
    result, translated = translate(lambda a: a @ a.T + 1, a)
    np.testing.assert_array_equal(result, a @ a.T + 1)
    with sot.profile() as profile:
        translated(a)
    share = sum(kernel.flops for kernel in profile.kernels) / (2 * a.size * len(a))
    assert (0.5 < share < 0.7) == TILED


def test_a_long_reduction_is_native_only_with_work_to_fuse():
    x = RANDOM.random((512, 1024))
    _, alone = translate(lambda x: x.max(1) + 1, x)
    assert sot.stats(alone).native_ops == 0
    assert "the framework is as fast" in str(sot.explain(alone))
    np.testing.assert_array_equal(natively(lambda x: (x * 2).max(1) + 1, x), (x * 2).max(1) + 1)


def test_a_reduction_of_short_rows_is_native_alone():
    x = RANDOM.random((65536, 6))
    np.testing.assert_array_equal(natively(lambda x: x.max(1), x), x.max(1))


def test_single_powers_and_cube_roots_over_the_whole_range():
    x = (2.0 ** RANDOM.uniform(-126, 127, 900)).astype(np.float32)
    x[::3] = 1 + RANDOM.uniform(-0.3, 0.4, 300)
    y = (RANDOM.uniform(-120, 120, 900) / np.log2(x)).astype(np.float32)
    expected = (x.astype(np.float64) ** y).astype(np.float32)
    np.testing.assert_array_max_ulp(natively(lambda x, y: x**y * 1, x, y), expected, 1)
    wide = np.append(2.0 ** RANDOM.uniform(-1022, 1023, 900), [0, -0.0, np.inf, -np.inf, 5e-324])
    expected = np.cbrt(wide.astype(np.longdouble)).astype(np.float64)
    np.testing.assert_array_max_ulp(natively(lambda x: np.cbrt(x) * 1, wide), expected, 1)


@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_position_in_a_mask_is_zero_if_all_are_equal(name, axis):
    for mask in (np.zeros((40, 6), bool), np.ones((40, 6), bool), RANDOM.random((40, 6)) > 0.9):
        result = natively(lambda x: getattr(~x, name)(axis), mask)
        np.testing.assert_array_equal(result, getattr(~mask, name)(axis))


def test_a_lone_function_that_numpy_computes_without_vectors_is_not_given_up():
    translated, x = sot.symbolic_translate(lambda x: (np.sin(x),)), RANDOM.random(1000)
    for _ in range(150):
        translated(x)
    assert sot.stats(translated).fallbacks == 0


@pytest.mark.parametrize("count", [2, 3])
def test_a_stack_along_the_last_axis_is_written_in_one_pass(count):
    parts = [RANDOM.random((9, 37)) for _ in range(count)]
    result, translated = translate(lambda parts: np.stack(parts, -1), parts)
    np.testing.assert_array_equal(result, np.stack(parts, -1))
    with sot.profile() as profile:
        translated(parts)
    assert [kernel.calls for kernel in profile.kernels] == [1]


def test_a_call_with_very_many_results_is_not_lowered():
    x = RANDOM.random(4096)
    result, translated = translate(lambda x: np.split(x, 2048)[1] * 2 + 1, x)
    np.testing.assert_array_equal(result, x[2:4] * 2 + 1)
    assert "too many results" in str(sot.explain(translated))
    assert sot.stats(translated).native_ops == 2


def _layer(x, w, bias):
    return np.tanh(x @ w + bias)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_product_of_doubles_has_its_epilogue(order):
    x, w = (np.asarray(RANDOM.normal(size=s) / 8, order=order) for s in ((403, 130), (130, 101)))
    result, translated = translate(_layer, x, w, w[0].copy())
    np.testing.assert_allclose(result, _layer(x, w, w[0]), rtol=0, atol=1e-14)
    stats = sot.stats(translated)
    assert (stats.native_ops, stats.kernels) == (3 if TILES_DOUBLES else 2, 1)


@pytest.mark.parametrize("odd", [np.inf, np.nan, 1e308])
@pytest.mark.parametrize("column", [0, 100])
def test_a_product_of_doubles_that_is_not_finite_is_numpys(odd, column):
    x, w = RANDOM.normal(size=(403, 130)), RANDOM.normal(size=(130, 101))
    _, translated = translate(_layer, x, w, w[0])
    w[7, column] = w[9, column] = odd
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(translated(x, w, w[0]) > 0, _layer(x, w, w[0]) > 0)


def test_many_points_are_turned_by_loops():
    points, turn = RANDOM.normal(size=(30_000, 3)), RANDOM.normal(size=(3, 3))
    np.testing.assert_allclose(
        natively(_layer, points, turn, turn[0]), _layer(points, turn, turn[0]), atol=1e-14
    )
