"""The frameworks' calls that become one ONNX op, without the way through the IR."""

import functools
from collections.abc import Callable
from typing import Any

from sot._frameworks.lowering.shapes import listed
from sot._frameworks.lowering.values import counted, need
from sot._frameworks.lowering.windows import per_axis
from sot._program.onnx_graph import Tensor


def _einsum(equation: str, *operands: Any, optimize: Any = False) -> Any:
    is_list = len(operands) == 1 and isinstance(operands[0], tuple | list)
    first, *others = operands[0] if is_list else operands
    return first.apply("Einsum", *others, equation=equation)


def _resize(x: Tensor, sizes: Any, scales: Any, mode: str, coordinates: str) -> Tensor:
    options = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": "floor"}
    if not scales:
        whole = x.graph.apply("Concat", x.apply("Shape", end=2), list(sizes), axis=0)
        return x.apply("Resize", None, None, whole, **options)
    return x.apply("Resize", None, x.graph.constant([1, 1, *scales], "float32"), **options)


def _nearest(x: Tensor, sizes: Any, scales: Any) -> Tensor:
    return _resize(x, sizes, scales, "nearest", "asymmetric")


def _linear(x: Tensor, sizes: Any, aligns_corners: bool, scales: Any) -> Tensor:
    if not aligns_corners:
        return _resize(x, sizes, scales, "linear", "half_pixel")
    need(not scales or all(s == int(s) for s in scales), "aligned corners at a fractional scale")
    return _resize(x, sizes, scales, "linear", "align_corners")


def _interpolate(
    x: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    name: str | None = None,
) -> Tensor:
    need(mode in ("nearest", "bilinear") and len(x.shape) == 4, f"the mode {mode!r} at this rank")
    need(data_format in (None, "NCHW"), f"the format {data_format!r}")
    need(not recompute_scale_factor, "the argument 'recompute_scale_factor'")
    sizes, scales = (None if v is None else (listed(v) * 2)[:2] for v in (size, scale_factor))
    if mode == "nearest":
        return _nearest(x, sizes, scales)
    if align_mode == 1 and not align_corners:
        return _resize(x, sizes, scales, "linear", "asymmetric")
    return _linear(x, sizes, align_corners, scales)


def _conv_transpose(
    rank: int,
    x: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    need(len(x.shape) == rank + 2, "no batch axis")
    return x.apply(
        "ConvTranspose",
        weight,
        bias,
        strides=per_axis(stride, rank),
        pads=per_axis(padding, rank) * 2,
        output_padding=per_axis(output_padding, rank),
        group=groups,
        dilations=per_axis(dilation, rank),
    )


def _conv2d_transpose(x: Tensor, weight: Tensor, *args: Any) -> Tensor:
    stride, padding, extra, size, algorithm, groups, dilation, layout = counted(args, 8)
    need((layout, algorithm) == ("NCHW", "EXPLICIT"), "NHWC, or padding by name")
    need(not size, "the argument 'output_size'")
    return _conv_transpose(2, x, weight, None, stride, padding, extra or 0, groups, dilation)


LAYERS: dict[tuple[str | None, str], Callable[..., Any]] = {
    **{(framework, "einsum"): _einsum for framework in ("numpy", "torch", "paddle")},
    **{("torch", f"upsample_nearest{n}d"): _nearest for n in (1, 2)},
    **{("torch", name): _linear for name in ("upsample_linear1d", "upsample_bilinear2d")},
    **{("torch", f"conv_transpose{n}d"): functools.partial(_conv_transpose, n) for n in (1, 2)},
    ("paddle", "interpolate"): _interpolate,
    ("paddle", "conv2d_transpose"): _conv2d_transpose,
}
