"""Gradients after writes between the passes, and in passes that ask for only some."""

import numpy as np
import paddle
import pytest
from paddle.nn import functional as F

import sot
from tests.support.compare import assert_same
from tests.support.drivers import attempt


def padded(x):
    """A few calls are not worth a region."""
    for _ in range(12):
        x = x.clone()
    return x


def network(x, w, bias, gain, v, labels):
    h = padded(F.layer_norm(F.linear(x, w, bias), [8], gain).tanh() * gain + 1)
    return F.cross_entropy(F.gelu(h) @ v, labels) + (w * w).sum() * 0.1


def arguments():
    normal = np.random.default_rng(0).standard_normal
    shapes = (6, 8), (8, 8), (8,), (8,), (8, 4)
    learnt = [paddle.to_tensor(normal(shape), stop_gradient=False) for shape in shapes]
    return [*learnt, paddle.arange(6) % 4]


def compare(f, translated, use):
    translated(*arguments())
    seen = []
    for function in (f, translated):
        args = arguments()
        loss = function(*args)
        seen.append((use(loss, *args), args))
    assert loss.grad_fn.name() == "ReshapeGradNode"
    assert_same(seen[1], seen[0])


def other(x):
    return paddle.to_tensor(x.numpy()[::-1].copy())


WRITES = {
    "set_value": lambda x: x.set_value(other(x).numpy()),
    "copy_": lambda x: x.copy_(other(x), False),
    "assigned": lambda x: setattr(x, "data", other(x)),
}


@pytest.mark.parametrize("write", WRITES)
def test_write_to_each_tensor(write):
    def use(loss, *args):
        WRITES[write](args[target])
        loss.backward()

    translated = sot.symbolic_translate(network)
    for target in range(6):  # noqa: B007
        compare(network, translated, use)


def two_networks(x, w, bias, gain, v, labels):
    first = F.linear(x.detach(), w, bias).tanh()[:, :4] * bias[:4]
    return padded(first + (x.detach() * gain).sin() @ v).square().mean()


def test_partial_pass_raises_only_if_it_needs_a_tensor_that_was_updated():
    def use(loss, x, w, bias, gain, v, labels):
        first = paddle.grad(loss, [w, bias], retain_graph=True)
        with paddle.no_grad():
            w.subtract_(first[0]), bias.subtract_(first[1])
        second = paddle.grad(loss, [gain, v], retain_graph=True)
        assert "modified by an inplace" in str(attempt(paddle.grad, loss, w, retain_graph=True))
        return first, second

    compare(two_networks, sot.symbolic_translate(two_networks), use)
