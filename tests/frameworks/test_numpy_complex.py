"""NumPy's complex numbers in regions: ordinary values, special ones, views and scalars."""

import dataclasses
import itertools
import warnings

import numpy as np
import pytest

import sot
from sot import _core
from tests.frameworks.numpy_library import NUMPY
from tests.frameworks.spec_checks import (
    check_changing,
    check_native,
    check_sweep,
    check_translation,
    lines,
)
from tests.support.drivers import warm


def gaussian(*shape, dtype="complex128"):
    return lambda rng: np.asarray(rng.normal(size=shape) + 1j * rng.normal(size=shape), dtype)


def set_parts(z, real, imag):
    z.real = real
    z.imag = imag
    z.imag *= 2
    return z


COMPLEX = dataclasses.replace(
    NUMPY,
    scope={**NUMPY.scope, "set_parts": set_parts},
    inputs={
        **NUMPY.inputs,
        **dict.fromkeys(("f", "g"), gaussian(3, 4)),
        **dict.fromkeys(("s", "t"), gaussian(3, 4, dtype="complex64")),
        **dict.fromkeys(("row", "line"), gaussian(4)),
        **dict.fromkeys(("field", "wave"), gaussian(21, 38)),
        "sheet": gaussian(150, 75),
        "gate": gaussian(4, 4),
        "f0": gaussian(),
        "root": lambda rng: gaussian()(rng)[()],
    },
)

UNARY = """
    absolute angle conj cos cosh exp isfinite isinf isnan log log10 logical_not negative positive
    reciprocal rint sin sinh sqrt square
"""
BINARY = "add subtract multiply divide equal not_equal logical_and logical_or logical_xor"
EXPONENTS = (0, 1, 2, 3, 4, 7, -1, -2, 2.0, -1.0, 0.5, 1.5, 0.5j)

ARITHMETIC = [
    *(f"np.{name}({z})" for name in UNARY.split() for z in ("field", "s")),
    *(f"np.{name}({pair})" for name in BINARY.split() for pair in ("field, wave", "s, t")),
    *(f"f ** {exponent}" for exponent in EXPONENTS),
    *lines("""
        np.power(f, 2); np.power(s, -1); f ** g; 2 ** f; p ** 1j; np.angle(f, deg=True); -f; abs(s)
        f.conj(); s.conjugate(); f.round(); root * root; root / f0; abs(root); np.exp(root)
        root ** 2; root.conjugate(); root.real + root.imag; f[1, 2] * f[0, 0] + 1
    """),
]
PROMOTION = lines("""
    x * 1j; wide * (2 - 1j); 1j / x; i + 1j; mask * 1j; s * 2.5; s + 3; s * wide; s + f; s * i8[:4]
    s * i; s * scalar; s * root; x * root; f / 3; 1 / f; f * mask; f == 0; x == 1j; s != t.real
    f * x.astype(np.float16); x.astype(complex); f.astype(np.complex64); s.astype(np.complex128)
    f.astype(bool); np.complex64(x); np.complex128(1 + 2j) * f; np.asarray(i, complex) * 2
    np.where(mask, f, 0); np.where(mask, 1j, x); np.where(f, s, wide); np.where(f, x, 2)
    np.array([1j, 2]) * 2; np.array([[root, 1], [0.5, 1j]]); np.concatenate([s, wide], 1)
""")
CONSTRUCTORS = lines("""
    np.zeros((2, 3), complex); np.ones(4, np.complex64); np.full((2, 2), 1 - 2j); np.zeros_like(f)
    np.ones_like(s); np.full_like(f, 2j); np.full_like(f, 3); np.zeros_like(f, float); f.copy()
    np.eye(3, dtype=complex); np.arange(4, dtype=complex); np.zeros_like(x, complex)
""")
VIEWS = lines("""
    f.real; f.imag; np.real(s) * np.imag(s); (f * g).real; (f * g).imag[::2]; f.T * 2; f.T.copy()
    field[::-1, ::3] * 2; field[1:-1, 2:] - field[2:, 1:-1]; f.reshape(2, 6) + 1; f.T.ravel() + 1
    (f * g)[1]; (f * g).T.real + 1; f[index]; f[index, index]; f[..., None] * row; f.flatten()
    np.roll(field, 3, 1); np.stack([f, g]); np.tile(row, (2, 2)); np.split(f * 2, 2, 1)
    sheet.T.conj().copy(); sheet.astype(np.complex64).T.copy(); sheet[:70, :70] - sheet[:70, 5:75].T
    np.pad(f, 1); np.pad(f, 2, "wrap"); np.triu(gate); np.diff(f); np.flip(f, 0) * g
    np.diag(gate, 1); np.diag(row); f[mask]; f[mask] ** 2 + g[mask]; f.round(2)
    np.append(row, 1j * u); np.take(f, index, 0); np.broadcast_to(row, (2, 4)) * 2
""")
WRITES = lines("""
    field.__imul__(wave); field.__imul__(field); f.__iadd__(x); s.__itruediv__(f); f.__ipow__(2)
    field.__isub__(field[::-1]); field.__imul__(field[0]); gate.__iadd__(gate.T); f.fill(1j)
    field.__setitem__(slice(1, None), field[:-1] * 1j); f.__setitem__(0, 2); f.__setitem__(1, u)
    f.__setitem__(mask, 1 + 1j); field.__setitem__((..., slice(None, None, 2)), wave[:, 1::2])
    f.__setitem__(..., f.imag); f.__setitem__((1, 2), root); np.copyto(s, f); f.real.__iadd__(1)
    field.imag.__imul__(field.real); f.imag.__setitem__(0, u)
    (h := f * g, h.real.fill(0), h * h)[2]; f.__setitem__(mask, f[mask] * g[mask])
    f.__setitem__(index[:2], row); np.fill_diagonal(gate, 1j); f.__setitem__(mask, x[mask])
    np.multiply(f, g, out=f); np.abs(f, out=wide); np.abs(f, out=g); np.conj(field, out=field)
    np.exp(s, t); set_parts(f, x, 0); set_parts(s, s.imag, u); set_parts(f * g, 0.5, mask)
""")
REDUCTIONS = lines("""
    field.sum(); field.sum(0); s.sum(1, keepdims=True); field.mean(); s.mean(0); f.cumsum(1)
    x.sum(dtype=complex); field.var(); s.std(0, ddof=1); np.linalg.norm(field); f.any(); f.all(0)
    np.linalg.norm(f, 1, axis=1); np.count_nonzero(f, 0); (abs(field) ** 2).sum(); abs(f).max()
    np.vdot(field, wave); np.vdot(row, u); np.vdot(u, row); row @ line; f @ gate; gate @ row
    s @ w; x @ gate; np.dot(f, row); np.outer(row, line.conj()); np.einsum("ij,kj->ik", f, g)
    gate.__imatmul__(gate); np.cross(f.T, g.T); np.inner(f, g); np.tensordot(f, gate, 1)
    np.kron(gate, f); np.kron(u, row); np.polyval(u, f); np.polyval(row, g); np.trace(gate)
""")
LEFT_TO_NUMPY = lines("""
    f < g; f.max(); f.prod(); np.tan(f); f ** i; np.sort(f); f.view(float); np.sign(f); x.imag
    np.pad(f, 1, constant_values=1); np.pad(f, 1, constant_values=1j); np.diff(f, prepend=1)
    np.fft.fft(f * g) * 2; field @ field.T; np.add(x, y, out=f); f.sum(initial=1); s * 1e300j
    np.isclose(f, g); np.nan_to_num(f); np.clip(f, 0, 1); np.maximum(f, 1j)
""")


@pytest.mark.parametrize(
    "source", ARITHMETIC + PROMOTION + CONSTRUCTORS + VIEWS + WRITES + REDUCTIONS
)
def test_native(source):
    check_native(COMPLEX, source)


@pytest.mark.parametrize("source", LEFT_TO_NUMPY)
def test_left_to_numpy(source):
    check_translation(COMPLEX, source)


PARTS = [0.0, -0.0, 1.0, -1.0, 0.5, -3.0, 1e-30, 90.0, 1e30, 800.0, np.inf, -np.inf, np.nan]
SPECIAL = [complex(*parts) for parts in itertools.product(PARTS, PARTS)]


def outcome(function, *numbers, dtype):
    """Return the result on arrays full of each number, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(*(np.full(3, number, dtype) for number in numbers))
    return result, [str(warning.message) for warning in caught]


def assert_same_special(actual, expected, case):
    """Zeros, infinities and NaN must agree exactly. Rounding is relative to the larger part."""
    assert actual[1] == expected[1], case
    got, want = (np.array([z[0].real, z[0].imag], float) for z, _ in (actual, expected))
    if np.array_equal(got, want, equal_nan=True):
        assert all((np.signbit(got) == np.signbit(want)) | np.isnan(want)), (case, got, want)
        return
    finite = np.isfinite(want)
    assert np.array_equal(got[~finite], want[~finite], equal_nan=True), (case, got, want)
    bound = 64 * np.finfo(expected[0].dtype).eps * np.abs(want[finite]).max(initial=0)
    assert all(np.abs(got[finite] - want[finite]) <= bound), (case, got, want)


def check_special(source, cases, dtype):
    """An ordinary call goes between the others, so that no region is given up."""
    function = eval(f"lambda z, w=None: {source}", {"np": np})
    translated = sot.symbolic_translate(function, strict=True)
    ordinary = [np.full(3, 0.5 + 2j, dtype)] * len(cases[0])
    for _ in range(20):
        translated(*ordinary)
    for case in cases:
        before = _core.native_runs(translated)[0]
        for _ in range(3):
            translated(*ordinary)
        assert _core.native_runs(translated)[0] > before
        actual, expected = (outcome(f, *case, dtype=dtype) for f in (translated, function))
        assert_same_special(actual, expected, case)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("errors", ["ignore", "warn"])
@pytest.mark.parametrize(
    "source",
    [f"np.{name}(z)" for name in UNARY.split()]
    + [f"z ** {exponent}" for exponent in EXPONENTS[:-2]]
    + [
        "z * 2",
        "z / 2",
        "z.mean(keepdims=True)",
        "np.linalg.norm(z[None], 2, 0)",
        "z[:2] @ z[:2, None]",
    ],
)
def test_special_values(source, errors, dtype):
    with np.errstate(all=errors, under="ignore"):
        check_special(source, [(z,) for z in SPECIAL], dtype)


@pytest.mark.parametrize("errors", ["ignore", "warn"])
@pytest.mark.parametrize("source", ["z * w", "z / w", "z - w", "z == w"])
def test_pairs_of_special_values(source, errors):
    parts = [0.0, -0.0, -3.0, 1e30, np.inf, np.nan]
    numbers = [complex(*pair) for pair in itertools.product(parts, parts)]
    with np.errstate(all=errors, under="ignore"):
        check_special(source, list(itertools.product(numbers, numbers)), "complex64")


@pytest.mark.parametrize(
    "source", ["f.astype(float)", "x.__setitem__(..., f)", "f.sum(dtype=float)"]
)
def test_discarding_the_imaginary_part_warns_each_time(source):
    function, names = COMPLEX.function(source)
    translated = sot.symbolic_translate(function)
    with pytest.warns(np.exceptions.ComplexWarning) as caught:
        [translated(*COMPLEX.make(names, seed)) for seed in range(4)]
    assert len(caught) == 4


@pytest.mark.parametrize(
    "source",
    lines("""
        np.exp(1j * rate * a).sum(0) / n; (a * complex(rate, 1))[1:-1, ::2].conj(); (a + 1j) ** 3
        (a * 1j).reshape(-1, n).mean(0); np.zeros((n, 4), complex) + a * (rate * 1j).imag
        (h := a * 1j, h.__setitem__(slice(1, n - 1), h[2:] * rate), h)[2]
        a * (1j * np.float64(rate))
    """),
)
def test_changing_sizes_and_scalars(source):
    check_changing(COMPLEX, source)


@pytest.mark.parametrize(
    "source",
    [
        "s * k",
        "x + k",
        "k / f",
        "x == k",
        "np.full(3, k)",
        "f.fill(k)",
        "f * k.conjugate() + k.real",
    ],
)
def test_a_complex_number_that_changes(source):
    numbers = (1 + 2j, 0.5j, -3 + 0j, complex(-0.0, 0), complex(np.inf, 1), complex(1, np.nan), 2.0)
    check_sweep(COMPLEX, source, (*numbers, 1e300j) if source == "s * k" else numbers)


def test_a_sum_that_goes_on_to_a_floor_has_numpys_bits():
    check_translation(COMPLEX, "np.floor((field * 0.1).sum(1).real * 2**51) % 2**20")


def test_a_mean_that_is_ordered_has_numpys_bits():
    rows = "(h := field[:, :1] * 0.1 + np.zeros_like(field))"
    check_translation(COMPLEX, f"{rows} <= h.mean(1, keepdims=True)")
    check_translation(COMPLEX, f"{rows}.real <= h.mean(1, keepdims=True).real")


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("axis", [1, None])
def test_the_size_of_a_constant_rows_mean_ties_as_in_numpy(dtype, axis):
    def smaller(z):
        return abs(z) < abs(z.mean(axis, keepdims=axis is not None))

    rng = np.random.default_rng(0)
    translated = warm(smaller, gaussian(9, 33, dtype=dtype)(rng))
    for _ in range(4):
        z = gaussian(9 if axis else 1, 1, dtype=dtype)(rng) * np.ones((9, 33), dtype)
        np.testing.assert_array_equal(translated(z), smaller(z))


def test_a_sum_that_discards_a_part_and_is_invalid_warns_once_of_each():
    def total(z):
        return z.sum(dtype=float)

    translated = sot.symbolic_translate(total)
    for number in (1, 1, np.inf):
        terms = np.array([number, -number, 1j])
        with pytest.warns(RuntimeWarning) as caught:
            translated(terms)
        assert len(caught) == 1 + np.isinf(number)


def test_a_changing_number_is_recorded_once():
    def julia(z, c):
        return z * z + c

    translated = sot.symbolic_translate(julia)
    z = gaussian(40)(np.random.default_rng(0))
    for step in range(20):
        c = complex(-0.8, step / 100)
        np.testing.assert_allclose(translated(z, c), julia(z, c), rtol=1e-14)
    stats = sot.stats(translated)
    assert (stats.translations, stats.native_ops) == (2, stats.ops)


def test_a_failed_run_leaves_both_parts_as_they_were():
    def update(z, w):
        z *= w
        z += np.log(w)

    translated = sot.symbolic_translate(update)
    for last in (1j, 1j, 1j, 0):
        z, w = (gaussian(50)(np.random.default_rng(seed)) for seed in (0, 1))
        w[-1], expected = last, z.copy()
        with np.errstate(divide="ignore"):
            translated(z, w)
            update(expected, w)
        np.testing.assert_allclose(z, expected, rtol=1e-14)
    assert sot.stats(translated).native_ops > 0
