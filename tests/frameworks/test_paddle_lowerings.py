"""Paddle's lowerings at their edges, reached through its public functions."""

import paddle
import paddle.nn.functional as F
import pytest

import sot
from tests.frameworks.paddle_library import PADDLE
from tests.frameworks.spec_checks import (
    INDEXING,
    check_changing,
    check_native,
    check_sweep,
    check_translation,
    lines,
)
from tests.support.compare import assert_same

UNARY = """
    abs acos acosh asin asinh atan atanh ceil cos erf exp expm1 floor isfinite isinf isnan log log10
    log1p log2 logical_not reciprocal round rsqrt sign sin sqrt square tan tanh trunc
"""
ACTIVATIONS = """
    elu gelu hardsigmoid hardswish hardtanh leaky_relu relu relu6 sigmoid silu softplus swish
"""
BINARY = """
    add atan2 divide equal floor_divide fmax fmin greater_equal greater_than less_equal less_than
    logical_and logical_xor maximum minimum multiply not_equal pow remainder subtract
"""
SPECIAL_VALUES = [
    *(f"odd.{name}()" for name in UNARY.split()),
    *(f"F.{name}(odd)" for name in ACTIVATIONS.split()),
    *(f"odd.{name}(other)" for name in BINARY.split()),
    *(f"odd ** {exponent}" for exponent in (0, 1, 2, 3, -1, 0.5, -0.5)),
    *(f"odd.{name}({axis})" for name in ("max", "min", "argmax", "sum") for axis in ("", 0, 1)),
    *(f"F.{name}(odd[2:], {axis})" for name in ("softmax", "log_softmax") for axis in (0, 1)),
    *lines("""
        F.gelu(odd, True); odd.clip(-1, 1); odd.clip(0); odd.astype("bool"); 0 / odd; 2 ** odd
        1 / -odd; 1 / (odd + 0); 1 / (odd - 0); 1 / (0 - odd); 1 / (odd * -2); 1 / (odd / -2)
        1 / (odd % other); 1 / odd.sqrt(); F.log_softmax(other[:, 2:]); odd.amax(1); odd.amin(0)
        odd * 1e-15 == 0; odd.astype("float64") * 1e-15 != 0
        F.gelu(x * 2, "none"); F.gelu(x * 2, approximate="tanh"); F.leaky_relu(odd, 0.0)
    """),
]
PROMOTION = lines("""
    i + 1; i * 0.5; i / 2; i / j; 7 / i; 1 - i; -i8; i32 * i32; u8 + 3; abs(i64); i8 // d8
    i64 // d64; i64 % d64; i64 // 3; i64 % -3; i64 + 1; i > 1.5; i == 2; x + True
    mask + flags; mask * flags
    wide * 0.1; wide / 0.3; 0.1 - wide; abs(wide) ** 0.1; wide.clip(0.1, 0.7); F.elu(wide, 0.1)
    F.leaky_relu(wide, 0.1); F.hardsigmoid(wide); F.gelu(wide); F.hardtanh(wide, -0.1, 0.1)
    F.gelu(wide, True); F.hardswish(wide); F.softplus(wide, 0.3); F.layer_norm(wide, 4)
    paddle.scale(wide, 0.1, 0.3, False); paddle.scale(i, 2.5, 1.5); i.exp(); i.floor(); ~mask
    i32.sum(); mask.sum(0); x.sum(dtype="float64"); x.sum(1, keepdim=True); x.sum(dim=1); x.prod()
    x.var(1); x.std(unbiased=False); x.mean([0, 1]); x.argmax(1, keepdim=True); mask.any(0)
    (x * 9).astype("int32"); paddle.where(mask, x, 0.5); x.masked_fill(mask, 2.0); x.add_(v)
    x.scale_(2.0); F.relu_(x); F.mse_loss(x, y)
""")
LAYOUTS = lines("""
    x.T * 2; x.T.clone(); x.T.reshape([-1]); x.reshape([0, 2, 2]); v.expand([3, -1]); x.flip([0, 1])
    x.split([1, -1], 1); x.chunk(2, 1); v.tile([2, 2]); x.unsqueeze([0, -1]); x[:1].squeeze()
    paddle.stack([x, y], -1); paddle.concat([x, y], 1); cube.triu(-1); paddle.arange(9, -3, -4)
    paddle.zeros([2, 3], "int32"); paddle.full_like(wide, 0.1); F.linear(cube, w, v); v @ w
    paddle.matmul(x, y, transpose_y=True); F.embedding(indices, w, padding_idx=1); x[::-1, ::-2] * 2
    F.dropout(x, training=False); F.batch_norm(image, u, scales, data_format="NHWC"); x.flatten()
""")
SELECTIONS = lines("""
    paddle.gather_nd(cube, indices[:, :2] % 2); x.take_along_axis(indices[:, :2], 1); x.roll(5)
    x.index_sample(indices); F.one_hot(indices, 5); x.repeat_interleave(3, 0)
    x.roll([1, -1], [0, 1])
    paddle.slice(x, [0, 1], [1, -3], [9, -1]); x.strided_slice([1], [1], [9], [2]); x.unstack(1)
    F.pad(x, [1, 0, 0, 2], value=0.1); F.pad(image, [2, 0, 1, 3], "replicate")
    F.pad(cube, [1, 2], "reflect"); F.pad(image, [1, 1, 2, 0], "circular", data_format="NHWC")
    F.pad(image.astype("float64"), [1, 1, 2, 0], value=0.1); F.pad(wide, [1, 0, 0, 2], value=0.1)
""")
#: These must agree to the last bit.
HALVES = [
    f"(h := many.astype('{dtype}'), k := more.astype('{dtype}'), {source})[2:]"
    for dtype in ("float16", "bfloat16")
    for source in lines("""
        (h * 0.3337 + 0.1) / 0.7, 0.3337 - h, -h, h > k, h <= 0.3337, h.isnan(), h.astype("int32")
        paddle.concat([h, k]), h.astype("float64"), wide.astype(h.dtype), h[1:].sum(1)
    """)
] + ['many.astype("bfloat16") * more.astype("bfloat16") - many.astype("bfloat16")']
LEFT_TO_PADDLE = lines("""
    x * wide; mask + 1; i ** 2; i.mean(); odd.astype("int32"); x[mask]; i.clip(2, 4); x.round(1)
    paddle.where(mask, wide, 0.1); paddle.arange(0, 1, 0.1); paddle.zeros(2, 3); image[0, :, index]
    paddle.add(x, y, out=z); x.logsumexp(1); F.cross_entropy(x, index); F.dropout(x)
    x.flip([0, -2]); i64.__setitem__(0, 2**53 + 1); paddle.full_like(i, 2**53 + 1)
    F.hardtanh(odd, float("nan"), 1); F.pad(image.astype("int64"), [1] * 4, value=2**62 + 1)
""")
CHANGING = lines("""
    a.reshape([-1, n]).sum(0) / n; a[: n // 2] * rate; a[1:-1, ::2] + 1; a[n - 1] + n; a.var(0)
    paddle.arange(n) * rate; paddle.zeros([n, 2]) + a[:, :2]; a.clip(rate); rate - a; a - rate
    paddle.concat([a, a]).mean(0); a.tril(); (a @ a.T).argmax(1); F.softmax(a, 0); abs(a) ** rate
""")
#: Values of `k` for which eager raises, or lays out or computes its result another way.
SWEEPS = {
    "x.fill_(k)": (0.5, 0.25, float("nan")),
    "paddle.full_like(x, k)": (0.5, 0.25, 1e300),
    "paddle.full_like(u8, k)": (0.5, 2.5, -0.5),
    "F.leaky_relu(odd, k)": (0.5, 0.25, 0.0),
    "F.layer_norm(x, 4, epsilon=k)": (1e-5, 1e-4, 0.5),
    "F.batch_norm(image, u, scales, training=k) * 2": (1, 0, 1),
    "F.cross_entropy(x, index, ignore_index=k)": (5, 6, 2**31),
    "x.tril(k)": (2, 3, 2**31),
    "x.var(0, k)": (3, 2, 0),
    "many[:12, :4].reshape([k, 2, -1]).scale_(2.0)": (2, 3, 6),
}


@pytest.mark.parametrize(
    "source", SPECIAL_VALUES + PROMOTION + LAYOUTS + INDEXING + SELECTIONS + HALVES
)
def test_native(source):
    check_native(PADDLE, source)


@pytest.mark.parametrize("source", LEFT_TO_PADDLE)
def test_left_to_paddle(source):
    check_translation(PADDLE, source)


@pytest.mark.parametrize("source", CHANGING)
def test_changing_sizes_and_scalars(source):
    check_changing(PADDLE, source)


@pytest.mark.parametrize("source", SWEEPS)
def test_a_number_reaches_an_edge(source):
    check_sweep(PADDLE, source, SWEEPS[source])


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_where_rounds_a_number_to_the_default_dtype(dtype):
    paddle.set_default_dtype(dtype)
    try:
        check_translation(PADDLE, "paddle.where(mask, x, 0.3337), paddle.where(mask, wide, 0.1)")
    finally:
        paddle.set_default_dtype("float32")


@pytest.mark.filterwarnings("ignore:[^@]*softmax_with_cross_entropy")
def test_a_softmax_whose_loss_is_unused():
    def function(x, labels):
        shares = F.softmax_with_cross_entropy(x, labels, return_softmax=True)[1]
        for _ in range(12):
            shares = shares.sin()
        return shares

    translated = sot.symbolic_translate(function)
    x, labels = PADDLE.make(["x", "labels"], 0)
    x.stop_gradient = False
    for _ in range(3):
        assert_same(translated(x, labels), function(x, labels))
    assert sot.stats(translated).native_ops > 0
