"""torch promotion rules, special values and integer arithmetic."""

import torch

from tests.support.drivers import drive
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import ints, specials, tensor


@compiled
def test_promotion_by_category(jit):
    @jit
    def f(x, n, wide):
        mask = x > 0
        return (
            x * wide,
            n * wide,
            n * 0.5,
            n / 2,
            n + mask,
            mask + mask,
            n.sum(),
            n.exp2(),
        )

    return drive(
        f,
        lambda: (tensor(9), tensor(9, dtype=torch.int16), tensor(dtype=torch.float64)),
    )


@compiled
def test_integer_division_signs(jit):
    @jit
    def f(a, b):
        return (
            a // b,
            a % b,
            torch.fmod(a, b),
            torch.div(a, b, rounding_mode="trunc"),
            a >> 2,
        )

    def args():
        return torch.tensor(ints(37, low=-(2**60), high=2**60)), torch.tensor(ints(37) * 2 + 1)

    return drive(f, args)


@compiled
def test_nan_through_activations_and_reductions(jit):
    @jit
    def f(x, y):
        pointwise = (
            x.relu(),
            x.sigmoid(),
            x.tanh(),
            torch.minimum(x, y),
            x.clamp(-1, 1),
            x * 0,
        )
        return pointwise, x.amax(), x.argmin(), x.nan_to_num(1.0, 2.0, 3.0).sum()

    return drive(f, lambda: (torch.tensor(specials("f")), torch.tensor(specials("f"))))


@compiled
def test_sign_of_zero_survives(jit):
    @jit
    def f(x):
        return [y.reciprocal() for y in (-x, x + 0.0, 0.0 - x, x.abs(), x * -2, x.sqrt())]

    return drive(f, lambda: (torch.tensor(specials("f")),))


@compiled
def test_softmax_of_extreme_and_masked_rows(jit):
    @jit
    def f(x, mask):
        scores = (x * 64).masked_fill(mask, float("-inf"))
        return scores.softmax(-1), scores.logsumexp(-1)

    return drive(f, lambda: (tensor(4, 19), torch.ones(4, 19).triu() > 0))


@matches_eager
def test_half_precision_rounds_between_ops(jit):
    @jit
    def f(x, y):
        return (x * 60000 * 4) / 60000, (y + 512) - 512, x.float().half().float() * 2

    return drive(f, lambda: (tensor(37, dtype=torch.float16), tensor(37, dtype=torch.bfloat16)))
