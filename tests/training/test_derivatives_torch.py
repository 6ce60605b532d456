"""Every call that is differentiated natively, against PyTorch's gradient."""

import math

import pytest
import torch
from torch.nn import functional as F

import sot
from sot._frameworks.torch.derivatives import DERIVATIVES
from tests.support.compare import assert_same

SPECIAL = [-math.inf, -100, -1, -0.0, 0, 0.5, 1, 100, math.inf, math.nan]
SIZE = len(SPECIAL)

UNARY = """
    neg abs exp expm1 log log1p log2 log10 sqrt sin cos tanh atan erf sigmoid reciprocal rsqrt
    square relu sum mean amax amin flatten t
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
}


def arguments(dtype):
    """Ordinary values, ties, every pair of special values, and rows with one special value."""
    x, y = torch.randn(2, SIZE, SIZE, generator=torch.Generator().manual_seed(0), dtype=dtype)
    special = torch.tensor(SPECIAL, dtype=dtype)
    grid = special.expand(SIZE, SIZE)
    return [(x, y), (x.round(), y.round()), (grid, grid.t()), (x + special.diag(), y)]


def differentiate(f, pair):
    x, y = (tensor.contiguous().clone().requires_grad_() for tensor in pair)
    result = f(x, y)
    seed = torch.linspace(-1, 2, result.numel(), dtype=result.dtype).view(result.shape)
    (result * seed).sum().backward()
    return result, x.grad, y.grad


def test_every_derivative_has_a_case():
    assert {key.split()[0] for key in CASES} == set(DERIVATIVES)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("key", CASES)
def test_gradient_matches_eager(key, dtype, monkeypatch):
    # The GELU of oneDNN gives NaN for infinity, unlike PyTorch's own.
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    case = CASES[key]

    def f(x, y):
        # A single call is not worth a region.
        return case(x, y).clone().clone().clone().clone()

    translated = sot.symbolic_translate(f)
    pairs = arguments(dtype)
    differentiate(translated, pairs[0])
    for pair in pairs:
        actual = differentiate(translated, pair)
        assert not actual[0].grad_fn.fusion.retired
        assert_same(actual, differentiate(f, pair))
    stats = sot.stats(translated)
    assert stats.native_ops == stats.ops, sot.explain(translated)
