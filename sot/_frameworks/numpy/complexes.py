"""NumPy's functions and methods on complex numbers. Most apply a real lowering to each part."""

import functools
import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sot._core import Builder, Value
from sot._frameworks.lowering import pairs, reductions, shapes
from sot._frameworks.lowering.charges import charge_passes
from sot._frameworks.lowering.pairs import PART_DTYPES, Complex
from sot._frameworks.lowering.values import need, result_dtype
from sot._frameworks.numpy import complex_ufuncs, lowerings, ufuncs
from sot._frameworks.numpy.complex_products import bilinear
from sot._frameworks.numpy.lowerings import LOWERINGS, METHOD_LOWERINGS
from sot._frameworks.tables import Lower

#: The calls that move or add elements, by the positions of the arguments that hold those.
_ON_EACH_PART = {
    (0,): """
        broadcast_to column_stack concatenate cumsum diag diagonal dstack expand_dims flip
        fliplr flipud hstack moveaxis mT ravel repeat reshape roll round split squeeze stack sum
        swapaxes T take take_along_axis tile trace transpose tril triu vstack __getitem__
        diff pad
    """,
    (1,): "full",
    (0, 1): "append copyto fill_diagonal full_like",
    (0, 2): "__setitem__",
}
#: Their other arguments. Any further one may hold elements too.
_KEYWORDS = "axes axis copy decimals dtype k keepdims mode n order shape shift"
_MOST_ARGUMENTS = {"diff": 3, "pad": 3}
_REAL_CONSTRUCTORS = "arange empty empty_like eye identity ones ones_like zeros zeros_like"
_BILINEAR = "cross dot inner tensordot"
_MOST_COEFFICIENTS = 32


def _holds_complex(x: Any) -> bool:
    return any(map(_holds_complex, x)) if isinstance(x, tuple | list) else pairs.is_complex(x)


def _on_each_part(lower: Lower, positions: tuple[int, ...], most: float = math.inf) -> Lower:
    def lower_parts(b: Builder, *args: Any, **kwargs: Any) -> Any:
        for key in kwargs:
            need(key in _KEYWORDS.split(), f"the argument {key!r}")
        need(len(args) <= most, "this number of arguments")
        others = [x for at, x in enumerate(args) if at not in positions]
        need(not _holds_complex([*others, *kwargs.values()]), "a complex index or option")
        need(
            result_dtype(b) in PART_DTYPES if b.results else isinstance(args[0], Complex),
            pairs.DISCARDS,
        )
        parts = [pairs.parts_of(b, x) if at in positions else (x, x) for at, x in enumerate(args)]
        calls = zip(*parts, strict=True)
        return pairs.joined(*(lower(pairs.on_parts(b), *call, **kwargs) for call in calls))

    return lower_parts


def _real_constructor(lower: Lower) -> Lower:
    def construct(b: Builder, *args: Any, **kwargs: Any) -> Complex:
        like = [x.real if isinstance(x, Complex) else x for x in args]
        need(not _holds_complex([*like, *kwargs.values()]), "a complex size or bound")
        real = lower(pairs.on_parts(b), *like, **kwargs)
        return (
            pairs.to_complex(b, real, result_dtype(b)) if result_dtype(b) in PART_DTYPES else real
        )

    return construct


def _on_truths(lower: Lower) -> Lower:
    return lambda b, z, *args, **kwargs: lower(b, pairs.truth(b, z), *args, **kwargs)


_convert_parts = _on_each_part(LOWERINGS["array"], (0,))


def _convert(b: Builder, z: Any, *args: Any, **kwargs: Any) -> Any:
    if result_dtype(b) == "bool" and isinstance(z, Complex):
        return LOWERINGS["array"](b, pairs.truth(b, z), *args, **kwargs)
    return _convert_parts(b, z, *args, **kwargs)


def _where(b: Builder, condition: Any, x: Any, y: Any) -> Any:
    where = LOWERINGS["where"]
    lower = _on_each_part(where, (1, 2)) if result_dtype(b) in PART_DTYPES else where
    return lower(b, pairs.truth(b, condition), x, y)


def _mean(b: Builder, z: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    axes = shapes.axes_of(axis, z.ndim)
    count = reductions.count(z, axes)
    need(count > 0, "an empty reduction")
    terms = pairs.to_complex(b, z, result_dtype(b))
    total = terms.map(lambda part: reductions.reduce(b, "sum", part, axes, keepdims))
    # NumPy divides by a complex count, which makes NaN of the part beside an infinite one.
    b.require(b.apply("isfinite", total.real) & b.apply("isfinite", total.imag))
    return total.map(lambda part: part * (1 / b.to(count, part.dtype)))


def _var(b: Builder, z: Complex, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    need(isinstance(z, Complex), "a complex option")
    parts = z.map(lambda part: LOWERINGS["var"](b, part, axis, ddof=ddof, keepdims=keepdims))
    return parts.real + parts.imag


def _norm(b: Builder, z: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Value:  # noqa: A002
    axes = shapes.axes_of(axis, z.ndim)
    if ord is None or (ord == 2 and len(axes) == 1):
        squares = _array(z).map(
            lambda part: reductions.reduce(b, "sum", part * part, axes, keepdims)
        )
        total = squares.real + squares.imag
        # Along an axis NumPy multiplies by the conjugate, and so warns of an infinity.
        b.require(b.apply("isfinite", total))
        return b.apply("sqrt", total)
    return lowerings.norm(b, complex_ufuncs.absolute(b, _array(z)), ord, axis, keepdims)


def _flattened(b: Builder, z: Any) -> Any:
    need(isinstance(z, Complex | Value), "a factor that is not an array")
    flatten = functools.partial(shapes.flatten, b)
    return z.map(flatten) if isinstance(z, Complex) else flatten(z)


def _outer(b: Builder, x: Any, y: Any) -> Complex:
    left, right = (pairs.to_complex(b, _flattened(b, z), result_dtype(b)) for z in (x, y))
    return complex_ufuncs.multiply(b, left.map(lambda part: shapes.unsqueeze(b, part, 1)), right)


def _kron(b: Builder, x: Any, y: Any) -> Complex:
    need(x.ndim == y.ndim > 0, "scalars, or operands of different ranks")
    left, right = (pairs.to_complex(b, z, result_dtype(b)) for z in (x, y))
    blocks = left.map(lambda part: shapes.unsqueeze(b, part, list(range(1, 2 * x.ndim, 2))))
    within = right.map(lambda part: shapes.unsqueeze(b, part, list(range(0, 2 * y.ndim, 2))))
    shape = [m * n for m, n in zip(x.shape, y.shape, strict=True)]
    return complex_ufuncs.multiply(b, blocks, within).map(lambda part: b.reshape(part, shape))


def _polyval(b: Builder, p: Any, x: Any) -> Complex:
    """Horner's rule, as for a filter's response."""
    need(isinstance(x, Complex) and x.dtype == result_dtype(b), "points of a narrower dtype")
    need(isinstance(p, Complex | Value) and p.ndim == 1, "coefficients that are not a vector")
    need(p.shape[0] <= _MOST_COEFFICIENTS, "many coefficients")
    coefficients, y = pairs.to_complex(b, p, x.dtype), pairs.to_complex(b, 0, x.dtype)
    for real, imag in zip(
        *(shapes.unbind(b, v) for v in pairs.parts_of(b, coefficients)), strict=True
    ):
        y = complex_ufuncs.multiply(b, y, x).map(operator.add, Complex(real, imag))
    charge_passes(b, y.real, 4 * p.shape[0])
    return y


def _vdot(b: Builder, x: Any, y: Any) -> Any:
    left = _flattened(b, x)
    left = Complex(left.real, -left.imag) if isinstance(left, Complex) else left
    return bilinear(ufuncs.matmul)(b, left, _flattened(b, y))


def _einsum(b: Builder, subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    need(len(operands) == 2, "a complex einsum of other than two operands")
    return bilinear(lambda b, x, y: LOWERINGS["einsum"](b, subscripts, x, y))(b, *operands)


def _array(z: Any) -> Complex:
    need(isinstance(z, Complex), "an operand that is not a complex array")
    return z  # type: ignore[no-any-return]


def _angle(b: Builder, z: Any, deg: Any = False) -> Value:
    need(isinstance(deg, bool), "a `deg` that is not a bool")
    angle = b.apply("atan2", _array(z).imag, z.real)
    return angle * (180 / math.pi) if deg else angle


def _set_part(b: Builder, z: Any, name: str, value: Any) -> None:
    pairs.store(b, getattr(_array(z), name), value)


_OWN: dict[str, Lower] = {
    "array": _convert,
    "einsum": _einsum,
    "kron": _kron,
    "mean": _mean,
    "outer": _outer,
    "polyval": _polyval,
    "std": lambda b, *args, **kwargs: b.apply("sqrt", _var(b, *args, **kwargs)),
    "var": _var,
    "vdot": _vdot,
    "where": _where,
    **{name: _on_truths(LOWERINGS[name]) for name in ("all", "any", "count_nonzero")},
}
#: By the name of the callable, since they need no real lowering.
_BY_NAME: dict[str, Lower] = {
    "angle": _angle,
    **dict.fromkeys(("conj", "conjugate"), complex_ufuncs.LOWERINGS["conjugate"]),
    **dict.fromkeys(PART_DTYPES, lambda b, z: _convert(b, z)),  # noqa: PLW0108
    "imag": lambda b, z: _array(z).imag,
    "real": lambda b, z: _array(z).real,
    "setattr": _set_part,
}


def _counterparts(table: Mapping[str, Lower]) -> Iterator[tuple[Lower, Lower]]:
    def named(names: str) -> list[tuple[str, Lower]]:
        return [(name, table[name]) for name in names.split()]

    for positions, names in _ON_EACH_PART.items():
        for name, lower in named(names):
            yield lower, _on_each_part(lower, positions, _MOST_ARGUMENTS.get(name, math.inf))
    yield from ((lower, _real_constructor(lower)) for _, lower in named(_REAL_CONSTRUCTORS))
    yield from ((lower, bilinear(lower)) for _, lower in named(_BILINEAR))
    yield from ((table[name], lower) for name, lower in _OWN.items())


@functools.cache
def _by_real_lowering() -> dict[Lower, Lower]:
    return {
        **dict(_counterparts({**METHOD_LOWERINGS, **LOWERINGS})),
        **dict(_counterparts(METHOD_LOWERINGS)),
        **{ufuncs.LOWERINGS[name]: lower for name, lower in complex_ufuncs.LOWERINGS.items()},
        **{ufuncs.OPERATORS[name]: lower for name, lower in complex_ufuncs.OPERATORS.items()},
        lowerings.norm: _norm,
    }


def lowering(function: Any, lower: Lower | None) -> Lower | None:
    """See `Framework.complex_lowering`."""
    # An attribute is read by its descriptor's `__get__`.
    name = function.__self__.__name__ if function.__name__ == "__get__" else function.__name__
    # Another library's ufunc may have any name.
    named = None if isinstance(function, np.ufunc) else _BY_NAME.get(name)
    return named or (lower and _by_real_lowering().get(lower))
