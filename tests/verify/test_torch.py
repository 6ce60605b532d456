import pytest
import torch
import torch.nn.functional as F

import sot
from sot._frameworks.lowering import elementwise, gradients
from sot._frameworks.torch import derivatives
from sot._frameworks.torch.lowerings import LOWERINGS
from tests.verify.verifying import place_of, reports, swap_op


def normal(*shape, seed=0, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def leaves(*shapes):
    return tuple(normal(*shape, seed=seed).requires_grad_() for seed, shape in enumerate(shapes))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_wrong_lowering_is_named(monkeypatch, dtype):
    def f(x, y):
        y.mul_(2)
        y.add_(torch.cos(x.t()))
        return y.sum(-1)

    # Reports are made once for a line and an op.
    monkeypatch.setattr("sot._verify._reported", set())
    swap_op(monkeypatch, elementwise, "cos", "sin")
    with torch.inference_mode(dtype == torch.float32):
        makers = [lambda: (normal(3, 5, dtype=dtype), normal(5, 3, dtype=dtype) + 0)]
        (text,) = reports(monkeypatch, lambda x, y: f(x, y * 1), *makers)
    assert text.startswith("sot: native code disagrees with torch at cos(x0)\n")
    assert place_of(f, "cos") in text
    assert f"x0: {str(dtype).removeprefix('torch.')}[5, 3] strides (1, 5)" in text
    assert f"torch {torch.__version__}" in text


def layer(x, w):
    hidden = (x * w + 1).exp()
    hidden = torch.sigmoid(hidden - 2)
    return (hidden * x).tanh().mean()


def step(x, w):
    layer(x, w).backward()


def test_a_wrong_derivative_is_named(monkeypatch):
    sigmoid = LOWERINGS["sigmoid"]

    def wrong(b, x):
        y = sigmoid(b, x)
        return gradients.with_derivative(b, y, x, y * (1 + y))

    monkeypatch.setitem(derivatives._BY_LOWERING, sigmoid, wrong)
    (text,) = reports(monkeypatch, step, lambda: leaves((4, 6), (6,)))
    assert "at sigmoid(x0)" in text
    assert place_of(layer, "sigmoid") in text
    assert "the gradient of an earlier input, float32[4, 6]" in text


def test_a_wrong_forward_value_under_autograd_is_named(monkeypatch):
    swap_op(monkeypatch, elementwise, "tanh", "sin")
    (text,) = reports(monkeypatch, step, lambda: leaves((4, 6), (6,)))
    assert place_of(layer, "tanh") in text
    assert "the result, float32[4, 6]" in text


def test_hooks_and_the_random_stream_see_one_run(monkeypatch):
    seen = []

    def f(x, w):
        torch.manual_seed(0)
        layer(F.dropout(x * 2 + 1), w).backward()
        return torch.rand(2)

    def make():
        x, w = leaves((4, 6), (6,))
        w.register_hook(seen.append)
        return x, w

    assert reports(monkeypatch, f, make) == []
    assert len(seen) == 6


def test_training_a_transformer_block_is_silent(monkeypatch):
    def f(x, w, bias, labels):
        q, k, v = F.linear(F.layer_norm(x, (16,)), w, bias).chunk(3, -1)
        weights = (q @ k.transpose(-1, -2)).softmax(-1)
        hidden = F.gelu(weights @ v) + x.relu()
        F.cross_entropy((hidden - hidden.mean(-1, keepdim=True)).flatten(0, 1), labels).backward()

    makers = [
        lambda n=n: (*leaves((2, n, 16), (48, 16), (48,)), torch.arange(2 * n) % 16) for n in (5, 7)
    ]
    assert reports(monkeypatch, f, *makers) == []


def test_inference_through_routines_is_silent(monkeypatch):
    def f(x, w):
        y = F.max_pool2d(F.conv2d(x, w, padding=1).relu_(), 2).flatten(2)[:, None]
        return F.scaled_dot_product_attention(y, y, y, is_causal=True).log_softmax(-1).argmax(-1)

    with sot.profile():
        assert reports(monkeypatch, f, lambda: (normal(2, 32, 12, 12), normal(32, 32, 3, 3))) == []


def test_rounding_under_autocast_is_not_reported(monkeypatch):
    def f(x, w):
        with torch.autocast("cpu", torch.float16):
            return F.linear(F.layer_norm(x, (16,)) * 2 + 1, w).clone()

    def maker(seed):
        return lambda: (*leaves((96, 16)), normal(40, 16, seed=seed).requires_grad_())

    assert not reports(monkeypatch, f, *map(maker, range(1, 6)))
