"""PyTorch's lowerings at their edges: special values, promotion, layouts and changing sizes."""

import itertools

import pytest
import torch

import sot
from tests.frameworks.spec_checks import (
    INDEXING,
    check_changing,
    check_native,
    check_sweep,
    check_translation,
    lines,
)
from tests.frameworks.torch_library import TORCH

UNARY = """
    abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp exp2 expm1 floor isfinite isinf
    isnan log log10 log1p log2 logical_not nan_to_num neg reciprocal relu round rsqrt sigmoid sign
    signbit sin sqrt square tan tanh trunc
"""
ACTIVATIONS = "elu hardsigmoid hardswish hardtanh leaky_relu mish relu6 silu softplus"
BINARY = """
    add atan2 copysign div eq floor_divide fmax fmin fmod ge gt hypot le logical_and logical_xor lt
    maximum minimum mul ne pow remainder sub
"""
SPECIAL_VALUES = [
    *(f"odd.{name}()" for name in UNARY.split()),
    *(f"F.{name}(odd)" for name in ACTIVATIONS.split()),
    *(f"odd.{name}(other)" for name in BINARY.split()),
    *(f"odd ** {exponent}" for exponent in (0, 1, 2, 3, 4, -1, -2, 0.5, -0.5, 1.5)),
    *(f"odd.{name}({dim})" for name in ("max", "min", "argmax", "sum") for dim in ("", 0, 1)),
    *(f"odd[1:].{name}({dim})" for name in ("softmax", "logsumexp", "var") for dim in (0, 1)),
    *lines("""
        F.gelu(odd[3:]); F.gelu(odd, approximate="tanh"); odd.clamp(-1, 1); odd.clamp(1, -1)
        odd.clamp(min=other); odd.div(other, rounding_mode="trunc"); odd.lerp(other, 0.7)
        F.threshold(odd, 0.5, 9); odd.bool(); 0 / odd; 2 ** odd; odd[2:].log_softmax(0)
        1 / -odd; 1 / (odd + 0); 1 / (0 - odd); 1 / (odd * -2); 1 / (odd % other); 1 / odd.sqrt()
        odd[1:].clamp_min(0).signbit(); torch.linalg.vector_norm(x[:, :1] * 1e30, dim=1)
        odd.half().pow(exponent=-0.5); odd.frac(); F.logsigmoid(odd); F.glu(other); odd.nansum(1)
    """),
]
OPERANDS = ("mask", "i.to(torch.uint8)", "i", "x", "wide", "one", "wide0", "i[0, 0]", "2", "0.5")
PROMOTION = [f"{x} * {y}" for x, y in itertools.combinations(OPERANDS, 2) if x != "2"] + lines("""
    u8 + i8; u8 / d8; i8 * i8; -i8; -u8; abs(i8); i8 // d8; i8 % d8; i8.fmod(d8); i64 // d64
    i64.div(d64, rounding_mode="trunc"); i64 > 0.5; i32 << d8; i32 >> d8; i8 ** 3; i ** j; 2 ** i
    i ** 0.5; 7 / i; 7 // i; 7 % i; 1 - u8; mask + flags; mask + True; mask / 2; ~mask; mask < flags
    i.sqrt(); i.floor(); i.isnan(); i8.sign(); u8.sign(); i.clamp(2, 4.5); x.clamp(max=wide)
    torch.where(mask, x, 0); torch.where(mask, 1, 2.5); torch.where(mask, i, wide0); i.sigmoid()
    i8.sum(); mask.sum(0); i8.prod(); u8.any(); mask.max(); x.sum(dtype=torch.float64); x.sum(())
    x.sum(axis=1, keepdims=True); one.sum(0); x.var(False); x.std((0, 1), correction=0)
    x.norm(); x.norm(1, 1); x.softmax(1, torch.float64); F.mse_loss(x, y); F.normalize(x)
    i64.to(torch.int8); i64.float(); (x * 9).short(); torch.cat([x, i], 1); i @ j.T; x.max(y)
    torch.add(x, wide, out=y); torch.lt(x, y, out=z); x.add_(wide, alpha=-2); x.lt_(y); x.mul_(x)
    i.copy_(x); x.copy_(v); x.addcmul_(y, wide, value=0.5); i.masked_fill(mask, 2.7); x.fill_(one)
    torch._foreach_addcdiv_([x, y], [z, z], [p, q], [0.5, 2]); torch._foreach_mul([x, v], 2)
""")
LAYOUTS = lines("""
    x.T * 2; x.T.clone(); x.T.contiguous(); x.T.double(); torch.zeros_like(x.T); x.T.reshape(-1)
    x.contiguous(); x.float(); x.to(copy=True); x.view(-1, 2); v.expand(3, -1) + 1; x.flip(0, 1)
    image.contiguous(memory_format=torch.channels_last).relu(); x.chunk(3, 1); x.split(3, dim=-1)
    x.roll(-5, 1); v.repeat(2, 2); image.movedim((0, 1), (-1, 0)); cube.triu(-1); x.squeeze(0)
    x.narrow(1, -3, 2); torch.stack([x, y], -1); torch.zeros(2, 3)
    torch.arange(9, -3, -4); x.gather(0, indices[:2, :3] % 3); v @ w; F.linear(cube, w, v)
    torch.addmm(v, x, w, beta=2, alpha=0.5); F.layer_norm(cube, (4, 4)); image[:, index, 1]
    F.pad(cube, (1, 0, 2, 1), value=0.5)
""")
COMPOSED = lines("""
    x.take(indices - 4); x.take_along_dim(index[:, None], 1); x.take_along_dim(index)
    torch.take_along_dim(input=x, indices=indices, dim=1); torch.cumsum(input=x, axis=0)
    torch.mm(x, mat2=x.T); (x @ x.T).baddbmm(batch1=x[None], batch2=x.T[None], alpha=0.5)
    torch.isin(i, index); torch.isin(i.T, j[:2], invert=True); torch.isin(i8, d8[1])
    F.one_hot(indices, 5); x.repeat_interleave(3, 0); x.T.repeat_interleave(2)
    F.pad(cube, (1, 2), "reflect"); F.pad(image, (2, 0, 1, 3), "replicate")
    F.pad(image, (1, 1, 2, 0), "circular"); x.slice_scatter(y[:, :2], 1, 1, None, 2)
    torch.var_mean(x, 1, keepdim=True); torch.std_mean(x, False); odd.count_nonzero(0)
    F.cosine_similarity(x, y * 0, 0); torch.linalg.cross(x, y, dim=0); odd.logaddexp(other)
    torch.einsum("bij,j->ib", cube, v); F.pixel_shuffle(image.mT, 2); F.glu(x.T, 0); torch.eye(2, 3)
    torch.column_stack([v3, x]); torch.dstack([u, v]); torch.vstack([v, x]); torch.hstack([x, i])
""")
#: These must agree to the last bit.
HALVES = [
    f"(h := many.{dtype}(), k := more.{dtype}(), {source})[2:]"
    for dtype in ("half", "bfloat16")
    for source in lines("""
        (h * 0.3337 + k) / (k * k + 0.1) - 7, 0.3337 / h, h / 0.3337, 0.3337 - h, h**2, h**3
        h * wide0, wide0 * h, h + one, h + many, h * i64[3:4], h > 0.3337, h % 0.3337, h.clamp(0.1)
        h.addcmul(k, k, value=0.3337), F.leaky_relu(h, 0.3337), h.abs().sqrt(), h.int(), h.double()
        h.masked_fill(h < k, 0.1), torch.where(h < k, h, 0.1), torch.cat([h.T, k.T]), h[index]
        h.mul_(0.9).add_(k), h.add_(many), h.max(0)[1], h.amin(1), (h * 1e-3) * 1e-3, h.new_ones(3)
        odd.to(h.dtype), (odd * 1000).to(h.dtype), wide.to(h.dtype), h.isnan()
    """)
]
#: Sums and functions such as `exp` may come out on the other side of a rounding boundary.
ROUGH_HALVES = """
    h.sum(1), h.mean(), h.var(0), h.softmax(1), F.layer_norm(h, (64,), k[0], k[1]), h @ k[0],
    F.linear(h[:1], k, k[0, :16]), F.gelu(h), F.silu(h), h.tanh(), F.rms_norm(h, (64,), k[0]),
    F.group_norm(h[None], 2, k[0, :16], k[1, :16]), F.max_pool1d(h, 3, 2), F.avg_pool1d(h, 3, 2, 1),
    F.adaptive_avg_pool2d(h[None], (2, 4))
"""
LEFT_TO_TORCH = lines("""
    odd.int(); u8 + -1; i ** -j; x[:0].mean(); x[mask]; x[flags.any(1).byte()]; image[0, :, index]
    x.round(decimals=1); x.view(torch.int32); torch.arange(0, 1, 0.1)
    torch.cat([x[0, :0], x])
    x[:, 1:].add_(x[:, :-1]); x.norm(3); x.any(()); x.half().prod(1)
    torch.addmm(v / 0, x, w, beta=0); F.pad(i64, (1, 1), value=2**60 + 1); F.elu(odd, inf)
""")
CHANGING = lines("""
    a.reshape(-1, n).sum(0) / n; a[: n // 2] * rate; a[1:-1, ::2] + 1; a[-3:] ** rate; a[n - 1] + n
    torch.arange(n) * rate; a.new_zeros(n, 2) + a[:, :2]; a.var(0); a.roll(3, 0); a.clamp(rate)
    torch.cat([a, a]).mean(0); a.tril(); (a @ a.T).argmax(1); a.add(a, alpha=rate); a.softmax(0)
    torch.cat((a * 2).chunk(2)[::-1]); a.flip(0) + 1; F.leaky_relu(a, rate); a.expand(n, -1, -1) * 2
""")
#: Values of `k` for which eager raises, or lays out or computes its result another way.
SWEEPS = {
    "x.add(y, alpha=k)": (0.5, 0.25, 1e300),
    "x.half().clamp(k)": (0.5, 0.25, 1e5),
    "x.half().fill_(k)": (2, 3, 70000),
    "u8.fill_(k)": (0.5, 2.5, -0.5),
    "i8.masked_fill(i8 > 0, torch.tensor(k))": (2, 3, 130),
    "x.masked_fill(mask, wide0 * k * k)": (0.5, 0.25, 1e30),
    "odd[1:].clamp(k, 1).signbit()": (-2.0, -1.0, 0.0, -0.0),
    "F.glu(many[:, :k])": (4, 6, 5),
    "F.pixel_shuffle(image, k)": (1, 2, 3, -2),
    "x ** k": (2, 3, 2**33 + 1),
    "torch.dropout(x, k, False) * 2": (0.5, 0.25, 1.5),
    "torch.dropout(x, k, True) * 2": (1, 0, 1, 2),
    "F.pad(x, (1, 1), 'reflect', k) * 2": (-0.0, 0.0, 0.5),
    "(x[:1] * 2).chunk(k)": (2, 3, -1, -5),
    "x.T.reshape(k, -1)": (2, 3, 4),
    "many[:12, :4].view(k, 2, -1) * 2": (12, 6, 2),
    "x[0].as_strided((4,), (1,), 4).add_(1), y[index + k] * 2": (0, -1, 5),
}


@pytest.mark.parametrize(
    "source", SPECIAL_VALUES + PROMOTION + LAYOUTS + INDEXING + COMPOSED + HALVES
)
def test_native(source):
    check_native(TORCH, source)


@pytest.mark.parametrize("source", LEFT_TO_TORCH)
def test_left_to_torch(source):
    check_translation(TORCH, source)


@pytest.mark.parametrize("source", CHANGING)
def test_changing_sizes_and_scalars(source):
    check_changing(TORCH, source)


@pytest.mark.parametrize("source", ["i / 2", "i * 0.1", "i.exp()", "torch.ones(3) * 0.1"])
def test_default_dtype(source):
    torch.set_default_dtype(torch.float64)
    try:
        check_native(TORCH, source)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_halves_accumulate_in_float32(dtype):
    function = eval(f"lambda h, k: ({ROUGH_HALVES})", dict(TORCH.scope))
    translated = sot.symbolic_translate(function)
    for seed in range(3):
        inputs = [x.to(dtype) for x in TORCH.make(["many", "more"], seed)]
        for actual, expected in zip(translated(*inputs), function(*inputs), strict=True):
            torch.testing.assert_close(actual, expected, rtol=torch.finfo(dtype).eps, atol=1e-5)
    assert sot.stats(translated).native_ops == sot.stats(translated).ops


def test_gradients_pass_through_halves():
    def function(x):
        return ((x * 2).bfloat16().float().sin() * 3).sum()

    translated = sot.symbolic_translate(function)
    for seed in range(4):
        x = TORCH.make(["many"], seed)[0].requires_grad_()
        actual, expected = (torch.autograd.grad(f(x), x) for f in (translated, function))
        torch.testing.assert_close(actual, expected, rtol=2**-7, atol=0)
    assert sot.stats(translated).cache_hits > 0


@pytest.mark.parametrize("source", SWEEPS)
def test_a_number_reaches_an_edge(source):
    check_sweep(TORCH, source, SWEEPS[source])


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
def test_an_output_that_does_not_fit_is_resized():
    @sot.symbolic_translate
    def select(x, out):
        torch.masked_select(x, x > 0, out=out)
        return out.shape[0]

    for count in (2, 2, 2, 3):
        assert select(count - torch.arange(4.0), torch.empty(2)) == count
    assert sot.stats(select).cache_hits > 0
