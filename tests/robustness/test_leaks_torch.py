"""Training leaves nothing behind, and tensors die when they do in eager."""

import weakref

import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef

import sot
from tests.support.harness import assert_compiled, compiled
from tests.support.inputs import tensor
from tests.support.memory import growth


def loss_of(x, weight):
    y = torch.tanh(x * weight + 1) * x.sigmoid()
    return (y * y + x).exp().mean()


def test_training_steps_with_changing_shapes():
    translated, weight, data = sot.symbolic_translate(loss_of), tensor(8, grad=True), tensor(60, 8)

    def step(number):
        loss = translated(data[: 2 + number % 53], weight)
        # A graph that is never differentiated must go too.
        if number % 2:
            loss.backward()

    grown = growth(step, 200, 10_000)
    assert grown.heap_bytes < 1 << 16
    assert grown.python_blocks < 100
    assert_compiled(translated)
    assert sot.stats(translated).native_ops > 0


@compiled
@pytest.mark.usefixtures("no_collector")
@pytest.mark.parametrize("differentiates", [False, True])
def test_inputs_results_and_saved_tensors_die_with_the_graph(jit, differentiates):
    f, weight, seen = jit(loss_of), tensor(8, grad=True), []
    for _ in range(4):
        x = tensor(5, 8)
        loss = f(x, weight)
        storage, result = StorageWeakRef(x.untyped_storage()), weakref.ref(loss)
        del x
        if differentiates:
            loss.backward()
        seen.append(storage.expired())
        del loss
        seen.append((storage.expired(), result() is None))
    return seen
