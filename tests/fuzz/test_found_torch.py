"""The smallest inputs of faults that generated PyTorch programs have found."""

import torch

from tests.support.drivers import drive
from tests.support.harness import compiled, matches_eager
from tools.fuzz.check import check
from tools.fuzz.libraries import library_named
from tools.fuzz.program import Call, Line, Program


@compiled
def test_sizes_order_the_axes_of_a_result_where_strides_tie(jit):
    @jit
    def f(x):
        return x * 2 + 1

    shapes = [(2, 8), (6, 3), (6, 3), (6, 7), (6, 6), (7, 6)]
    results = [f(torch.arange(20.0).as_strided(shape, (1, 1))) for shape in shapes]
    return [(result, result.stride()) for result in results]


def verdict_on(expression, argument):
    source = Line(f"def program(x): return ({expression},)")
    calls = [Call(f"arguments = ({argument},)", seed) for seed in range(2)]
    return check(Program([source], calls), library_named("torch"))


def test_convolution_of_one_element_is_fused():
    verdict = verdict_on("F.conv2d(x, x + 1) / 2", 'tensor((1, 1, 2, 2), "float32")')
    assert verdict.problem is None
    assert verdict.ran_native


def test_vector_that_is_both_factors_of_a_product_is_differentiated():
    verdict = verdict_on("(x * x).sum(1) * 2 * 2 * 2", 'tensor((1, 4, 1), "float64", grad=True)')
    assert verdict.problem is None
    assert verdict.differentiated


@compiled
def test_gelu_of_infinity_is_that_of_this_processor(jit):
    @jit
    def f(x):
        return torch.nn.functional.gelu(x) + 1

    return [f(torch.full((64,), value)) for value in (0.0, 0.0, torch.inf)]


@compiled
def test_remainder_whose_quotient_overflows(jit):
    @jit
    def f(x, y):
        return x % y + torch.fmod(x, y)

    return [f(torch.full((64,), 100.0), torch.full((64,), value)) for value in (3.0, 3.0, 3e-39)]


def test_extreme_of_a_lone_nan_has_no_tie():
    source = Line("def program(x): return (lib.amax(x, 0) * 2 * 3 * 4 * 5,)")
    setups = [f"x = tensor((), 'float32', grad=True); x.data *= {c}" for c in ("1", "1", "nan")]
    calls = [Call(f"{setup}; arguments = (x,)", 0) for setup in setups]
    verdict = check(Program([source], calls), library_named("torch"))
    assert verdict.problem is None
    assert verdict.differentiated


def test_infinite_factor_of_addcmul_multiplies_before_the_sum():
    expression = "lib.addcmul(x * 2 * 3, x.detach().sum() * 0 + inf, x.sum()) * 4 * 5"
    verdict = verdict_on(expression, 'tensor((8,), "float32", grad=True)')
    assert verdict.problem is None
    assert verdict.differentiated


@matches_eager
def test_the_list_form_of_mul_rounds_its_number_to_a_half(jit):
    f = jit(lambda x: torch._foreach_mul_([x], 2**40))
    return drive(f, lambda: (torch.tensor([0.0, 1.0], dtype=torch.float16),))
