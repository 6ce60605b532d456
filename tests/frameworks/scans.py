"""Checks that cumulative calls are native, and have the framework's own bits."""

import numpy as np

import sot

DTYPES = ("float32", "float64", "int32", "int64")


def near_one(*shape, dtype="float32"):
    """Floats whose every sum and product rounds, or integers whose products wrap around."""
    random = np.random.default_rng(shape)
    if "int" in dtype:
        return random.integers(1, 100, shape).astype(dtype)
    return (1 + random.standard_normal(shape) / 20).astype(dtype)


def special(dtype):
    """Columns that start with either zero, tie, and meet infinities and NaN."""
    columns = [
        [-0.0, -0.0, 0.0, -0.0, 1, 1, -1, -1],
        [0.0, -0.0, 2, np.nan, 3, np.nan, -4, 5],
        [-np.inf, -np.inf, -1, -1, -2, -3, -3, -1],
        [np.inf, np.inf, 1, 1, 2, 3, 3, 1],
    ]
    return np.array(columns * 5, dtype).T.copy()


def _contents(result):
    if isinstance(result, tuple | list):
        return [_contents(part) for part in result]
    array = np.asarray(result)
    if array.dtype.kind == "f":
        array = np.where(np.isnan(array), np.nan, array).astype(array.dtype)
    return type(result), array.dtype, array.shape, array.tobytes()


def check_bits(function, *arguments, native=True):
    """Compare with eager on each argument in turn, and see whether every call was native."""
    translated = sot.symbolic_translate(function)
    for x in arguments:
        for _ in range(3):
            assert _contents(translated(x)) == _contents(function(x))
    stats = sot.stats(translated)
    assert stats.fallbacks == 0
    assert (stats.native_ops == stats.ops > 0) == native, sot.explain(translated)
    return stats
