"""Checks of large matrix products, on whole numbers so that the order of summation is moot."""

import os

import numpy as np

import sot
from tests.support.compare import assert_same

_HAS = np._core._multiarray_umath.__cpu_features__
TILED = _HAS["ASIMD"] or (_HAS["AVX2"] and os.environ.get("SOT_MAX_ISA") != "baseline")
TILES_DOUBLES = _HAS["AVX512DQ"] and os.environ.get("SOT_MAX_ISA") not in ("avx2", "baseline")


def whole(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float32)


def check(function, *calls, native=True):
    """Compare with eager on each tuple of arguments, and see whether every call was native."""
    translated = sot.symbolic_translate(function)
    for arguments in calls:
        for _ in range(3):
            assert_same(translated(*arguments), function(*arguments))
    stats = sot.stats(translated)
    assert stats.fallbacks == 0
    assert (stats.native_ops == stats.ops) == (native and TILED)
