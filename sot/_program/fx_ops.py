"""The IR's nodes and other frameworks' layers, in PyTorch's functions."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional as F

from sot._core import Node
from sot._program.portable import emit_common
from sot._program.segments import evaluate

#: Those that `emit_common` does not cover.
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "trunc_div": lambda x, y: torch.div(x, y, rounding_mode="trunc"),
    "trunc_mod": torch.fmod,
    "sign": lambda x: torch.where(x != x, x, torch.sign(x)),  # PyTorch's own gives 0 for NaN.
}


def _slice(tracer: Any, node: Node, x: Any) -> Any:
    axis = node.ints[0]
    start, step, length = map(tracer.compute, [*node.dims, node.shape[axis]])
    if node.dims[1] == 1:
        return torch.narrow(x, axis, start, length)
    if evaluate(node.dims, tracer.body.segment.symbols)[1] > 0:
        return x[(slice(None),) * axis + (slice(start, start + (length - 1) * step + 1, step),)]
    return torch.index_select(x, axis, tracer.apply(torch.arange, length) * step + start)


def emit(tracer: Any, node: Node, operands: list[Any]) -> Any:
    """Add the nodes for one of the IR's."""
    dtype, axes = getattr(torch, node.dtype), node.ints
    x: Any = operands[0] if operands else None

    def shape() -> list[Any]:
        return [tracer.compute(size) for size in node.shape]

    match node.op:
        case "constant" | "size" | "scalar":
            value = node.literal if node.op == "constant" else x
            value = tracer.compute(node.dims[0]) if node.op == "size" else value
            return tracer.apply(torch.full, shape(), value, dtype=dtype)
        case "iota":
            return tracer.apply(torch.arange, *shape(), dtype=dtype)
        case "reshape":
            return x.reshape(shape())
        case "permute":
            return x.permute(axes)
        case "slice":
            return _slice(tracer, node, x)
        case "broadcast":
            return x.expand(shape())
        case "concat":
            return torch.cat(operands, axes[0])
        case "gather":
            return torch.index_select(x, axes[0], operands[1].reshape(-1)).reshape(shape())
        case "cumsum" | "cumprod":
            return getattr(torch, node.op)(x, *node.attributes["axis"], dtype=dtype)
        case "cast":
            return x.to(dtype)
        case "reduce_sum":
            return x.sum(axes, keepdim=True, dtype=dtype)
        case "reduce_prod":
            for axis in axes:
                x = x.prod(axis, keepdim=True, dtype=dtype)
            return x
        case "reduce_min":
            return x.amin(axes, keepdim=True)
        case "reduce_max":
            return x.amax(axes, keepdim=True)
    own = _ELEMENTWISE.get(node.op)
    return own(*operands) if own else emit_common(torch, node, operands)


def _matmul(x: Any, y: Any, transpose_x: bool = False, transpose_y: bool = False) -> Any:
    return torch.matmul(x.mT if transpose_x else x, y.mT if transpose_y else y)


def _linear(x: Any, weight: Any, bias: Any, transposed: bool = False) -> Any:
    return F.linear(x, weight if transposed else weight.mT, bias)


def _padding(padding: Any, algorithm: str, layout: str) -> list[int]:
    """Read Paddle's way to give the padding of an image."""
    sides = list(padding) if len(padding) == 2 else list(padding[::2])
    if layout != "NCHW" or algorithm == "SAME" or list(padding[1::2]) not in (sides, sides[1:]):
        raise ValueError("only NCHW with equal padding on both sides has a counterpart")
    return [0, 0] if algorithm == "VALID" else sides


def _conv2d(x: Any, weight: Any, *options: Any) -> Any:
    stride, padding, algorithm, dilation, groups, layout = options[:6]
    return F.conv2d(x, weight, None, stride, _padding(padding, algorithm, layout), dilation, groups)


def _depthwise_conv2d(x: Any, weight: Any, *options: Any) -> Any:
    stride, padding, algorithm, groups, dilation, layout = options[:6]
    return _conv2d(x, weight, stride, padding, algorithm, dilation, groups, layout)


def _pool2d(x: Any, window: Any, stride: Any, padding: Any, *options: Any) -> Any:
    ceil_mode, exclusive, layout, kind, whole, adaptive, algorithm = options
    padding = _padding(padding, algorithm, layout)
    if whole or adaptive:
        pool = F.adaptive_max_pool2d if kind == "max" else F.adaptive_avg_pool2d
        return pool(x, 1 if whole else window)
    if kind == "max":
        return F.max_pool2d(x, window, stride, padding, ceil_mode=ceil_mode)
    return F.avg_pool2d(x, window, stride, padding, ceil_mode, not exclusive)


def _einsum(equation: str, *operands: Any, optimize: Any = False) -> Any:
    return torch.einsum(equation, *operands)


LAYERS: dict[tuple[str | None, str], Callable[..., Any]] = {
    **{("numpy", name): torch.matmul for name in ("matmul", "dot")},
    **{("paddle", name): _matmul for name in ("matmul", "bmm", "mv")},
    **{("paddle", name): _linear for name in ("linear", "linear_v2")},
    **{(framework, "einsum"): _einsum for framework in ("numpy", "paddle")},
    ("paddle", "conv2d"): _conv2d,
    ("paddle", "depthwise_conv2d"): _depthwise_conv2d,
    ("paddle", "pool2d"): _pool2d,
}
