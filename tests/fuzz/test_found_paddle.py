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
def test_large_integers_are_truncated_as_in_eager(jit):
    @jit
    def f(x):
        return paddle.trunc(x) - x + x * x

    return drive(f, lambda: (paddle.to_tensor([2**53 + 1, 3]),))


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


@pytest.mark.parametrize(
    ("function", "odd"),
    [
        (paddle.sqrt, 3e-39),
        (paddle.rsqrt, 3e-39),
        (paddle.nn.functional.softmax, float("nan")),
        (paddle.nn.functional.gelu, 3e38),
    ],
)
@compiled
def test_values_that_a_kernel_takes_for_others(jit, function, odd):
    @jit
    def f(x):
        return function(x) * 0.5

    return [f(paddle.full([64], value)) for value in (1.0, 1.0, odd)]


@compiled
def test_halves_times_a_number_give_no_negative_zero(jit):
    @jit
    def f(x, factor):
        return 1 / (x * factor).astype("float32"), 1 / (x * 6e-8).astype("float32")

    return [f(paddle.full([8], -0.25, "float16"), factor) for factor in (2.0, 0.5, 0.0, 1e-9)]


def test_gradient_of_zero_passes_a_subnormal_divisor():
    assert_fused_and_agrees("(x * 0 + 3e-39) / (x * 0 + 3e-39) * 0")


@pytest.mark.parametrize(
    "call",
    [
        "lib.square(x + 3e38)",
        "(x + 3e38) ** 2",
        "lib.reciprocal(x * 0 + 1e-30)",
        "lib.log(x * 0 + 2e-39)",
    ],
)
def test_gradient_of_zero_passes_a_slope_that_overflows(call):
    assert_fused_and_agrees(f"{call} * 0")


@pytest.mark.parametrize("call", ["x.var(-1)", "lib.expm1(x)"])
def test_infinite_gradient_whose_terms_cancel(call):
    assert_fused_and_agrees(f"{call} * inf")


def test_infinite_gradient_of_a_loss_is_nan_at_the_label():
    assert_fused_and_agrees("F.cross_entropy(x.reshape([12, 5]), lib.ones([12], 'int64')) * inf")


def test_output_that_only_lends_its_shape_gets_no_gradient():
    assert_fused_and_agrees(f"(x * 2{PADDING}).expand_as((x * 0) / (x * 0){PADDING})")


@compiled
def test_an_int_is_stored_in_int32_through_a_float(jit):
    @jit
    def f(x):
        y = x * 2
        y[1] = 2**24 + 1
        return y + 1

    return drive(f, lambda: (paddle.arange(5, dtype="int32"),))
