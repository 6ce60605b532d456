import numpy as np
import paddle
import paddle.nn.functional as F

from sot._frameworks.lowering import elementwise, gradients
from sot._frameworks.paddle import derivatives
from sot._frameworks.paddle.lowerings import LOWERINGS
from tests.verify.verifying import place_of, reports, swap_op


def normals(*shapes, learn=False):
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(shape, np.float32) for shape in shapes]
    return tuple(paddle.to_tensor(array, stop_gradient=not learn) for array in arrays)


def test_a_wrong_lowering_is_named(monkeypatch):
    def f(x, y):
        y.add_(y)
        y.add_(paddle.cos(x * 2))
        return y.sum(-1)

    swap_op(monkeypatch, elementwise, "cos", "sin")
    (text,) = reports(monkeypatch, f, lambda: normals((3, 5), (3, 5)))
    assert text.startswith("sot: native code disagrees with paddle at cos(x0)\n")
    assert place_of(f, "cos") in text
    assert "x0: float32[3, 5] strides (5, 1)" in text


def layer(x, w):
    hidden = (x * w + 1).exp() * 0.5 + x
    hidden = F.sigmoid(hidden - 2)
    for _ in range(3):
        hidden = (hidden * x).tanh() + 1
    return F.softmax(hidden - hidden.mean(-1, keepdim=True)).square().mean()


def step(x, w):
    layer(x, w).backward()


def test_a_wrong_derivative_is_named(monkeypatch):
    sigmoid = LOWERINGS["sigmoid"]

    def wrong(b, x):
        y = sigmoid(b, x)
        return gradients.with_derivative(b, y, x, y * (1 + y))

    monkeypatch.setitem(derivatives._BY_LOWERING, sigmoid, wrong)
    (text,) = reports(monkeypatch, step, lambda: normals((4, 6), (6,), learn=True))
    assert place_of(layer, "sigmoid") in text
    assert "the gradient of" in text


def test_training_is_silent(monkeypatch):
    makers = [lambda n=n: normals((n, 6), (6,), learn=True) for n in (4, 9)]
    assert reports(monkeypatch, step, *makers) == []
