"""Where PyTorch's kernels round when they compute on float16 and bfloat16."""

import math
from collections.abc import Callable
from typing import Any

import torch

from sot._core import Builder, Value
from sot._frameworks.lowering import halves
from sot._frameworks.lowering.values import (
    Lowerings,
    is_exported,
    is_half,
    need,
    require_on_cpu,
    result_dtype,
)
from sot._frameworks.tables import Lower

#: These only move, select or convert.
_NOT_COMPUTING = """
    copy fill zero masked_fill tril triu nan_to_num logical_and logical_not logical_or logical_xor
"""
#: These take Python numbers in float32. The others round them to the tensors' dtype first.
_EXACT_NUMBERS = "addcdiv addcmul elu leaky_relu lerp softplus"
#: These take a second operand of rank 0 in float32 too.
_EXACT_FACTORS = "div divide floor_divide mul multiply true_divide"
#: On CUDA, these take Python numbers in float32 as well.
_EXACT_TERMS = "add rsub sub subtract"
#: These accumulate in float32. `log_softmax`, `logsumexp` and `prod` round as they go instead.
_ACCUMULATING = """
    amax amin argmax argmin batch_norm layer_norm linalg_vector_norm max mean min rms_norm softmax
    std sum var group_norm adaptive_avg_pool1d adaptive_avg_pool2d avg_pool1d avg_pool2d max_pool1d
    max_pool2d instance_norm prelu
"""

_CPU: Any = torch.cpu
#: The dtypes that this processor multiplies in tiles of matrices, and in vectors of pairs.
ON_TILES = ["bfloat16"] * _CPU._is_amx_tile_supported() + [
    "float16"
] * _CPU._is_amx_fp16_supported()
IN_PAIRS = ["bfloat16"] * _CPU._is_avx512_bf16_supported()
#: The elements of a float32 result that stays in a core's cache, and of one in kept pages.
_CACHED_RESULT, _KEPT_RESULT = 1 << 18, 1 << 24
#: With fewer for each element, a pass over a result shows beside the multiplications.
_FEW_TERMS = 512
_PASSES_THROUGH = "a large bfloat16 result or gradient, which would pass through float32"


def _pointwise(name: str, lower: Lower, common_dtype: Callable[..., str]) -> Lower:
    exact_factor = name in _EXACT_FACTORS.split()
    exact_on_cpu = exact_factor or name in _EXACT_NUMBERS.split()
    exact_on_cuda = exact_on_cpu or name in _EXACT_TERMS.split()

    def lower_halves(b: Builder, *args: Any, **kwargs: Any) -> Any:
        if not halves.any_half((*args, *kwargs.values())):
            return lower(b, *args, **kwargs)
        need(args, "halves that are all passed by keyword")
        tensors = [x for x in (*args, *kwargs.values()) if isinstance(x, Value)]
        dtype = common_dtype(*tensors)
        exact_numbers = exact_on_cuda if b.is_cuda else exact_on_cpu
        if b.is_cuda and is_half(dtype):
            # Whether that is rounded first depends on its device.
            need(all(x.ndim or x.dtype == dtype for x in tensors), "halves beside a wider scalar")
        # These round in the middle.
        need(kwargs.get("rounding_mode") != "trunc", "a truncating division of halves")
        exponent = kwargs.get("exponent", args[-1]) if name == "pow" else None
        if type(exponent) is float and abs(exponent) == 0.5:
            # Not every kernel takes a square root, which differs at -0 and at -inf.
            require_on_cpu(b, ~b.apply("signbit", halves.widened(b, args[0])))
        if (dtype == "bfloat16" or (b.is_cuda and is_half(dtype))) and type(exponent) in (
            int,
            float,
        ):
            need(exponent != -2, f"{dtype} to the power of -2")
            if exponent == 3:
                square = halves.widened(b, lower_halves(b, args[0], 2))
                return b.to(square * halves.widened(b, args[0]), dtype)

        def prepare(x: Any, is_second: bool = False) -> Any:
            if not is_half(dtype) or (exact_numbers and not isinstance(x, Value)):
                return halves.widened(b, x)
            if exact_factor and is_second and x.ndim == 0:
                return b.to(x, "float32")
            return halves.rounded(b, x, dtype)

        operands = [prepare(x, position == 1) for position, x in enumerate(args)]
        result = lower(b, *operands, **{key: prepare(x) for key, x in kwargs.items()})
        return halves.narrowed(b, result, dtype)

    return lower_halves


def extend_pointwise(table: Lowerings, common_dtype: Callable[..., str]) -> None:
    """Let the elementwise lowerings take halves."""
    for name in table.keys() - _NOT_COMPUTING.split():
        table[name] = _pointwise(name, table[name], common_dtype)


def need_kernel_pays(b: Builder, dtype: str, terms: Any = None) -> None:
    """Leave a large matmul, convolution or attention to PyTorch where its kernels are ahead.

    `terms` is a matmul's K. PyTorch rounds each sum as it stores it, and ours go by way of float32.
    """
    if is_exported(b):
        return
    need(dtype not in ON_TILES, "PyTorch multiplies these halves with AMX")
    if dtype in IN_PAIRS:
        is_shallow = terms is not None and b.estimate(terms) < _FEW_TERMS
        fits = math.prod(b.results[0][1]) <= (_CACHED_RESULT if is_shallow else _KEPT_RESULT)
        need(fits, _PASSES_THROUGH)


def with_small_gradients(lower: Lower) -> Lower:
    """The gradients of a matmul are results too, of the sizes of its operands."""

    def lower_matmul(b: Builder, *args: Any, **kwargs: Any) -> Any:
        for x in args:
            if isinstance(x, Value) and x.dtype in IN_PAIRS:
                need(b.estimate(math.prod(x.shape)) <= _CACHED_RESULT, _PASSES_THROUGH)
        return lower(b, *args, **kwargs)

    return lower_matmul


def unless_paired(lower: Lower) -> Lower:
    """Transposed convolution, and so the gradient of any, multiplies single floats."""

    def lower_convolution(b: Builder, *args: Any, **kwargs: Any) -> Any:
        is_slower = result_dtype(b) in IN_PAIRS + ON_TILES and not is_exported(b)
        need(not is_slower, "PyTorch multiplies these halves several at a time")
        return lower(b, *args, **kwargs)

    return lower_convolution


def extend(table: Lowerings) -> None:
    """Let the reductions, normalisations and pools take halves."""
    table.wrap(_ACCUMULATING, halves.in_single)
