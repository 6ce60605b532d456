"""Dtypes, conversions and writes."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from sot._core import Builder, Number, Size, Unsupported, Value
from sot._frameworks.tables import Lower

_Function = TypeVar("_Function", bound=Lower)
_Option = TypeVar("_Option")

LARGEST = {
    "float16": 65504.0,
    "bfloat16": 3.3895313892515355e38,
    "float32": 3.4028234663852886e38,
    "float64": sys.float_info.max,
}
_OUT_OF_RANGE = "a number that is out of range"


def need(condition: object, reason: str) -> None:
    """Decline unless `condition` holds. `reason` tells the user what has no native version."""
    if not condition:
        raise Unsupported(reason)


def choose(options: Mapping[Any, _Option], key: Any, setting: str) -> _Option:
    """Look up an argument's value, and decline one that is not among the `options`."""
    for known, option in options.items():
        if key == known:
            return option
    raise Unsupported(f"this {setting}")


def counted(args: Sequence[Any], count: int) -> Sequence[Any]:
    """Return the arguments that a signature takes as `*args`, if there are that many."""
    need(len(args) == count, "this number of arguments")
    return args


class Lowerings(dict[str, Lower]):
    """Lowerings by the names of the callables that they stand for."""

    def add(self, names: str, lower: Lower) -> None:
        for name in names.split():
            if name in self:
                raise ValueError(f"{name!r} already has a lowering")
            self[name] = lower

    def define(self, names: str) -> Callable[[_Function], _Function]:
        """Decorate the lowering of `names`."""

        def register(lower: _Function) -> _Function:
            self.add(names, lower)
            return lower

        return register

    def wrap(self, names: str, wrapper: Callable[[Lower], Lower]) -> None:
        """Wrap the lowerings of `names`, under all the names that they have."""
        wrapped = {self[name]: wrapper(self[name]) for name in names.split()}
        self.update({name: wrapped.get(lower, lower) for name, lower in self.items()})


class Retyped:
    """A builder whose recorded results have other dtypes, for a lowering that is wrapped."""

    def __init__(self, b: Builder, retype: Callable[[str], str], **overrides: Any) -> None:
        self._builder = b
        self.results = [(retype(dtype), shape) for dtype, shape in b.results]
        vars(self).update(overrides)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._builder, name)


def is_float(dtype: str) -> bool:
    return "float" in dtype


def is_half(dtype: str) -> bool:
    return dtype.endswith("float16")


def is_integer(dtype: str) -> bool:
    return "int" in dtype


def is_int(value: Any) -> bool:
    """Whether `value` is a Python int, known or symbolic, and not a bool."""
    return type(value) in (int, Size)


def is_real(value: Any) -> bool:
    """Whether `value` is a Python float, known or not."""
    return isinstance(value, float | Number)


def need_ints(items: Any) -> None:
    are_ints = isinstance(items, tuple | list) and all(map(is_int, items))
    need(are_ints, "sizes, axes or indices that are not Python ints")


def need_floats(x: Value) -> None:
    need(is_float(x.dtype), "a tensor that does not hold floats")


def need_single_or_double(x: Value, *others: Value | None) -> None:
    need(x.dtype in ("float32", "float64"), "a dtype other than float32 or float64")
    need(all(other is None or other.dtype == x.dtype for other in others), "mixed dtypes")


def need_real(x: Any) -> None:
    need(isinstance(x, int | float | Number | Size), "an operand that is no tensor or real number")


def need_numbers(*options: Any) -> None:
    need(not any(isinstance(x, Value) for x in options), "a tensor in place of a number")


def need_same_shape(x: Value, y: Value) -> None:
    need(x.shape == y.shape, "operands of different shapes")


def limits(dtype: str) -> tuple[int, int]:
    """Return the least and the greatest value of an integer dtype."""
    bits = int(dtype.rpartition("t")[2])
    if dtype.startswith("u"):
        return 0, (1 << bits) - 1
    return -(1 << bits - 1), (1 << bits - 1) - 1


def result_dtype(b: Builder) -> str:
    """Return the dtype of the call's first result, as recorded."""
    return b.results[0][0]


def is_exported(b: Builder) -> bool:
    """Whether the graph is for another runtime. No choice is then made for the sake of speed,
    since it would limit the sizes that the graph takes."""
    return b.vector_bytes == 0


def require_on_cpu(b: Builder, condition: Value) -> None:
    """As `b.require`, for values on which only the framework's CPU kernels go their own way."""
    if not b.is_cuda:
        b.require(condition)


def require_within(b: Builder, x: Any, low: float, high: float) -> None:
    """Leave the call to the framework whenever a scalar or a tensor is out of these bounds."""
    x = x.value if isinstance(x, Number) else x
    if isinstance(x, Value):
        b.require((x >= low) & (x <= high))
    elif isinstance(x, Size):
        need(math.ceil(low) <= x <= math.floor(high), _OUT_OF_RANGE)
    else:
        need(isinstance(x, int | float) and low <= x <= high, _OUT_OF_RANGE)


def need_exact_in_double(number: Any) -> None:
    """For calls that take their scalar as a double, even to fill a tensor of integers."""
    need(not is_int(number) or -(2**53) <= number <= 2**53, "an int beyond 2**53")


def _require_fit(b: Builder, x: Value, dtype: str) -> None:
    """Converting a lone element may raise or warn where converting an array overflows silently."""
    is_lone = all(type(size) is int and size == 1 for size in x.shape)
    if is_integer(dtype) and is_float(x.dtype):
        x = b.to(x, "float32") if is_half(x.dtype) else x
        low, high = limits(dtype)
        b.require((x > float(low - 1)) & (x < float(high + 1)))
        if is_lone:
            require_within(b, x, float(low), float(high))
    elif not is_lone or "bool" in (x.dtype, dtype):
        return
    elif is_integer(dtype):
        (low, high), (least, greatest) = limits(dtype), limits(x.dtype)
        if low > least or high < greatest:
            require_within(b, x, max(low, least), min(high, greatest))
    elif (LARGEST.get(x.dtype) or limits(x.dtype)[1]) > LARGEST[dtype]:
        size = b.apply("abs", b.to(x, "float64"))
        b.require((size <= LARGEST[dtype]) | b.apply("isinf", size) | b.apply("isnan", size))


def convert(b: Builder, x: Any, dtype: str) -> Value:
    """Convert a tensor or a scalar. Values out of range, where frameworks differ, go to them."""
    if isinstance(x, Number):
        # The engine has checked that it fits a float32.
        if is_half(dtype) or is_integer(dtype):
            _require_fit(b, x.value, dtype)
    elif isinstance(x, Value):
        _require_fit(b, x, dtype)
    elif not isinstance(x, int | float | Size):
        raise Unsupported(f"a Python {type(x).__name__} in place of a real number")
    elif dtype == "bool":
        x = bool(x)
    elif is_integer(dtype):
        need(not isinstance(x, float) or math.isfinite(x), _OUT_OF_RANGE)
        x = int(x) if isinstance(x, float) else x
        low, high = limits(dtype)
        need((dtype == "int64" and isinstance(x, Size)) or low <= x <= high, _OUT_OF_RANGE)
    elif isinstance(x, int | float):
        need(not LARGEST[dtype] < abs(x) < math.inf, _OUT_OF_RANGE)
    elif dtype == "float16":
        require_within(b, x, -LARGEST[dtype], LARGEST[dtype])
    return b.to(x, dtype)


def cast_through_single(b: Builder, x: Value, dtype: str) -> Value:
    """As `convert`, where a float64 is rounded to a float32 on its way to a half."""
    return convert(b, b.to(x, "float32") if x.dtype == "float64" and is_half(dtype) else x, dtype)


def full(b: Builder, shape: Sequence[Any], value: Any, dtype: str) -> Value:
    need_ints(shape)
    need(all(size >= 0 for size in shape), "a negative size")
    return b.copy(b.broadcast(convert(b, value, dtype), shape))


def arange(b: Builder, start: Any, stop: Any, step: Any) -> Value:
    """Count in ints. Each framework rounds a fractional range in its own way."""
    if stop is None:
        start, stop = 0, start
    need(is_int(start) and is_int(stop), "a range that is not of ints")
    need(type(step) is int, "a step that is not a constant int")
    span = stop - start if step > 0 else start - stop
    need(span > 0, "an empty range")
    dtype = result_dtype(b)
    need(not is_half(dtype) and dtype != "bool", "a range of halves or bools")
    if dtype != "int64":
        low, high = (-(2**24), 2**24) if is_float(dtype) else limits(dtype)
        need(low <= start <= high and low <= stop <= high, _OUT_OF_RANGE)
    return b.to(b.iota((span + abs(step) - 1) // abs(step)) * step + start, dtype)


def eye(b: Builder, rows: Any, columns: Any = None, diagonal: Any = 0) -> Value:
    columns = rows if columns is None else columns
    need_ints([rows, columns, diagonal])
    need(rows > 0 and columns > 0, "an empty tensor")
    offset = b.iota(columns) - b.reshape(b.iota(rows), (rows, 1))
    return b.to(b.apply("eq", offset, diagonal), result_dtype(b))


def store(b: Builder, destination: Value, value: Any) -> Value:
    """Do `destination[...] = value`, and return the destination."""
    b.write(destination, convert(b, value, destination.dtype))
    return destination


def need_disjoint(b: Builder, destination: Value, operands: Sequence[Any]) -> None:
    """Turn away operands that overlap the destination: only NumPy copies them first."""
    overlaps = (isinstance(x, Value) and b.overlaps(destination, x) for x in operands)
    need(not any(overlaps), "an operand that overlaps the destination")


def need_copied_first(b: Builder, destination: Value, source: Any) -> None:
    """NumPy assigns one vector to another directly, which is a copy only if their steps agree."""
    if isinstance(source, Value) and destination.ndim == 1 and b.overlaps(destination, source):
        is_one = all(type(size) is int and size == 1 for size in source.shape)
        need(is_one or b.step_alike(destination, source), "overlapping vectors with other strides")


def in_place(lower: Lower) -> Lower:
    """Return the form of `lower` that writes its first argument, as `add_` does."""

    def update(b: Builder, x: Value, *args: Any, **kwargs: Any) -> Value:
        need_disjoint(b, x, [*args, *kwargs.values()])
        return store(b, x, lower(b, x, *args, **kwargs))

    return update


def with_out(lower: Lower) -> Lower:
    """Let `lower` take the keyword `out`, which must already have the result's shape."""

    def lower_into(b: Builder, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        result = lower(b, *args, **kwargs)
        if out is None:
            return result
        need(out.shape == result.shape, "an `out` of another shape")
        need_disjoint(b, out, [*args, *kwargs.values()])
        return store(b, out, result)

    return lower_into


def plain_keywords(kwargs: Mapping[str, Any], aliases: Mapping[str, str]) -> dict[str, Any]:
    """Resolve the `aliases`, and drop `out=None`, which asks for nothing."""
    return {aliases.get(key, key): x for key, x in kwargs.items() if key != "out" or x is not None}


def with_keywords(lower: Lower, **aliases: str) -> Lower:
    """Let `lower` see only `plain_keywords`."""

    def lower_call(b: Builder, *args: Any, **kwargs: Any) -> Any:
        return lower(b, *args, **plain_keywords(kwargs, aliases)) if kwargs else lower(b, *args)

    return lower_call


def reflected(lower: Lower) -> Lower:
    """Return the form of `lower` that takes its operands swapped, as `__radd__` does."""
    return lambda b, right, left: lower(b, left, right)
