"""Values that fail a check cost only that call, and sizes that a kernel refuses get another."""

import pytest
import torch

import sot
from sot import _core
from tests.support.drivers import runs_natively


@pytest.mark.parametrize("trains", [False, True])
def test_the_layers_around_a_failing_cast_stay_native(trains):
    """`where` discards the cast of an infinity, as in T5's position buckets."""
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


def layers(x, weights):
    for weight in weights:
        x = torch.relu(x @ weight) * 2 + x
    return x


def test_a_cast_that_fails_now_and_then_does_not_cost_a_long_region():
    weights = [torch.randn(16, 16) / 16 for _ in range(20)]

    def model(x, distance):
        return layers(x + (1 / distance).long().clamp(0, 4), weights)

    translated, x = sot.symbolic_translate(model), torch.randn(16, 16)
    clean, with_zero = torch.arange(1.0, 17), torch.arange(16.0)
    for call in range(60):
        translated(x, with_zero if call % 5 == 4 else clean)
    assert runs_natively(translated, x, with_zero)
    torch.testing.assert_close(translated(x, with_zero), model(x, with_zero))


@pytest.mark.parametrize("rows", [(2, 3, 4, 900, 901, 902), (902, 901, 900, 4, 3, 2)])
def test_sizes_that_outgrow_their_kernels_get_others(rows):
    weights = [torch.randn(32, 32) / 32 for _ in range(4)]
    translated = sot.symbolic_translate(lambda x: layers(x, weights))
    for count in rows * 3:
        x = torch.randn(count, 32)
        torch.testing.assert_close(translated(x), layers(x, weights))
    assert all(runs_natively(translated, torch.randn(count, 32)) for count in rows)
    assert sot.stats(translated).translations <= 3


def test_a_model_that_meets_a_second_size_is_compiled_once():
    weights = [torch.randn(8, 8) / 64 for _ in range(40)]
    translated = sot.symbolic_translate(lambda x: layers(x, weights))
    for count in (5, 6, 6):
        translated(torch.randn(count, 8))
    x = torch.randn(5, 8)
    with sot.profile() as profile:
        torch.testing.assert_close(translated(x), layers(x, weights))
    (step,) = profile.steps
    assert step.parts["native"] > 0 == step.parts["compilation"]
