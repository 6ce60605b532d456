"""Seeded test data. `reseed` makes a second run see the same inputs as the first."""

import numpy as np

SEED = 523

# Private, so that a fault in the global random streams does not change later inputs.
_inputs = np.random.default_rng(SEED)


def reseed():
    """Start the stream of inputs again."""
    _inputs.bit_generator.state = np.random.default_rng(SEED).bit_generator.state


def array(*shape, dtype=np.float64):
    """Return fresh normally distributed values."""
    return np.array(_inputs.standard_normal(shape), dtype=dtype)


def ints(*shape, low=-9, high=10, dtype=np.int64):
    """Return fresh integers in `[low, high)`."""
    return _inputs.integers(low, high, shape, dtype=dtype)


def positive(*shape, dtype=np.float64):
    """Return fresh values between 0.5 and 2."""
    return np.array(_inputs.uniform(0.5, 2, shape), dtype=dtype)


def specials(dtype=np.float64):
    """Return 37 shuffled values that include NaN, both infinities and both zeros."""
    values = array(37, dtype=dtype)
    values[:10] = [np.nan, np.inf, -np.inf, 0.0, -0.0] * 2
    return _inputs.permutation(values)


def tensor(*shape, dtype=None, grad=False):
    """Return a fresh torch leaf, float32 by default."""
    import torch

    return torch.tensor(array(*shape), dtype=dtype or torch.float32, requires_grad=grad)
