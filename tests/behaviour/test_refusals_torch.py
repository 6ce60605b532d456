"""A cast of log(0) that `where` discards, as in T5's position buckets, costs only that cast."""

import pytest
import torch

import sot
from sot import _core


@pytest.mark.parametrize("trains", [False, True])
def test_the_layers_around_a_failing_cast_stay_native(trains):
    weights = [(torch.randn(16, 16) / 4).requires_grad_(trains) for _ in range(4)]
    table = torch.randn(32, 16)

    def model(x, distance):
        for weight in weights[:2]:
            x = x + torch.relu(x @ weight)
        far = 8 + (1 / distance.float() * 4).long()
        x = x + table[torch.where(distance < 8, distance, far)]
        for weight in weights[2:]:
            x = x + torch.relu(x @ weight)
        return x

    translated, arguments = sot.symbolic_translate(model), (torch.randn(16, 16), torch.arange(16))
    for _ in range(12):
        translated(*arguments)
    before = _core.native_runs(translated)
    actual, expected = translated(*arguments), model(*arguments)
    assert _core.native_runs(translated)[trains] >= before[trains] + 2
    torch.testing.assert_close(actual, expected)
    if trains:
        torch.testing.assert_close(
            torch.autograd.grad(actual.sum(), weights), torch.autograd.grad(expected.sum(), weights)
        )
    left = [op.name for op in sot.explain(translated).programs[-1].ops if not op.native]
    assert any("long" in name for name in left)
    assert not any("relu" in name or "matmul" in name for name in left), left
