"""Complex numbers, as pairs of real tensors.

The graph has no complex dtype. A lowering that `Framework.complex_lowering` names gets a `Complex`
for each complex tensor and a `ComplexNumber` for each Python complex that changes, and returns a
`Complex` for each complex result. No other lowering meets them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from sot._core import Builder, Number, Value
from sot._frameworks.lowering import values
from sot._frameworks.lowering.values import convert, need

PART_DTYPES = {"complex64": "float32", "complex128": "float64"}
_WHOLE_DTYPES = {part: whole for whole, part in PART_DTYPES.items()}
DISCARDS = "a conversion that discards the imaginary part"


class Complex:
    """A tensor. Its parts have one dtype and one shape, and are views of it."""

    def __init__(self, real: Value, imag: Value) -> None:
        self.real, self.imag = real, imag

    @property
    def dtype(self) -> str:
        return _WHOLE_DTYPES[self.real.dtype]

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.real.shape

    @property
    def ndim(self) -> int:
        return self.real.ndim

    def map(self, change: Callable[..., Value], *others: Complex) -> Complex:
        """Do the same to the real parts and to the imaginary ones."""
        operands = (self, *others)
        return Complex(change(*(z.real for z in operands)), change(*(z.imag for z in operands)))


class ComplexNumber:
    """A Python complex that is known only at run time."""

    def __init__(self, real: Number, imag: Number) -> None:
        self.real, self.imag = real, imag


def is_complex(x: Any) -> bool:
    return isinstance(x, Complex | ComplexNumber | complex)


def parts_of(b: Builder, x: Any) -> tuple[Any, Any]:
    """Split a tensor, a number, or a list of them. What is real has zeros as its second part."""
    if is_complex(x):
        return x.real, x.imag
    if isinstance(x, tuple | list):
        parts = [parts_of(b, item) for item in x]
        return [real for real, _ in parts], [imag for _, imag in parts]
    return x, values.full(b, x.shape, 0, x.dtype) if isinstance(x, Value) else 0


def to_complex(b: Builder, x: Any, dtype: str) -> Complex:
    """As `convert`, to a complex dtype."""
    need(dtype in PART_DTYPES, f"a complex number as {dtype}")
    part = PART_DTYPES[dtype]
    if is_complex(x):
        return Complex(convert(b, x.real, part), convert(b, x.imag, part))
    real = convert(b, x, part)
    return Complex(real, values.full(b, real.shape, 0, part))


def truth(b: Builder, x: Any) -> Value:
    """As `convert`, to bool."""
    if is_complex(x):
        return convert(b, x.real, "bool") | convert(b, x.imag, "bool")
    return convert(b, x, "bool")


def store(b: Builder, destination: Any, value: Any) -> Any:
    """As `values.store`, where either may be complex."""
    if not isinstance(destination, Complex):
        need(not is_complex(value), DISCARDS)
        return values.store(b, destination, value)
    source = to_complex(b, value, destination.dtype)
    b.write(destination.real, source.real)
    b.write(destination.imag, source.imag)
    return destination


def on_parts(b: Builder) -> Builder:
    """Return a builder for a real lowering: its recorded results have the dtype of a part."""
    # The real lowerings know only the order in which a framework adds real numbers.
    retyped = values.Retyped(b, lambda x: PART_DTYPES.get(x, x), needs_exact_bits=False)
    return cast("Builder", retyped)


def joined(real: Any, imag: Any) -> Any:
    """Pair up what a real lowering has returned for each part."""
    if isinstance(real, tuple | list):
        return [joined(*parts) for parts in zip(real, imag, strict=True)]
    if real is None:
        return None
    need(isinstance(real, Value) and real.dtype in _WHOLE_DTYPES, DISCARDS)
    return Complex(real, imag)
