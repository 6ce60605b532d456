"""Finalisers, the collector and signal handlers call translated functions in the middle of one."""

import gc
import signal
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import sot
from tests.support.compare import assert_same
from tests.support.drivers import drive, is_running
from tests.support.harness import assert_compiled, matches_eager
from tests.support.inputs import array
from tests.support.processes import forked


def spread(x, options):
    y = np.tanh(x) * options["scale"] - np.median(x)
    if y.sum() > 1e9:
        y = -y
    return [y * k + x for k in range(2)]


def through_the_collector(action):
    gc.set_threshold(1)
    gc.callbacks.append(lambda phase, info: action())


def through_finalisers(action):
    class Garbage:
        def __init__(self):
            self.cycle = self

        def __del__(self):
            action()
            Garbage()

    gc.set_threshold(1)
    Garbage()


def through_signals(action):
    def handler(number, frame):
        action()
        signal.setitimer(signal.ITIMER_REAL, 5e-5)

    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 5e-5)


@pytest.mark.parametrize("same", [True, False])
@pytest.mark.parametrize("install", [through_the_collector, through_finalisers, through_signals])
@forked
def test_calls_at_any_moment_of_recording_compiling_and_replay(install, same):
    outer = sot.symbolic_translate(spread)
    inner = outer if same else sot.symbolic_translate(spread)
    options, inputs = {"scale": 2.0}, [array(size) for size in (5, 5, 5, 6, 7, 8) * 4]
    small, inner_results, moments = array(3, 2, dtype=np.float32), [], iter(range(3000))

    def call_inner():
        # Thinned out, so that the calls reach into the later phases too.
        if next(moments, 1) % 7 == 0:
            inner_results.append(inner(small, options))

    sot.symbolic_translate(np.sinc)(small)
    gc.freeze()
    install(call_inner)
    results = [outer(x, options) for x in inputs]
    moments = iter(())
    gc.disable()
    signal.signal(signal.SIGALRM, signal.SIG_IGN)

    assert_same(results, [spread(x, options) for x in inputs])
    assert inner_results
    assert_same(inner_results, [spread(small, options)] * len(inner_results))
    assert sot.stats(outer).cache_hits > 0


@matches_eager
def test_a_weak_reference_s_callback_calls_the_function_that_dropped_its_object(jit):
    seen = []

    @jit
    def f(box):
        y = box.pop() * 2 + 1
        return y - 3

    def make_box():
        x = array(4)
        weakref.finalize(x, lambda: seen.append(f([np.ones(4)])))
        return ([x],)

    return drive(f, make_box), seen


@forked
def test_a_count_made_in_the_middle_of_a_replay_is_not_lost():
    counter, x, reentered = SimpleNamespace(n=0), array(5), []

    @sot.symbolic_translate
    def f(x):
        y = np.median(x)
        counter.n += 1
        return y

    def call_once(phase, info):
        if not reentered and is_running("median"):
            reentered.append(True)
            f(x)

    for _ in range(5):
        f(x)
    gc.set_threshold(1)
    gc.callbacks.append(call_once)
    f(x)
    assert reentered
    assert counter.n == 7
    assert_compiled(f)
