"""The tensors that a call's set-up asks for. Their values are quarters, so most sums are exact."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from tools.fuzz.libraries import Array, Differentiating, Library, Tensor, encoded

#: A prime, so that rows do not repeat.
_POOL_SIZE = 8191


@functools.cache
def _pool(dtype: str, values: str) -> Array:
    rng = np.random.default_rng(0)
    quarters = rng.integers(-12, 13, _POOL_SIZE)
    numbers: Array
    odd: list[float]
    if dtype == "bool":
        return quarters > 0
    if "int" in dtype:
        limits = np.iinfo(dtype)
        numbers = (quarters // 2 if limits.min else abs(quarters)).astype(dtype)
        odd = [0, limits.min, limits.max, -1 if limits.min else 1]
    else:
        numbers = quarters / 4
        odd = [0.0, -0.0, math.nan, math.inf, -math.inf]
        if values == "extreme":
            largest = np.finfo("float32" if dtype == "bfloat16" else dtype).max
            odd += [float(largest), -float(largest), 1 / float(largest), 100, -100, 2.0**-12, 4097]
    if values == "positive":
        numbers = abs(numbers) + (numbers == 0)
    elif values != "plain":
        places = np.flatnonzero(rng.random(_POOL_SIZE) < 0.2)
        numbers[places] = rng.choice(np.array(odd, numbers.dtype), len(places))
    pool = encoded(numbers, dtype)
    if "complex" in dtype:
        pool.imag = np.roll(pool.real, 1000)
    return pool


def _strides(shape: Sequence[int], layout: str) -> list[int]:
    if layout == "overlapping":
        return [1] * len(shape)
    axes = list(range(len(shape)))
    order = {"transposed": axes, "rotated": axes[-2::-1] + axes[-1:]}.get(layout, axes[::-1])
    strides, step = [0] * len(shape), 2 if layout == "stepped" else 1
    for axis in order:
        strides[axis] = step
        step *= max(shape[axis], 1) + (layout == "padded")
    if shape and layout == "expanded":
        strides[0] = 0
    if shape and layout == "reversed":
        strides[-1] *= -1
    if shape and layout == "upside down":
        strides[0] *= -1
    return strides


class Inputs:
    """Makes the same tensors whenever it has the same seed."""

    def __init__(self, library: Library, seed: int) -> None:
        self.library = library
        #: The whole memory of the views, since their gaps must stay as they are.
        self.bases: list[Tensor] = []
        self.leaves: list[Tensor] = []
        self._position = seed * 1009

    def _take(self, count: int, dtype: str, values: str) -> Array:
        start = self._position % _POOL_SIZE
        self._position += count + 1
        pool = _pool(dtype, values)
        if start + count <= _POOL_SIZE:
            return pool[start : start + count].copy()
        return np.resize(np.roll(pool, -start), count)

    def tensor(
        self,
        shape: Sequence[int],
        dtype: str,
        layout: str = "dense",
        values: str = "plain",
        grad: bool = False,
    ) -> Tensor:
        if layout == "dense" or 0 in shape:
            memory = self._take(math.prod(shape), dtype, values).reshape(shape)
            tensor = self.library.tensor(memory, dtype)
        else:
            tensor, _ = self.pair(shape, dtype, layout, values)
        if grad and isinstance(self.library, Differentiating) and "float" in dtype:
            tensor = self.library.leaf(tensor)
            self.leaves.append(tensor)
        return tensor

    def pair(
        self, shape: Sequence[int], dtype: str, layout: str = "dense", values: str = "plain"
    ) -> tuple[Tensor, Tensor]:
        """Return two views of one memory, which start one element apart."""
        if 0 in shape:
            return self.tensor(shape, dtype), self.tensor(shape, dtype)
        strides = _strides(shape, layout)
        reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
        flat = self.library.tensor(self._take(sum(map(abs, reaches)) + 2, dtype, values), dtype)
        self.bases.append(flat)
        start = -sum(reach for reach in reaches if reach < 0)
        first, second = (self.library.view(flat, shape, strides, start + skip) for skip in (0, 1))
        return first, second

    def indices(self, count: int, low: int, high: int, dtype: str = "int64") -> Tensor:
        numbers = self._take(count, "int64", "plain") * 7 + np.arange(count)
        return self.library.tensor((numbers % max(high - low, 1) + low).astype(dtype), dtype)
