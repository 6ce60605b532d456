"""The IR's nodes and Python's arithmetic, in ONNX's ops."""

import dataclasses
import math
import warnings
from typing import Any

from sot._core import Node, Step
from sot._frameworks.lowering.values import is_float, need
from sot._frameworks.tables import renamed
from sot._program.onnx_elementwise import FORMULAS, SINGLE_ONLY, where
from sot._program.onnx_graph import Graph, Tensor
from sot._program.segments import Size
from sot._program.walk import describe

#: Runtimes move every dtype, but compute in few.
_WIDER = {
    **dict.fromkeys(("bool", "int8", "int16", "uint8", "uint16"), "int32"),
    **dict.fromkeys(("float16", "bfloat16"), "float32"),
    "uint32": "int64",
}
_ON_ANY_DTYPE = ("cast", "and", "or", "xor", "not")
#: These have no kernel for uint64, and give the same bits in int64.
_WRAPPING = ("select", "neg", "reduce_sum", "reduce_prod", "cumsum", "dot")
_REDUCTIONS = renamed("""
    reduce_sum=ReduceSum reduce_prod=ReduceProd reduce_min=ReduceMin reduce_max=ReduceMax
""")


def _widened(op: str, x: Tensor) -> Tensor:
    if op in _ON_ANY_DTYPE:
        return x
    if op in _WRAPPING and x.dtype == "uint64":
        return x.to("int64")
    return x.to("float32" if op in SINGLE_ONLY else _WIDER.get(x.dtype, x.dtype))


def _sizes(builder: Any, shape: list[Size]) -> list[Any]:
    return [builder.compute(size) for size in shape]


def _broadcast(builder: Any, x: Tensor, shape: list[Size]) -> Tensor:
    """Nothing is left of the Expand unless some node needs all the elements."""
    if list(x.shape) == shape:
        return x
    source = x.compact
    return dataclasses.replace(source.apply("Expand", _sizes(builder, shape)), source=source)


def _elementwise(builder: Any, node: Node, operands: list[Tensor]) -> Tensor:
    if node.op in SINGLE_ONLY and node.dtype == "float64":
        step = describe(builder.body.steps[node.origin])
        warnings.warn(f"the ONNX model computes {step} in float32", RuntimeWarning, stacklevel=1)
    sources = [x.compact for x in operands]
    first = 1 if node.op == "select" else 0
    arguments = sources[:first] + [_widened(node.op, x) for x in sources[first:]]
    result = sources[0] if node.op == "cast" else FORMULAS[node.op](*arguments)
    shape = [
        size if any(x.shape and x.shape[axis] != 1 for x in sources) else 1
        for axis, size in enumerate(node.shape)
    ]
    shape = shape if any(x.shape for x in sources) else []
    return _broadcast(builder, builder.graph.shaped(result.to(node.dtype), shape), node.shape)


def _slice(builder: Any, node: Node, x: Tensor) -> Tensor:
    start, step, length = _sizes(builder, [*node.dims, node.shape[node.ints[0]]])
    if isinstance(step, int) and step > 0:
        return x.apply("Slice", [start], [start + length * step], node.ints, [step])
    positions = builder.graph.apply("Range", 0, length, 1) * step + start
    return x.apply("Gather", positions, axis=node.ints[0])


def _window(node: Node, images: Tensor) -> dict[str, Any]:
    """The IR has the number of positions, where ONNX has the padding behind."""
    options: dict[str, Any] = node.attributes
    names = ("taps", "strides", "dilations", "padding", "positions")
    behind = []
    for size, taps, stride, dilation, before, positions in zip(
        images.shape[2:], *(options[name] for name in names), strict=True
    ):
        span = (taps - 1) * dilation + 1
        fitting = [
            after
            for after in (before, *range(before + span + stride))
            if (size + (before + after - span)) // stride + 1 == positions
        ]
        need(fitting, "this padding")
        behind.append(fitting[0])
    return {
        "kernel_shape": options["taps"],
        "strides": options["strides"],
        "dilations": options["dilations"],
        "pads": options["padding"] + behind,
    }


def _max_pool(node: Node, x: Tensor) -> Tensor:
    window = _window(node, x)
    sides = zip(window["pads"], window["kernel_shape"] * 2, strict=True)
    need(all(pad < taps for pad, taps in sides), "padding as wide as the window")
    return x.apply("MaxPool", **window)


def _attention(builder: Any, node: Node, operands: list[Tensor]) -> Any:
    queries, keys, values, scale, *masks = operands
    last = len(node.shape) - 1
    scores = (queries @ keys.apply("Transpose", perm=[*range(last - 1), last, last - 1])) * scale
    if node.attributes["causal"] == [1]:
        sizes = _sizes(builder, [queries.shape[-2], keys.shape[-2]])
        hidden = builder.graph.constant(-math.inf, node.dtype).apply("Expand", sizes)
        scores += hidden.apply("Trilu", builder.graph.constant(1, "int64"))
    if not masks:
        return scores.apply("Softmax") @ values
    scores += masks[0].compact
    sees_nothing = scores.apply("ReduceMax", [-1]) == -math.inf
    return where(sees_nothing, 0, scores.apply("Softmax") @ values)


def _build(builder: Any, node: Node, operands: list[Any]) -> Any:
    graph: Graph = builder.graph
    x: Any = operands[0] if operands else None
    match node.op:
        case "input":
            return x
        case "constant" | "size" | "scalar":
            value = node.literal if node.op == "constant" else x
            value = builder.compute(node.dims[0]) if node.op == "size" else value
            scalar = graph.shaped(graph.convert(value, node.dtype), [])
            return _broadcast(builder, scalar, node.shape)
        case "iota":
            return graph.apply("Range", 0, builder.compute(node.shape[0]), 1)
        case "reshape":
            return x.apply("Reshape", _sizes(builder, node.shape), allowzero=1)
        case "permute":
            return x.apply("Transpose", perm=node.ints)
        case "slice":
            return _slice(builder, node, x)
        case "broadcast":
            return _broadcast(builder, x, node.shape)
        case "concat":
            return graph.apply("Concat", *operands, axis=node.ints[0])
        case "gather":
            return x.apply("Gather", operands[1], axis=node.ints[0])
        case "nonzero":
            return x.apply("NonZero").apply("Squeeze", [0])
        case "put":
            reduction = "add" if node.attributes["adds"] == [1] else "none"
            positions = operands[1].apply("Unsqueeze", [1])
            return x.apply("ScatterND", positions, operands[2], reduction=reduction)
        case "dot":
            return _widened(node.op, x) @ _widened(node.op, operands[1])
        case "cumsum":
            axis = graph.constant(node.attributes["axis"][0], "int64")
            return _widened(node.op, x).apply("CumSum", axis)
        case "conv":
            (groups,) = node.attributes["groups"]
            return x.apply("Conv", operands[1], group=groups, **_window(node, x))
        case "max_pool":
            return _max_pool(node, x)
        case "attention":
            return _attention(builder, node, operands)
    if node.op in _REDUCTIONS:
        return _widened(node.op, x).apply(_REDUCTIONS[node.op], node.ints, noop_with_empty_axes=1)
    need(node.op in FORMULAS or node.op == "cast", f"ONNX has no `{node.op}`")
    return _elementwise(builder, node, operands)


def emit(builder: Any, node: Node, operands: list[Any]) -> Any:
    """Add the ops for one of the IR's nodes."""
    return builder.graph.shaped(_build(builder, node, operands).to(node.dtype), node.shape)


#: The functions of Python's numbers, by their names in `operator`, `math` and `builtins`.
_ON_NUMBERS = renamed("""
    abs add sub mul neg pow eq ne lt le gt ge truediv=div floordiv=floor_div mod=floor_mod
    min=minimum max=maximum ceil floor trunc int=trunc round=rint
    sqrt exp log log2 log10 sin cos tanh
""")
_ON_INTEGERS = "abs add sub mul neg eq ne lt le gt ge floor_div floor_mod minimum maximum"


def compute_number(graph: Graph, step: Step, args: list[Any]) -> Tensor:
    """Do what Python does with sizes and other numbers that change."""
    name = step.function.__name__.strip("_")
    is_python = getattr(step.function, "__module__", None) in ("_operator", "math", "builtins")
    need(is_python and (name in _ON_NUMBERS or name == "float"), "it has no counterpart")
    if name == "float":
        return graph.convert(args[0], "float64")
    op = _ON_NUMBERS[name]
    has_floats = any(is_float(getattr(x, "dtype", type(x).__name__)) for x in args)
    dtype = "int64" if op in _ON_INTEGERS.split() and not has_floats else "float64"
    result = FORMULAS[op](*(graph.convert(x, dtype) for x in args))
    return result if step.result.size is None else result.to("int64")
