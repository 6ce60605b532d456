"""The calls that the sweep times, and their arguments."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

FLOATS = ("float32", "float64")
INTEGERS = ("uint8", "int32", "int64")
SHAPES = ((128, 128), (1024, 1024), (65536, 6), (6, 65536))
LAYOUTS = {"dense": "x", "transposed": "x.T", "every other": "x[:, ::2]"}

#: `m` is the framework, `x` and `y` are matrices, `v` is as long as a row, `i` numbers some rows,
#: `k` is a number that changes, and `AXIS` stands for each axis and for both.
EXPRESSIONS = {
    FLOATS: """
        m.exp(x); m.log(x); m.log1p(x); m.sqrt(x); m.sin(x); m.sin(x * 1e6); m.tan(x); m.tanh(x);
        m.atan(x); m.asin(x); m.sinh(x); m.floor(x); m.atan2(x, y); m.hypot(x, y); x ** y; x ** 3;
        x / y; x % y; x // y; x.mean(AXIS); x.var(AXIS); x.std(AXIS); x.prod(AXIS); x @ v;
        x[:, 0] @ x; x[:4] @ x.T; (z := x[:512, :512]).T @ z; m.outer(v[:512], v[:512])
    """,
    INTEGERS: "x // k; x % k; x // (y + 1); x >> 2; x & y",
    FLOATS + INTEGERS: """
        x + y; x * v; m.maximum(x, y); m.where(x > y, x, y); m.clip(x, 1, 9); abs(x); x[i];
        x[:, i % 3]; x.sum(AXIS); m.amax(x, AXIS); x.argmax(AXIS); (x > y).argmax(AXIS);
        (x > y).sum(AXIS); x.cumsum(0); x.cumsum(1); m.roll(x, 1, 1); m.tril(x);
        m.stack([x, y], -1);
        m.concatenate([x, y], 1); m.flip(x, (1,)); x.reshape(-1); m.zeros_like(x); m.tile(x, (1, 2))
    """,
    ("bool",): "x.any(AXIS); x.all(AXIS); x.argmax(AXIS); x.sum(AXIS); x & y; m.where(x, 1.0, 2.0)",
}

#: The sides of matmuls, and the most elements and multiplications in one.
SIDES, MOST_ELEMENTS, MOST_MULTIPLICATIONS = (1, 4, 6, 24, 128, 1024, 32768), 1 << 22, 1 << 27
IMAGES = ((1, 3, 128, 128), (1, 32, 64, 64), (8, 64, 16, 16), (4, 256, 7, 7), (32, 16, 8, 8))
#: `y` are filters with these outputs, inputs and taps, in which `c` counts the images' channels.
LAYERS = {
    "c, c, 1": "conv2d(x, y); conv2d(x, y, None, 2)",
    "4, c, 1": "conv2d(x, y)",
    "c, c, 3": "conv2d(x, y, None, 1, 1); conv2d(x, y, None, 2, 1); conv_transpose2d(x, y)",
    "64, c, 5": "conv2d(x, y, None, 2, 2)",
    "c, 1, 3": "conv2d(x, y, None, 1, 1, 1, len(y)); conv2d(x, y, None, 2, 1, 1, len(y))",
    "c, 1, 7": "conv2d(x, y, None, 1, 3, 1, len(y))",
    "1, 1, 1": """
        max_pool2d(x, 3, 2, 1); max_pool2d(x, 2); avg_pool2d(x, 3, 2, 1); avg_pool2d(x, 2);
        avg_pool2d(-x, 3, 2, 1); max_pool2d(-x, 3, 2, 1); adaptive_avg_pool2d(x, 1);
        group_norm(x, 1)
    """,
}


def _random(framework: Any, shape: tuple[int, ...], dtype: str, seed: int = 0) -> Any:
    values: Any = np.random.default_rng(seed).uniform(0.1, 0.9, shape)
    if dtype not in FLOATS:
        values = values > 0.5 if dtype == "bool" else values * 100
    return _convert(framework, values.astype(dtype))


def _convert(framework: Any, array: Any) -> Any:
    return (getattr(framework, "to_tensor", None) or framework.asarray)(array)


def _matrix(framework: Any, shape: tuple[int, int], dtype: str, layout: str, seed: int) -> Any:
    rows, columns = shape
    stored = {"transposed": (columns, rows), "every other": (rows, 2 * columns)}.get(layout, shape)
    return eval(LAYOUTS[layout], {"x": _random(framework, stored, dtype, seed)})


def _text(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


class Call(NamedTuple):
    expression: str
    dtype: str
    shape: tuple[int, int]
    layout: str

    def __str__(self) -> str:
        return f"{self.expression}  [{self.dtype} {_text(self.shape)} {self.layout}]"

    def arguments(self, framework: Any) -> tuple[Any, ...]:
        x, y = (_matrix(framework, self.shape, self.dtype, self.layout, seed) for seed in (0, 1))
        rows = np.random.default_rng(0).integers(0, self.shape[0], 256)
        return x, y, _random(framework, self.shape[1:], self.dtype, 2), _convert(framework, rows)


class Matmul(NamedTuple):
    expression: str
    sides: tuple[int, int, int]
    layouts: tuple[str, str]

    def __str__(self) -> str:
        return f"{self.expression}  [float32 {_text(self.sides)} {' by '.join(self.layouts)}]"

    def arguments(self, framework: Any) -> tuple[Any, ...]:
        x = _matrix(framework, self.sides[:2], "float32", self.layouts[0], 0)
        return x, _matrix(framework, self.sides[1:], "float32", self.layouts[1], 1), None, None


class Layer(NamedTuple):
    expression: str
    shape: tuple[int, int, int, int]
    filters: str
    layout: str

    def __str__(self) -> str:
        return f"{self.expression}  [{_text(self.shape)} {self.layout}, {_text(self._filters())}]"

    def _filters(self) -> tuple[int, ...]:
        outputs, inputs, taps = eval(self.filters, {"c": self.shape[1]})
        return outputs, inputs, taps, taps

    def arguments(self, framework: Any) -> tuple[Any, ...]:
        x, y = (_random(framework, shape, "float32") for shape in (self.shape, self._filters()))
        if self.layout == "channels last":
            x, y = (each.contiguous(memory_format=framework.channels_last) for each in (x, y))
        return x, y, None, None


Case = Call | Matmul | Layer


def _alone_and_fused(call: str) -> tuple[str, str]:
    return call, f"({call}) + 1"


def _calls() -> Iterator[Case]:
    for dtypes, text in EXPRESSIONS.items():
        for template in map(str.strip, text.split(";")):
            calls = dict.fromkeys(template.replace("AXIS", axis) for axis in ("0", "1", "None"))
            for call, *rest in itertools.product(calls, dtypes, SHAPES, LAYOUTS):
                yield from (Call(each, *rest) for each in _alone_and_fused(call))


def _matmuls() -> Iterator[Case]:
    layouts = (("dense", "dense"), ("dense", "transposed"), ("transposed", "dense"))
    for m, k, n in itertools.product(SIDES, repeat=3):
        if max(m * k, k * n, m * n) <= MOST_ELEMENTS and m * k * n <= MOST_MULTIPLICATIONS:
            for call, each in itertools.product(_alone_and_fused("x @ y"), layouts):
                yield Matmul(call, (m, k, n), each)


def _layers(layouts: tuple[str, ...]) -> Iterator[Case]:
    for filters, text in LAYERS.items():
        for call, shape, layout in itertools.product(text.split(";"), IMAGES, layouts):
            for each in _alone_and_fused(f"m.nn.functional.{call.strip()}"):
                yield Layer(each, shape, filters, layout)


def cases(framework: str) -> list[Case]:
    layouts = {"numpy": (), "paddle": ("dense",), "torch": ("dense", "channels last")}[framework]
    return [*_calls(), *_matmuls(), *_layers(layouts)]
