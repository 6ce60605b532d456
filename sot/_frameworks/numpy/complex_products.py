"""Products of complex vectors and small matrices, from the real products of their parts."""

import math
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import pairs
from sot._frameworks.lowering.pairs import Complex
from sot._frameworks.lowering.values import need, result_dtype
from sot._frameworks.tables import Lower

#: Loops keep up with BLAS for this many multiplications, for a left operand as small as a gate on
#: two qubits, and for a side this short.
_SMALL_PRODUCT, _SMALL_LEFT, _SHORT_SIDE = 1 << 9, 16, 2
#: The elements of a matrix whose rows are each summed, across a vector, as quickly as BLAS does.
_SUMMED_MATRIX = 1 << 12


def _pays(*tensors: Any) -> Any:
    """The operands and the result have `m * k`, `k * n` and `m * n` elements."""
    x, y, z = (math.prod(tensor.shape) for tensor in tensors)
    short = _SHORT_SIDE**2
    if x <= _SMALL_LEFT or x * y <= short * z or x * z <= short * y:
        return True
    return x <= _SUMMED_MATRIX and (y * z <= short * x or x * y * z <= _SMALL_PRODUCT**2)


def bilinear(lower: Lower) -> Lower:
    """Extend a real `lower(b, x, y, ...)` that adds up products of elements of `x` and `y`."""

    def lower_product(b: Builder, x: Any, y: Any, *args: Any, **kwargs: Any) -> Complex:
        need(all(isinstance(z, Complex | Value) for z in (x, y)), "a factor that is not an array")
        need("out" not in kwargs, "the argument 'out'")
        left, right = (pairs.to_complex(b, z, result_dtype(b)) for z in (x, y))

        def product(first: Value, second: Value) -> Any:
            return lower(pairs.on_parts(b), first, second, *args, **kwargs)

        real = product(left.real, right.real)
        need(_pays(x, y, real), "at this size NumPy's complex product is faster")
        if not isinstance(x, Complex):
            imag = product(left.real, right.imag)
        elif not isinstance(y, Complex):
            imag = product(left.imag, right.real)
        else:
            real = real - product(left.imag, right.imag)
            imag = product(left.real, right.imag) + product(left.imag, right.real)
        # Where an infinity turns into NaN depends on the order of the terms.
        b.require(b.apply("isfinite", real) & b.apply("isfinite", imag))
        return Complex(real, imag)

    return lower_product
