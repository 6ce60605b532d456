"""Errors that torch code first raises after warm-up."""

import torch

from tests.support.drivers import drive, drive_failing, sweep
from tests.support.harness import matches_eager
from tests.support.inputs import ints, tensor


@matches_eager
def test_integer_division_by_zero_midway(jit):
    @jit
    def f(a, b, log):
        a.add_(1)
        log.append("divide")
        quotient = a // b + a % b
        a.mul_(2)
        log.append("done")
        return quotient

    def args(factor):
        return lambda: (
            torch.tensor(ints(19)),
            torch.tensor(ints(19, low=1) * factor),
            [],
        )

    return drive(f, args(1)), drive_failing(f, args(0)), drive(f, args(1))


@matches_eager
def test_bad_index_caught_inside(jit):
    @jit
    def f(table, index, misses):
        scaled = table * 2
        try:
            rows = scaled[index]
        except IndexError:
            misses += 1
            rows = scaled[index.clamp(0, 3)]
        return rows + misses

    def args(low):
        return lambda: (
            tensor(4, 3),
            torch.tensor(ints(2, low=low, high=low + 4)),
            torch.zeros(()),
        )

    return sweep(f, args(0), args(4))


@matches_eager
def test_shape_error_unwinds_no_grad(jit):
    @jit
    def f(a, b):
        with torch.no_grad():
            a.mul_(2)
            return a @ b

    warm = drive(f, lambda: (tensor(2, 3), tensor(3, 2)))
    return (
        warm,
        drive_failing(f, lambda: (tensor(2, 3), tensor(4, 2))),
        torch.is_grad_enabled(),
    )
