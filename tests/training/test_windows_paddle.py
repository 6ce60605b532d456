"""The gradients of convolution and pooling, which are native in float32 alone."""

import warnings

import numpy as np
import paddle
import pytest
from paddle import nn

import sot
from tests.support.compare import assert_same

#: By the name in `DERIVATIVES`: a layer, and the shape of its input.
LAYERS = {
    "conv2d": (lambda: nn.Conv2D(5, 7, (3, 2), (2, 1), [0, 1, 2, 1]), (2, 5, 10, 19)),
    "conv2d tiled": (lambda: nn.Conv2D(40, 48, 3, padding="SAME"), (3, 40, 13, 11)),
    "conv2d last": (lambda: nn.Conv2D(4, 6, 3, groups=2, data_format="NHWC"), (2, 7, 9, 4)),
    "depthwise_conv2d": (lambda: nn.Conv2D(6, 6, 5, 2, 2, groups=6), (2, 6, 12, 19)),
    "conv2d_transpose": (lambda: nn.Conv2DTranspose(8, 5, 4, 2, 1, 1), (2, 8, 5, 9)),
    "depthwise_conv2d_transpose": (lambda: nn.Conv2DTranspose(4, 4, 3, 2, groups=4), (2, 4, 5, 9)),
    "pool2d": (lambda: nn.MaxPool2D(3, 2, 1), (2, 3, 9, 40)),
    "pool2d average": (lambda: nn.AvgPool2D(3, 2, 1), (2, 3, 10, 9)),
    "pool2d adaptive": (lambda: nn.AdaptiveAvgPool2D(1), (2, 3, 4, 8)),
}


def small_integers(*shape):
    """Their sums are exact in any order, and they have many ties."""
    return paddle.to_tensor(np.random.default_rng(0).integers(-2, 3, shape), "float32")


def lengthened(x):
    """Only a long run of calls repays a region's nodes."""
    for _ in range(24):
        x = x * 1.0
    return x


@pytest.mark.parametrize(("key", "order"), [*((key, 1) for key in LAYERS), ("conv2d", 2)])
def test_gradient_matches_eager(key, order):
    make, shape = LAYERS[key]
    layer = make()
    for parameter in layer.parameters():
        parameter.set_value(small_integers(*parameter.shape))

    def f(x):
        return lengthened(layer(x * 2))

    def differentiate(function, order):
        x = small_integers(*shape)
        x.stop_gradient = False
        result, leaves = function(x), [x, *layer.parameters()]
        loss = (result * result * small_integers(*result.shape)).sum()
        slopes = paddle.grad(loss, leaves, create_graph=order == 2)
        if order == 2:
            slopes = paddle.grad(sum(slope.sum() for slope in slopes), leaves)
        return result, slopes

    translated = sot.symbolic_translate(f)
    differentiate(translated, 1)
    assert_same(differentiate(translated, order), differentiate(f, order))
    stats = sot.stats(translated)
    assert stats.native_ops == stats.ops, sot.explain(translated)


def test_batch_norm_layers_are_native_and_warn_as_in_eager():
    def train(wrap):
        paddle.seed(0)
        model = nn.Sequential(nn.Conv2D(3, 8, 3, bias_attr=False), nn.BatchNorm2D(8), nn.ReLU())
        f = wrap(lambda x: lengthened(model(x)).mean())
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(4):
                f(paddle.randn([4, 3, 8, 8])).backward()
        notices = [(str(w.message), w.filename, w.lineno) for w in caught]
        return f, (notices, model.state_dict(), [p.grad for p in model.parameters()])

    translated, actual = train(sot.symbolic_translate)
    assert_same(actual, train(lambda f: f)[1])
    assert len(actual[0]) == 4
    stats = sot.stats(translated)
    assert stats.graph_breaks == 0
    assert stats.native_ops >= stats.ops - 1, sot.explain(translated)
