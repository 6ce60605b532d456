"""Object lifetimes, and tools that watch the interpreter."""

import gc
import sys
import weakref

import numpy as np

from tests.support.drivers import drive
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import array


@compiled
def test_inputs_and_results_die_at_once(jit):
    f = jit(lambda x: np.tanh(x) * 2 + x)
    seen = []
    gc.disable()
    try:
        for _ in range(5):
            x = array(9)
            y = f(x)
            references, total = (weakref.ref(x), weakref.ref(y)), y.sum()
            del x, y
            seen.append((total, [reference() is None for reference in references]))
    finally:
        gc.enable()
    return seen


@matches_eager
def test_dropped_function_frees_what_it_captured(jit):
    def use():
        table = array(9)
        f = jit(lambda x: x * table + 1)
        return drive(f, lambda: (array(9),)), weakref.ref(table)

    runs = [use() for _ in range(3)]
    gc.collect()
    return [(results, reference() is None) for results, reference in runs]


@matches_eager
def test_line_tracer_sees_every_line(jit):
    def body(x):
        y = x + 1
        z = y * 2
        return z - x

    lines = []

    def tracer(frame, event, arg):
        if event == "line" and (frame.f_code.co_filename, frame.f_code.co_name) == (
            __file__,
            "body",
        ):
            lines.append(frame.f_lineno - body.__code__.co_firstlineno)
        return tracer if frame.f_code.co_filename == __file__ else None

    f = jit(body)
    warm, previous = drive(f, lambda: (array(3),)), sys.gettrace()
    sys.settrace(tracer)
    try:
        traced = drive(f, lambda: (array(3),))
    finally:
        sys.settrace(previous)
    return warm, traced, lines
