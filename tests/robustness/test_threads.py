"""Other threads act while a function is recorded, compiled and replayed."""

import gc
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import sot
from tests.support.drivers import is_running, together
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import array
from tests.support.processes import PATIENCE, forked, run_script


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


@compiled
@pytest.mark.usefixtures("eager_switching")
def test_eight_threads_call_while_the_cache_grows(jit):
    def centre(x):
        return np.tanh(x) - x.mean(axis=0)

    @jit
    def f(x, scale):
        y = centre(x) * scale
        if y.sum() > 1e9:
            y = -y
        return (y * y).sum(axis=-1)

    def job(number):
        dtype = (np.float64, np.float32)[number % 2]
        shapes = [(size, 8) if number % 4 < 2 else (size, 3, 4) for size in (5, 9, 3000, 7) * 3]
        inputs = [array(*shape, dtype=dtype) for shape in shapes]
        return lambda: [f(x, number + 0.5) for x in inputs]

    return together(*map(job, range(8)))


@pytest.mark.one_python
def test_eight_threads_make_the_first_call_of_the_process():
    # Notebooks and tracers wrap `__import__`, so any import of ours lets other threads in.
    run_script("""
        import builtins, time
        import numpy as np
        import sot
        from tests.support.drivers import together

        def slow_import(*args, original=builtins.__import__, **kwargs):
            time.sleep(0.0005)
            return original(*args, **kwargs)

        f = sot.symbolic_translate(lambda x: [np.sqrt(x * x) + k for k in range(2)])
        builtins.__import__ = slow_import
        for results in together(*[lambda: [f(np.ones(3)) for _ in range(4)]] * 8):
            np.testing.assert_equal(results, [[np.ones(3), np.full(3, 2)]] * 4)
        assert sot.stats(f).native_ops > 0
    """)


@pytest.mark.one_python
@forked
def test_a_replay_does_not_wait_for_a_thread_that_waits_for_it():
    counter, lock, blocked = SimpleNamespace(n=0), threading.Lock(), threading.Event()

    @sot.symbolic_translate
    def f(x):
        y = np.median(x)
        counter.n += 1
        return y

    def block_in_the_collector(phase, info):
        if threading.current_thread() is worker and is_running("median"):
            blocked.set()
            with lock:
                pass

    x = np.ones(5)
    worker = threading.Thread(target=f, args=(x,))
    for _ in range(5):
        f(x)
    gc.set_threshold(1)
    gc.callbacks.append(block_in_the_collector)
    with lock:
        worker.start()
        assert blocked.wait(PATIENCE)
        f(x)
    worker.join()
    assert counter.n == 7
    assert sot.stats(f).cache_hits > 0
