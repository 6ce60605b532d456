"""Bins, products, diagonals, formulas and `nan` reductions; and the calls that end no segment."""

import warnings

import numpy as np
import pytest

import sot
from tests.frameworks.numpy_library import NUMPY
from tests.frameworks.rounding import Trial, check_edge, noise, starting_with
from tests.frameworks.scans import check_bits, near_one
from tests.frameworks.spec_checks import check_changing, check_native, check_translation, lines

NATIVE = lines("""
    np.add.outer(x, v); np.less.outer(i, u); np.inner(x, y); np.inner(u, v); np.vdot(x, y.T)
    np.tensordot(cube, w, 1); np.tensordot(cube, x, ([2], [1])); np.tensordot(x, y); np.kron(x, i)
    np.diag(v); np.diag(v, 2); np.diag(i8, -1); np.diag(x, 1) * 2; x.T.diagonal(-2) + 1
    np.trace(w); np.trace(i, -1); (x > 0).trace(); np.fill_diagonal(x, 2); np.fill_diagonal(w, v)
    (t := x * 2, np.fill_diagonal(t, inf), t + 1)[2]; (t := x.T * 2, np.fill_diagonal(t, v3), t)[2]
    (t := x * 2, np.fill_diagonal(t, v3), t)[2]; np.einsum("ij,jk", many.T, more)
    np.select([x > 1, mask], [i, 2.5], -1); np.select([mask], [v]); np.meshgrid(u, v3, index)
    np.meshgrid(x, v, indexing="ij"); np.meshgrid(u, v3, sparse=True); np.meshgrid(u)
    np.indices((2, 3)); np.indices([x.shape[0]], np.float32); np.indices(x.shape, dtype=np.int8)
    np.isclose(odd, other); np.isclose(odd, other, 0.5, 1, True); np.isclose(odd, 1.5, atol=0.6)
    np.nanmean(odd[:, 3:], 0); np.nanvar(odd[3:, 3:], 1, ddof=1); np.nanprod(odd[[0, 5, 7]], 0)
    np.nanmax(odd, 0); np.nanmin(other, 1, keepdims=True); np.nanargmax(odd, 0); np.nanstd(wide)
    np.nanargmin(odd[3:]); np.nanstd(np.where(mask & (i > 3), nan, x)); np.nanmean(x, (0, 1))
    np.searchsorted(np.arange(-3, 4), odd); np.searchsorted(i64, i8, "right"); i8.searchsorted(x)
    np.digitize(odd, np.arange(-3, 4)); np.digitize(i, i8, right=True)
    np.interp(odd, np.arange(-2, 2), v); np.interp(odd, np.arange(4), v, -9, 9)
    np.histogram(wide, 4, weights=wide * 2); np.ndarray((2, 3), np.int8).shape[0] * x
""")
#: Each has NumPy's own bits, and so may go on to a jump.
EXACT = lines("""
    np.linspace(0.1, 7.3, 31); np.linspace(x[0, 0].astype(float), 3, 9, False); np.linspace(2, 2, 4)
    np.linspace(-1, 1e-3, 77, dtype=np.float32); np.round(x * 99, 2); x.round(7); (x * 99).round(-1)
    np.polyval([0.3, -2, 0.7], x); np.polyval(x[0, :5], x); np.polyval((1, 2), x)
    np.interp(x, np.arange(-2, 3) * 0.7, x[0, :5])
""")


@pytest.mark.parametrize("source", NATIVE)
def test_native(source):
    check_native(NUMPY, source)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("source", EXACT)
def test_formulas_have_the_bits_of_numpy(source, dtype):
    function = eval(f"lambda x: (y := {source}, np.floor(y))", {"np": np})
    check_bits(function, near_one(9, 40, dtype=dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        *(((40, length), 1) for length in (1, 3, 7, 8, 9, 127, 128, 129, 300, 1111)),
        *(((5, 70, width), 1) for width in (1, 2, 3, 4, 5, 19)),
        ((8000,), None),
        ((9000, 2), 0),
        ((3, 5, 200), 1),
        ((6, 30, 21), (1, 2)),
        ((6, 30, 21), (0, 1)),
    ],
)
def test_a_sum_before_a_jump_is_taken_in_the_order_of_numpy(shape, axis, dtype):
    def function(x):
        total, mean = x.sum(axis), np.mean(x, axis, keepdims=True)
        return total, mean, total // 1, np.floor(mean)

    check_bits(function, near_one(*shape, dtype=dtype), np.full(shape, -0.0, dtype))


def test_other_orders_are_left_to_numpy():
    check_bits(lambda x: (x + 1j * x).sum(1).real * 1e6 // 1, near_one(9, 99), native=False)
    for total in (lambda x: x.T.sum(0), lambda x: x.sum((0, 2)), lambda x: x.sum()):
        check_bits(lambda x, f=total: f(x) * 1e6 // 1, near_one(30, 20, 40), native=False)


@pytest.mark.parametrize("bounds", [None, (0.9, 1.1), (-3, 1)])
@pytest.mark.parametrize("bins", [1, 7, 100])
def test_a_histogram_agrees_on_its_edges(bins, bounds):
    edges = np.linspace(*(bounds or (0.3, 1.7)), bins + 1)
    near = np.resize([edges, np.nextafter(edges, 1), np.nextafter(edges, 1 - edges)], 600)
    samples = [near, near_one(600, dtype="float64")]
    if bounds:
        samples.append(starting_with([np.nan, np.inf, -1e300], near))
    check_bits(lambda x: np.histogram(x, bins, bounds), *samples)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("size", [2, 3, 64, 1001])
def test_keys_in_any_order(size, side):
    table = np.sort(np.random.default_rng(size).integers(0, 50, size)).astype(float)
    keys = np.arange(-4, 220) / 4
    shuffled = starting_with([np.nan], np.random.default_rng(0).permutation(keys))
    check_bits(
        lambda x: table.searchsorted(x, side), keys, keys[::-1].copy(), shuffled, keys * np.nan
    )


@pytest.mark.parametrize(
    ("source", "edge"),
    [
        ("np.searchsorted(np.cumsum(x[0]), x * 50)", [-1, 500, -400, 3]),
        ("np.interp(x * 50, np.cumsum(x[0]), x[1])", [1, 0, 0]),
        ("np.histogram(x[0, :2], 3)[0]", [1, 1]),
        ("np.nanmax(x[:, :2], 1)", [np.nan, np.nan]),
        ("np.nanmin(x[:, :2], 1)", [np.nan, np.inf]),
        ("np.nanmean(x[:, :2], 1)", [np.nan, np.nan]),
        ("np.nanvar(x[:, :2], 1, ddof=1)", [np.nan, 1]),
        ("np.linspace(x[0, 0], x[0, 1], 9)", [0, 5e-324]),
    ],
)
def test_unusual_values_are_left_to_numpy(source, edge):
    trial = Trial(NUMPY, source, noise("float64"))
    actual, expected = (
        trial._call(function, [starting_with(edge, noise("float64"))])
        for function in (trial.translated, trial.function)
    )
    np.testing.assert_array_equal(actual, expected)


def test_the_variance_of_constant_rows_with_nan():
    rows = starting_with([np.nan], np.linspace(0.1, 9.9, 24)[:, None].repeat(200, 1))
    check_edge(NUMPY, "np.nanstd(x, 1) * 2", noise("float64"), rows)


@pytest.mark.parametrize(
    "source",
    lines("""
        np.linspace(rate, 2, n) * 2; np.diag(a[:, 0]) * 2; np.add.outer(a[:, 0], a[0])
        np.histogram(a.astype(float), n)[0] * 2; np.searchsorted(np.arange(n), a * 3)
        np.nanmean(a, 0); np.trace(a @ a.T)
    """),
)
def test_changing_sizes_and_scalars(source):
    check_changing(NUMPY, source)


def test_a_sliding_window_ends_no_segment():
    window = "np.lib.stride_tricks.sliding_window_view"
    assert check_translation(NUMPY, f"{window}(x * 2, 3, 1).sum(-1) + 1").native_ops == 3
    check_translation(NUMPY, f"{window}(x, 2, 0, writeable=True)[0].__iadd__(1), x * 2")


@pytest.mark.parametrize(
    "source",
    lines("""
        special.gammaln(p * 2) + 1; (y * 2, special.erf(x * 2, y), y * 2)
        special.sici(p * 2)[1] + 1
        fft.dct(x * 2) + 1; fft.irfft(fft.rfft(x * 2)) + 1; fft.dst(x * 2, overwrite_x=True) + 1
    """),
)
def test_scipy_ends_no_segment(source):
    modules = {name: pytest.importorskip(f"scipy.{name}") for name in ("special", "fft")}
    assert check_translation(NUMPY, source, **modules).native_ops == 2 + ("erf" in source)


def in_error_states(x, y):
    with np.errstate(divide="ignore"):
        quiet = 1 / (x * 2)
        with np.errstate(all="raise", over="warn"):
            y += np.sqrt(x + 1)
            large = np.sort(x) * 1e308
        quiet = quiet + np.sort(np.log(abs(x)))
    return quiet, large, 1 / (x - 3)


def _outcome(function, first):
    x, y = starting_with([first], np.full(9, 0.5)), np.zeros(9)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = np.round(function(x, y), 9).tolist()
        except FloatingPointError as error:
            result = str(error)
    return str(result), y.tolist(), [(str(w.message), w.lineno) for w in caught], np.geterr()


@pytest.mark.parametrize("outside", ["warn", "ignore", "raise"])
def test_an_error_state_ends_no_segment(outside):
    translated = sot.symbolic_translate(in_error_states)
    for _ in range(3):
        _outcome(translated, 0.5)
    stats = sot.stats(translated)
    assert (stats.translations, stats.graph_breaks, stats.ops - stats.native_ops) == (1, 0, 2)
    with np.errstate(all=outside):
        for first in (0.5, 0, -2, 3, 1.9, 0.5):
            assert _outcome(translated, first) == _outcome(in_error_states, first)


def test_a_break_within_an_error_state():
    @np.errstate(invalid="ignore")
    def function(x, y):
        with np.errstate(divide="ignore"):
            y += 1 / np.sort(x)
            if y[0] > 9:
                y = np.sqrt(x - 1)
        return np.log(x) + y

    translated = sot.symbolic_translate(function)
    for first in (0.5, 0.5, 0.5, 0, 0, 0, -1, 0.5):
        assert _outcome(translated, first) == _outcome(function, first)
    assert sot.stats(translated).graph_breaks == 1


@pytest.mark.parametrize("extra", range(4))
def test_a_full_region_ends_between_statements(extra):
    sweeps = ["b[1:-1] = (a[:-2] + a[1:-1] + a[2:]) / 3", "a[1:-1] = (b[:-2] + b[2:]) / 2"] * 50
    scope = {}
    exec(f"def smooth(a, b): {'; '.join(['a *= 0.5'] * extra + sweeps)}", scope)
    translated = sot.symbolic_translate(scope["smooth"])
    for _ in range(8):
        actual, expected = near_one(2, 50), near_one(2, 50)
        translated(actual[0], actual[1])
        scope["smooth"](expected[0], expected[1])
        np.testing.assert_array_equal(actual, expected)
    stats = sot.stats(translated)
    assert stats.native_ops == stats.ops > 512


def test_a_function_of_short_dot_products_has_a_kernel_of_its_own():
    translated = sot.symbolic_translate(lambda x, w: np.exp(x @ w))
    x, w = near_one(100, 20, dtype="float64"), near_one(20, dtype="float64")
    for _ in range(3):
        np.testing.assert_allclose(translated(x, w), np.exp(x @ w), rtol=1e-13)
    assert sot.stats(translated).kernels == 2


@pytest.mark.parametrize("compare", [np.allclose, np.array_equal])
def test_a_comparison_of_whole_arrays_is_fused_up_to_its_answer(compare):
    class Agreeable:
        def __array_function__(self, *args):
            return "asked"

    def is_settled(x, y):
        return compare(x * 2, y)

    translated, x = sot.symbolic_translate(is_settled), np.arange(50.0)
    for y in (x * 2, x, x * 2, x, x * 2):
        assert translated(x, y) is is_settled(x, y)
    assert sot.stats(translated).native_ops >= 3
    assert translated(x, Agreeable()) == "asked"
