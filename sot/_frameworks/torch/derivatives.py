"""The calls that are differentiated natively, with PyTorch's answers at kinks and infinities."""

import dataclasses
import functools
from typing import Any

import torch

from sot._core import Builder, Value
from sot._frameworks.lowering import gradients, halves, indexing, shapes, windows
from sot._frameworks.lowering.values import Lowerings, in_place, need, need_numbers
from sot._frameworks.tables import Lower
from sot._frameworks.torch.attention import attention
from sot._frameworks.torch.autocast import Autocast
from sot._frameworks.torch.halves import unless_paired, with_small_gradients
from sot._frameworks.torch.layers import batch_norm_by_batch, layer_norm, max_pools
from sot._frameworks.torch.losses import LOSSES
from sot._frameworks.torch.lowerings import LOWERINGS, METHOD_LOWERINGS, with_keywords

#: The graph's own rules give these PyTorch's gradients.
_AS_LOWERED = """
    subtract multiply divide
    add sub rsub mul div neg abs maximum minimum where masked_fill addcmul leaky_relu tril triu
    exp expm1 log log1p log2 log10 sqrt sin cos tan tanh sinh cosh atan erf
    sum cumsum mean var rms_norm group_norm batch_norm adaptive_avg_pool1d adaptive_avg_pool2d
    matmul bmm linear addmm outer drawing_dropout drawing_feature_dropout drawing_attention
    conv1d conv2d conv_transpose1d conv_transpose2d avg_pool1d avg_pool2d
    to view reshape view_as flatten unflatten squeeze unsqueeze transpose t permute movedim expand
    expand_as narrow select unbind split chunk flip repeat broadcast_tensors idle_dropout
    __getitem__ index_select gather
    __add__ __radd__ __sub__ __mul__ __rmul__ __neg__ __abs__
"""

#: By the name of the call's ordinary lowering.
DERIVATIVES = Lowerings({name: LOWERINGS[name] for name in (*_AS_LOWERED.split(), *LOSSES)})
_define = DERIVATIVES.define

for _name in ("cat", "stack", "pad", "roll"):
    DERIVATIVES[_name] = gradients.joining(LOWERINGS[_name])
for _name in ("amax", "amin"):
    DERIVATIVES[_name] = gradients.without_nan(LOWERINGS[_name])


def _power_derivative(b: Builder, x: Value, y: Value, exponent: Any) -> Value:
    need(type(exponent) in (int, float) and exponent not in (0, 1), "the gradient of this exponent")
    lowered: Value = x if exponent == 2 else LOWERINGS["pow"](b, x, exponent - 1)
    return lowered * float(exponent)


def _silu_derivative(b: Builder, x: Value, y: Value) -> Value:
    gate = gradients.sigmoid(b, x)
    return gate * (1 + x * (1 - gate))


def _gelu_derivative(b: Builder, x: Value, y: Value, *, approximate: str = "none") -> Value:
    return gradients.gelu_derivative(b, x, approximate != "none")


def _elu_derivative(b: Builder, x: Value, y: Value, alpha: Any = 1) -> Value:
    _refuse_nan(b, x)
    return b.apply("select", x <= 0, b.apply("exp", x) * alpha, 1)


DERIVATIVES.update(
    gradients.with_derivatives(
        LOWERINGS,
        reciprocal=lambda b, x, y: -(y * y),
        rsqrt=lambda b, x, y: y * y * y * -0.5,
        square=lambda b, x, y: x * 2,
        silu=_silu_derivative,
        gelu=_gelu_derivative,
        elu=_elu_derivative,
        pow=_power_derivative,
        __pow__=_power_derivative,
    )
)


@_define("relu")
def _relu(b: Builder, x: Value) -> Value:
    y = LOWERINGS["relu"](b, x)
    return gradients.gated(b, y, x, ~(y <= 0))


@functools.cache
def _clamp_passes_ties() -> bool:
    """PyTorch 2.13 passes the gradient at a bound, and 2.14 drops it."""
    with torch.inference_mode(False), torch.enable_grad():
        x = torch.zeros((), device="cpu", requires_grad=True)
        return bool(torch.autograd.grad(x.clamp(0, 1), x)[0])


@_define("clamp clip")
def _clamp(b: Builder, x: Value, min: Any = None, max: Any = None) -> Value:  # noqa: A002
    need_numbers(min, max)
    inside = b.to(True, "bool")
    if min is not None:
        inside = x >= min if _clamp_passes_ties() else x > min
    if max is not None:
        inside &= x <= max if _clamp_passes_ties() else x < max
    return gradients.gated(b, LOWERINGS["clamp"](b, x, min, max), x, inside)


def _refuse_nan(b: Builder, x: Value) -> None:
    """The gradient at NaN differs between a kernel's vector code and its scalar tail."""
    b.require(~b.apply("isnan", x))


@_define("hardtanh")
def _hardtanh(b: Builder, x: Value, min_val: Any = -1, max_val: Any = 1) -> Value:
    _refuse_nan(b, x)
    y = LOWERINGS["hardtanh"](b, x, min_val, max_val)
    return gradients.gated(b, y, x, (x > min_val) & (x < max_val))


DERIVATIVES.update(
    clamp_min=lambda b, x, bound: _clamp(b, x, min=bound),
    clamp_max=lambda b, x, bound: _clamp(b, x, max=bound),
    relu6=lambda b, x: _hardtanh(b, x, 0, 6),
)


@_define("logsumexp")
def _logsumexp(b: Builder, x: Value, dim: Any, keepdim: Any = False) -> Value:
    axes = shapes.axes_of(dim, x.ndim)
    need(axes, "a tensor of rank 0")
    weights = b.hold(b.apply("exp", x - b.logsumexp(x, axes, True)))
    y = b.logsumexp(x, axes, bool(keepdim))
    return b.custom_gradient(y, b.reduce("sum", weights * x, axes, bool(keepdim)))


@_define("std")
def _std(b: Builder, x: Value, *args: Any, **kwargs: Any) -> Value:
    wide = LOWERINGS["var"](b, b.to(x, "float64"), *args, **kwargs)
    y = b.apply("sqrt", wide)
    derivative = b.apply("select", b.apply("eq", y, 0), 0, 0.5 / y)
    return b.to(gradients.with_derivative(b, y, wide, derivative), x.dtype)


@_define("__truediv__")
def _divide(b: Builder, x: Any, y: Any) -> Any:
    if isinstance(x, Value):
        return LOWERINGS["__truediv__"](b, x, y)
    return LOWERINGS["mul"](b, DERIVATIVES["reciprocal"](b, y), x)


@_define("embedding")
def _embedding(
    b: Builder, weight: Value, indices: Value, padding_idx: Any = -1, *flags: Any, **named: Any
) -> Value:
    rows: Value = LOWERINGS["embedding"](b, weight, indices, padding_idx, *flags, **named)
    need(not any([*flags, *named.values()]), "a sparse or scaled gradient")
    if padding_idx < 0:
        return rows
    learns = b.apply("ne", indexing.positions(b, indices), padding_idx)
    return gradients.gated(b, rows, rows, shapes.unsqueeze(b, learns, -1))


DERIVATIVES.update(
    max_pools(windows.first_maximum) | gradients.softmaxes(LOWERINGS),
    layer_norm=functools.partial(layer_norm, learns=True),
    training_batch_norm=batch_norm_by_batch,
    scaled_dot_product_attention=functools.partial(attention, learns=True),
)
DERIVATIVES.wrap(
    "gelu layer_norm reciprocal relu rsqrt sigmoid silu softmax square", halves.in_single
)
DERIVATIVES.wrap("addmm bmm linear matmul", with_small_gradients)
DERIVATIVES.wrap("conv1d conv2d", unless_paired)
for _name in ("add", "sub", "mul", "div", "masked_fill", "relu", "hardtanh", "relu6", "silu"):
    DERIVATIVES[f"{_name}_"] = in_place(DERIVATIVES[_name])

_BY_LOWERING = {
    LOWERINGS[name]: derivative if derivative is LOWERINGS[name] else with_keywords(derivative)
    for name, derivative in DERIVATIVES.items()
}
_BY_LOWERING[METHOD_LOWERINGS["where"]] = METHOD_LOWERINGS["where"]


def lowering(lower: Lower) -> Lower | None:
    """Do `Autograd.lowering`."""
    if not isinstance(lower, Autocast):
        return _BY_LOWERING.get(lower)
    derivative = _BY_LOWERING.get(lower.lower)
    return None if derivative is None else dataclasses.replace(lower, lower=derivative)


#: PyTorch's gradients of these mix what they saved in ways that show only after a write.
PRIVATE = {
    **dict.fromkeys(("amax", "amin", "logsumexp"), (0, True)),
    **dict.fromkeys(("group_norm", "rms_norm"), (1, False)),
    "scaled_dot_product_attention": (4, True),
    "std": (1, True),
}
_PRIVATE_BY_LOWERING = {LOWERINGS[name]: tensors for name, tensors in PRIVATE.items()}


def private_tensors(lower: Lower) -> tuple[int, bool] | None:
    """Do `Autograd.private_tensors`."""
    return _PRIVATE_BY_LOWERING.get(lower.lower if isinstance(lower, Autocast) else lower)
