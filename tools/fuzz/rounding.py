"""Tells rounding from faults, without a tolerance.

Where a translated run differs from eager, eager runs again with noise of the size of a rounding
error added to each operation that may round differently. The noise propagates as such an error
would. An element may differ by a few times what the noise moves it; all others must be identical.
"""

import enum
import math
from typing import Any

import numpy as np

from tools.fuzz.libraries import Array, Differentiating, Library, Tensor, decoded, encoded


class Leeway(enum.IntEnum):
    """How an operation's result may differ from the framework's."""

    NONE = 0
    #: It picks among equal values, so among 0.0 and -0.0. Vector and scalar code differ in that.
    TIE = 1
    #: It adds terms or products in any order, which changes nothing if they have few bits.
    SUM = 2
    #: By a few units in the last place.
    RELATIVE = 3
    #: By a few units in the last place of its largest operand or result.
    ABSOLUTE = 4


#: The bits of the significand, the least normal number, and the largest of an intermediate result.
_FORMATS = {
    "float16": (11, 6.2e-5, 3.4e38),
    "bfloat16": (8, 1.2e-38, 3.3e38),
    "float32": (24, 1.2e-38, 3.4e38),
    "float64": (53, 2.3e-308, 1.7e308),
}
#: How many times further than any noisy run a result may lie.
_MARGIN = 4
_NOISE = np.array([-1, -0.6, 0.6, 1])


def _unit(dtype: str) -> float:
    """Return the greatest relative noise. Halves are computed in float32 and rounded once."""
    bits = _FORMATS[dtype][0]
    return 2.0 ** (2 - bits if bits < 24 else 3 - bits)


def _largest(numbers: Array) -> float:
    return float(np.max(abs(numbers), initial=0, where=np.isfinite(numbers)))


def _granule(numbers: Array) -> float:
    """Return the greatest power of two, up to 1, that divides all the finite numbers."""
    fractions, exponents = np.frexp(numbers[np.isfinite(numbers) & (numbers != 0)])
    digits = (fractions * 2.0**53).astype(np.int64)
    return float(np.min(np.ldexp((digits & -digits).astype(float), exponents - 53), initial=1))


class Blur:
    """Adds the noise. A blurred statement reads `blur.result(leeway, op(blur.operand(x), ...))`."""

    def __init__(self, library: Library, seed: int) -> None:
        self._library = library
        self._rng = np.random.default_rng(seed)
        #: In some runs all elements of a result err alike, as equal elements really do.
        self._is_uniform = seed % 4 == 3
        self._operands: list[Array] = []
        #: For each operand that needs a gradient, the size of the terms of which that is a sum.
        self._terms: list[list[float]] = []

    def _numbers(self, tensor: Tensor) -> Array:
        numbers = decoded(self._library.memory(tensor), self._library.dtype(tensor))
        with np.errstate(all="ignore"):
            return np.asarray(abs(numbers) if numbers.dtype.kind == "c" else numbers, np.float64)

    def _noise(self, shape: tuple[int, ...]) -> Array:
        choices = self._rng.integers(len(_NOISE), size=() if self._is_uniform else shape)
        return np.full(shape, _NOISE[choices])

    def operand(self, tensor: Tensor, is_written: bool = False) -> Tensor:
        is_number = type(tensor) in (int, float)
        self._operands.append(np.asarray(tensor, float) if is_number else self._numbers(tensor))
        if is_written or is_number or not self._library.needs_gradient(tensor):
            return tensor
        # Each use has a gradient of its own, so that their sum can cancel.
        use, terms = tensor.clone(), [0.0]
        if self._library.needs_gradient(use):
            self._terms.append(terms)
            use.register_hook(lambda gradient: self._blurred_gradient(gradient, terms[0]))
        return use

    def result(self, leeway: int, tensor: Tensor) -> Tensor:
        operands, terms, self._operands, self._terms = self._operands, self._terms, [], []
        dtype = self._library.dtype(tensor)
        if "complex" in dtype and self._library.name == "numpy" and leeway != Leeway.NONE:
            return self._complex_result(Leeway(leeway), tensor, operands)
        if dtype not in _FORMATS or 0 in tensor.shape:
            return tensor
        numbers = self._numbers(tensor)
        gain = math.prod(1 + _largest(operand) for operand in [*operands, numbers])

        def blur_gradient(gradient: Tensor) -> Tensor:
            size = 0 if gradient is None else _largest(self._numbers(gradient)) * gain
            # Such a derivative as 1 - tanh(x)**2 has the error of its terms. Whether a sum's terms
            # overflow depends on their order.
            if leeway >= Leeway.RELATIVE or (leeway == Leeway.SUM and size > _FORMATS[dtype][2]):
                for term in terms:
                    term[0] = size
            return self._blurred_gradient(gradient, 0)

        if self._library.needs_gradient(tensor):
            tensor.register_hook(blur_gradient)
        if leeway == Leeway.NONE:
            return tensor
        with np.errstate(all="ignore"):
            noisy = encoded(self._blurred(Leeway(leeway), numbers, dtype, operands), dtype)
        if isinstance(tensor, np.generic):
            return noisy[()]
        self._library.overwrite(tensor, noisy)
        return tensor

    def _complex_result(self, leeway: Leeway, tensor: Tensor, operands: list[Array]) -> Tensor:
        """The error of either part is relative to the whole number."""
        noisy, dtype = np.array(tensor), tensor.real.dtype.name
        if noisy.size == 0:
            return tensor
        with np.errstate(all="ignore"):
            spread = _unit(dtype) * np.nan_to_num(abs(noisy), posinf=0) * (leeway > Leeway.SUM)
            for part in (noisy.real, noisy.imag):
                blurred = self._blurred(leeway, part.astype(float), dtype, operands)
                part[...] = np.where(
                    spread > 0, blurred + self._noise(part.shape) * spread, blurred
                )
        if isinstance(tensor, np.generic):
            return noisy[()]
        tensor[...] = noisy
        return tensor

    def _blurred(self, leeway: Leeway, numbers: Array, dtype: str, operands: list[Array]) -> Array:
        bits, least, largest = _FORMATS[dtype]
        noise = self._noise(numbers.shape)
        flipped = np.where((numbers == 0) & (noise < 0), -numbers, numbers)
        if leeway == Leeway.TIE:
            return flipped
        if leeway == Leeway.RELATIVE:
            # An implementation may flush a result that is too small to be normal.
            small = (abs(numbers) < least) & (self._noise(numbers.shape) > 0)
            flushed = np.copysign(np.where(noise > 0, least, 0), numbers)
            return np.where(small, flushed, numbers * (1 + noise * _unit(dtype)))
        count = max((max(x.size / numbers.size, *x.shape, 1) for x in operands), default=1)
        bound = math.prod(1 + _largest(operand) for operand in operands) * count
        if leeway == Leeway.SUM:
            if bound <= 2**bits * math.prod(map(_granule, operands)):
                return flipped
            error = bound / math.sqrt(count)
            if self._is_uniform:
                # Equal terms, added one by one, all round the same way. With the margin, this is
                # half a unit in the last place of each partial sum.
                error += _largest(numbers) * count / (16 * _MARGIN) * (bits >= 24)
        else:
            peak = 1 + max(map(_largest, [*operands, numbers]))
            bound, error = peak * peak * count, peak * math.sqrt(count)
        if bound > largest:
            # Whether an intermediate result overflows depends on the order.
            return np.where(noise > 0, math.nan, 0)
        near = flipped + noise * _unit(dtype) * (
            error + abs(np.nan_to_num(numbers, posinf=0, neginf=0))
        )
        # Terms that nearly cancel may do so exactly, which shows at a pole.
        cancels = (abs(numbers) <= _unit(dtype) * error) & (self._noise(numbers.shape) == 1)
        near = np.where(cancels, 0, near)
        return np.where(self._noise(numbers.shape) > -1, near, flipped)

    def _blurred_gradient(self, gradient: Tensor, terms: float) -> Tensor:
        assert isinstance(self._library, Differentiating)
        if gradient is None or self._library.dtype(gradient) not in _FORMATS or 0 in gradient.shape:
            return gradient
        dtype, numbers = self._library.dtype(gradient), self._numbers(gradient)
        with np.errstate(all="ignore"):
            size = abs(np.nan_to_num(numbers, posinf=0, neginf=0)) + terms
            noisy = encoded(
                np.asarray(numbers + self._noise(numbers.shape) * _unit(dtype) * size), dtype
            )
        return self._library.tensor(noisy, dtype)


def differing(want: Array, got: Array, signed_zeros: bool) -> Any:
    """Mark the elements that are not identical. All NaNs count as one."""
    if want.dtype.kind == "c":
        parts = (differing(part(want), part(got), signed_zeros) for part in (np.real, np.imag))
        return np.logical_or(*parts)
    if want.dtype.kind != "f":
        return want != got
    same = want == got
    if signed_zeros:
        same &= np.signbit(want) == np.signbit(got)
    return ~(same | (np.isnan(want) & np.isnan(got)))


def explained(want: Array, got: Array, noisy: Array) -> Any:
    """Mark the elements for which a noisy run shows that `got` may be due to rounding."""
    moved = differing(want, noisy, signed_zeros=True)
    if want.dtype.kind not in "fc":
        return moved
    with np.errstate(all="ignore"):
        want, got, noisy = (np.asarray(x, np.result_type(x, float)) for x in (want, got, noisy))
        unstable = moved & ~(np.isfinite(want) & np.isfinite(noisy))
        near = abs(got - want) <= _MARGIN * abs(noisy - want)
        as_noisy = ~differing(got, noisy, signed_zeros=True)
        return unstable | as_noisy | (near & (got != want))
