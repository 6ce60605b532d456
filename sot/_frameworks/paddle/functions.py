"""Paddle's Python functions that are not inlined, as graph operations, by name."""

from typing import Any

import paddle

from sot._core import Builder, Value
from sot._frameworks.lowering import elementwise, norms, reductions, shapes, values
from sot._frameworks.lowering.reductions import chosen_axes
from sot._frameworks.lowering.values import Lowerings, need, result_dtype
from sot._frameworks.paddle import pointwise
from sot._frameworks.paddle.lowerings import full_like, reshape

FUNCTION_LOWERINGS = Lowerings()
_define = FUNCTION_LOWERINGS.define


@_define("full")
def _full(b: Builder, shape: Any, fill_value: Any, dtype: Any = None) -> Value:
    return values.full(b, shapes.listed(shape), fill_value, result_dtype(b))


def _constructors(name: str, value: int) -> None:
    def from_shape(b: Builder, shape: Any, dtype: Any = None) -> Any:
        # In `zeros(2, 3)` the second argument is a size.
        need(not values.is_int(dtype), "sizes that are not in a list")
        return _full(b, shape, value)

    FUNCTION_LOWERINGS[name] = from_shape
    FUNCTION_LOWERINGS[f"{name}_like"] = lambda b, x, dtype=None: full_like(b, x, value)


_constructors("zeros", 0)
_constructors("ones", 1)
FUNCTION_LOWERINGS["full_like"] = full_like


@_define("reshape")
def _reshape(b: Builder, x: Value, shape: Any) -> Value:
    values.need_ints(shape)
    # Asking guards the answer: given its own shape, the function returns `x` itself.
    return x if tuple(shape) == x.shape else reshape(b, x, shape)


@_define("where")
def _where(b: Builder, condition: Value, x: Any, y: Any) -> Value:
    # A Python float first becomes a tensor of the default dtype, which may round it.
    if any(map(values.is_real, (x, y))):
        need(result_dtype(b) == paddle.get_default_dtype(), "a float beside a non-default dtype")
    return elementwise.where(b, condition, x, y, result_dtype(b))


@_define("clip")
def _clip(b: Builder, x: Value, min: Any = None, max: Any = None) -> Any:  # noqa: A002
    # A missing bound is the largest finite value, so infinities are clipped too.
    values.need_floats(x)
    largest = values.LARGEST[x.dtype]
    return pointwise.clip(b, x, -largest if min is None else min, largest if max is None else max)


@_define("var")
def _var(
    b: Builder, x: Value, axis: Any = None, unbiased: Any = True, keepdim: Any = False
) -> Value:
    need(x.ndim > 0, "a tensor of rank 0")
    correction = unbiased is None or bool(unbiased)
    return reductions.variance(b, x, chosen_axes(x, axis), correction, keepdim, holds_mean=False)


@_define("batch_norm")
def batch_norm(
    b: Builder,
    x: Value,
    running_mean: Value,
    running_var: Value,
    weight: Any = None,
    bias: Any = None,
    training: Any = False,
    momentum: Any = 0.9,
    epsilon: Any = 1e-5,
    data_format: Any = "NCHW",
    use_global_stats: Any = None,
    *,
    by_batch: bool = False,
) -> Value:
    axis = 1 if data_format[1] == "C" else x.ndim - 1
    tensors = running_mean, running_var, weight, bias
    if not by_batch:
        return norms.batch_norm(b, x, axis, tensors, pointwise.single(b, epsilon))
    # Outside training, the gradient kernel takes the running statistics whatever the flag says.
    need(training is True and not use_global_stats, "the batch's statistics outside training")
    kept = b.to(pointwise.single(b, momentum), "float64")
    shares = b.to(kept, x.dtype), b.to(1 - kept, x.dtype)
    return norms.batch_norm_by_batch(b, x, axis, tensors, pointwise.single(b, epsilon), shares, 0)


# This has only a differentiable form: a plain region would advance the statistics' versions.
FUNCTION_LOWERINGS["training_batch_norm"] = lambda *args, **kwargs: need(
    False, "updating running statistics without a gradient"
)

FUNCTION_LOWERINGS.update(
    arange=lambda b, start=0, end=None, step=1, dtype=None: values.arange(b, start, end, step),
    std=lambda b, *args, **kwargs: b.apply("sqrt", _var(b, *args, **kwargs)),
)
FUNCTION_LOWERINGS.wrap(" ".join(FUNCTION_LOWERINGS), values.with_keywords)
