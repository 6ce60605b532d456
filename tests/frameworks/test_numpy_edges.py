import ctypes
import mmap

import numpy as np
import pytest

import sot
from tests.frameworks import edges
from tests.frameworks.numpy_library import NUMPY
from tests.support.compare import assert_same

each_integer = pytest.mark.parametrize("dtype", edges.SIGNED + edges.UNSIGNED)
each_error_state = pytest.mark.parametrize("errors", ["warn", "ignore"])


@each_integer
@each_error_state
def test_division(dtype, errors):
    with np.errstate(all=errors):
        for source in ("x // y", "x % y", "np.fmod(x, y)"):
            edges.check_division(NUMPY, source, dtype)


@each_integer
def test_shifts(dtype):
    edges.check_shifts(NUMPY, "x << y, x >> y", dtype)


@each_integer
@each_error_state
def test_casts(dtype, errors):
    with np.errstate(all=errors):
        edges.check_casts(NUMPY, f"x.astype('{dtype}')", dtype)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize(
    "source",
    [
        "x[y]",
        "x[:, y]",
        "x[y, y]",
        "(x[y], x + 1)[1]",
        "np.take(x, y)",
        "np.take(x, y, axis=1)",
        "np.take_along_axis(x, y[:, None], 0)",
    ],
)
def test_indices(source, dtype):
    edges.check_indices(NUMPY, source, dtype)


def guarded(array, at_end):
    """Return a copy whose last or first byte lies next to a page that cannot be touched."""
    page = mmap.PAGESIZE
    usable = -(-array.nbytes // page) * page
    memory = mmap.mmap(-1, usable + 2 * page)
    start = np.frombuffer(memory, np.uint8).ctypes.data
    protect = ctypes.CDLL(None).mprotect
    protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    assert protect(start, page, 0) == protect(start + page + usable, page, 0) == 0
    offset = page + (usable - array.nbytes if at_end else 0)
    copy = np.ndarray(array.shape, array.dtype, memory, offset)
    copy[...] = array
    return copy


def stencil(x, y):
    x[1:-1] += y[2:] - y[:-2]
    y[::-1, ::2] *= 2
    return x.sum(0), y.max(1)


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (stencil, "float32"),
        (stencil, "int8"),
        (lambda x, y: np.tanh(x[::-1, ::-1]) * y, "float16"),
        (lambda x, y: x.T + y.T[::-1].copy(), "float64"),
        (lambda x, y: (x.ravel()[y * 0 - 1], x.ravel()[y * 0]), "int32"),
        (lambda x, y: (x @ y.T + 1, x.T @ y * 2, x[-1] @ y.T * 2), "float32"),
    ],
)
def test_arrays_next_to_a_guard_page(function, dtype):
    translated = sot.symbolic_translate(function)
    for shape in [(67, 35), (67, 35), (9, 3), (131, 77)]:
        for at_end in (True, False):
            x, y = np.random.default_rng(0).integers(0, 4, (2, *shape)).astype(dtype)
            near_x, near_y = guarded(x, at_end), guarded(y, at_end)
            assert_same((translated(near_x, near_y), near_x, near_y), (function(x, y), x, y))
    assert sot.stats(translated).native_ops > 0
