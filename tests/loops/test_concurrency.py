"""Other threads, signals and forks get their turn while machine code runs."""

import contextlib
import ctypes
import signal
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.loops import assert_native, compare, floats, forced
from tests.support.processes import finish, fork, forked

#: A loop that has turned this often is machine code.
LONG = 100_000


@contextlib.contextmanager
def meanwhile(progress, action):
    """Act in another thread, once the loop is well under way."""

    def wait():
        while progress[0] < LONG:
            time.sleep(0.001)
        action()
        acted.set()

    # A child that a pool's thread has forked would try to join that thread.
    thread, acted = threading.Thread(target=wait, daemon=True), threading.Event()
    thread.start()
    yield
    thread.join()
    assert acted.is_set()


@pytest.mark.parametrize("flag", ["stop", "state.stop", "items[0]", "array[0]", "table['stop']"])
@forked
def test_another_thread_ends_the_loop(flag):
    scope = {"stop": 0, "state": SimpleNamespace(stop=0), "items": [0], "table": {"stop": 0}}
    scope["array"] = np.zeros(1)
    exec(f"def spin(progress):\n while not {flag}:\n  progress[0] += 1", scope)
    translated, progress = forced(scope["spin"]), np.zeros(1)
    with meanwhile(progress, lambda: exec(f"{flag} = 1", scope)):
        translated(progress)
    assert_native(translated, whole=True)


counter = 0


@forked
def test_another_thread_reads_and_replaces_a_global_that_the_loop_counts_in():
    def count(progress):
        global counter
        while counter >= 0:
            counter += 1
            progress[0] += 1

    def interfere():
        global counter
        seen.append(counter)
        counter = -(1 << 40)

    translated, progress, seen = forced(count), np.zeros(1), []
    with meanwhile(progress, interfere):
        translated(progress)
    assert LONG <= seen[0] <= progress[0]
    assert_native(translated, whole=True)


@forked
def test_threads_run_one_loop_at_once():
    def walk(x, rng, shared):
        for i in range(20_000):
            x = x * 0.5 + rng.random()
            if i % 100 == 0:
                shared.append(np.sort(x))
        return x

    def job(function, seed):
        return function(floats(3), np.random.default_rng(seed), shared).tolist()

    translated, shared = forced(walk), []
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(job, [translated] * 3, range(3)))
    assert len(shared) == 3 * 200
    assert results == [job(walk, seed) for seed in range(3)]
    assert_native(translated)


def on_timer(progress, action):
    """Act in a signal's handler, once the loop is well under way."""

    def look(_, frame):
        if progress[0] < LONG:
            signal.setitimer(signal.ITIMER_REAL, 0.001)
        else:
            action(frame)

    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, 0.001)


def spin(progress):
    turns = 0
    while True:
        turns += 1
        progress[0] = turns


@forked
def test_ctrl_c_in_a_helper_goes_through_with_and_finally():
    def guarded(progress, log):
        try:
            with contextlib.ExitStack() as stack:
                stack.callback(log.append, "with")
                for i in range(100):
                    if i >= 50:
                        spin(progress)
        finally:
            log.append(i)

    translated, progress, log = forced(guarded), np.zeros(1), []
    signal.signal(signal.SIGINT, signal.default_int_handler)
    on_timer(progress, lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt) as caught:
        translated(progress, log)
    assert log == ["with", 50]
    frames = {frame.f_code.co_name: frame for frame, _ in traceback.walk_tb(caught.tb)}
    assert "guarded" in frames
    assert frames["spin"].f_locals["turns"] == progress[0]
    assert_native(translated)


@forked
def test_a_handler_sees_the_frame_and_ends_the_loop():
    stop, seen = False, []

    def count(progress):
        turns = 0
        while not stop:
            turns += 1
            progress[0] = turns

    def end(frame):
        nonlocal stop
        stop = True
        seen.append(frame.f_locals["turns"])

    translated, progress = forced(count), np.zeros(1)
    on_timer(progress, end)
    translated(progress)
    assert progress[0] - seen[0] in (0, 1)
    assert_native(translated, whole=True)


@forked
def test_an_exception_that_another_thread_sends():
    thread = ctypes.c_ulong(threading.get_ident())

    def send():
        ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(TimeoutError))

    translated, progress = forced(spin), np.zeros(1)
    with meanwhile(progress, send), pytest.raises(TimeoutError):
        translated(progress)
    assert_native(translated, whole=True)


@forked
def test_a_child_runs_the_loop_that_a_thread_of_its_parent_is_in():
    def count(progress, end):
        while progress[0] < end[0]:
            progress[0] += 1

    def branch():
        try:
            finish(fork(compare, count, translated, lambda: (np.zeros(1), np.full(1, 99.0))))
        finally:
            end[0] = 0

    translated, progress, end = forced(count), np.zeros(1), np.full(1, np.inf)
    with meanwhile(progress, branch):
        translated(progress, end)
    assert_native(translated, whole=True)
