"""Sums of products that are bound by memory, and so pay as plain loops."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import shapes
from sot._frameworks.lowering.values import counted, is_float, need

#: With more terms than this for each element of the biggest tensor, a BLAS may be faster.
_MOST_REUSE = 4
_FEW_TERMS = 1 << 12


def einsum(b: Builder, equation: Any, operands: Sequence[Value], dtype: str) -> Value:
    """Take equations of letters alone, in which no operand repeats a letter."""
    need(isinstance(equation, str), "subscripts in lists")
    need(len(operands) > 1 and is_float(dtype), "an einsum of one operand, or of integers")
    left, arrow, result = equation.replace(" ", "").partition("->")
    subscripts = counted(left.split(","), len(operands))
    if not arrow:
        result = "".join(sorted(c for c in set(left) if c != "," and left.count(c) == 1))
    sizes: dict[str, Any] = {}
    for letters, x in zip(subscripts, operands, strict=True):
        need("." not in letters, "an ellipsis")
        need(len(set(letters)) == len(letters), "a letter that is repeated in one operand")
        for letter, size in zip(letters, x.shape, strict=True):
            need(sizes.setdefault(letter, size) == size, "a broadcast axis")
    terms = math.prod(sizes.values())
    counts = [math.prod(sizes[c] for c in letters) for letters in (result, *subscripts)]
    pays = terms <= _FEW_TERMS or any(terms <= _MOST_REUSE * count for count in counts)
    need(pays, "the framework's library is faster for a large contraction")

    axes = [*result, *(letter for letter in sizes if letter not in result)]

    def aligned(letters: str, x: Value) -> Value:
        ordered = b.permute(b.to(x, dtype), [letters.index(c) for c in axes if c in letters])
        return b.reshape(ordered, [sizes[c] if c in letters else 1 for c in axes])

    products = functools.reduce(operator.mul, map(aligned, subscripts, operands))
    return b.reduce("sum", products, list(range(len(result), len(axes))), False)


def cross(b: Builder, x: Value, y: Value, axis: Any) -> Value:
    """The cross product of vectors of length 3. `axis` counts from the end unless ranks agree."""
    need(axis < 0 or x.ndim == y.ndim, "operands of different ranks")
    (x0, x1, x2), (y0, y1, y2) = (shapes.split(b, v, (1, 1, 1), axis) for v in (x, y))
    return b.concat([x1 * y2 - x2 * y1, x2 * y0 - x0 * y2, x0 * y1 - x1 * y0], axis)
