"""Something that NumPy code depends on changes after warm-up."""

import numpy as np

from tests.support.drivers import across, drive, sweep
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import array, ints, positive

GAIN = 2.0


def activation(x):
    return np.tanh(x)


@compiled
def test_global_value_and_function_rebound(jit):
    return across(
        jit(lambda x: activation(x) * GAIN),
        lambda: (array(7),),
        lambda: globals().update(GAIN=-3.0),
        lambda: globals().update(activation=lambda x: x * x),
        lambda: globals().update(GAIN=array(7)),
    )


@compiled
def test_captured_array_edited_in_place(jit):
    table = array(7)
    return across(
        jit(lambda x: x * np.exp(table) + table.sum()),
        lambda: (array(7),),
        lambda: table.fill(0.25),
        lambda: np.copyto(table, array(7)),
    )


@compiled
def test_list_grows_and_dict_reorders(jit):
    weights, steps = [array(4)], {"halve": 0.5, "triple": 3.0}

    @jit
    def f(x):
        for w in weights:
            x = x + w
        for factor in steps.values():
            x = x * factor + 1
        return x

    return across(
        f,
        lambda: (array(4),),
        lambda: weights.append(array(4)),
        lambda: steps.update(halve=steps.pop("halve")),
        weights.clear,
    )


@compiled
def test_equal_scalars_of_different_type(jit):
    f = jit(lambda x, k: x * k + k)
    return [drive(f, lambda k=k: (ints(5, dtype=np.int8), k)) for k in (1, 1.0, True, np.int64(1))]


@matches_eager
def test_zero_and_negative_zero_arguments(jit):
    f = jit(lambda x, k: np.copysign(x, k) * 2)
    return sweep(f, lambda: (positive(5), 0.0), lambda: (positive(5), -0.0))


@matches_eager
def test_function_defaults_and_code_replaced(jit):
    def inner(x, k=2.0, *, b=0.0):
        return x * k + b

    def other(x, k=0.0, *, b=0.0):
        return x / k - b

    return across(
        jit(lambda x: inner(x) + 1),
        lambda: (array(3),),
        lambda: setattr(inner, "__defaults__", (5.0,)),
        lambda: inner.__kwdefaults__.update(b=7.0),
        lambda: setattr(inner, "__code__", other.__code__),
    )
