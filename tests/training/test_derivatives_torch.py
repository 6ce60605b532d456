"""Every call that is differentiated natively, against PyTorch's gradient."""

import math

import pytest
import torch
from torch.nn import functional as F

import sot
from sot._frameworks.torch.derivatives import DERIVATIVES, PRIVATE
from tests.support.compare import assert_same
from tests.training.test_dropout_torch import DROPS
from tests.training.test_windows_torch import LAYERS

SPECIAL = [-math.inf, -100, -1, -0.0, 0, 0.5, 1, 100, math.inf, math.nan]
SIZE = len(SPECIAL)
ROWS, LABELS = torch.tensor([2, 0, 9, 2, 2, 5]), torch.tensor([1, 0, 2, 9, 4, 4, 2, 7, 8, 3])
GRID, COLUMN = ROWS.view(2, 3), LABELS[:, None]


def shares(x):
    return torch.where(x.abs() <= 1, x.abs(), 0.25)


def attend(x, y, *args, **kwargs):
    query, key = x.view(1, -1, 5, SIZE), y.view(1, -1, 5, SIZE)
    return F.scaled_dot_product_attention(query, key, key * 2, *args, **kwargs)


UNARY = """
    neg abs exp expm1 log log1p log2 log10 sqrt sin cos tan tanh sinh cosh atan erf sigmoid
    reciprocal rsqrt square relu sum mean amax amin flatten t tril triu var std
"""
#: A key starts with the name in `DERIVATIVES` that the case covers.
CASES = {
    **{name: lambda x, y, name=name: getattr(torch, name)(x) for name in UNARY.split()},
    **{
        name: getattr(torch, name)
        for name in ("add", "sub", "rsub", "mul", "div", "maximum", "minimum", "matmul")
    },
    **{
        f"{name} rows": lambda x, y, name=name: getattr(x, name)(1) + getattr(torch, name)(y, -1)
        for name in ("sum", "mean", "amax", "amin", "softmax", "log_softmax", "logsumexp")
    },
    **{f"pow {n}": lambda x, y, n=n: torch.pow(x, n) for n in (2, 3, -1, -2, 0.5, -0.5, 1.5, 2.5)},
    "__pow__": lambda x, y: x**2 + y**3,
    "__add__": lambda x, y: x + y[0] + 2,
    "__sub__": lambda x, y: x - y[:, :1],
    "__mul__": lambda x, y: x * y * 3,
    "__truediv__": lambda x, y: x / y,
    "__truediv__ scalar": lambda x, y: 2 / x + y / 3,
    "__radd__": lambda x, y: x.__radd__(y),
    "__rmul__": lambda x, y: x.__rmul__(y),
    "__neg__": lambda x, y: -x,
    "__abs__": lambda x, y: abs(x),
    "add alpha": lambda x, y: torch.add(x, y, alpha=3),
    "mul detached": lambda x, y: x * (x * y).detach(),
    "addcmul": lambda x, y: torch.addcmul(x, x, y, value=2),
    "where": lambda x, y: torch.where(x > 0, x.sqrt(), y),
    "where method": lambda x, y: x.where(x < y, y),
    "masked_fill": lambda x, y: x.masked_fill(y > 0, 2),
    "leaky_relu": lambda x, y: F.leaky_relu(x, 0.1),
    "softplus": lambda x, y: F.softplus(x) + F.softplus(y, 2, 1),
    "silu": lambda x, y: F.silu(x),
    "gelu": lambda x, y: F.gelu(x),
    "gelu tanh": lambda x, y: F.gelu(x, approximate="tanh"),
    "mse_loss": lambda x, y: torch._C._nn.mse_loss(x, y, 1),
    "mse_loss elements": lambda x, y: torch._C._nn.mse_loss(x, y, 0),
    "layer_norm": lambda x, y: torch.layer_norm(x, (SIZE,), y[1], y[2]),
    "rms_norm": lambda x, y: torch.rms_norm(x, (SIZE,), y[1], 1e-5),
    "linear": lambda x, y: F.linear(x, y, y[1]),
    "matmul vector": lambda x, y: x @ y[1],
    "bmm": lambda x, y: torch.bmm(x.view(2, 5, SIZE), y.view(2, SIZE, 5)),
    "to": lambda x, y: y.t().contiguous() + x.double().float(),
    "view": lambda x, y: x.view(5, -1),
    "reshape": lambda x, y: x.t().reshape(5, -1),
    "view_as": lambda x, y: x.view_as(y),
    "unflatten": lambda x, y: x.unflatten(1, (2, 5)),
    "squeeze": lambda x, y: x[:1].squeeze(0),
    "unsqueeze": lambda x, y: x.unsqueeze(1),
    "transpose": lambda x, y: x.transpose(0, 1),
    "permute": lambda x, y: x.view(2, 5, SIZE).permute(2, 0, 1),
    "expand": lambda x, y: x.expand(3, -1, -1),
    "expand_as": lambda x, y: x[1].expand_as(y),
    "narrow": lambda x, y: x.narrow(1, 2, 3),
    "select": lambda x, y: x.select(1, 2),
    "unbind": lambda x, y: x.unbind(1)[3],
    "split": lambda x, y: x.split(4, 1)[1],
    "chunk": lambda x, y: torch.mul(*x.chunk(2, 1)),
    "cat": lambda x, y: torch.cat((x, y.log()), 1)[:, :4],
    "stack": lambda x, y: torch.stack((x, y), 1),
    "__getitem__": lambda x, y: x[None, 1:, ..., -2],
    "__getitem__ steps": lambda x, y: x[1::3, ::2] * y[:3, 1::2],
    "__getitem__ tensor": lambda x, y: x[ROWS] * y[:, ROWS].t(),
    "__getitem__ tensors": lambda x, y: x[ROWS, -ROWS],
    "index_select": lambda x, y: x.index_select(1, ROWS),
    "gather": lambda x, y: x.gather(1, GRID),
    "embedding": lambda x, y: F.embedding(GRID, x) + F.embedding(GRID, y, 2),
    "flip": lambda x, y: x.flip(0, 1),
    "roll": lambda x, y: x.roll(3, 1),
    "repeat": lambda x, y: x[:2].repeat(2, 3),
    "pad": lambda x, y: F.pad(x, (1, 2, 0, 1), value=2),
    "movedim": lambda x, y: x.movedim(0, 1),
    "broadcast_tensors": lambda x, y: torch.mul(*torch.broadcast_tensors(-x, y)),
    "idle_dropout": lambda x, y: F.dropout(-x, 0.5, training=False),
    "outer": lambda x, y: torch.outer(x[0], y[1]),
    "addmm": lambda x, y: torch.addmm(y[1], x, y, beta=2, alpha=3),
    "matmul shared": lambda x, y: x.view(2, 1, 5, SIZE) @ y.view(5, SIZE, 2),
    "clamp": lambda x, y: x.clamp(-1, 0.5) + y.clamp(min=0),
    "clip": lambda x, y: x.clip(max=1),
    **{name: getattr(torch, name) for name in ("subtract", "multiply", "divide")},
    "clamp_min": lambda x, y: x.clamp_min(1),
    "clamp_max": lambda x, y: x.clamp_max(1),
    "hardtanh": lambda x, y: F.hardtanh(x),
    "relu6": lambda x, y: F.relu6(x * 6),
    "elu": lambda x, y: F.elu(x, 0.5),
    "cumsum": lambda x, y: x.cumsum(0) + torch.cumsum(y, -1),
    "var rows": lambda x, y: x.var(1) + y.var(0, correction=0),
    "std rows": lambda x, y: x.std(1) + y.std(0, correction=0),
    "group_norm": lambda x, y: F.group_norm(x.view(5, SIZE, 2), 2, y[1], y[2]),
    "batch_norm": lambda x, y: F.batch_norm(x, LABELS.to(x), 1 + LABELS.to(x), y[1], y[2]),
    "training_batch_norm": lambda x, y: F.batch_norm(x + COLUMN, None, None, y[1], y[2], True),
    "training_batch_norm images": lambda x, y: F.batch_norm(
        x.view(2, 2, 5, 5), None, None, training=True
    ),
    "max_pool1d": lambda x, y: F.max_pool1d(x, 3),
    "max_pool2d": lambda x, y: F.max_pool2d(x[None, None], 2) + F.max_pool2d(y[None], (2, 2)),
    "max_pool2d cropped": lambda x, y: F.max_pool2d(x[None], (3, 4)),
    "avg_pool1d": lambda x, y: F.avg_pool1d(x, 2),
    "avg_pool2d": lambda x, y: F.avg_pool2d(x[None], (2, 5)),
    "adaptive_avg_pool1d": lambda x, y: F.adaptive_avg_pool1d(x, 2),
    "adaptive_avg_pool2d": lambda x, y: F.adaptive_avg_pool2d(x[None], (1, 5)),
    **{
        name: lambda x, y, name=name: getattr(-x, name)(y)
        for name in ("add_", "sub_", "mul_", "div_")
    },
    **{
        f"{name}_": lambda x, y, name=name: getattr(F, name)(x * 6, inplace=True)
        for name in ("relu", "hardtanh", "silu")
    },
    "relu6_": lambda x, y: torch._C._nn.relu6_(x * 6),
    "masked_fill_": lambda x, y: (-x).masked_fill_(y > 0, 2),
    "l1_loss": lambda x, y: F.l1_loss(-x, y),
    "huber_loss": lambda x, y: F.huber_loss(-x, y, "none", 0.5),
    "smooth_l1_loss": lambda x, y: F.smooth_l1_loss(-x, y, reduction="none", beta=0.5),
    "binary_cross_entropy": lambda x, y: torch._C._nn.binary_cross_entropy(
        shares(x), shares(y), LABELS.to(x), 0
    ),
    "binary_cross_entropy_with_logits": lambda x, y: F.binary_cross_entropy_with_logits(
        x, y, reduction="none"
    ),
    "binary_cross_entropy_with_logits weights": lambda x, y: F.binary_cross_entropy_with_logits(
        x, shares(y.detach()), LABELS.to(x), pos_weight=1 + LABELS.to(x)
    ),
    "kl_div": lambda x, y: F.kl_div(x, y.abs(), reduction="none"),
    "kl_div logs": lambda x, y: F.kl_div(x, y, reduction="batchmean", log_target=True),
    "nll_loss": lambda x, y: torch._C._nn.nll_loss(x, LABELS, None, 1),
    "nll_loss_nd": lambda x, y: F.nll_loss(x, LABELS, 1 + LABELS.to(x), ignore_index=2),
    "cross_entropy_loss": lambda x, y: F.cross_entropy(x, LABELS, reduction="none", ignore_index=2),
    "cross_entropy_loss smoothed": lambda x, y: F.cross_entropy(
        x.view(2, SIZE, 5), LABELS.view(2, 5), 1 + LABELS.to(x), ignore_index=2, label_smoothing=0.1
    ),
    "cross_entropy_loss shares": lambda x, y: F.cross_entropy(x, y, label_smoothing=0.1),
    "scaled_dot_product_attention": lambda x, y: attend(x, y, is_causal=True),
    "scaled_dot_product_attention masked": lambda x, y: attend(x, y, ROWS[:5, None] > LABELS[:5]),
    "scaled_dot_product_attention grouped": lambda x, y: attend(x, y[:5], scale=1, enable_gqa=True),
}


def arguments(dtype):
    """Ordinary values, ties, every pair of special values, and rows with one special value."""
    x, y = torch.randn(2, SIZE, SIZE, generator=torch.Generator().manual_seed(0), dtype=dtype)
    special = torch.tensor(SPECIAL, dtype=dtype)
    grid = special.expand(SIZE, SIZE)
    return [(x, y), (x.round(), y.round()), (grid, grid.t()), (x + special.diag(), y)]


def differentiate(f, pair, written=None):
    x, y = (tensor.contiguous().clone().requires_grad_() for tensor in pair)
    result = f(x, y)
    if written is not None:
        (x, y, result)[written].data.mul_(-0.7).add_(0.3)
    seed = torch.linspace(-1, 2, result.numel(), dtype=result.dtype).view(result.shape)
    (result * seed).sum().backward()
    return result, x.grad, y.grad


def test_every_derivative_has_a_case():
    assert {key.split()[0] for key in (*CASES, *DROPS, *LAYERS)} == set(DERIVATIVES)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("key", CASES)
def test_gradient_matches_eager(key, dtype, monkeypatch):
    # The GELU of oneDNN gives NaN for infinity, unlike PyTorch's own.
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    case = CASES[key]

    def f(x, y):
        if key.split()[0] in PRIVATE:
            x, y = x.clone(), y.clone()
        # A single call is not worth a region.
        return case(x, y).clone().clone().clone().clone()

    translated = sot.symbolic_translate(f)
    pairs = arguments(dtype)
    differentiate(translated, pairs[0])
    for number, pair in enumerate(pairs):
        actual = differentiate(translated, pair)
        # A region may leave special values to PyTorch.
        assert number >= 2 or not actual[0].grad_fn.fusion.retired
        assert_same(actual, differentiate(f, pair))
    for written in (0, 1):
        assert_same(*(differentiate(g, pairs[0], written) for g in (translated, f)))
    stats = sot.stats(translated)
    assert stats.native_ops == stats.ops, sot.explain(translated)


IN_HALVES = """
    add mul div exp tanh sigmoid relu silu gelu rsqrt square sum mean var maximum where masked_fill
    layer_norm rms_norm linear addmm bmm expand narrow cat stack index_select embedding flip pad
"""


@pytest.mark.parametrize("key", IN_HALVES.split())
def test_gradient_in_bfloat16_is_rounded_much_as_eagers(key):
    def f(x, y):
        return CASES[key](x.clone(), y.clone()).clone().clone().clone()

    translated, pair = sot.symbolic_translate(f), arguments(torch.bfloat16)[0]
    for _ in range(2):
        actual = differentiate(translated, pair)
    assert not actual[0].grad_fn.fusion.retired
    for ours, eagers in zip(actual, differentiate(f, pair), strict=True):
        # Terms that cancel are added in another order, so the largest element sets the scale.
        largest = 0 if eagers is None else eagers.nan_to_num().abs().max().item()
        slack = 2 * torch.finfo(torch.bfloat16).eps * largest
        torch.testing.assert_close(ours, eagers, rtol=0, atol=slack, equal_nan=True)


SAVING_RESULTS = "exp expm1 sqrt rsqrt reciprocal tan tanh sigmoid relu relu_ hardtanh_ layer_norm"
WRITTEN = {
    **{key: case for key, case in CASES.items() if key.split()[0] in PRIVATE},
    "max_pool2d": CASES["max_pool2d"],
    **{name: CASES[name] for name in SAVING_RESULTS.split()},
    **{
        name: lambda x, y, name=name: getattr(x, name)(1)
        for name in ("softmax", "log_softmax", "logsumexp")
    },
}


def assert_same_after_write(f, written):
    translated, pair = sot.symbolic_translate(f), arguments(torch.float64)[0]
    for _ in range(2):
        assert_same(*(differentiate(g, pair, written) for g in (translated, f)))
    assert sot.stats(translated).native_ops > 0


@pytest.mark.parametrize("key", WRITTEN)
def test_write_to_the_result_between_the_passes(key):
    assert_same_after_write(lambda x, y: WRITTEN[key](x.clone().clone().clone() + y, y + 1), 2)


@pytest.mark.parametrize("name", PRIVATE)
def test_write_to_an_argument_that_must_be_private(name):
    case = CASES.get(name) or WRITTEN[name]
    assert_same_after_write(lambda x, y: case(x, y).clone().clone().clone().clone(), 0)
