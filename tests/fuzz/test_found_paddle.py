"""The smallest inputs of faults that generated Paddle programs have found."""

import paddle
import pytest

from tests.support.drivers import drive
from tests.support.harness import compiled
from tools.fuzz.check import check
from tools.fuzz.libraries import library_named
from tools.fuzz.program import Call, Line, Program

#: Makes the run of calls long enough to become one node.
PADDING = " * 2 * 0.5" * 5


def assert_fused_and_agrees(expression, layout="dense"):
    source = Line(f"def program(x): return (({expression}){PADDING},)")
    call = Call(f'arguments = (tensor((4, 1, 3, 5), "float32", "{layout}", grad=True),)', 0)
    verdict = check(Program([source], [call] * 2), library_named("paddle"))
    assert verdict.problem is None
    assert verdict.differentiated


@pytest.mark.parametrize("kink", ["abs(x)", "lib.minimum(x, x * 2)", "lib.maximum(x, x * 2)"])
def test_infinite_gradient_passes_a_kink_as_in_eager(kink):
    assert_fused_and_agrees(f"{kink} / 0")


@pytest.mark.parametrize("layout", ["transposed", "rotated"])
def test_copy_of_a_permuted_input_keeps_its_strides(layout):
    assert_fused_and_agrees("abs(x + x)", layout)


@compiled
def test_large_integers_are_rounded_as_in_eager(jit):
    @jit
    def f(x):
        return x @ x + x, paddle.fmax(x, x) + x, paddle.fmin(x, x) + x

    return drive(f, lambda: (paddle.full([2, 2], 2**27 + 1, "int32"),))


@compiled
def test_halves_are_summed_before_they_become_integers(jit):
    @jit
    def f(x):
        return x.sum(-1, dtype="int64") + 1

    return drive(f, lambda: (paddle.full([2, 4], 0.25, "float16"),))


@compiled
def test_root_of_a_negative_zero_has_the_sign_of_eager(jit):
    @jit
    def f(x):
        return 1 / paddle.sqrt(x)

    return drive(f, lambda: (paddle.full([33], -0.0),))
