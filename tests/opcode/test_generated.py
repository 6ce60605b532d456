"""Generated NumPy programs against eager execution."""

import numpy as np
import pytest

from tests.support.generated import check_program


@pytest.mark.parametrize("seed", range(20))
def test_generated_program(seed):
    stats = check_program(seed, np, np.asarray, lambda a: np.random.rand(*a.shape), np.random.seed)
    assert stats.native_ops > 0
