"""The smallest inputs of faults that generated PyTorch programs have found."""

import torch

from tests.support.harness import compiled


@compiled
def test_sizes_order_the_axes_of_a_result_where_strides_tie(jit):
    @jit
    def f(x):
        return x * 2 + 1

    shapes = [(2, 8), (6, 3), (6, 3), (6, 7), (6, 6), (7, 6)]
    results = [f(torch.arange(20.0).as_strided(shape, (1, 1))) for shape in shapes]
    return [(result, result.stride()) for result in results]
