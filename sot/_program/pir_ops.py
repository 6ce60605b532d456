"""The IR's nodes and other frameworks' layers, in Paddle's functions."""

import functools
import math
from collections.abc import Callable
from typing import Any

import paddle
from paddle.nn import functional as F

from sot._core import Node
from sot._program.portable import emit_common


def scalar(value: Any, dtype: str | None) -> Any:
    """Make a value of the program from a number, unless it is one."""
    if isinstance(value, paddle.pir.Value):
        return value.astype(dtype) if dtype else value
    dtype = dtype or f"{type(value).__name__}64"
    if not isinstance(value, int) or abs(value) <= 2**53:
        return paddle.full([], value, dtype)
    # Paddle's constants pass through a double, which would round this.
    high, low, base = (paddle.full([], part, dtype) for part in (*divmod(value, 2**32), 2**32))
    return paddle.add(paddle.multiply(high, base), low)


def _truncated_remainder(x: Any, y: Any) -> Any:
    size = paddle.remainder(paddle.abs(x), paddle.abs(y))
    return paddle.where(x < 0, -size, size)


def _truncated_quotient(x: Any, y: Any) -> Any:
    if paddle.is_floating_point(x):
        return paddle.trunc(x / y)
    return paddle.floor_divide(x - _truncated_remainder(x, y), y)


#: Those that `emit_common` does not cover.
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "sub": paddle.subtract,
    "mul": paddle.multiply,
    "div": paddle.divide,
    "trunc_div": _truncated_quotient,
    "trunc_mod": _truncated_remainder,
    "eq": paddle.equal,
    "ne": paddle.not_equal,
    "lt": paddle.less_than,
    "le": paddle.less_equal,
    "gt": paddle.greater_than,
    "ge": paddle.greater_equal,
    "sign": lambda x: paddle.where(paddle.not_equal(x, x), x, paddle.sign(x)),
    "exp2": lambda x: paddle.pow(paddle.full_like(x, 2), x),
    "erfc": lambda x: 1 - paddle.erf(x),
}
_ON_BOOLS = {
    "minimum": paddle.logical_and,
    "maximum": paddle.logical_or,
    "reduce_min": paddle.all,
    "reduce_max": paddle.any,
}


def emit(builder: Any, node: Node, operands: list[Any]) -> Any:
    """Add the ops for one of the IR's nodes."""
    dtype, axes = node.dtype, node.ints
    x: Any = operands[0] if operands else None
    on_bools = _ON_BOOLS.get(node.op) if dtype == "bool" else None

    def shape() -> list[Any]:
        return [builder.compute(size) for size in node.shape]

    def spread(value: Any) -> Any:
        return paddle.expand(scalar(value, dtype), shape()) if node.shape else scalar(value, dtype)

    match node.op:
        case "constant":
            return spread(node.literal)
        case "size":
            return spread(builder.compute(node.dims[0]))
        case "scalar" | "broadcast":
            return spread(x)
        case "iota":
            return paddle.arange(0, *shape(), dtype=dtype)
        case "reshape":
            return paddle.reshape(x, shape())
        case "permute":
            return paddle.transpose(x, axes)
        case "slice":
            start, step, length = map(builder.compute, [*node.dims, node.shape[axes[0]]])
            if node.dims[1] == 1:
                return paddle.slice(x, axes, [start], [start + length])
            positions = paddle.arange(0, length, dtype="int64") * step + start
            return paddle.gather(x, positions, axes[0])
        case "concat":
            return paddle.concat(operands, axes[0])
        case "gather":
            return paddle.reshape(paddle.gather(x, operands[1].reshape([-1]), axes[0]), shape())
        case "cumsum" | "cumprod":
            return getattr(paddle, node.op)(x, *node.attributes["axis"]).astype(dtype)
        case "attention":
            key, value, scale, mask = [*operands, None][1:5]
            is_causal = node.attributes["causal"] == [1]
            return _attention(x * scale, key, value, mask, is_causal=is_causal, scale=1)
        case "cast":
            return x.astype(dtype)
        case "reduce_sum" | "reduce_prod" | "reduce_min" | "reduce_max":
            reduce = on_bools or getattr(paddle, node.op.removeprefix("reduce_"))
            return reduce(x, axis=axes, keepdim=True).astype(dtype)
    own = on_bools or _ELEMENTWISE.get(node.op)
    return own(*operands) if own else emit_common(paddle, node, operands)


def _matmul(x: Any, y: Any) -> Any:
    return paddle.matmul(x, y)


def _linear(x: Any, weight: Any, bias: Any = None) -> Any:
    y = paddle.matmul(x, weight, transpose_y=True)
    return y if bias is None else y + bias


def _addmm(x: Any, left: Any, right: Any) -> Any:
    return x + paddle.matmul(left, right)


def _plain(sizes: Any) -> Any:
    """PyTorch takes a list of one size for all axes."""
    return sizes[0] if isinstance(sizes, tuple | list) and len(sizes) == 1 else sizes


def _convolve(
    function: Callable[..., Any],
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    return function(x, weight, bias, _plain(stride), _plain(padding), _plain(dilation), groups)


def _max_pool2d(
    x: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Any:
    if dilation not in (1, (1, 1), [1, 1]):
        raise ValueError("Paddle's pooling has no dilation")
    window = _plain(kernel_size), _plain(stride) or None, _plain(padding)
    return F.max_pool2d(x, *window, ceil_mode=ceil_mode)


def _avg_pool2d(
    x: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Any:
    if ceil_mode or divisor_override:
        raise ValueError("Paddle divides otherwise with ceil_mode or divisor_override")
    window = _plain(kernel_size), _plain(stride) or None, _plain(padding)
    return F.avg_pool2d(x, *window, exclusive=not count_include_pad)


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: Any = None,
    enable_gqa: bool = False,
) -> Any:
    if enable_gqa:
        groups = query.shape[-3] // key.shape[-3]
        key, value = (paddle.repeat_interleave(x, groups, x.ndim - 3) for x in (key, value))
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    scores = paddle.matmul(query, key, transpose_y=True) * scale
    hidden = paddle.full_like(scores, -math.inf)
    if attn_mask is not None:
        is_bool = attn_mask.dtype == paddle.bool
        scores = paddle.where(attn_mask, scores, hidden) if is_bool else scores + attn_mask
    if is_causal:
        scores = paddle.where(paddle.tril(paddle.ones_like(scores)).astype("bool"), scores, hidden)
    # PyTorch gives zeros for a row that is wholly masked.
    is_masked = paddle.max(scores, axis=-1, keepdim=True) == -math.inf
    weights = paddle.where(is_masked, paddle.zeros_like(scores), F.softmax(scores))
    return paddle.matmul(weights, value)


def _einsum(equation: str, *operands: Any, optimize: Any = False) -> Any:
    is_list = len(operands) == 1 and isinstance(operands[0], tuple | list)
    return paddle.einsum(equation, *(operands[0] if is_list else operands))


LAYERS: dict[tuple[str | None, str], Callable[..., Any]] = {
    **{("numpy", name): _matmul for name in ("matmul", "dot")},
    **{("torch", name): _matmul for name in ("matmul", "mm", "bmm", "mv", "dot")},
    **{("torch", name): _addmm for name in ("addmm", "baddbmm")},
    **{(framework, "einsum"): _einsum for framework in ("numpy", "torch")},
    **{
        ("torch", name): functools.partial(_convolve, getattr(F, name))
        for name in ("conv1d", "conv2d", "conv3d")
    },
    ("torch", "linear"): _linear,
    ("torch", "max_pool2d"): _max_pool2d,
    ("torch", "avg_pool2d"): _avg_pool2d,
    ("torch", "adaptive_avg_pool2d"): lambda x, size: F.adaptive_avg_pool2d(x, _plain(size)),
    ("torch", "scaled_dot_product_attention"): _attention,
}
