"""What machine code takes as unchanging changes: between calls, and within a loop."""

import math
import types

import numpy as np
import pytest

from tests.support.loops import assert_native, check, compare, floats, forced, runs

PROGRAM = """
GAIN = 2.0

def bend(x, power=1.5, *, shift=1):
    return abs(x) ** power + shift

def enclose(offset):
    return lambda x: x + offset

move = enclose(0.5)

class Model:
    bias = 0.25

    def predict(self, x):
        return x * GAIN + self.bias

model = Model()

def loop(a):
    for i in range(len(a)):
        a[i] = model.predict(move(bend(a[i]))) + library.wave(i)
"""

CHANGES = [
    "GAIN = 3.0",
    "GAIN = np.float32(0.1)",
    "GAIN = 1 << 70",
    "bend.__defaults__ = (3,)",
    "bend.__kwdefaults__['shift'] = 0.5",
    "bend.__code__ = (lambda x, power, *, shift: x - power).__code__",
    "move = enclose(7)",
    "move.__closure__[0].cell_contents = -1.0",
    "Model.bias = 4",
    "Model.bias = property(lambda self: 9.0)",
    "model.bias = 5.0",
    "Model.predict = lambda self, x: -x",
    "model.predict = math.atan",
    "model.__class__ = type('Other', (Model,), {'bias': 8.0})",
    "library.wave = math.cos",
    "abs = math.exp",
]


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_calls(change):
    library = types.ModuleType("library")
    library.wave = math.sin
    scope = {"np": np, "math": math, "library": library}
    exec(PROGRAM, scope)
    translated = forced(scope["loop"])
    compare(scope["loop"], translated, lambda: (floats(12),))
    assert_native(translated, whole=True)
    exec(change, scope)
    compare(scope["loop"], translated, lambda: (floats(12),))


def test_new_values_need_no_new_machine_code():
    def scale(a, by):
        for i in range(len(a)):
            a[i] *= by

    translated = forced(scale)
    translated(floats(12), 2.0)
    before = runs(translated)
    compare(scale, translated, lambda: (floats(1), 3.0))
    assert runs(translated) == before + 1


seed = 0


def draw():
    global seed
    seed = (seed * 1103515245 + 12345) % (1 << 31)
    return seed


def test_helpers_store_to_globals_and_to_closures():
    def sample(out):
        global seed
        seed, calls = 1, 0

        def counted():
            nonlocal calls
            calls += 1
            return draw()

        for i in range(len(out)):
            out[i] = counted() + seed + calls
        return seed, calls

    check(sample, np.zeros(24, int), whole=True)


def test_an_attribute_changes_through_an_alias():
    def bump(first, second, fields, out):
        for i in range(len(out)):
            first.x += 1
            if i % 10 == 9:
                fields["y"] = i
            out[i] = second.x + second.y

    def make():
        state = types.SimpleNamespace(x=0, y=0)
        return state, state, vars(state), np.zeros(40)

    check(bump, make=make)


def test_a_variable_changes_its_type():
    def wander(out):
        x = None
        for i in range(60):
            x = (1, 2.5, None, "text", out[:2], (i, x is None))[i // 10]
            out[i] = x is None
        return x

    check(wander, np.zeros(60))


def test_a_loop_calls_its_own_function():
    def descend(a, depth):
        total = 0.0
        for i in range(len(a)):
            total += a[i] * depth
            if i == 8 and depth:
                total += descend(a, depth - 1)
        return total

    check(descend, floats(12), 150)


@pytest.mark.parametrize("wrap", [iter, enumerate])
def test_a_generator_rebinds_a_variable_that_the_loop_reads(wrap):
    def total():
        def steps():
            nonlocal scale
            for step in range(40):
                scale = step
                yield step

        scale = result = 0
        for _ in wrap(steps()):
            result += scale
        return result

    check(total)
