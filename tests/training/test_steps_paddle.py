"""Whole training steps in one translated function."""

import numpy as np
import paddle
import pytest
from paddle import nn
from sklearn.datasets import load_digits

import sot
from tests.support.compare import assert_same
from tests.training.watched import Watched

STEPS, BATCH = 200, 16


@pytest.fixture(autouse=True)
def double_precision():
    """In float32, training amplifies the differences in rounding."""
    paddle.set_default_dtype("float64")
    yield
    paddle.set_default_dtype("float32")


class Gelu(nn.Layer):
    """At these sizes, only a run of this many calls repays a region's nodes."""

    def forward(self, x):
        return 0.5 * x * (1 + paddle.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def cnn():
    return nn.Sequential(
        nn.Unflatten(1, (1, 8)),
        *(nn.Conv2D(1, 8, 3, stride=2, bias_attr=False), nn.BatchNorm2D(8), Gelu()),
        nn.Flatten(),
        nn.Linear(8 * 9, 10),
    )


def transformer():
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.1)
    return nn.Sequential(nn.Linear(8, 16), layer, Gelu(), nn.Flatten(), nn.Linear(8 * 16, 10))


def train(make_model, make_optimizer, wrap):
    paddle.seed(0)
    digits = load_digits()
    model = make_model()
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(0.02, STEPS)
    optimizer = make_optimizer(schedule, parameters=model.parameters())

    @wrap
    def step(x, y):
        optimizer.clear_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    losses = []
    for batch in np.random.default_rng(0).integers(len(digits.target), size=(STEPS, BATCH)):
        images = paddle.to_tensor(digits.images[batch] / 16, "float64")
        losses.append(step(images, paddle.to_tensor(digits.target[batch])).item())
        schedule.step()
    return step, losses


@pytest.mark.parametrize(
    ("make_model", "make_optimizer"),
    [(cnn, paddle.optimizer.Momentum), (transformer, paddle.optimizer.AdamW)],
)
def test_digits_follow_the_eager_loss_curve(make_model, make_optimizer):
    # So small a convolutional network gains nothing, and would be given up halfway.
    with sot.config(translate_all=True):
        step, actual = train(make_model, make_optimizer, Watched)
    assert_same(actual, train(make_model, make_optimizer, lambda step: step)[1])
    assert np.mean(actual[-20:]) < actual[0] / 3
    step.assert_settled()
    assert sot.stats(step.translated).kernels > 0


@pytest.mark.parametrize("activation", [nn.GELU, nn.Sigmoid, nn.Softplus, nn.Tanh])
def test_activation_layers_fuse_as_their_functions_do(activation):
    layer = activation()

    def f(x):
        return paddle.tanh(layer(paddle.tanh(x * 2 + 1) * x) * 2 + 1) * 3

    translated, values = sot.symbolic_translate(f), paddle.randn([256, 512])

    def gradient(function):
        x = values.clone()
        x.stop_gradient = False
        function(x).sum().backward()
        return x.grad

    for _ in range(3):
        assert_same(gradient(translated), gradient(f))
    stats = sot.stats(translated)
    assert stats.native_ops == stats.ops


def test_clipping_the_norm_of_many_gradients_settles():
    parameters = [paddle.create_parameter([size], "float64") for size in range(2, 30)]
    clip = sot.symbolic_translate(lambda: nn.utils.clip_grad_norm_(parameters, 1.0))
    for _ in range(4):
        sum((parameter * 3).sum() for parameter in parameters).backward()
        hits = sot.stats(clip).cache_hits
        clip()
    assert sot.stats(clip).cache_hits == hits + 1
    assert sum(float((p.grad**2).sum()) for p in parameters) == pytest.approx(1)
