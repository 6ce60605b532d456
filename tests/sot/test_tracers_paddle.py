"""Paddle's own tracers see through every kind of wrapper."""

import numpy as np
import paddle
import pytest
from paddle import nn

import sot
from tests.support.harness import assert_compiled

translate = sot.symbolic_translate(strict=True)


@translate
def squash(x):
    return paddle.tanh(x * 2)


def choose(x):
    if x.sum() > 0:
        return x * 2
    return x - 1


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(8, 4)

    def encode(self, x):
        return self.dense(x) + 1

    def forward(self, x):
        return paddle.tanh(self.encode(x))


class DecoratedNet(Net):
    @sot.symbolic_translate
    def forward(self, x):
        return squash(self.dense(x))


class Branching(Net):
    def encode(self, x):
        if x.mean() > 0:
            x = x * 3
        return chosen(x)


chosen = sot.symbolic_translate(choose)


def with_wrapped_forward():
    model = Net()
    model.forward = translate(model.forward)
    return model


MODELS = {
    "layer": lambda: translate(Net()),
    "sublayer": lambda: nn.Sequential(translate(Net()), nn.ReLU()),
    "forward": with_wrapped_forward,
    "decorated": DecoratedNet,
    "branches": lambda: sot.symbolic_translate(Branching()),
}
INPUTS = [paddle.ones([2, 8]), -paddle.ones([3, 8])]


@pytest.mark.parametrize("kind", MODELS)
def test_jit_save(kind, tmp_path):
    model = MODELS[kind]()
    expected = [model(x).numpy() for x in INPUTS]
    paddle.jit.save(model, f"{tmp_path}/net", [paddle.static.InputSpec([None, 8])])
    loaded = paddle.jit.load(f"{tmp_path}/net")
    for x, y in zip(INPUTS, expected):
        np.testing.assert_allclose(loaded(x).numpy(), y, rtol=1e-5, atol=1e-6)
        np.testing.assert_allclose(model(x).numpy(), y, rtol=1e-5, atol=1e-6)


def test_jit_save_of_a_function(tmp_path):
    paddle.jit.save(squash, f"{tmp_path}/net", [paddle.static.InputSpec([None, 8])])
    actual = paddle.jit.load(f"{tmp_path}/net")(INPUTS[1])
    np.testing.assert_allclose(actual.numpy(), np.tanh(INPUTS[1].numpy() * 2), rtol=1e-5)


@pytest.mark.parametrize("full_graph", [True, False])
@pytest.mark.parametrize("kind", ["branches", "sublayer", "forward", "decorated"])
def test_to_static(kind, full_graph):
    model = MODELS[kind]()
    expected = model(INPUTS[0]).numpy()
    static = paddle.jit.to_static(model, full_graph=full_graph)
    np.testing.assert_allclose(static(INPUTS[0]).numpy(), expected, rtol=1e-5, atol=1e-6)


def test_a_layer_is_translated_again_after_saving(tmp_path):
    g = translate(Net())
    paddle.jit.save(g, f"{tmp_path}/net", [paddle.static.InputSpec([None, 8])])
    for function in (g, g.encode) * 2:
        function(INPUTS[0])
    assert sot.stats(g).cache_hits == 2
    assert_compiled(g)


def test_the_way_of_paddlesot():
    net = Net()
    for _ in range(5):
        for function in (net, net.forward):
            sot.symbolic_translate(function, build_strategy=paddle.static.BuildStrategy())(
                INPUTS[0]
            )
    assert_compiled(sot.symbolic_translate(net))
    assert_compiled(sot.symbolic_translate(net.forward))
