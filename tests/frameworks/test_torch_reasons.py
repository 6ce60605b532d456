"""A call that stays with PyTorch says why, also among calls with gradients."""

import pytest
import torch
from torch.nn import functional as F

from tests.frameworks.reasons import reasons

SCOPE = {"torch": torch, "F": F}


def around(source):
    """Put `source`, which reads `y`, between two runs of calls that are worth fusing."""
    before, after = "(x * 2 + 1).sin() * x", "(z * 2 + 1).sin() * z"
    return eval(f"lambda x: (y := {before}, z := {source}, {after})[2]", dict(SCOPE))


@pytest.mark.parametrize(
    ("source", "name", "reason"),
    [
        ("y.round(decimals=1)", "round", "the argument 'decimals'"),
        ("torch.cumsum(dim=0, input=y)", "cumsum", "the argument 'input', passed by keyword"),
        ("y.repeat_interleave(y.new_ones(4).long(), 1)", "repeat_interleave", "a positive int"),
        ("y.sum().softmax(-1)", "softmax", "an axis of a 0-d tensor"),
        ("F.avg_pool2d(y[None], 2, divisor_override=3)", "avg_pool2d", "'divisor_override'"),
    ],
)
def test_without_gradients(source, name, reason):
    found = dict(reasons(around(source), torch.rand(4, 4)))
    assert found.pop(name).endswith(reason)
    # Rounding is a jump, so it needs PyTorch's own sine.
    assert found.keys() == ({"sin"} if name == "round" else set())


@pytest.mark.parametrize(
    ("source", "name", "reason"),
    [
        ("y.erfc()", "erfc", "no native gradient for this call"),
        ("y**1", "pow", "the gradient of this exponent"),
        ("y.clamp(min=x)", "clamp", "a tensor in place of a number"),
    ],
)
def test_with_gradients(source, name, reason):
    assert reasons(around(source), torch.rand(4, 4, requires_grad=True)) == [(name, reason)]


@pytest.mark.parametrize("learns", [False, True])
@pytest.mark.parametrize(
    "source",
    [
        "torch.cumsum(y, 0, out=None)",
        "torch.matmul(y, y, out=None)",
        "torch.sigmoid(y, out=None)",
        "y.narrow(axis=0, start=1, length=2) * 2",
    ],
)
def test_ordinary_keywords(source, learns):
    assert reasons(around(source), torch.rand(4, 4, requires_grad=learns)) == []


def test_too_few_calls_for_a_node():
    x = torch.rand(4, requires_grad=True)
    assert reasons(torch.nn.SiLU(), x) == [
        ("silu", "no fused autograd node around it would be faster")
    ]


def test_a_gradient_that_reads_what_others_can_write():
    def function(x):
        return (F.rms_norm(x, (4,)) * 2 + 1).sin() * 3

    assert reasons(function, torch.rand(4, 4, requires_grad=True)) == [
        ("rms_norm", "others could write to a tensor that its gradient reads")
    ]


def test_calls_that_fail_on_placeholders():
    def function(x, n):
        return ((x * 2 + 1).sin() * (n // n)).exp() * 3

    found = dict(reasons(function, torch.rand(4, requires_grad=True), torch.arange(1, 5)))
    assert "fail on placeholder tensors" in found["sin"]
