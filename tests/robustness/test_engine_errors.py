"""An error in the engine's own calls of Python neither crashes nor passes for a fault."""

import signal
import sys

import numpy as np
import pytest

import sot
from sot._events import Event
from tests.support.compare import assert_same
from tests.support.processes import forked


def frames_left():
    try:
        return 1 + frames_left()
    except RecursionError:
        return 0


@pytest.mark.parametrize("keyword", ["return", "yield"])
@forked
def test_code_that_is_first_met_at_the_recursion_limit(keyword):
    def outcome(depth):
        namespace = {}
        exec(f"def leaf(x): {keyword} x", namespace)
        exec("def down(x, n): return down(x, n - 1) if n else [*leaf(x)]", namespace)
        try:
            return sot.symbolic_translate(namespace["down"])((1,), depth)
        except RecursionError:
            return None

    expected = outcome(1)
    sys.setrecursionlimit(sys.getrecursionlimit() - frames_left() + 60)
    outcomes = [outcome(depth) for depth in range(40, 70)]
    assert outcomes[0] == expected
    assert outcomes[-1] is None
    assert all(each in (expected, None) for each in outcomes)


@forked
def test_ctrl_c_while_an_event_is_logged():
    def f(x):
        return x + x.sum().item()

    def interrupted(_):
        Event.from_engine = original
        signal.raise_signal(signal.SIGINT)

    x, translated = np.ones(3), sot.symbolic_translate(f)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    original, Event.from_engine = Event.from_engine, interrupted
    with sot.config(log_level=1), pytest.raises(KeyboardInterrupt):
        translated(x)
    assert_same(translated(x), f(x))
