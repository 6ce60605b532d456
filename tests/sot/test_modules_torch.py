"""The decorator on PyTorch modules."""

import copy
import pickle

import pytest
import torch
from torch import nn

import sot
from tests.support.chain import assert_chain_is_native
from tests.support.harness import assert_compiled


def perceptron():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 2))


def test_a_chain_is_native_without_a_compiler():
    assert_chain_is_native("torch", "from_numpy")


def test_a_wrapped_module_offers_what_the_module_does():
    model = perceptron()
    translated = sot.symbolic_translate(model)
    assert list(translated.state_dict()) == list(model.state_dict())
    assert [id(p) for p in translated.parameters()] == [id(p) for p in model.parameters()]
    assert (len(translated), translated[0], translated.training) == (4, model[0], True)
    assert translated.eval() is translated
    assert not model.training
    translated.load_state_dict(perceptron().state_dict())


def test_a_wrapped_module_can_be_a_submodule():
    inner = perceptron().eval()
    parent = nn.Sequential(sot.symbolic_translate(inner), nn.Tanh())
    assert list(parent.state_dict()) == list(nn.Sequential(inner).state_dict())
    whole, x = sot.symbolic_translate(parent, strict=True), torch.randn(3, 4)
    for function in (parent, whole) * 3:
        torch.testing.assert_close(function(x), inner(x).tanh())
    assert_compiled(parent[0])
    assert_compiled(whole)


@pytest.mark.parametrize("transport", [copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))])
def test_a_copy_has_its_own_parameters(transport):
    model, x = perceptron().eval(), torch.randn(3, 4)
    twin = transport(sot.symbolic_translate(model))
    expected = model(x)
    model[0].weight.data.zero_()
    for _ in range(3):
        torch.testing.assert_close(twin(x), expected)
    assert_compiled(twin)


def test_training_false_runs_without_gradients():
    model, x = perceptron().eval(), torch.randn(3, 4)
    translated = sot.symbolic_translate(model, training=False)
    for _ in range(3):
        assert not translated(x).requires_grad
        assert torch.is_grad_enabled()
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        translated(torch.randn(3, 5))
    assert torch.is_grad_enabled()
    assert sot.stats(translated).native_ops > 0


def test_autocast_is_followed_inside_and_outside():
    def project(x, w):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            inner = x @ w
        return inner, x @ w

    translated, x, w = sot.symbolic_translate(project), torch.randn(3, 4), torch.randn(4, 2)
    for enabled in (False, False, True, True, False):
        with torch.autocast("cpu", dtype=torch.float16, enabled=enabled):
            torch.testing.assert_close(translated(x, w), project(x, w))
    assert_compiled(translated)


def test_a_loop_over_parameters_that_writes_them_is_one_graph():
    def decay(model):
        with torch.no_grad():
            for parameter in model.parameters():
                parameter.mul_(0.5)

    model = perceptron()
    twin, translated = copy.deepcopy(model), sot.symbolic_translate(decay, strict=True)
    for _ in range(3):
        translated(model), decay(twin)
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    assert (sot.stats(translated).graphs, sot.stats(translated).cache_hits) == (1, 2)


def test_a_shallow_copy_has_its_own_attributes():
    translated = sot.symbolic_translate(perceptron())
    twin = copy.copy(translated)
    twin.training = False
    assert (translated.training, twin[0]) == (True, translated[0])
