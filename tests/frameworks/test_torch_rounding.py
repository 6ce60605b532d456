"""Rounding in native code must not become another answer than PyTorch's."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import sot
from tests.frameworks import rounding
from tests.frameworks.rounding import Trial, check_edge, check_jump, noise, starting_with
from tests.frameworks.spec_checks import lines
from tests.frameworks.torch_library import TORCH

FLOATS = pytest.mark.parametrize("dtype", ["float32", "float64"])


@pytest.mark.parametrize(
    "source",
    lines("""
        (x.log() * 1e7).floor(); (x.sigmoid() * 1e8).long(); (x.sqrt() * 1e7).round_()
        (x.softmax(1) * 1e10).to(torch.int64); (x @ x.T * 1e4).frac(); x.mean(1) * 1 == x[:, 0]
        torch.div(x.sum(1) * 1e4, 3, rounding_mode="floor"); (x.add(x, alpha=0.3) * 1e7).ceil()
        (x.lerp(x * x, 0.3) * 1e7).trunc(); (x - x.mean(1, True)).sign(); int(x.sum() * 2**20)
        torch.round(F.gelu(x) * 1e4, decimals=3); (x * 1).exp_().mul_(1e5).remainder_(7)
        torch.equal(x.mean(1) * 1, x[:, 0]); torch.bucketize(x.log().exp()[0] * 1, x[0].sort()[0])
    """),
)
def test_what_goes_on_to_a_jump_has_the_bits_of_pytorch(source):
    check_jump(TORCH, source)


@FLOATS
@pytest.mark.parametrize(
    "source",
    lines("""
        x.std(1) * 2; torch.var_mean(x, 1)[0] * 2; F.layer_norm(x, x.shape[1:], eps=1e-12) * 2
        F.group_norm(x[None], 24) * 2; F.batch_norm(x.T, None, None, training=True) * 2
        (c := x - x.mean(1, True)) * (c.pow(2).mean(1, True) + 1e-12).rsqrt()
    """),
)
def test_constant_rows(source, dtype):
    check_edge(TORCH, source, noise(dtype), rounding.constant_rows(dtype))


@pytest.mark.parametrize("source", lines("F.layer_norm(x, [200]) * 2; F.group_norm(x, 2) * 2"))
def test_norms_whose_variance_overflows(source):
    x = noise("float32")
    check_edge(TORCH, source, x, x * np.float32(1e19), x * np.float32(3e37))


@FLOATS
def test_sums_and_products_whose_order_matters(dtype):
    check_edge(TORCH, "x.sum(1) * 1", noise(dtype), *rounding.overflowing_sums(dtype))
    check_edge(TORCH, "x.prod(1) * 1", *rounding.unsteady_products(dtype))


def test_a_large_product_that_overflows():
    x = noise("float32") - 5
    check_edge(TORCH, "(x @ x.T).tanh()", x, x * np.float32(1e19))


@pytest.mark.parametrize("groups", [1, 4])
def test_an_infinite_weight_over_the_padding(groups):
    images, weight = noise("float32", (1, 4, 9, 9)), noise("float32", (4, 4 // groups, 5, 5))
    trial = Trial(TORCH, f"F.conv2d(x, y, padding=2, groups={groups}).tanh()", images, weight)
    trial.assert_same_bits(images, starting_with([np.inf], weight))


@pytest.mark.parametrize("special", [np.nan, np.inf])
@pytest.mark.parametrize(
    "arguments", ["x[:, :, :8], x, y", "x, x, y", "x[:, :, :8], y, x", "y, x, x"]
)
def test_causal_attention_with_a_hidden_special_value(arguments, special):
    x = noise("float32", (1, 2, 300, 8)) / 9
    y = x.copy()
    y[0, 1, -1, 3] = special
    source = f"F.scaled_dot_product_attention({arguments}, is_causal=True) * 2"
    Trial(TORCH, source, x, x).assert_same_bits(x, y)


def test_distances_of_points_from_themselves():
    source = "((x * x).sum(1)[:12, None] + (x * x).sum(1)[12:] - 2 * x[:12] @ x[12:].T).sqrt()"
    x = noise("float32")
    check_edge(TORCH, source, x, np.concatenate([x[:12], x[:12]]))


@pytest.mark.parametrize("scale", [0, 1e19])
def test_the_gradient_of_a_norm_at_its_edges(scale):
    def loss(x):
        return (functional.layer_norm(x * 2, x.shape[1:]) * x.tanh()).sum()

    def gradient(function, values):
        x = torch.from_numpy(values).requires_grad_()
        return torch.autograd.grad(function(x), x)[0].numpy()

    translated = sot.symbolic_translate(loss)
    for _ in range(3):
        gradient(translated, noise("float32"))
    assert sot.stats(translated).native_ops == sot.stats(translated).ops
    edge = rounding.constant_rows("float32") + noise("float32") * np.float32(scale)
    np.testing.assert_array_equal(gradient(translated, edge), gradient(loss, edge))
