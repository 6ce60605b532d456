"""Hooks call the translated function whose forward or backward pass they are part of."""

import torch

from tests.support.drivers import drive
from tests.support.harness import compiled
from tests.support.inputs import tensor


def chain(x):
    y = torch.tanh(x * 2 + 1) * x.sigmoid()
    return (y * y + x).exp() - y


@compiled
def test_a_gradient_hook_calls_it_and_differentiates(jit):
    f = jit(chain)

    def hook(gradient):
        with torch.enable_grad():
            inner = gradient.detach().tanh().requires_grad_()
            return torch.autograd.grad(f(inner).sum(), inner)[0]

    def step(x):
        y = f(x)
        y.register_hook(hook)
        f(y * 0.1).sum().backward()
        return x.grad

    return drive(step, lambda: (tensor(6, grad=True),))


@compiled
def test_saved_tensor_hooks_call_it(jit):
    f, seen = jit(chain), []

    def pack(saved):
        with torch.no_grad():
            seen.append(f(torch.ones(6)))
        return saved.detach()

    def step(x):
        with torch.autograd.graph.saved_tensors_hooks(pack, pack):
            y = f(x)
        f(y * 0.1).sum().backward()
        return x.grad

    return drive(step, lambda: (tensor(6, grad=True),)), seen


@compiled
def test_a_forward_hook_calls_its_own_module(jit):
    module = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh())
    translated = jit(module)
    module[0].register_forward_hook(
        lambda layer, inputs, y: y + translated(y[0]) if y.ndim > 1 else None
    )
    return drive(translated, lambda: (tensor(2, 3, 4),))
