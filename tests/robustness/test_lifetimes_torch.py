"""A sweep frees each model, although the translated step has looked its parameters up."""

import weakref

import pytest
import torch

import sot
from tests.support.harness import assert_compiled


@pytest.mark.parametrize("optimizer_type", [torch.optim.Adam, torch.optim.SGD])
def test_a_sweep_keeps_no_model_and_translates_once(optimizer_type):
    @sot.symbolic_translate
    def step(model, optimizer, x):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    def trial():
        model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh())
        optimizer = optimizer_type(model.parameters(), 0.01)
        for _ in range(4):
            step(model, optimizer, torch.ones(2, 4))
        return weakref.ref(model[0].weight)

    # PyTorch's own first import of its compiler leaves the caller's frames in a cycle.
    trial()
    assert trial()() is None
    translations = sot.stats(step).translations
    assert [trial()() for _ in range(3)] == [None] * 3
    assert sot.stats(step).translations == translations
    assert_compiled(step)
