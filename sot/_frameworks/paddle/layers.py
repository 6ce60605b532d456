"""Paddle's convolution and pooling kernels as graph operations, by name."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import shapes, windows
from sot._frameworks.lowering.values import LARGEST, Lowerings, counted, need

LAYERS = Lowerings()


def _channels_first(
    b: Builder, x: Value, data_format: Any, lower: Callable[[Value], Value]
) -> Value:
    if data_format == "NCHW":
        return lower(x)
    need(data_format == "NHWC", f"the format {data_format!r}")
    return b.copy(b.permute(lower(b.permute(x, (0, 3, 1, 2))), (0, 2, 3, 1)))


def _paddings(x: Value, taps: Any, strides: Any, padding: Any, algorithm: Any) -> Any:
    if algorithm == "SAME":
        settings = (x.shape[2:], windows.per_axis(taps, 2), windows.per_axis(strides, 2))
        widths = [
            max(count - 1 - operator.index((size - 1) % stride), 0)
            for size, count, stride in zip(*settings, strict=True)
        ]
        return [(width // 2, width - width // 2) for width in widths]
    need(algorithm in ("EXPLICIT", "VALID"), f"the padding {algorithm!r}")
    if algorithm == "VALID" or len(shapes.listed(padding)) != 4:
        return windows.symmetric(0 if algorithm == "VALID" else padding, 2)
    top, bottom, left, right = windows.per_axis(padding, 4)
    return [(top, bottom), (left, right)]


@LAYERS.define("conv2d")
def _conv2d(b: Builder, x: Value, weight: Value, *args: Any) -> Value:
    strides, padding, algorithm, dilations, groups, data_format = counted(args, 6)

    def lower(images: Value) -> Value:
        taps = weight.shape[2:]
        paddings = _paddings(images, taps, strides, padding, algorithm)
        # Padding to the same size overrides the dilation.
        steps = 1 if algorithm == "SAME" else dilations
        window = windows.describe(images, taps, strides, steps, paddings)
        return windows.conv(b, images, weight, window, groups)

    return _channels_first(b, x, data_format, lower)


@LAYERS.define("depthwise_conv2d")
def _depthwise_conv2d(b: Builder, x: Value, weight: Value, *args: Any) -> Value:
    strides, padding, algorithm, groups, dilations, data_format = counted(args, 6)
    return _conv2d(b, x, weight, strides, padding, algorithm, dilations, groups, data_format)


@LAYERS.define("conv2d_transpose depthwise_conv2d_transpose")
def _conv2d_transpose(b: Builder, x: Value, weight: Value, *args: Any) -> Value:
    strides, padding, extension, size, algorithm, groups, dilations, data_format = counted(args, 8)
    need(not size and algorithm != "SAME", "a result whose size is asked for")

    def lower(images: Value) -> Value:
        paddings = _paddings(images, weight.shape[2:], strides, padding, algorithm)
        return windows.conv_transpose(
            b, images, weight, strides, dilations, paddings, extension or 0, groups
        )

    return _channels_first(b, x, data_format, lower)


def pool2d(
    maximum: Callable[..., Value],
    b: Builder,
    x: Value,
    taps: Any,
    strides: Any,
    padding: Any,
    *args: Any,
) -> Value:
    ceil_mode, exclusive, data_format, kind, is_global, adaptive, algorithm = counted(args, 7)
    need(not is_global, "global pooling")
    need(kind == "avg" or (kind == "max" and not adaptive), "adaptive max pooling")

    def lower(images: Value) -> Value:
        if adaptive:
            return windows.adaptive_pool(b, "mean", images, windows.per_axis(taps, 2))
        paddings = _paddings(images, taps, strides, padding, algorithm)
        window = windows.describe(images, taps, strides, 1, paddings, ceil_mode)
        # Every window holds a part of the image.
        need(all(max(s.before, s.after) < s.taps for s in window), "padding as wide as the window")
        if kind == "avg":
            # It counts as much padding behind as in front.
            window = [s._replace(after=s.before) for s in window]
            return windows.average_pool(b, images, window, not exclusive)
        peaks = maximum(b, images, window)
        # Paddle starts from the lowest finite number, and forgets a NaN unless that comes last.
        b.require(peaks >= -LARGEST["float32"])
        return peaks

    return _channels_first(b, x, data_format, lower)


LAYERS["pool2d"] = functools.partial(pool2d, windows.max_pool)
