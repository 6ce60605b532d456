"""Tensor subclasses that wrap plain tensors and take over PyTorch's functions, as torchao's do."""

import pytest
import torch
import torchao.quantization as ao
from torch import nn
from torch.overrides import TorchFunctionMode

import sot
from tests.support.compare import assert_same
from tests.support.drivers import attempt, runs_natively
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import tensor


def quantised(dtype=torch.float32, config=ao.Int8WeightOnlyConfig):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(320, 192), nn.ReLU(), nn.Linear(192, 130, bias=False))
    ao.quantize_(model.to(dtype).requires_grad_(False), config(set_inductor_config=False))
    return model


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_int8_weights_are_multiplied_natively(dtype):
    model = quantised(dtype)
    translated = sot.symbolic_translate(model, strict=True)
    for rows in (1, 3, 40, 7):
        x = torch.randn(2, rows, 320, dtype=dtype)
        for part in (x, x, x[0], x[0]):
            expected = model(part)
            error = 1e-5 if dtype == torch.float32 else 2e-2 * expected.abs().max().item()
            torch.testing.assert_close(translated(part), expected, rtol=0, atol=error)
    stats = sot.stats(translated)
    assert stats.native_ops == stats.ops > 0, sot.explain(translated)


def test_int8_weights_are_read_on_every_call():
    model, x = quantised(), torch.randn(4, 320)
    translated = sot.symbolic_translate(lambda x: model(x) + 1, strict=True)
    changes = [
        lambda weight: weight.qdata.neg_(),
        lambda weight: setattr(weight, "scale", weight.scale * 2),
        lambda weight: setattr(weight, "act_pre_scale", torch.rand(320)),
    ]
    for change in changes:
        translated(x), translated(x)
        assert runs_natively(translated, x)
        change(model[0].weight)
        assert_same(translated(x), model(x) + 1)


def test_quantised_activations_match():
    model, x = quantised(config=ao.Int8DynamicActivationInt8WeightConfig), torch.randn(20, 320)
    translated = sot.symbolic_translate(model)
    for _ in range(5):
        assert_same(translated(x), model(x))


def scaled_class(log):
    class Scaled(torch.Tensor):
        def __new__(cls, inner, factor):
            self = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
            self.inner, self.factor = inner, factor
            return self

        def __tensor_flatten__(self):
            return ["inner"], self.factor

        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            return func(*[x.inner if isinstance(x, cls) else x for x in args], **kwargs or {})

        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            log.append(sorted(kwargs or ()))
            if func is torch.mul:
                return NotImplemented
            if func is torch.sub:
                print("a break")
            plain = [x.inner * x.factor if isinstance(x, cls) else x for x in args]
            return func(*plain, **kwargs or {})

    return Scaled


@compiled
def test_the_hook_runs_with_its_effects(jit):
    log = []
    weight, x = scaled_class(log)(tensor(4), 2.0), tensor(4)
    f = jit(lambda x, weight, alpha: torch.add(x, weight, alpha=alpha).sin())
    results = []
    for step in range(6):
        weight.factor = step // 2
        results.append(f(x, weight, step))
    return results, log


@matches_eager
@pytest.mark.parametrize("function", [torch.mul, torch.sub, torch.mm])
def test_a_hook_that_declines_breaks_or_raises(jit, function):
    log = []
    weight = scaled_class(log)(tensor(4), 2.0)
    f = jit(lambda x: function(x + 1, weight) * 2)
    return [attempt(f, tensor(4)) for _ in range(5)], log


@matches_eager
def test_a_replaced_or_disabled_hook_and_a_mode(jit):
    class Negating(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return -func(*args, **kwargs or {})

    log = []
    weight, x = scaled_class(log)(tensor(4), 2.0), tensor(4)
    f = jit(lambda x: torch.add(x, weight))
    results = [f(x) for _ in range(3)]
    for scope in torch._C.DisableTorchFunctionSubclass, torch._C.DisableTorchFunction, Negating:
        with scope():
            results += [f(x) for _ in range(3)]
        results.append(f(x))
    type(weight).__torch_function__ = classmethod(lambda cls, func, types, args: args[0] * 5)
    return results, [f(x) for _ in range(3)], log
