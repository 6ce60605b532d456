"""A model whose products are large: its gradients, and the memory of a step."""

import math

import paddle
from paddle import nn
from paddle.base import core

import sot
from sot import _core
from tests.support.compare import assert_same


def peak_bytes(step):
    core.host_memory_stat_reset_peak_value("Allocated", 0)
    before = core.host_memory_stat_current_value("Allocated", 0)
    step()
    return core.host_memory_stat_peak_value("Allocated", 0) - before


def test_step_is_native_and_needs_no_more_memory(monkeypatch):
    # Paddle counts only what its own allocator makes.
    monkeypatch.setattr(_core, "MIN_BLOCK_BYTES", math.inf)
    paddle.seed(0)
    layer = nn.TransformerEncoderLayer(128, 4, 512, dropout=0.0, activation="gelu")
    model = nn.TransformerEncoder(layer, 2)
    x, target = paddle.randn([16, 64, 128]), paddle.randn([16, 64, 128])

    def loss(x):
        return nn.functional.mse_loss(model(x), target)

    def step(function):
        result = function(x)
        result.backward()
        gradients = [parameter.grad.detach().clone() for parameter in model.parameters()]
        model.clear_gradients(set_to_zero=False)
        return result, gradients

    translated = sot.symbolic_translate(loss)
    step(translated)
    assert_same(step(translated), step(loss))
    stats = sot.stats(translated)
    assert stats.native_ops >= 0.9 * stats.ops, sot.explain(translated)
    assert 0 < peak_bytes(lambda: step(translated)) <= peak_bytes(lambda: step(loss))
