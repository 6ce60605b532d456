"""Rounding in native code must not become another answer than NumPy's."""

import math

import numpy as np
import pytest

import sot
from tests.frameworks import rounding
from tests.frameworks.numpy_library import NUMPY
from tests.frameworks.rounding import Trial, check_edge, check_jump, noise
from tests.frameworks.spec_checks import lines

FLOATS = pytest.mark.parametrize("dtype", ["float32", "float64"])


@FLOATS
@pytest.mark.parametrize(
    ("source", "make"),
    [
        ("np.log10(x) * 1", lambda n: 10**n),
        ("np.log2(x) * 1", lambda n: 2**n),
        ("np.cbrt(x) * 1", lambda n: n**3),
        ("np.hypot(3 * x, 4 * x) / 5", lambda n: n),
        ("np.log10(10 ** x)", lambda n: n),
        ("np.log2(np.exp2(x))", lambda n: n),
        ("x ** 1.5 / x", lambda n: n**2),
    ],
)
def test_exact_powers(source, make, dtype):
    counts = range(1, 11)
    x = np.array([make(n) for n in counts], dtype)
    assert Trial(NUMPY, source, x).result(x).tolist() == list(counts)


@pytest.mark.parametrize(
    "source",
    lines("""
        np.floor(np.log(x) * 1e7); np.ceil(np.sin(x) * 1e7); np.rint(np.exp(x) * 1e5)
        (np.tanh(x / 9) * 1e8).astype(int); x.sum(1) * 1e4 // 1; x.mean(1) * 1e7 % 7
        np.sign(x - x.mean(1, keepdims=True)); x.mean(1) * 1 == x[:, 0]; x.var(1) * 1 != 0
        np.trunc(x @ x[0] * 1e4); np.fix(x[:, :9].prod(1) * 1e3); np.round(x ** 3 * 1e5, -1)
        np.digitize(np.exp(np.log(x[0])) * 1, np.sort(x[0])); np.modf(np.cos(x) * 1e6)[0]
        np.count_nonzero(np.exp(np.log(x)) - x); np.floor(np.sort(np.log1p(x)).T[::2] * 1e7)
        (n := np.zeros(x.shape, int), n.__setitem__(..., np.log(x) * 1e8))[0]
        (t := x * 1, np.log(x[1:], out=t[1:]), np.floor(t * 1e7))[2]
        [int(x[k].sum() * 2**20) for k in range(1)]; int((np.exp(x).std() * 1e9).item())
        1 if x.var(1).max() * 2 else 0; (x.var(1).max() * 2).item() == 0
    """),
)
def test_what_goes_on_to_a_jump_has_the_bits_of_numpy(source):
    check_jump(NUMPY, source)


def floor_of(number):
    return math.floor(number)


def is_even(number):
    return number.item() % 2**14 == 0


@pytest.mark.parametrize("use", [math.floor, round, floor_of, is_even])
def test_a_scalar_that_python_rounds_has_the_bits_of_numpy(use):
    def digits(x):
        return use(np.log(x).sum() * 2**24)

    translated = sot.symbolic_translate(digits)
    for seed in range(12):
        assert translated(noise("float32", seed=seed)) == digits(noise("float32", seed=seed))
    stats = sot.stats(translated)
    assert (stats.native_ops, stats.ops) == (2, 3)


@pytest.mark.parametrize(
    "source",
    lines("""
        np.floor(x * 3 + 1) * np.exp(x); np.where(np.log(x) > 1, x, 0).sum(1)
        np.exp(x).argmax(1) % 2; (np.exp(x) > 9).astype(x.dtype).sum(1) == 0
        np.sin(np.sqrt(x / 3) // 1); np.zeros_like(np.exp(x)).astype(int); np.exp(x) == np.inf
    """),
)
def test_other_work_stays_native(source):
    stats = sot.stats(Trial(NUMPY, source, noise("float32")).translated)
    assert stats.native_ops == stats.ops


@FLOATS
@pytest.mark.parametrize(
    "source",
    lines("""
        x.var(1) * 2; (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True); x.T.std(0, ddof=1)
        ((x - x.mean(1)[:, None]) ** 2).sum(1); np.sqrt((x * x).mean(1) - x.mean(1) ** 2)
        x > x.mean(1, keepdims=True); x.sum(1) / 200 <= x[:, 0]
    """),
)
def test_constant_rows(source, dtype):
    check_edge(NUMPY, source, noise(dtype), rounding.constant_rows(dtype))


@FLOATS
def test_a_divisor_that_only_rounding_keeps_from_zero(dtype):
    source = "1 / abs(x - x.mean(1, keepdims=True)).max(1)"
    check_edge(NUMPY, source, noise(dtype), rounding.constant_rows(dtype))


def test_rows_of_zeros_stay_native():
    x = noise("float32")
    assert not Trial(NUMPY, "x.std(1) * 2", x).result(x * 0).any()


@FLOATS
def test_sums_and_products_whose_order_matters(dtype):
    check_edge(NUMPY, "x.sum(1) * 1", noise(dtype), *rounding.overflowing_sums(dtype))
    check_edge(NUMPY, "x.prod(1) * 1", *rounding.unsteady_products(dtype))


def test_a_sum_warns_as_numpy_does():
    translated = sot.symbolic_translate(lambda x: x.sum() * 2)
    for _ in range(2):
        translated(np.ones(16))
    with pytest.warns(RuntimeWarning, match="invalid value"):
        translated(rounding.starting_with([np.inf, -np.inf, np.nan], np.ones(16)))
    assert sot.stats(translated).native_ops == 2


@FLOATS
def test_the_angle_between_parallel_rows(dtype):
    source = "np.arccos((x * x[::-1]).sum(1) / np.sqrt((x * x).sum(1) * (x * x).sum(1)[::-1]))"
    x = noise(dtype)
    check_edge(NUMPY, source, x, x[:1] * x[:, :1])


@pytest.mark.parametrize(
    "source", lines("np.power(x, 0.5); x ** 0.5; np.clip(x, 0.0, 1.0); x.clip(-1.0, -0.0)")
)
def test_signs_that_differ_between_releases(source):
    x = np.ones(67)
    trial = Trial(NUMPY, f"1 / ({source})", x)
    trial.assert_same_bits(rounding.starting_with([-0.0, 0.0, -np.inf], x))
