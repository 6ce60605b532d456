"""Tells rounding from faults.

No fixed tolerance can: cancellation magnifies one rounding without bound, and `floor` or a
comparison turns it into a jump. So the framework's calls run again with a little noise wherever
they round. A difference is rounding if the noise moves that element about as far.
"""

import math
from typing import Any

import numpy as np

from sot import _config
from sot._verify import tensors
from sot._verify.calls import BoundCall
from sot._verify.tensors import Array, Tensor

#: The noise in a call's arguments and results, in units of the last place. A sum of n terms may
#: be wrong by n/2 units, so it gets more.
_NOISE_UNITS, _NOISE_UNITS_PER_TERM = 16, 1 / 16
#: A difference may be this many times what one noisy run made.
_MARGIN = 4
#: What passes without a noisy run: units of the element plus units of a typical one.
_CLOSE_UNITS = 64
#: Enough elements to tell what is typical.
_SAMPLE = 1024

#: Halves are computed in float32, and then rounded once.
_HALF_UNITS = {"float16": 2.0**-10, "bfloat16": 2.0**-7}


def _computed_in(dtype: str) -> np.finfo[Any]:
    is_double = dtype in ("float64", "complex128") and not _config.get("convert_fp64_to_fp32")
    return np.finfo(np.float64) if is_double else np.finfo(np.float32)


def _relative(dtype: str, units: float) -> float:
    return units * float(_computed_in(dtype).eps) + _HALF_UNITS.get(dtype, 0)


def _widened(values: Array) -> Array:
    return values.astype(np.promote_types(values.dtype, np.float64))


def _magnitudes(values: Array) -> Array:
    """Sample the sizes of the elements that are finite and not zero."""
    sample = np.abs(_widened(values.flat[:: values.size // _SAMPLE | 1]))
    return np.asarray(sample[np.isfinite(sample) & (sample != 0)])


class Noise:
    """One noisy run. Each odd one mirrors the run before it, so both sides of a jump are seen."""

    def __init__(self, framework: str, number: int, layouts: dict[int, tensors.Layout]) -> None:
        self._framework, self._layouts = framework, layouts
        self._random = np.random.default_rng(number // 2)
        self._sign = -1 if number % 2 else 1

    def _draw(self, tensor: Tensor, size: float) -> Array:
        dtype, shape, _ = tensors.layout_of(tensor)
        uniform: Any = 2 * self._random.random(shape) - 1
        if "complex" in dtype:
            # The error of either part is relative to the whole number.
            uniform = uniform + 1j * (2 * self._random.random(shape) - 1)
        return np.asarray(uniform * (self._sign * min(size, 0.5)))

    def _factors(self, tensor: Tensor, units: float) -> Array:
        return 1 + self._draw(tensor, _relative(tensors.layout_of(tensor).dtype, units))

    def _cast_units(self, call: BoundCall, argument: Tensor) -> float:
        """Under autocast, a call that gives halves rounds a float32 argument and its gradient."""
        if tensors.layout_of(argument).dtype != "float32":
            return 0
        results = (self._layouts.get(leaf.target) for leaf in call.step.result.leaves)
        unit = max((_HALF_UNITS.get(layout.dtype, 0) for layout in results if layout), default=0)
        return unit / float(np.finfo(np.float32).eps)

    def _scaled(self, tensor: Tensor, units: float) -> Tensor:
        """Autograd records this multiplication, so the gradient gets noise too."""
        return tensor * tensors.filled_like(tensor, self._framework, self._factors(tensor, units))

    def _disturb(self, tensor: Tensor, units: float, scale: float = 0) -> None:
        """Change it in place, and with it what its autograd node has saved."""
        values = tensors.read(tensor) * self._factors(tensor, units)
        if scale:
            unit = float(_computed_in(tensors.layout_of(tensor).dtype).eps)
            values += self._draw(tensor, units * unit * scale)
        tensors.write(tensor, values)

    def run(self, call: BoundCall, values: dict[int, Tensor]) -> dict[int, Tensor]:
        """Exact calls get no noise, so ties and integers are compared exactly."""
        if not call.roundings:
            return call.run(values)
        units = _NOISE_UNITS + call.terms * _NOISE_UNITS_PER_TERM
        arguments = {key: values[key] for key in call.reads}
        floats = {key: x for key, x in arguments.items() if tensors.layout_of(x).is_float}
        scale = 0.0
        if call.transcendental and call.roundings > 1:
            # A formula such as `1 + erf(x)` cancels inside the call.
            sizes = (_magnitudes(tensors.read(x)).max(initial=0) for x in floats.values())
            scale = min(1, max(sizes, default=0))
        for key, tensor in floats.items():
            if key in call.step.written:
                self._disturb(tensor, units)
            else:
                arguments[key] = self._scaled(tensor, units + self._cast_units(call, tensor))
        made = call.run(arguments)
        for key, tensor in (made | {key: values[key] for key in call.step.written}).items():
            if key in call.views or not tensors.layout_of(tensor).is_float:
                continue
            if isinstance(tensor, np.generic):
                made[key] = self._scaled(tensor, units)
            else:
                self._disturb(tensor, units, scale)
        return made


class Differences:
    """The elements of one tensor whose difference rounding has not explained yet."""

    def __init__(self, expected: Array, actual: Array, dtype: str, terms: float = 1) -> None:
        """Each element is a sum of about `terms` values, beyond what the noise covers."""
        self.shape = expected.shape
        self.positions = np.flatnonzero(expected != actual)
        self.expected, self.actual = expected.flat[self.positions], actual.flat[self.positions]
        self._is_float = tensors.Layout(dtype, (), ()).is_float
        if not self._is_float or not self:
            return
        magnitudes = _magnitudes(expected)
        typical = np.median(magnitudes) if magnitudes.size else 0
        relative = _relative(dtype, _CLOSE_UNITS + _MARGIN * math.sqrt(terms))
        allowed = relative * (np.abs(_widened(self.expected)) + typical)
        allowed += float(_computed_in(dtype).tiny)
        is_close = np.isfinite(self.expected) & (self._distance(self.actual) <= allowed)
        self._drop(is_close | (np.isnan(self.expected) & np.isnan(self.actual)))

    def __len__(self) -> int:
        return len(self.positions)

    def _distance(self, values: Array) -> Array:
        return np.asarray(np.abs(_widened(values) - self.expected))

    def _drop(self, explained: Array) -> None:
        self.positions, self.expected, self.actual = (
            array[~explained] for array in (self.positions, self.expected, self.actual)
        )

    def explain(self, noisy: Array) -> None:
        """Forget the differences that the result of a noisy run accounts for."""
        moved = noisy.flat[self.positions]
        explained = moved != self.expected
        if self._is_float:
            explained &= ~(np.isnan(moved) & np.isnan(self.expected))
            jumps = ~(np.isfinite(moved) & np.isfinite(self.expected))
            explained &= jumps | (self._distance(self.actual) <= _MARGIN * self._distance(moved))
        self._drop(explained)

    def worst(self) -> tuple[tuple[int, ...], Any, Any]:
        """Return the index and both values of the largest difference. NaN counts as the largest."""
        at = int(np.argmax(self._distance(self.actual)))
        index = tuple(map(int, np.unravel_index(self.positions[at], self.shape)))
        return index, self.expected[at], self.actual[at]
