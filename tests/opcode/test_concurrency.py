"""Other threads and signal handlers act while a segment runs."""

import signal
import threading

import numpy as np

from tests.support.drivers import attempt, together
from tests.support.harness import matches_eager


@matches_eager
def test_entries_of_two_threads_both_arrive(jit):
    res = {}

    @jit
    def f(k, x):
        res.setdefault(k, np.tanh(x @ x).sum())

    x = np.ones((400, 400))
    lost = 0
    for _ in range(20):
        res.clear()
        together(lambda: f("a", x), lambda: f("b", x))
        lost += len(res) != 2
    return lost


@matches_eager
def test_items_of_two_threads_both_arrive(jit):
    log = []

    @jit
    def f(x):
        log.extend([(x @ x).sum()])

    x = np.ones((400, 400))
    bad = 0
    for _ in range(20):
        log.clear()
        together(lambda: f(x), lambda: f(x))
        bad += len(log) != 2
    return bad


@matches_eager
def test_a_shared_counter_loses_nothing(jit):
    class S:
        n = 0

    s = S()
    s.n = 0

    @jit
    def f(x):
        s.n += 1
        return x @ x

    x = np.ones((200, 200))
    together(*[lambda: [f(x) for _ in range(50)]] * 4)
    return s.n


@matches_eager
def test_two_threads_pop_different_items(jit):
    todo = []

    @jit
    def f():
        x = todo.pop()
        return (x @ x)[0, 0]

    seen = []
    for _ in range(10):
        todo[:] = [np.ones((400, 400)), np.zeros((400, 400))]
        seen.append((sorted(together(f, f)), len(todo)))
    return seen


@matches_eager
def test_a_change_during_recording_is_not_cached(jit):
    @jit
    def f(x, weights):
        total = 0
        for w in weights:
            total = total + (x @ x)[0, 0] * w
        return total

    jit(lambda x: x + 1)(np.ones(2))
    x, weights = (np.ones((1000, 1000)), [1.0])
    timer = threading.Timer(0.005, weights.append, [100.0])
    timer.start()
    f(x, weights)
    timer.join()
    return f(x, [1.0])


@matches_eager
def test_a_signal_handler_s_exception_arrives(jit):
    @jit
    def f(x):
        for _ in range(10):
            x = x + np.median(x) * 0
        return x[0]

    def expire(*args):
        raise TimeoutError

    x = np.random.rand(1000000)
    (f(x), f(x))
    old = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
    try:
        return attempt(f, x)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, old)


@matches_eager
def test_a_write_by_another_thread_does_not_become_part_of_the_recording(jit):
    todo, started, done = [], threading.Event(), threading.Event()

    @jit
    def f(x):
        todo.pop()
        return x @ x

    def produce():
        started.set()
        while not done.is_set():
            if len(todo) == 2:
                todo.append("foreign")

    todo[:] = ["a", "b", "c"]
    producer = threading.Thread(target=produce)
    producer.start()
    started.wait()
    f(np.ones((600, 600)))
    done.set()
    producer.join()

    todo[:] = ["a", "b", "c"]
    f(np.ones((600, 600)))
    return todo
