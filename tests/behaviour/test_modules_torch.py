"""torch.nn modules: parameters, buffers, modes and hooks."""

import torch
from torch import nn

from tests.support.drivers import across, drive
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import tensor


def perceptron():
    return nn.Sequential(nn.Linear(5, 8), nn.GELU(), nn.LayerNorm(8), nn.Linear(8, 2))


@compiled
def test_training_loop(jit):
    model = perceptron()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    objective = jit(lambda x, y: nn.functional.mse_loss(model(x), y))
    losses = []
    for _ in range(6):
        optimiser.zero_grad()
        losses.append(objective(tensor(4, 5), tensor(4, 2)))
        losses[-1].backward()
        optimiser.step()
    return losses, model


@compiled
def test_parameters_changed_behind_the_version_counter(jit):
    layer = nn.Linear(5, 3)
    return across(
        jit(lambda x: layer(x).relu() + layer.bias.exp()),
        lambda: (tensor(2, 5),),
        lambda: layer.weight.data.mul_(-2),
        lambda: layer.bias.detach().numpy().fill(0.75),
        lambda: setattr(layer.weight, "data", tensor(3, 5)),
        lambda: setattr(layer, "bias", nn.Parameter(tensor(3))),
    )


@compiled
def test_batch_norm_train_then_eval(jit):
    model = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU())
    return across(jit(model), lambda: (tensor(4, 2, 6, 6),), model.eval, model.train), model


@compiled
def test_submodule_replaced_and_appended(jit):
    model = perceptron()
    return across(
        jit(model),
        lambda: (tensor(3, 5),),
        lambda: model.add_module("1", nn.Tanh()),
        lambda: model.append(nn.Softmax(-1)),
    )


@compiled
def test_attention_with_a_growing_cache(jit):
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.project = nn.Linear(4, 12)
            self.cache = tensor(2, 8)

        def forward(self, x):
            query, entry = self.project(x).split([4, 8], dim=-1)
            self.cache = torch.cat([self.cache, entry])
            keys, values = self.cache.chunk(2, dim=-1)
            return (query @ keys.T / 2).softmax(-1) @ values

    model = Attention()
    f, seen = jit(model), []
    with torch.no_grad():
        for _ in range(4):
            model.cache = tensor(2, 8)
            seen.append((drive(f, lambda: (tensor(1, 4),)), model.cache))
    return seen


@matches_eager
def test_forward_hook_added_then_removed(jit):
    model, log, handles = perceptron(), [], []

    def hook(module, args, output):
        log.append(output.detach().sum())
        return output * -2

    seen = across(
        jit(model),
        lambda: (tensor(3, 5),),
        lambda: handles.append(model[0].register_forward_hook(hook)),
        lambda: handles.pop().remove(),
    )
    return seen, log
