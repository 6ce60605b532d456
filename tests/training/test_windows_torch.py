"""The gradients of convolution and pooling, which are native in float32 alone."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import sot
from tests.support.compare import assert_same

#: By the name in `DERIVATIVES`: a layer, and the shape of its input.
LAYERS = {
    "conv1d": (lambda: nn.Conv1d(6, 10, 4, 2, 3, 2, 2), (3, 6, 37)),
    "conv1d same": (lambda: nn.Conv1d(5, 7, 3, padding="same"), (5, 21)),
    "conv2d": (lambda: nn.Conv2d(5, 7, (3, 2), (2, 1), (0, 2)), (2, 5, 10, 19)),
    "conv2d tiled": (lambda: nn.Conv2d(40, 48, 3, padding=1), (3, 40, 13, 11)),
    "conv2d pointwise": (lambda: nn.Conv2d(20, 35, 1), (3, 20, 5, 7)),
    "conv2d patches": (lambda: nn.Conv2d(3, 20, 4, 4), (2, 3, 17, 16)),
    "conv2d depthwise": (lambda: nn.Conv2d(6, 6, 5, 2, 2, groups=6), (2, 6, 12, 19)),
    "conv_transpose1d": (lambda: nn.ConvTranspose1d(6, 4, 5, 3, 1, 2, 2), (2, 6, 19)),
    "conv_transpose2d": (lambda: nn.ConvTranspose2d(8, 5, 4, 2, 1), (2, 8, 5, 9)),
    "conv_transpose2d dilated": (lambda: nn.ConvTranspose2d(3, 5, 2, dilation=3), (3, 4, 5)),
    "max_pool1d": (lambda: nn.MaxPool1d(3, 2, 1, ceil_mode=True), (2, 3, 20)),
    "max_pool2d": (lambda: nn.MaxPool2d(3, 2, 1), (2, 3, 9, 40)),
    "max_pool2d dilated": (lambda: nn.MaxPool2d((2, 3), 1, 1, 2), (3, 9, 8)),
    "avg_pool1d": (lambda: nn.AvgPool1d(3, 1, 1), (2, 3, 20)),
    "avg_pool2d": (lambda: nn.AvgPool2d(3, 2, 1, True, False), (2, 3, 10, 9)),
}


def small_integers(shape):
    """Their sums are exact in any order, and they have many ties."""
    return torch.randint(-2, 3, shape).float()


def prepared(key):
    torch.manual_seed(0)
    make, shape = LAYERS[key]
    layer = make()
    for parameter in layer.parameters():
        parameter.data = small_integers(parameter.shape)
    return layer, small_integers(shape)


def differentiate(f, layer, x, between=lambda x: None):
    x = x.clone().requires_grad_()
    result = f(x)
    between(x)
    seed = (torch.arange(result.numel()) % 5 - 2.0).view(result.shape)
    learning = [parameter for parameter in layer.parameters() if parameter.requires_grad]
    tensors = result, *torch.autograd.grad(result, [x, *learning], seed)
    return tensors, [tensor.stride() for tensor in tensors]


def translate(layer, x):
    def f(x):
        # A single call is not worth a region.
        return layer(x).clone().clone().clone().clone().clone().clone()

    translated = sot.symbolic_translate(f)
    differentiate(translated, layer, x)
    return f, translated


@pytest.mark.parametrize("key", LAYERS)
def test_gradient_matches_eager(key):
    layer, x = prepared(key)
    f, translated = translate(layer, x)
    actual = differentiate(translated, layer, x)
    assert not actual[0][0].grad_fn.fusion.retired
    assert_same(actual, differentiate(f, layer, x))
    stats = sot.stats(translated)
    assert stats.native_ops == stats.ops, sot.explain(translated)

    def write(x):
        x.data.neg_()

    assert_same(*(differentiate(g, layer, x, write) for g in (translated, f)))
    x.view(-1)[:200] = -math.inf
    x.view(-1)[::7] = math.nan
    assert_same(*(differentiate(g, layer, x) for g in (translated, f)))


@pytest.mark.parametrize("key", ["conv2d", "conv_transpose2d", "max_pool2d"])
def test_channels_last(key):
    layer, x = prepared(key)
    layer, x = (each.to(memory_format=torch.channels_last) for each in (layer, x))
    f, translated = translate(layer, x)
    actual = differentiate(translated, layer, x)
    assert not actual[0][0].grad_fn.fusion.retired
    assert_same(actual, differentiate(f, layer, x))


@pytest.mark.parametrize("stride", [1, 2])
def test_gradients_have_the_same_bits_on_any_threads(stride):
    layer, x = nn.Conv2d(48, 160, 3, stride, 1), torch.randn(5, 48, 22, 22)
    _, translated = translate(layer, x)
    threads, found = torch.get_num_threads(), []
    try:
        for count in (1, 2, 3):
            torch.set_num_threads(count)
            found.append(differentiate(translated, layer, x)[0])
    finally:
        torch.set_num_threads(threads)
    assert not any(tensors[0].grad_fn.fusion.retired for tensors in found)
    assert all(all(map(torch.equal, tensors, found[0])) for tensors in found)


def test_frozen_filters_cost_no_gradient():
    def kernels(layer, x):
        f, _ = translate(layer, x)
        step = sot.symbolic_translate(lambda x: f(x).backward(seed))
        seed = torch.ones_like(f(x))
        with sot.profile() as profile:
            for _ in range(4):
                step(x.clone().requires_grad_())
        return str(profile)

    layer, x = prepared("conv2d")
    assert "conv_filters" in kernels(layer, x)
    layer.weight.requires_grad_(False)
    frozen = kernels(layer, x)
    assert "conv_transpose" in frozen
    assert "conv_filters" not in frozen


def test_an_infinite_gradient_stays_native_and_reaches_only_its_own_pixels():
    layer, x = prepared("conv2d tiled")
    f, translated = translate(layer, x)
    found = []
    for function in (f, translated):
        leaf = x.clone().requires_grad_()
        result = function(leaf)
        seed = torch.ones_like(result)
        seed[1, 2, 5, 5] = math.inf
        found.append(torch.autograd.grad(result, [leaf, *layer.parameters()], seed))
    assert not result.grad_fn.fusion.retired
    assert_same(found[1], found[0])


def test_a_residual_block_is_one_node_and_counts_its_batches():
    def train(wrap):
        torch.manual_seed(0)
        stages = [(nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8)) for _ in range(2)]
        block = nn.Sequential(*stages[0], nn.ReLU(inplace=True), *stages[1])

        @wrap
        def f(x):
            y = block(x)
            y += x
            return F.relu(y, inplace=True)

        for _ in range(3):
            result = f(torch.randn(4, 8, 6, 6, requires_grad=True))
            result.mean().backward()
        return f, (result, block, [(buffer, buffer._version) for buffer in block.buffers()])

    translated, actual = train(sot.symbolic_translate)
    assert_same(actual, train(lambda f: f)[1])
    stats = sot.stats(translated)
    assert stats.native_ops == stats.ops, sot.explain(translated)
    assert all(hasattr(node, "variable") for node, _ in actual[0].grad_fn.next_functions)
