"""PyTorch reports a failed allocation as a RuntimeError, and so does a translated call."""

import pytest

import sot
from tests.support.compare import assert_same
from tests.support.drivers import attempt
from tests.support.inputs import tensor
from tests.support.memory import address_space_limited


def outer(x):
    return (x[:, None] * x[None, :] + 1).tanh() * 2 - 1


@pytest.mark.parametrize("grad", [False, True])
def test_a_huge_result(grad):
    translated = sot.symbolic_translate(outer)
    for size in (5, 6, 7):
        translated(tensor(size, grad=grad))
    assert sot.stats(translated).native_ops > 0
    x = tensor(1 << 18, grad=grad)
    with address_space_limited(1 << 32):
        expected = attempt(outer, x)
        assert isinstance(expected, RuntimeError)
        assert repr(attempt(translated, x)) == repr(expected)
    x = tensor(8, grad=grad)
    assert_same(translated(x), outer(x))
