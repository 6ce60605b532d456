"""What native loops must know to work on single elements of PyTorch's and Paddle's tensors."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple


class Elements(NamedTuple):
    """The callables are C, so that no signal handler runs while a frame is being restored.

    Operands are converted to one dtype, and then have NumPy's arithmetic, but for the flags here.
    """

    #: That of every element, also of a parameter's.
    tensor_type: type
    #: Takes a tensor and a tuple of ints, and returns the view.
    subscript: Callable[[Any, tuple[int, ...]], Any]
    #: Advances the version counter of a tensor, or of those in a tuple.
    bump_version: Callable[[Any], object]
    bumps_tuples: bool = False
    #: `2 / x` is `1 / x * 2`.
    divides_by_reciprocal: bool = False
    #: `x ** 2` is `x * x`.
    squares_by_product: bool = False
    #: `-x` and `x * 2` add a zero, so they never give -0.0.
    scales_with_bias: bool = False
    #: Python's ints pass through a double, and through a float when stored in under 64 bits.
    reads_ints_as_floats: bool = False
    #: Floats that differ by less than 1e-8 are equal, and negative numbers are false.
    tests_loosely: bool = False


def describe(framework: str) -> Elements:
    """Describe the elements of a framework that has been imported."""
    module = sys.modules[framework]
    if framework == "torch":
        return Elements(
            module.Tensor,
            module._C.TensorBase.__getitem__,
            module._C._increment_version,
            bumps_tuples=True,
            divides_by_reciprocal=True,
            squares_by_product=True,
        )
    return Elements(
        module.Tensor,
        module.Tensor._getitem_dygraph,
        module.Tensor._bump_inplace_version,
        scales_with_bias=True,
        reads_ints_as_floats=True,
        tests_loosely=True,
    )
