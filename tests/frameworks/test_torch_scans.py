import pytest
import torch

from tests.frameworks.scans import DTYPES, check_bits, near_one, special


def all_scans(x, dim):
    return x.cumsum(dim), torch.cumprod(x, dim=dim), x.cummax(dim), torch.cummin(x, dim)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_any_axis(dim, dtype):
    check_bits(lambda x: all_scans(x, dim), torch.from_numpy(near_one(5, 9, 37, dtype=dtype)))


@pytest.mark.parametrize("dtype", DTYPES[:2])
def test_zeros_infinities_and_nan(dtype):
    check_bits(lambda x: all_scans(x, 0), torch.from_numpy(special(dtype)))


@pytest.mark.parametrize("shape", [(), (1,), (1, 3)], ids=str)
def test_few_elements(shape):
    check_bits(lambda x: all_scans(-x, 0), torch.zeros(shape))


def test_views_at_changing_sizes():
    tensors = [torch.from_numpy(near_one(n, n + 3)) for n in (4, 9, 300, 6)]
    check_bits(lambda x: (all_scans(x.T, 0), all_scans(x[:, ::2], 1)), *tensors)


def test_the_dtype_of_the_result():
    check_bits(
        lambda x: ((x > 1).cumsum(0), x.cumsum(axis=1, dtype=torch.float64)),
        torch.from_numpy(near_one(6, 7)),
    )


def test_positions_alone():
    check_bits(lambda x: x.cummax(1).indices + 1, torch.from_numpy(near_one(6, 70)))
