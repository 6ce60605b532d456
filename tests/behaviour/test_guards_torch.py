"""Something that torch code depends on changes after warm-up."""

import pytest
import torch

from tests.support.drivers import across, drive, sweep
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import tensor


@compiled
def test_class_attribute_changed_then_shadowed(jit):
    class Options:
        slope = 0.5

    options = Options()
    return across(
        jit(lambda x: torch.where(x > 0, x, x * options.slope)),
        lambda: (tensor(9),),
        lambda: setattr(Options, "slope", 4.0),
        lambda: setattr(options, "slope", -1.0),
        lambda: delattr(options, "slope"),
    )


@compiled
def test_closures_of_one_code_object(jit):
    def make(power, weight):
        return jit(lambda x: x**power * weight)

    square, cube = make(2, tensor(5)), make(3, tensor(5))
    return [(square(tensor(5)), cube(tensor(5))) for _ in range(5)]


@compiled
def test_python_float_changes_every_call(jit):
    f = jit(lambda x, rate: (x * rate).clamp(max=rate + 0.1) - (1 - rate))
    return [f(tensor(19), 0.9**step) for step in range(40)]


@compiled
def test_dtype_and_requires_grad_change(jit):
    return sweep(
        jit(lambda x: (x * 3 + 1) / 2),
        lambda: (tensor(9),),
        lambda: (tensor(9, dtype=torch.float64),),
        lambda: (tensor(9, dtype=torch.int32),),
        lambda: (tensor(9, grad=True),),
    )


@compiled
def test_grad_mode_of_the_caller(jit):
    f = jit(lambda x: x.sin() * 2)
    seen = []
    for enabled in (False, True, False):
        with torch.set_grad_enabled(enabled):
            seen.append(drive(f, lambda: (tensor(5, grad=True),)))
    return seen


@matches_eager
def test_torch_function_monkeypatched(jit):
    f = jit(lambda x: torch.relu(x - 0.1) * 2)
    before = drive(f, lambda: (tensor(9),))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "relu", lambda x: x.abs() + 5)
        during = drive(f, lambda: (tensor(9),))
    return before, during, drive(f, lambda: (tensor(9),))


@matches_eager
def test_method_monkeypatched(jit):
    class Stage:
        def run(self, x):
            return x + 1

    stage = Stage()
    return across(
        jit(lambda x: stage.run(x) * 2),
        lambda: (tensor(4),),
        lambda: setattr(Stage, "run", lambda self, x: x - 10),
        lambda: setattr(stage, "run", torch.cos),
    )


@matches_eager
def test_tensor_subclass_after_plain_tensor(jit):
    class Offset(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            func = torch.cos if func is torch.sin else func
            return super().__torch_function__(func, types, args, kwargs)

    f = jit(lambda x: torch.sin(x) * 2 + 1)
    return sweep(f, lambda: (tensor(4),), lambda: (tensor(4).as_subclass(Offset),))
