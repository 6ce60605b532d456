"""Gradients, and the autograd graph as a caller can observe it."""

import torch

from tests.support.drivers import attempt, drive
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import tensor


@compiled
def test_broadcast_gradients_accumulate(jit):
    weight, bias, unused = (
        tensor(5, 3, grad=True),
        tensor(3, grad=True),
        tensor(3, grad=True),
    )
    f = jit(lambda x, _: ((x @ weight + bias).tanh() * bias.detach()).mean())
    runs = drive(f, lambda: (tensor(4, 5, grad=True), unused))
    for loss, _ in runs:
        loss.backward()
    return runs, weight, bias


@compiled
def test_gradient_at_kinks_and_ties(jit):
    f = jit(lambda x: (x.relu() + x.abs() + x.clamp(-1, 1) + torch.maximum(x, -x)).sum() + x.amax())
    runs = drive(f, lambda: (tensor(19).round().requires_grad_(),))
    for loss, _ in runs:
        loss.backward()
    return runs


@compiled
def test_retain_graph_then_freed_graph(jit):
    f = jit(lambda x: (x.exp() * x.sin()).sum())
    seen = drive(f, lambda: (tensor(7, grad=True),))
    for loss, _ in list(seen):
        loss.backward(retain_graph=True)
        loss.backward()
        seen.append(type(attempt(loss.backward)).__name__)
    return seen


@matches_eager
def test_double_backward(jit):
    f = jit(lambda x: (x.sin() * x**3).sum())
    seen = []
    for loss, (x,) in drive(f, lambda: (tensor(5, grad=True),)):
        (slope,) = torch.autograd.grad(loss, x, create_graph=True)
        slope.square().sum().backward()
        seen.append((slope, x))
    return seen


@matches_eager
def test_hook_and_retain_grad_on_an_intermediate(jit):
    @jit
    def f(x):
        hidden = x * 3
        hidden.register_hook(lambda grad: grad.clamp(-0.1, 0.1))
        hidden.retain_grad()
        return hidden.square().sum(), hidden

    seen = []
    for (loss, hidden), args in drive(f, lambda: (tensor(5, grad=True),)):
        loss.backward()
        seen.append((hidden.grad, args))
    return seen


@matches_eager
def test_custom_function_keeps_its_backward(jit):
    class StraightThrough(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.sign()

        @staticmethod
        def backward(ctx, grad):
            return grad * (ctx.saved_tensors[0].abs() < 1)

    runs = drive(
        jit(lambda x: (StraightThrough.apply(x * 2) * x).sum()),
        lambda: (tensor(9, grad=True),),
    )
    for loss, _ in runs:
        loss.backward()
    return runs


@matches_eager
def test_in_place_write_invalidates_a_saved_tensor(jit):
    overwrite = jit(lambda x: x.mul_(2).add_(1))
    seen = []
    for _ in range(5):
        weight, x = tensor(5, grad=True), tensor(5)
        loss = (weight * x).sum()
        overwrite(x)
        seen.append((type(attempt(loss.backward)).__name__, weight, x))
    return seen


@matches_eager
def test_branch_flips_in_a_call_in_a_loop_under_no_grad(jit):
    def adjust(x, gate):
        if gate > 0:
            return x * 2
        return x - 1

    @jit
    def f(x, gates, steps):
        tracked = x * 3
        with torch.no_grad():
            y = x
            for i in range(3):
                steps.append(i)
                y = adjust(y + x, gates[i])
        return y, tracked + y, torch.is_grad_enabled()

    patterns = ([1, 1, 1], [1, -1, 1], [1, 1, -1], [-1, -1, -1], [1, 1, 1])
    return [drive(f, lambda p=p: (tensor(4, grad=True), torch.tensor(p), [])) for p in patterns]
