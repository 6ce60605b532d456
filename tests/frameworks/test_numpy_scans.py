import numpy as np
import pytest

import sot
from tests.frameworks.numpy_library import NUMPY
from tests.frameworks.scans import DTYPES, check_bits, near_one, special
from tests.frameworks.spec_checks import check_translation

UFUNCS = (np.add, np.multiply, np.maximum, np.minimum)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_any_axis(axis, dtype):
    x = near_one(5, 9, 37, dtype=dtype)
    check_bits(lambda x: (np.cumsum(x, axis), x.cumprod(axis=axis)), x)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_accumulate(ufunc, dtype):
    check_bits(
        lambda x: (ufunc.accumulate(x), ufunc.accumulate(x, axis=1)), near_one(30, 21, dtype=dtype)
    )


@pytest.mark.parametrize("dtype", DTYPES[:2])
def test_zeros_infinities_and_nan(dtype):
    with np.errstate(invalid="ignore"):
        for ufunc in UFUNCS:
            check_bits(lambda x, ufunc=ufunc: ufunc.accumulate(x) * 1, special(dtype))


def test_views_and_other_layouts():
    x = near_one(12, 40)
    check_bits(lambda x: (x[::-1, ::3].cumsum(0), x.T.cumsum(1), x.T.cumsum()), x, x.T.copy().T)


def test_the_dtype_of_the_result():
    check_bits(
        lambda x: ((x > 1).cumsum(), np.cumsum(x, 0, np.float64), x.astype("uint8").cumsum(1)),
        near_one(6, 7),
    )


def test_changing_sizes_and_a_lone_element():
    check_bits(lambda x: x.cumsum(0) + x.cumsum(1), *(near_one(n, n + 3) for n in (4, 9, 300, 2)))
    check_bits(lambda x: (np.cumsum(x) + 1, np.cumsum(x, 0)), np.array(-0.0))


def test_a_jump_may_follow():
    check_bits(lambda x: np.floor(x.cumsum()), near_one(500))


def test_what_has_no_kernel_is_left_to_numpy():
    check_bits(lambda x: x.cumsum() + 1, near_one(50).astype("float16"), native=False)
    check_bits(lambda x: np.subtract.accumulate(x) + 1, near_one(50), native=False)


def test_overflow_is_reported():
    f = sot.symbolic_translate(lambda x: x.cumprod(1) + 1)
    x = near_one(4, 50)
    for _ in range(3):
        f(x)
    assert sot.stats(f).native_ops == 2
    x[2] = 1e10
    with pytest.warns(RuntimeWarning, match="overflow encountered in accumulate"):
        f(x)


@pytest.mark.skipif(not hasattr(np, "cumulative_sum"), reason="new in NumPy 2.1")
@pytest.mark.parametrize("name", ["cumulative_sum", "cumulative_prod"])
def test_the_names_of_the_array_api(name):
    f, x = getattr(np, name), near_one(5, 9)
    check_bits(lambda x: (f(x, axis=-1), f(x[0], dtype=np.float64), f(x[0, 0]) + 1), x)
    check_bits(lambda x: f(x, axis=1, include_initial=True) + 1, x, native=False)
    check_translation(NUMPY, "y * 2, f(x + 1, axis=1, out=y), y * 2", f=f)
    check_translation(NUMPY, "v * 2, f(v3 + 1, out=v, include_initial=True), v * 2", f=f)
