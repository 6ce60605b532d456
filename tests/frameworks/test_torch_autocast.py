"""Autocast on the CPU, and gradients in float16 and bfloat16."""

import contextlib

import pytest
import torch
from torch import nn
from torch.nn import functional

import sot
from sot._frameworks.torch import halves
from tests.frameworks.matmuls import TILED, whole
from tests.frameworks.spec_checks import lines
from tests.support.compare import assert_same


@pytest.fixture(autouse=True)
def _without_amx(monkeypatch):
    monkeypatch.setattr(halves, "ON_TILES", [])


@pytest.fixture(params=[torch.float16, torch.bfloat16], ids=str)
def dtype(request):
    return request.param


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def assert_near(actual, expected, dtype, units=1):
    """Allow so many roundings to `dtype` of the largest element."""
    assert (actual.dtype, actual.stride()) == (expected.dtype, expected.stride())
    slack = units * torch.finfo(dtype).eps * expected.abs().max().item()
    torch.testing.assert_close(actual, expected, rtol=0, atol=slack)


CALLS = lines("""
    F.linear(x, w, bias=w[:, 0]); x @ w.T; x[0] @ w[0]; torch.mv(x, w[0]); torch.dot(x[0], w[0])
    torch.addmm(w[:, 0], h, w.T); torch.baddbmm(w[:, 0], x[None], w.T[None])
    F.conv1d(x[None], w[:, :6, None].expand(-1, -1, 3), w[:, 0]); x.long() @ x.T.long()
    F.scaled_dot_product_attention(x[None], h[None], x[None], attn_mask=x[:, :6])
    F.mse_loss(h, x); F.l1_loss(h, h * 2); F.cross_entropy(h, torch.arange(6)); h[:, :3].prod(1)
    F.pad(h, (2, 1), "reflect"); F.pad(h, (2, 1)); torch.cat([h, x]); h.softmax(1) + x
    F.layer_norm(h, (8,), w[0], w[1]); torch.outer(x[0], w[0]); x.double() @ x.T.double()
    F.prelu(x, w[0]); torch.einsum("ij,kj->ik", x, w)
""")


@pytest.mark.parametrize("source", CALLS)
def test_a_call_is_cast_as_in_eager(source, dtype):
    function = eval(f"lambda x, w, h: {source}", {"torch": torch, "F": functional})
    translated, arguments = sot.symbolic_translate(function), (normal(6, 8), normal(5, 8))
    arguments += ((arguments[0] + 1).to(dtype),)
    with torch.autocast("cpu", dtype):
        for _ in range(3):
            assert_near(translated(*arguments), function(*arguments), dtype)
    assert sot.stats(translated).native_ops == sot.stats(translated).ops


def test_operands_are_rounded_first(dtype):
    """Without the casts, the result would be far from zero."""
    x, w = torch.full((40, 64), 1 + 2**-12), torch.ones(70, 64)
    x[:, ::2], w[:, ::2] = 1, -1
    translated = sot.symbolic_translate(lambda x, w: functional.linear(x, w).float())
    with torch.autocast("cpu", dtype):
        assert not any(translated(x, w).any() for _ in range(3))
    assert sot.stats(translated).native_ops == (2 if TILED else 1)


def test_native_code_follows_the_dtype_and_the_switch():
    def project(x, w):
        return (x @ w).float() + 1

    translated, x = sot.symbolic_translate(project), torch.from_numpy(whole(8, 8)) * 1.001
    for dtype in (torch.bfloat16, torch.float16, None, torch.bfloat16):
        with torch.autocast("cpu", dtype, enabled=dtype is not None):
            for _ in range(3):
                assert_same(translated(x, torch.eye(8)), project(x, torch.eye(8)))
    assert sot.stats(translated).native_ops == sot.stats(translated).ops


def test_a_bare_switch_takes_the_dtype_from_outside():
    def project(x, w):
        torch.set_autocast_enabled("cpu", True)
        y = (x @ w).float() + 1
        torch.set_autocast_enabled("cpu", False)
        return y

    translated, x = sot.symbolic_translate(project), torch.from_numpy(whole(8, 8)) * 1.001
    for dtype in (torch.bfloat16, torch.float16, torch.bfloat16):
        with torch.autocast("cpu", dtype, enabled=False):
            for _ in range(4):
                assert_same(translated(x, torch.eye(8)), project(x, torch.eye(8)))
    assert sot.stats(translated).native_ops >= 3


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.table, self.norm = nn.Embedding(9, 16), nn.LayerNorm(16)
        self.up, self.down = nn.Linear(16, 48), nn.Linear(48, 16)

    def forward(self, tokens):
        x = self.table(tokens)
        heads = self.up(self.norm(x)).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(*heads.unbind(), is_causal=True)
        x = x + mixed.transpose(1, 2).flatten(2)
        x = x + self.down(functional.gelu(self.up(x))).relu().softmax(-1)
        return functional.silu(x).float().square().mean()


TOKENS = torch.arange(8 * 12).view(8, 12) * 5 % 9


@pytest.mark.parametrize("place", ["inside", "outside", "weights"])
def test_gradients_are_native(dtype, place):
    model = Block().to(dtype if place == "weights" else torch.float32)

    def autocast_if(wanted):
        return torch.autocast("cpu", dtype) if place == wanted else contextlib.nullcontext()

    def forward(tokens):
        with autocast_if("inside"):
            return model(tokens)

    def gradients(function):
        model.zero_grad()
        with autocast_if("outside"):
            loss = function(TOKENS)
        (loss * 256).backward()
        return [loss.detach(), *(parameter.grad for parameter in model.parameters())]

    translated, expected = sot.symbolic_translate(forward), gradients(forward)
    for _ in range(4):
        for actual, reference in zip(gradients(translated), expected, strict=True):
            assert_near(actual, reference, dtype, 4)
    stats = sot.stats(translated)
    assert stats.native_ops == stats.ops if TILED else stats.native_ops > 0


def test_a_second_derivative_is_cast_as_the_first(dtype):
    def loss(x, w):
        return (functional.linear(x, w).tanh() * 3).float().square().sum()

    def second(function):
        x, w = (t.requires_grad_() for t in (normal(32, 8), normal(5, 8) / 4))
        with torch.autocast("cpu", dtype):
            y = function(x, w)
        (slope,) = torch.autograd.grad(y, x, create_graph=True)
        return y, torch.autograd.grad(slope.square().mean(), w)[0]

    translated = sot.symbolic_translate(loss)
    results = [second(translated) for _ in range(2)]
    assert isinstance(results[1][0].grad_fn, torch.autograd.function.BackwardCFunction)
    assert_same(results[1][1], second(loss)[1])
