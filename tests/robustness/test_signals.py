"""Ctrl-C and other signals arrive in the middle of a translated call."""

import functools
import signal
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import sot
from tests.support.compare import assert_same
from tests.support.harness import assert_compiled
from tests.support.inputs import array
from tests.support.processes import forked


def ctrl_c_when(is_due):
    """Raise SIGINT as soon as the engine lets a timer's handler see that it is due."""

    def look(*_):
        if is_due():
            signal.raise_signal(signal.SIGINT)
        signal.setitimer(signal.ITIMER_REAL, 1e-4)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, 1e-4)
    return pytest.raises(KeyboardInterrupt)


def warm(function, *args, calls=4):
    translated = sot.symbolic_translate(function)
    for _ in range(calls):
        translated(*args)
    return translated


@forked
def test_ctrl_c_ends_an_endless_loop_in_a_consistent_state():
    def count(x, state):
        while state.n != state.last:
            x += np.sqrt(x * 0 + 1)
            state.n += 1

    translated = sot.symbolic_translate(count)
    # The first is met while recording, and the others in the loop's own segment.
    for after in (3, 2000, 2000):
        x, state = np.zeros(4), SimpleNamespace(n=0, last=-1)
        with ctrl_c_when(lambda x=x, after=after: x[0] > after):
            translated(x, state)
        assert x[0] - state.n in (0, 1)
    x = np.zeros(4)
    translated(x, SimpleNamespace(n=0, last=1000))
    assert_same(x, np.full(4, 1000.0))
    assert sot.stats(translated).fallbacks == 0


def sort_often(x, progress):
    """Enters no Python function, in which CPython would run the handlers."""
    for _ in range(100):
        x = x[x.argsort()] * 0.5
        progress += 1
    return x


@pytest.mark.parametrize("calls", [0, 4])
@forked
def test_ctrl_c_does_not_wait_for_the_end_of_an_unrolled_loop(calls):
    x, progress = array(20_000), np.zeros(1)
    translated = warm(sort_often, x, np.zeros(1), calls=calls)
    with ctrl_c_when(lambda: progress[0] > 2):
        translated(x, progress)
    assert progress[0] < 100
    for _ in range(2):
        assert_same(translated(x, progress), sort_often(x, progress))
    assert_compiled(translated)


@pytest.mark.one_python
@forked
def test_ctrl_c_interrupts_a_segment_that_changes_python_objects():
    def logged(x, progress, log):
        for step in range(100):
            x = x[x.argsort()] * 0.5
            progress += 1
            log.append(step)

    def press(progress):
        while progress[0] < 3:
            pass
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    x, progress, log = array(300_000), np.zeros(1), []
    translated = sot.symbolic_translate(logged)
    for size in (10, 11, 12):
        translated(x[:size], np.zeros(1), [])
    translations = sot.stats(translated).translations
    signal.signal(signal.SIGINT, signal.default_int_handler)
    presser = threading.Thread(target=press, args=(progress,))
    presser.start()
    with pytest.raises(KeyboardInterrupt):
        translated(x, progress, log)
    presser.join()
    assert len(log) < 100
    assert progress[0] - len(log) in (0, 1)
    assert sot.stats(translated).translations == translations


def expire(*_):
    raise TimeoutError


class Expire:
    def __call__(self, *_):
        raise TimeoutError


def sorts(x):
    for _ in range(60):
        x = x[x.argsort()]
    return x


def medians(x):
    for _ in range(30):
        x = x - np.median(x)
    return x


def one_kernel(x):
    for _ in range(100):
        x = np.sin(x)
    return x


@pytest.mark.parametrize(
    ("work", "handler"),
    [
        (sorts, expire),
        (one_kernel, expire),
        (medians, expire),
        (medians, functools.partial(expire)),
        (medians, Expire()),
    ],
)
@forked
def test_the_exception_reaches_the_try_that_it_arose_in(work, handler):
    def guarded(x):
        try:
            return work(x)
        except TimeoutError:
            return "expired"

    x, translated = array(400_000), sot.symbolic_translate(lambda x: guarded(x[:]))
    for size in (10, 11, 12):
        translated(x[:size])
    assert_compiled(translated)
    signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)
    assert_same(translated(x), "expired")
    assert_same(translated(x[:13]), work(x[:13]))


@forked
def test_a_context_that_was_entered_is_left():
    class Flag:
        def __init__(self, x):
            self.x = x

        def __enter__(self):
            self.x[0] = 1

        def __exit__(self, *exception):
            self.x[0] = 0

    def flagged(x, flag):
        with Flag(flag):
            return sorts(x)

    x, flag = array(50_000), np.zeros(1)
    translated = warm(flagged, x, flag)
    for _ in range(3):
        with ctrl_c_when(lambda: flag[0]):
            translated(x, flag)
        assert flag[0] == 0
    assert_compiled(translated)


class Transaction:
    def __init__(self, log):
        self.log = log

    def __enter__(self):
        pass

    def __exit__(self, kind, *_):
        self.log.append(kind)


def updates_in_a_block(w, x, log):
    with Transaction(log):
        w += np.exp(np.sin(x))
    return np.sqrt(w[:2] * w[:2])


def works_before_small_calls(w, x, log):
    with Transaction(log):
        y = np.exp(np.sin(x)).sum()
    return np.sqrt(abs(y * 2 + 1) / 3) - 1


def works_before_another_try(w, x, log):
    with Transaction(log):
        y = np.exp(np.sin(x)).sum()
    try:
        return ((w[:2] * 2 + 1) * w[:2] - 3).sum() + y
    except Exception:
        return None


@pytest.mark.parametrize(
    "function", [updates_in_a_block, works_before_small_calls, works_before_another_try]
)
@forked
def test_the_block_with_the_long_work_gets_the_exception(function):
    x, w, log = array(8_000_000), np.zeros(8_000_000), []
    translated = warm(function, w, x, [], calls=2)
    assert sot.stats(translated).native_ops > 0
    signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)
    with pytest.raises(TimeoutError):
        translated(w, x, log)
    assert log == [TimeoutError]


@forked
def test_a_handler_is_given_the_translated_line():
    translated, x, names = sot.symbolic_translate(one_kernel), array(400_000), []
    for size in (10, 11, 12):
        translated(x[:size])
    signal.signal(signal.SIGVTALRM, lambda _, frame: names.append(frame.f_code.co_name))
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)
    translated(x)
    assert names == ["one_kernel"]
