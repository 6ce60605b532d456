"""NumPy's lowerings at their edges: special values, promotion, warnings and changing sizes."""

import numpy as np
import pytest

import sot
from tests.frameworks.numpy_library import NUMPY
from tests.frameworks.spec_checks import (
    INDEXING,
    check_changing,
    check_native,
    check_sweep,
    check_translation,
    lines,
)

UNARY = """
    abs arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil cos cosh exp exp2 expm1 floor
    isfinite isinf isnan log log10 log1p log2 logical_not negative reciprocal rint round sign
    signbit sin sinh sqrt square tan tanh trunc
"""
BINARY = """
    add arctan2 copysign divide equal floor_divide fmax fmin fmod greater greater_equal hypot less
    less_equal logical_and logical_or logical_xor maximum minimum multiply not_equal power
    remainder subtract
"""
SPECIAL_VALUES = [
    *(f"np.{name}(odd)" for name in UNARY.split()),
    *(f"np.{name}(odd, other)" for name in BINARY.split()),
    *(f"odd ** {exponent}" for exponent in (0, 1, 2, 3, 4, -1, -2, 0.5, -0.5, 1.5, -1.5, 2.5)),
    *(f"odd.{name}({axis})" for name in ("max", "argmax", "argmin", "sum") for axis in ("", 0, 1)),
    *lines("""
        np.power(odd, 0.5); np.clip(odd, -1, 1); np.clip(odd, other, 1); odd.astype(bool)
        1 / -odd; 1 / (odd + 0); 1 / (odd * -2); 1 / (odd % other); 1 / np.sqrt(odd)
        odd ** np.float32(0.5); np.signbit(np.clip(odd, 0, None)); np.signbit(odd.clip(max=0))
        np.power(odd.astype(np.float16), 0.5); np.nansum(odd, 1); np.ptp(odd, 0); np.nan_to_num(odd)
        np.nan_to_num(odd, nan=inf, neginf=2)
    """),
]
PROMOTION = lines("""
    x * 2.5; x * wide0; x * wide; x + i; u8 + 3; u8 * 0.5; u8 + i8; u8 / d8; i8 * i8; -i8; -u8
    abs(i8); i8 // d8; i8 % d8; np.fmod(i8, d8); i64 // d64; i64 * i64; i64 > 0.5; i64 + u64
    u64 // 3; u64 > 2**63; i32 << d8; i32 >> d8; u8 >> 9; i8 ** 3; i ** j; 2 ** i; 2.0 ** i
    mask + flags; mask * flags; mask + 1; mask * x; ~mask; mask ^ True; mask < flags
    np.sqrt(i32 * 0 + 2); np.floor(i8); np.isnan(i8); np.sign(i8); np.maximum(u8, i8); np.sqrt(2.0)
    np.where(mask, x, 0); np.where(i, 1, 2.5); np.where(mask, i, wide); np.clip(i, 2, 4.5)
    i8.sum(); u8.sum(); mask.sum(0); i8.prod(); i8.mean(); i8.var(); mask.max(); i.any(1)
    np.ptp(i8); np.nansum(i8)
    x.sum(dtype=np.float64); i8.sum(dtype=np.int8); x.sum(()); x.std((0, 1), ddof=1, keepdims=True)
    i64.astype(np.int8); i64.astype(np.float32); (x * 9).astype(np.int16); np.float32(i8)
    scalar * 2; scalar * wide0; count * 0.5; x[0, 1] + 1; np.concatenate([x, i], 1); i @ j.T
    np.add(x, wide, out=y); np.add(x, 1, y); np.multiply(u, v, out=x); np.less(x, y, out=z)
    x.__iadd__(wide); x.__iadd__(x[0]); w.__iadd__(w.T); w.__imatmul__(spd); i8.__imul__(i32)
""")
LAYOUTS = lines("""
    x.T * 2; x.T + y.T; x.T.copy(); x.T.astype(np.float64); np.zeros_like(x.T); x.T.reshape(-1) + 0
    np.ascontiguousarray(x.T); np.zeros((2, 3), order="F"); x[::-1, ::-2] * 2; x.T.sum(0)
    np.asarray(x); np.array(x); x.astype(np.float32, copy=False); x.ravel(); x.flatten()
    np.roll(x, -5, 1); np.roll(x, (1, 2), (0, 1)); np.tile(v, (2, 2)); np.split(x, [1, -1], 1)
    np.moveaxis(image, (0, 1), (-1, 0)); np.expand_dims(x, (0, -1)); np.triu(cube, -1)
    np.arange(9, -3, -4); np.arange(4, dtype=np.float32); np.linalg.norm(x, 1, axis=0); v @ w
    image[:, index, 1]; x.__setitem__(slice(1, None), x[:-1]); x.__setitem__(..., x[::-1])
""")
SELECTIONS = lines("""
    v[u8 % 4]; x.take(i8, mode="wrap"); np.take(x, i8, 1, mode="clip"); np.take(x, [0, -1])
    np.take_along_axis(x, indices - 4, 1); np.take_along_axis(x, index[:, None], 0)
    np.pad(x, 1); np.pad(x, ((0, 2), (1, 0)), constant_values=0.5); np.pad(x, (1, 2), "edge")
    np.pad(x, 2, "reflect"); np.pad(x, [[3], [1]], "symmetric"); np.pad(cube, (2, 1), mode="wrap")
    x.repeat(3, 0); np.repeat(x.T, 2); np.append(x, v); np.concatenate([x.T, i], None)
    np.column_stack([v3, x]); np.dstack([u, v]); np.dstack([x, i]); np.vstack([v, x])
    np.hstack([one, v]); np.logaddexp(odd, other)
    np.fliplr(x) + np.flipud(y)
""")
FORMULAS = lines("""
    np.einsum("ij,ij->i", x, wide); np.einsum("bij,j->ib", cube, v); np.einsum("i,j", u, v3)
    np.cross(x.T, v3); np.cross(x, i, axis=0); np.count_nonzero(odd, 1); np.gradient(x)
    np.gradient(cube, 0.1, axis=-1); np.array([[1, 2.5], [x[0, 0], 4]]) * 2; np.array([u, v])
    x * np.array([0.1, 0.2, 0.3, 0.4], np.float32); np.logaddexp(odd[1:, 1:], other[1:, 1:])
""")
#: These must agree to the last bit.
HALVES = [
    f"(h := many.astype(np.float16), k := more.astype(np.float16), {source})[2]"
    for source in lines("""
        (h * 0.3337 + k) / (k * k + 0.1) - 7; np.sqrt(abs(h)) ** 2; h + many; h * i8[:1]; h > 0.3337
        h % 0.3337; np.where(h < k, h, 0.1); np.clip(h, -0.1, 0.7); h.max(0); h.argmin(1); h.round()
        h.astype(np.int16); h.astype(float); h.__iadd__(many); np.concatenate([h.T, k.T]); h[index]
        (h * 1e-3) * 1e-3; np.full(3, 0.1, np.float16); h[0].sum(); h[0, 0] * 3; np.sign(h)
    """)
] + lines("""
    (np.arange(-40, 40) * 2.0**-40 + (1 + 2.0**-11)).astype(np.float16); odd.astype(np.float16)
    (odd * 1000).astype(np.float16); i32.astype(np.float16); x.astype(np.float16).mean(1)
""")
LEFT_TO_NUMPY = lines("""
    i8 // (d8 * 0); i8 % 0; i8 // -1; odd.astype(np.int32); x * 1e300; u8 > -1; i64 < u64
    i8[0] - i8[7]; -i8[0]; np.ones((3000, 2), np.float16).sum(0); odd[2, 0] ** 0.5
    np.add(x, y, where=mask, out=z); x.sum(initial=1); x.reshape(-1, order="F"); x[mask, None]
    np.linalg.norm(x, 2); np.round(x, 30); np.arange(0, 1, 0.1); image[0, :, index]; x[True]
    np.array(x, ndmin=3); np.pad(x, 9, "reflect"); np.add.reduce(mask, dtype=bool)
    np.triu(x, 0.5)
""")
CHANGING = lines("""
    a.reshape(-1, n).sum(0) / n; a[: n // 2] * rate; a[1:-1, ::2] + 1; a[-3:] ** rate; a[::-2] * 2
    a[n - 1] + n; np.arange(n) * rate; np.zeros((n, 2)) + a[:, :2]; a.var(0); np.roll(a, 3, 0)
    np.clip(a, rate, 1); np.concatenate([a, a]).mean(0); np.tril(a); (a @ a.T).argmax(1)
""")
#: Values of `k` for which eager raises, or lays out or computes its result another way.
SWEEPS = {
    "i8.__setitem__(0, np.int64(k))": (2, 3, 130, -300),
    "i8.fill(np.int64(k))": (2, 3, 130),
    "np.clip(x.astype(np.float16), k, 9)": (0.5, 0.25, -1e5),
    "np.signbit(np.clip(odd[1:], k, 1))": (-2.0, -1.0, 0.0, -0.0),
    "np.array(x, copy=k).__iadd__(1)": (2, 0, 1),
    "np.eye(3, 4, k, np.int8)": (2, 1, -1, 9),
    "np.identity(k) * 2": (2, 3, 5, -1),
    "many[0][3::k] * 2": (2, 3, 5, 1, -2, 64, 0),
    "(many[0] + 1)[::k].cumsum()": (4, 3, 2, 1, 70),
    "many[1][:50:k].__imul__(2).sum()": (2, 4, 3, 7, 1, 49),
    "(h := many[0] + 1, h[1::k].fill(0), h * 2)[2]": (2, 4, 3, 7, 1, 63),
    "many.reshape(-1, 2, k)[:, 1].reshape(-1).__iadd__(1)": (4, 2, 8, 512, 1),
    "np.tile(x.T, k)": (2, 3, 1),
    "np.tile(x.T, (1, k))": (2, 1, 3),
    "x.T.reshape(k, -1)": (2, 3, 4),
    "many[:12, :4].reshape(2, k, -1).__iadd__(1)": (2, 3, 6),
    "many[:12, :4].reshape(k, 2, -1).__iadd__(1).sum()": (3, 6, 2),
    "many[:k, :2].reshape(6, -1).__iadd__(1).sum()": (9, 12, 6),
}


@pytest.mark.parametrize("source", SPECIAL_VALUES)
@pytest.mark.parametrize("errors", ["ignore", "warn"])
def test_special_values(source, errors):
    with np.errstate(all=errors, under="ignore"):
        check_native(NUMPY, source)


@pytest.mark.parametrize("source", PROMOTION + LAYOUTS + INDEXING + SELECTIONS + FORMULAS + HALVES)
def test_native(source):
    check_native(NUMPY, source)


@pytest.mark.parametrize("source", LEFT_TO_NUMPY)
def test_left_to_numpy(source):
    check_translation(NUMPY, source)


@pytest.mark.parametrize("source", ["x[:0].mean()", "x[:1].var(0, ddof=1)"])
def test_a_call_that_warns_from_python_warns_once(source):
    check_translation(NUMPY, source)


@pytest.mark.parametrize("source", CHANGING)
def test_changing_sizes_and_scalars(source):
    check_changing(NUMPY, source)


@pytest.mark.parametrize("source", SWEEPS)
def test_a_number_reaches_an_edge(source):
    check_sweep(NUMPY, source, SWEEPS[source])


def test_a_broadcast_scalar_is_read_only():
    translated = sot.symbolic_translate(lambda x: np.broadcast_to(x * 2 + 1, (1,)))
    assert not any(translated(np.float32(1)).flags.writeable for _ in range(3))
    assert sot.stats(translated).native_ops > 0
