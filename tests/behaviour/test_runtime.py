"""Tools that watch the interpreter."""

import sys

from tests.support.drivers import drive
from tests.support.harness import matches_eager
from tests.support.inputs import array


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
