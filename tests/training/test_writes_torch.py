"""Gradients after writes between the passes, and in passes that ask for only some."""

import pytest
import torch
from torch.nn import functional as F

import sot
from tests.support.compare import assert_same
from tests.support.drivers import attempt
from tests.support.inputs import reseed, tensor


def network(x, w, bias, gain, v, labels):
    h = F.layer_norm(F.linear(x, w, bias), (8,), gain).tanh() * gain + 1
    return F.cross_entropy(F.gelu(h) @ v, labels) + (w * w).sum() * 0.1


def arguments():
    reseed()
    shapes = (6, 8), (8, 8), (8,), (8,), (8, 4)
    return [*(tensor(*shape).double().requires_grad_() for shape in shapes), torch.arange(6) % 4]


def settled(f):
    """Return a translation whose nodes no longer keep copies of their inputs."""

    def with_its_own_regions(*args):
        return f(*args)

    translated = sot.symbolic_translate(with_its_own_regions)
    for _ in range(2):
        translated(*arguments()).backward()
    return translated


def compare(f, translated, use):
    seen = []
    for function in (f, translated):
        args = arguments()
        loss = function(*args)
        seen.append((use(loss, *args), args))
    assert hasattr(loss.grad_fn, "fusion")
    assert_same(seen[1], seen[0])


def other(x):
    return x.detach().flip(0)


WRITES = {
    "in place": lambda x: x.data.copy_(other(x)),
    "assigned": lambda x: setattr(x, "data", other(x)),
    "other strides": lambda x: setattr(x, "data", other(x).t().contiguous().t()),
    "numpy": lambda x: x.detach().numpy().__setitem__(..., other(x).numpy()),
}


@pytest.mark.parametrize("write", WRITES)
def test_write_to_each_tensor(write):
    def use(loss, *args):
        WRITES[write](args[target])
        loss.backward()
        return [x.grad.contiguous() for x in args[:5]]

    for target in range(6):  # noqa: B007
        compare(network, settled(network), use)


@pytest.mark.parametrize("form", [torch.clone, torch.t, lambda w: w.t().reshape(-1).view(8, 8)])
@pytest.mark.parametrize("write", ["in place", "assigned"])
def test_call_that_takes_a_tensor_in_two_forms(form, write):
    def f(x, w, *rest):
        return (x @ (w * form(w))).tanh().sin().cos().sum()

    def use(loss, x, w, *rest):
        WRITES[write](w)
        loss.backward()

    compare(f, settled(f), use)


def test_write_before_a_partial_pass_or_one_that_creates_a_graph():
    def partial(loss, x, w, bias, gain, v, labels):
        gain.data.mul_(2), w.data.clamp_(-0.5, 0.5)
        return torch.autograd.grad(loss, (bias, v))

    def creating(loss, x, w, bias, gain, v, labels):
        gain.data.mul_(2), w.data.clamp_(-0.5, 0.5)
        return torch.autograd.grad(loss, (x, w, bias, gain, v), create_graph=True)

    for use in (partial, creating):
        compare(network, settled(network), use)


def test_gradient_penalty_after_a_write():
    def use(loss, x, w, bias, gain, v, labels):
        gain.data.mul_(2), w.data.clamp_(-0.5, 0.5)
        (derivative,) = torch.autograd.grad(loss, x, create_graph=True)
        (loss + derivative.square().sum()).backward()

    translated = sot.symbolic_translate(network)
    translated(*arguments())
    compare(network, translated, use)


def two_networks(x, w, bias, gain, v, labels):
    first = F.linear(x.detach(), w, bias).tanh()[:, :4] * bias[:4]
    return (first + (x.detach() * gain).sin() @ v).square().mean()


@pytest.mark.parametrize("create_graph", [False, True])
def test_partial_pass_raises_only_if_it_needs_a_tensor_that_was_updated(create_graph):
    def use(loss, x, w, bias, gain, v, labels):
        def gradients(*inputs):
            found = attempt(torch.autograd.grad, loss, inputs, None, True, create_graph)
            return str(found)[:60] if isinstance(found, Exception) else found

        first = gradients(w, bias)
        with torch.no_grad():
            w.sub_(first[0]), bias.sub_(first[1])
        second = gradients(gain, v)
        if create_graph:
            second = torch.autograd.grad(second[0].square().sum(), v, retain_graph=True)
        assert gradients(w).startswith("one of the variables needed")
        return first, second

    translated = sot.symbolic_translate(two_networks)
    for _ in range(1 if create_graph else 2):
        translated(*arguments()).backward()
    compare(two_networks, translated, use)


def test_gradient_of_a_transposed_input_can_be_viewed_if_eagers_can():
    def f(x, w):
        return ((w + 1).exp() * x).sin().cos().sum()

    translated = sot.symbolic_translate(f)
    for function in (f, translated, translated):
        x = tensor(6, 4, grad=True).t()
        loss = function(x, tensor(4, 6))
        assert torch.autograd.grad(loss, x)[0].is_contiguous()
    assert hasattr(loss.grad_fn, "fusion")
