"""PyTorch's constructors and conversions as graph operations, by name."""

from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import shapes, values
from sot._frameworks.lowering.values import Lowerings, need, result_dtype
from sot._frameworks.tables import Lower

CONSTRUCTORS = Lowerings()
_define = CONSTRUCTORS.define


@_define("to type type_as contiguous cpu clone")
@_define("half bfloat16 float double long int short char byte bool")
def _conversion(b: Builder, x: Value, *options: Any, **named: Any) -> Value:
    # The options choose the dtype, the device, the layout and whether to copy, as was recorded.
    need(len(options) <= 4, "more than four options")
    unknown = named.keys() - {"dtype", "device", "memory_format", "copy", "non_blocking"}
    need(not unknown, f"the arguments {sorted(unknown)}")
    return values.cast_through_single(b, x, result_dtype(b))


def _options(lower: Lower) -> Lower:
    """Drop a constructor's options, which show in the recorded result."""
    known = ("dtype", "device", "layout", "memory_format", "requires_grad")

    def without_options(b: Builder, *args: Any, **kwargs: Any) -> Any:
        return lower(b, *args, **{k: v for k, v in kwargs.items() if k not in known})

    return without_options


@_define("full")
@_options
def _full(b: Builder, size: Any, fill_value: Any) -> Value:
    return values.full(b, size, fill_value, result_dtype(b))


def _constructors(name: str, value: int) -> None:
    CONSTRUCTORS[name] = _options(lambda b, *size: _full(b, shapes.spread(size), value))
    CONSTRUCTORS[f"new_{name}"] = _options(lambda b, x, *size: _full(b, shapes.spread(size), value))
    CONSTRUCTORS[f"{name}_like"] = _options(lambda b, x: _full(b, x.shape, value))


_constructors("zeros", 0)
_constructors("ones", 1)


@_define("arange")
@_options
def _arange(b: Builder, start: Any, end: Any = None, step: Any = 1) -> Value:
    return values.arange(b, start, end, step)


@_define("tensor scalar_tensor")
@_options
def _scalar_tensor(b: Builder, data: Any) -> Value:
    values.need_numbers(data)
    return values.full(b, (), data, result_dtype(b))


CONSTRUCTORS.update(
    eye=_options(lambda b, n, m=None: values.eye(b, n, m)),
    full_like=_options(lambda b, x, fill_value: _full(b, x.shape, fill_value)),
    new_full=_options(lambda b, x, size, fill_value: _full(b, size, fill_value)),
)
