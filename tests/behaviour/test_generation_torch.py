"""What surrounds a model when it generates: inference mode, arrays, configs, quantised layers."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import sot
from tests.support.drivers import attempt, drive, drive_failing, runs_natively, sweep
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import array, tensor


def modes():
    return torch.is_inference_mode_enabled(), torch.is_grad_enabled()


def traits(x):
    return x, x.is_inference(), x.requires_grad


def assert_one_segment(f, *args):
    translated = sot.symbolic_translate(f, strict=True)
    for _ in range(3):
        translated(*args)
    assert runs_natively(translated, *args), sot.explain(translated)
    assert sot.stats(translated).translations == 1, sot.explain(translated)


def in_blocks(x, weight):
    with torch.inference_mode():
        inner = (x * weight + 1).tanh()
        with torch.inference_mode(False):
            nested = x * weight - 1
        seen = modes()
    return inner, nested, x * weight + 2, seen


@torch.inference_mode()
def decorated(x, weight):
    return (x * weight + 1).tanh(), x.T, x, modes()


@pytest.mark.parametrize("f", [in_blocks, decorated])
def test_inference_mode_is_no_break(f):
    assert_one_segment(f, tensor(3, 4), tensor(4, grad=True))


@pytest.mark.parametrize("function", [in_blocks, decorated])
@compiled
def test_inference_mode_beneath_each_mode(jit, function):
    f, seen = jit(function), []
    for outer in (torch.enable_grad, torch.no_grad, torch.inference_mode, torch.enable_grad):
        with outer():
            for (*results, inside), _ in drive(f, lambda: (tensor(3, 4), tensor(4, grad=True))):
                seen.append(([traits(result) for result in results], inside, modes()))
    return seen


@compiled
def test_an_error_leaves_inference_mode(jit):
    @jit
    def f(x, index):
        with torch.inference_mode():
            return (x * 2)[index] + 1

    return [
        (drive_failing(f, lambda i=i: (tensor(4), torch.tensor([i]))), modes()) for i in (1, 9, 2)
    ]


@matches_eager
def test_a_break_divides_inference_mode(jit):
    @jit
    def f(x, weight):
        with torch.inference_mode():
            y = x * 2 if x.sum() > 0 else x * 3
        return y, x * weight, modes()

    seen = []
    for outer in (torch.enable_grad, torch.no_grad, torch.enable_grad):
        with outer():
            for (y, z, after), _ in drive(f, lambda: (tensor(4), tensor(4, grad=True))):
                seen.append((traits(y), traits(z), after))
    return seen


@matches_eager
def test_dropping_an_open_block_ends_inference_mode(jit):
    def enter():
        block = torch.inference_mode()
        block.__enter__()
        return block

    @jit
    def at_once(x):
        enter()
        return x * 2, x * 3

    @jit
    def later(x):
        block = enter()
        y = x * 2
        del block
        return y, x * 3

    @jit
    def on_return(x):
        _block = enter()
        return x * 2, x * 3

    return [
        ([traits(result) for result in f(tensor(4))], modes())
        for f in (at_once, later, on_return)
        for _ in range(4)
    ]


@matches_eager
def test_a_block_that_outlives_the_call_is_used_again(jit):
    block = torch.inference_mode()

    @jit
    def f(x):
        with block:
            y = x * 2 + 1
        return y, x * 3

    return [([traits(result) for result in f(tensor(4))], modes()) for _ in range(5)]


def test_from_numpy_is_no_break():
    assert_one_segment(lambda x, a: x * 2 + torch.from_numpy(a * 2 + 1), tensor(4), array(4))


@compiled
def test_from_numpy_shares_memory_both_ways(jit):
    @jit
    def f(given):
        made = given * 2 + 1
        x, y = torch.from_numpy(made), torch.from_numpy(given[1:])
        before = x * 3 + 1
        made += 5
        after = x * 3 + 1
        x.mul_(2).add_(1)
        y.add_(1).mul_(2)
        return before, after, made * 2 + given, x, y

    return sweep(f, lambda: (array(6),), lambda: (array(9),), lambda: (array(24)[::2],))


@compiled
def test_from_numpy_refuses_what_it_does_in_eager(jit):
    f = jit(lambda a: torch.from_numpy(a * 1 if a.strides[0] > 0 else a) * 2 + 1)
    return drive(f, lambda: (array(4),)), attempt(f, array(4)[::-1]), attempt(f, np.float64(1))


def cast_as_configured(x, config):
    own = copy.deepcopy(config)
    own.sizes.append(2)
    return (x * len(own.sizes) + 1).to(own.dtype), own


class Config:
    def __init__(self, dtype):
        self.dtype, self.sizes = dtype, [1]


def test_copying_a_config_with_a_dtype_is_no_break():
    assert_one_segment(cast_as_configured, tensor(4), Config(torch.float64))


@compiled
def test_a_copied_config_follows_its_original(jit):
    f = jit(cast_as_configured)
    runs = [f(tensor(4), Config(dtype)) for dtype in [torch.float64] * 3 + [torch.int32] * 3]
    return [(result, repr(vars(own))) for result, own in runs]


def test_an_inference_tensor_is_written_natively_only_in_inference_mode():
    def update(x):
        x += 1
        return x.sin()

    translated = sot.symbolic_translate(update)
    with torch.inference_mode():
        x = torch.zeros(4)
        translated(x), translated(x)
        assert runs_natively(translated, x)
        assert translated(x).tolist() == x.sin().tolist()
        before = x.clone()
    for _ in range(3):
        with pytest.raises(RuntimeError, match="inference"):
            translated(x)
        with pytest.raises(RuntimeError, match="inference"):
            update(before)
        assert torch.equal(x, before)


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("dtype", [torch.qint8, torch.float16])
def test_dynamically_quantised_layers_are_recorded_calls(dtype):
    layers = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 4))
    model = torch.ao.quantization.quantize_dynamic(layers, dtype=dtype)
    translated = sot.symbolic_translate(model, strict=True)
    for rows in (3, 3, 5, 7, 9):
        x = torch.randn(rows, 8)
        assert torch.equal(translated(x), model(x))
    model[0].set_weight_bias(model[0].weight(), torch.ones(8))
    assert torch.equal(translated(x), model(x))
    assert sot.stats(translated).translations == 2, sot.explain(translated)
