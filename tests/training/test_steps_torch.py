"""Whole training steps in one translated function."""

import functools

import pytest
import torch
from torch import nn, optim

import sot
from tests.support.compare import assert_same
from tests.support.inputs import reseed, tensor
from tests.training.watched import WARM_UP, Watched
from tools.examples import train_digits


@pytest.fixture(autouse=True)
def one_thread():
    """On a busy machine, threads that wait for each other make small models crawl."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize(
    "make_optimizer",
    [
        optim.SGD,
        functools.partial(optim.SGD, momentum=0.9, nesterov=True, weight_decay=0.1),
        functools.partial(optim.Adam, weight_decay=0.1, amsgrad=True),
        functools.partial(optim.Adam, foreach=True),
        optim.AdamW,
    ],
)
def test_optimizer_with_a_changing_learning_rate(make_optimizer):
    def train(wrap):
        reseed()
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 2)).double()
        optimizer = make_optimizer(model.parameters(), lr=0.05)

        @wrap
        def step(x):
            optimizer.zero_grad()
            loss = (model(x) - x[:, :2]).square().mean()
            loss.backward()
            optimizer.step()
            return loss

        losses = []
        for _ in range(2 * WARM_UP):
            losses.append(step(tensor(5, 6, dtype=torch.float64)))
            optimizer.param_groups[0]["lr"] *= 0.9
        return step, (losses, model, optimizer.state_dict())

    step, actual = train(Watched)
    assert_same(actual, train(lambda step: step)[1])
    step.assert_settled(native_share=0.5)


@pytest.mark.parametrize("make_model", [train_digits.cnn, train_digits.transformer])
def test_digits_follow_the_eager_loss_curve(make_model):
    watched = []

    def wrap(step):
        watched.append(Watched(step))
        return watched[0]

    # In float32, training amplifies the differences in rounding.
    actual = train_digits.train(make_model, wrap, dtype=torch.float64)
    assert_same(actual, train_digits.train(make_model, lambda step: step, dtype=torch.float64))
    assert actual[-1] < actual[0] / 5
    watched[0].assert_settled(native_share=0.5)


def test_a_hook_that_each_call_registers_is_recorded_once():
    @sot.symbolic_translate
    def f(x):
        hidden = x * 2 + 1
        hidden.register_hook(torch.neg)
        return hidden.sum()

    for _ in range(10):
        x = torch.ones(3, requires_grad=True)
        f(x).backward()
        assert x.grad.tolist() == [-2, -2, -2]
    assert sot.stats(f).cache_hits == 9
