"""Generated PyTorch programs against eager execution."""

import pytest
import torch

from tests.support.generated import check_program


@pytest.mark.parametrize("seed", range(20))
def test_generated_program(seed):
    stats = check_program(seed, torch, torch.from_numpy, torch.rand_like, torch.manual_seed)
    assert stats.native_ops > 0
