"""The decorator on Paddle code."""

import copy
import pickle

import numpy as np
import paddle
import pytest
from paddle import nn

import sot
from tests.support.chain import assert_chain_is_native
from tests.support.harness import assert_compiled


def perceptron():
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))


def test_a_chain_is_native_without_a_compiler():
    assert_chain_is_native("paddle", "to_tensor")


def test_a_branch_on_a_tensor_takes_both_ways_from_the_cache():
    @sot.symbolic_translate
    def step(x, cond):
        x += 1
        if cond:
            x += 1
        else:
            x -= 1
        return x

    for _ in range(3):
        assert int(step(paddle.to_tensor(0), paddle.to_tensor(True))) == 2
        assert int(step(paddle.to_tensor(0), paddle.to_tensor(False))) == 0
    assert (sot.stats(step).cache_hits, sot.stats(step).fallbacks) == (4, 0)


def test_a_wrapped_layer_offers_what_the_layer_does():
    model = perceptron()
    translated = sot.symbolic_translate(model)
    assert list(translated.state_dict()) == list(model.state_dict())
    assert [id(p) for p in translated.parameters()] == [id(p) for p in model.parameters()]
    assert list(nn.Sequential(translated).state_dict()) == list(nn.Sequential(model).state_dict())
    translated.eval()
    assert not model.training


@pytest.mark.parametrize("transport", [copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))])
def test_a_copy_still_translates(transport):
    model, x = perceptron(), paddle.randn([3, 4])
    twin = transport(sot.symbolic_translate(model))
    for _ in range(3):
        np.testing.assert_allclose(twin(x).numpy(), model(x).numpy(), rtol=1e-5, atol=1e-6)
    assert_compiled(twin)


def test_training_false_runs_without_gradients():
    translated = sot.symbolic_translate(perceptron(), training=False)
    for _ in range(3):
        assert translated(paddle.randn([3, 4])).stop_gradient
        assert paddle.is_grad_enabled()
    assert sot.stats(translated).native_ops > 0
