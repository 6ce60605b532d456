import paddle
import pytest

from tests.frameworks.scans import DTYPES, check_bits, near_one, special


def all_scans(x, axis):
    return x.cumsum(axis), paddle.cumprod(x, axis), x.cummax(axis), paddle.cummin(x, axis, "int32")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_any_axis(axis, dtype):
    check_bits(lambda x: all_scans(x, axis), paddle.to_tensor(near_one(5, 9, 37, dtype=dtype)))


@pytest.mark.parametrize("dtype", DTYPES[:2])
def test_zeros_infinities_and_nan(dtype):
    check_bits(lambda x: all_scans(x, 0), paddle.to_tensor(special(dtype)))


@pytest.mark.parametrize("shape", [(), (1,), (1, 3)], ids=str)
def test_few_elements(shape):
    check_bits(lambda x: all_scans(x, 0), paddle.full(shape, -0.0))


def test_changing_sizes():
    tensors = [paddle.to_tensor(near_one(n, n + 3)) for n in (4, 9, 300, 6)]
    check_bits(lambda x: (all_scans(x, 0), all_scans(x, 1)), *tensors)
