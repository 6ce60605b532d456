"""Checks that the last bits of native code do not become another answer.

A source is an expression over `x` and, where it has a second input, `y`. Each is compiled on
harmless values, so that the edge meets machine code rather than the recording.
"""

import warnings

import numpy as np

import sot
from sot import _core

ROWS, COLUMNS = 24, 200


def noise(dtype, shape=(ROWS, COLUMNS), seed=0):
    return np.random.default_rng(seed).uniform(0.5, 9.5, shape).astype(dtype)


def constant_rows(dtype):
    return np.linspace(0.1, 9.9, ROWS, dtype=dtype)[:, None].repeat(COLUMNS, 1)


def starting_with(values, array):
    """Return a copy of `array`, whose first elements are `values`."""
    array = array.copy()
    array.flat[: len(values)] = values
    return array


class Trial:
    def __init__(self, library, source, *harmless):
        self.library = library
        names = ", ".join("xy"[: len(harmless)])
        self.function = eval(f"lambda {names}: ({source})", dict(library.scope))
        self.translated = sot.symbolic_translate(self.function)
        for _ in range(2):
            self._call(self.translated, harmless)
        assert self._native_runs() > 0, sot.explain(self.translated)

    def _native_runs(self):
        return _core.native_runs(self.translated)[0]

    def _call(self, function, arrays):
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            result = function(*(self.library.from_numpy(array.copy()) for array in arrays))
        return self.library.to_numpy(result) if self.library.is_tensor(result) else result

    def result(self, *arrays):
        """Return what native code gives."""
        before = self._native_runs()
        result = self._call(self.translated, arrays)
        assert self._native_runs() > before
        return result

    def assert_same_bits(self, *arrays):
        actual, expected = (self._call(each, arrays) for each in (self.translated, self.function))
        np.testing.assert_array_equal(actual, expected, strict=True)


def check_jump(library, source, dtype="float32"):
    """`source` magnifies the last bits of a value, and then jumps. Some of it must be native."""
    trial = Trial(library, source, noise(dtype))
    for values in (noise(dtype, seed=1), constant_rows(dtype)):
        trial.assert_same_bits(values)


def check_edge(library, source, harmless, *edges):
    """All of `source` is native, but gives the framework's own result for each of `edges`."""
    trial = Trial(library, source, harmless)
    stats = sot.stats(trial.translated)
    assert stats.native_ops == stats.ops
    for edge in edges:
        trial.assert_same_bits(edge)
        trial.result(harmless)


def overflowing_sums(dtype):
    """Return rows whose sum is infinite, NaN or small, depending on the order."""
    most = np.finfo(dtype).max
    patterns = ([most] * 2 + [-most] * 2, [most, -most] * 32, [most] * 32 + [-most] * 32)
    return [starting_with(pattern, noise(dtype)) for pattern in patterns]


def unsteady_products(dtype):
    """Return rows whose product is zero, infinite, NaN or 1, depending on the order."""
    big, ones = np.finfo(dtype).max ** 0.75, np.ones((ROWS, COLUMNS), dtype)
    patterns = ([big, 1 / big] * 32, [big] * 32 + [1 / big] * 32, [1 / big] * 32 + [big] * 32)
    return ones, *(starting_with(pattern, ones) for pattern in patterns)
