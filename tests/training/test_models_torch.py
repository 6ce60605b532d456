"""Models whose products are large: their gradients, and the memory of a step."""

import itertools
import math

import pytest
import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile

import sot
from sot import _core
from sot._frameworks.torch.settings import SPECIAL_MODES
from tests.support.compare import assert_same
from tests.support.inputs import tensor


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.gates = nn.Linear(128, 128)

    def forward(self, sequence):
        hidden = sequence[0]
        for x in sequence[1:].unbind():
            gate, value = self.gates(torch.cat((x, hidden), 1)).chunk(2, 1)
            hidden = hidden + gate.sigmoid() * (value.tanh() - hidden)
        return hidden


def encoder():
    layer = nn.TransformerEncoderLayer(128, 4, 512, 0.0, "gelu", batch_first=True)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False), tensor(16, 64, 128)


def recurrent():
    return Recurrent(), tensor(12, 16, 64)


def embedded():
    layers = nn.Embedding(100, 96, padding_idx=0), nn.LayerNorm(96), nn.Linear(96, 40), nn.SiLU()
    return nn.Sequential(*layers), torch.randint(100, (8, 50))


@pytest.fixture(autouse=True)
def regions_run_under_the_profiler():
    """It is the only counter of memory that PyTorch has."""
    modes = list(SPECIAL_MODES)
    SPECIAL_MODES[:] = [mode for mode in modes if "profiler" not in mode[0]]
    yield
    SPECIAL_MODES[:] = modes


def peak_bytes(step):
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as trace:
        step()
    events = [event for event in trace.profiler.kineto_results.events() if event.nbytes()]
    events.sort(key=lambda event: event.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in events))


@pytest.mark.parametrize("make", [encoder, recurrent, embedded])
def test_step_is_native_and_needs_no_more_memory(make, monkeypatch):
    # The profiler sees only what PyTorch's own allocator makes.
    monkeypatch.setattr(_core, "MIN_BLOCK_BYTES", math.inf)
    torch.manual_seed(0)
    model, x = make()
    target = torch.randn_like(model(x))

    def loss(x):
        return (model(x) - target).square().mean()

    def step(function):
        result = function(x)
        return result, torch.autograd.grad(result, list(model.parameters()))

    translated = sot.symbolic_translate(loss)
    step(translated)
    assert_same(step(translated), step(loss))
    stats = sot.stats(translated)
    assert stats.native_ops >= 0.9 * stats.ops, sot.explain(translated)
    assert peak_bytes(lambda: step(translated)) <= peak_bytes(lambda: step(loss))


def test_a_first_node_keeps_no_copy_of_a_large_weight():
    layer, x = nn.Linear(1024, 512), tensor(16, 1024, grad=True)
    translated = sot.symbolic_translate(lambda x: layer(x).sin().exp() * 2)
    translated(x)
    result = translated(x)
    large = [saved for saved in result.grad_fn.saved_tensors if saved.nbytes >= layer.weight.nbytes]
    assert {saved.data_ptr() for saved in large} == {layer.weight.data_ptr()}


def test_training_false_saves_nothing():
    model, x = recurrent()
    translated = sot.symbolic_translate(model, training=False)
    results = [translated(x) for _ in range(3)]
    assert all(y.grad_fn is None and not y.requires_grad for y in results)
    assert sot.stats(translated).native_ops > 0
    assert peak_bytes(lambda: translated(x)) < 2 * results[0].nbytes
