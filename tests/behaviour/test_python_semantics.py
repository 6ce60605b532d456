"""Ordinary Python around array code."""

import collections
import contextlib
import dataclasses
import functools
import inspect
import sys

import numpy as np

from tests.support.drivers import attempt, drive, sweep
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import array, positive


@compiled
def test_argument_binding(jit):
    @jit
    def f(x, /, scale=2.0, *rest, shift=1.0, **extra):
        return x * scale + shift + sum(rest) + extra.get("x", 0)

    return [
        [f(array(5)) for _ in range(4)],
        [f(array(5), 3.0, array(5), array(5)) for _ in range(4)],
        [f(array(5), shift=array(5), x=array(5)) for _ in range(4)],
        [f(array(5), scale=-1.0) for _ in range(4)],
    ]


@compiled
def test_loops_with_break_continue_else(jit):
    @jit
    def f(x, stop):
        for i in range(6):
            if i == stop:
                break
            if i % 2:
                continue
            x = x * 0.5 + i
        else:
            x = -x
        while stop > 7:
            x, stop = np.tanh(x), stop - 1
        return x, i, stop

    return sweep(f, lambda: (array(5), 3), lambda: (array(5), 9))


@compiled
def test_comprehensions_and_unpacking(jit):
    @jit
    def f(xs):
        first, *middle, last = [x * (i + 1) for i, x in enumerate(xs)]
        named = {f"m{i}": a - b for i, (a, b) in enumerate(zip(middle, reversed(xs)))}
        return {**named, "ends": (first + last, len(middle))}

    return sweep(f, lambda: ([array(3) for _ in range(4)],), lambda: ((array(3), array(3)),))


@compiled
def test_structured_inputs_and_outputs(jit):
    Pair = collections.namedtuple("Pair", "low high")

    @dataclasses.dataclass
    class Body:
        position: object
        velocity: object

    @jit
    def f(body, limits):
        moved = np.clip(body.position + 0.1 * body.velocity, limits.low, limits.high)
        return Body(moved, -body.velocity), Pair(moved.min(), moved.max())

    return drive(f, lambda: (Body(array(6), array(6)), Pair(-1.0, 1.0)))


@compiled
def test_any_callable_can_be_wrapped(jit):
    class Scaler:
        def __init__(self):
            self.weight = array(4)

        def __call__(self, x):
            return x * self.weight + 1

        def undo(self, x):
            return (x - 1) * self.weight

    partial = functools.partial(lambda a, x: np.sin(x) * a, array(4))
    callables = [Scaler(), Scaler().undo, partial, lambda x: x * x - 2]
    return [drive(jit(fn), lambda: (array(4),)) for fn in callables]


@compiled
def test_super_property_and_reflected_operator(jit):
    class Base:
        def apply(self, x):
            return x + self.offset

    class Child(Base):
        def __init__(self, raw):
            self.raw = raw

        @property
        def offset(self):
            return self.raw * 2

        def apply(self, x):
            return super().apply(x) ** 2

        def __rsub__(self, other):
            return other - self.raw

    return drive(jit(lambda c, x: c.apply(x) + (1.5 - c)), lambda: (Child(array(4)), array(4)))


@compiled
def test_branch_on_array_value(jit):
    @jit
    def f(x):
        y = x * 2
        if y.sum() > 0:
            return np.sqrt(y) + 1
        return y * y - 1

    return sweep(f, lambda: (positive(6),), lambda: (-positive(6),))


@matches_eager
def test_method_decoration_keeps_identity(jit):
    class Filter:
        gain = 3.0

        @jit
        def run(self, x, bias=0.5):
            """Amplify."""
            return x * self.gain + bias

    run = Filter().run
    wrong = attempt(run, array(2), colour=1)
    return (
        drive(run, lambda: (array(2),)),
        run.__name__,
        run.__doc__,
        str(inspect.signature(run)),
        wrong,
    )


@matches_eager
def test_generator_stays_lazy(jit):
    log = []

    @jit
    def running(x):
        try:
            while True:
                log.append("yield")
                x = x + (yield x * 2)
        finally:
            log.append("closed")

    seen = []
    for _ in range(4):
        generator = running(array(3))
        log.append("made")
        seen += [next(generator), generator.send(array(3)), generator.send(1.0)]
        generator.close()
    return seen, log


@matches_eager
def test_returned_closures_share_one_cell(jit):
    @jit
    def make(x):
        total = x * 2

        def add(y):
            nonlocal total
            total = total + y

        add(x)
        return add, lambda: total

    pairs = [make(array(3)) for _ in range(4)]
    for add, _ in pairs:
        add(array(3))
    return [read() for _, read in pairs]


@matches_eager
def test_context_managers_nest_in_order(jit):
    log = []

    @contextlib.contextmanager
    def scope(name, x):
        log.append(f"enter {name}")
        yield x + 1
        log.append(f"leave {name}")

    @jit
    def f(x):
        with scope("outer", x) as a, scope("inner", a) as b:
            if x[0] > 0:
                return a * b
            log.append("fell through")
        return a - b

    return sweep(f, lambda: (positive(3),), lambda: (-positive(3),)), log


@matches_eager
def test_deep_recursion(jit):
    def descend(x, depth):
        return x if depth == 0 else descend(x + 1, depth - 1) * 0.999

    f = jit(descend)
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(1000)
    try:
        deep = drive(f, lambda: (array(3), 700))
        endless = [type(attempt(f, array(3), -1)).__name__ for _ in range(4)]
        return deep, endless, drive(f, lambda: (array(3), 2))
    finally:
        sys.setrecursionlimit(limit)
