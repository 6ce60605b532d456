"""A forked child has one thread, whatever the parent's others were doing."""

import multiprocessing
import threading

import numpy as np
import pytest

import sot
from sot import _frameworks, _locks
from tests.support.compare import assert_same
from tests.support.inputs import array
from tests.support.memory import warmed
from tests.support.processes import PATIENCE, finish, fork, forked

#: Enough for kernels to use several threads, and for results to take blocks.
LARGE = 1 << 19


def wave(x):
    return np.sin(x) * 2 + x


def compile_and_check(offset):
    def shifted(x):
        return np.cos(x) + offset

    x = array(LARGE)
    assert_same(warmed(shifted, x)(x), shifted(x))


def test_a_child_runs_and_compiles_after_the_pool_was_used():
    x = array(LARGE)
    translated = warmed(wave, x)

    def job():
        assert_same(translated(x), wave(x))
        compile_and_check(1.25)

    finish(fork(job))
    assert_same(translated(x), wave(x))


@pytest.mark.one_python
@forked
def test_forks_while_another_thread_records_compiles_and_runs():
    log, done, x = [], threading.Event(), array(LARGE)

    @sot.symbolic_translate
    def shared(x):
        log.append(None)
        return np.tanh(x) * 3

    def churn():
        while not done.is_set():
            shared(x)
            warmed(lambda x, k: x * k + 0.5, x[:9], len(log))

    def job():
        count = len(log)
        assert_same([shared(x) for _ in range(2)], [np.tanh(x) * 3] * 2)
        assert len(log) == count + 2
        compile_and_check(2.5)

    worker = threading.Thread(target=churn)
    worker.start()
    children = [fork(job) for _ in range(8)]
    done.set()
    worker.join()
    for child in children:
        finish(child)


@pytest.mark.parametrize("name", ["frameworks", "switch", "config", "reports"])
def test_a_fork_waits_for_our_locks(name):
    lock, held, never = getattr(_locks, name), threading.Event(), threading.Event()

    def hold():
        with lock:
            held.set()
            never.wait(0.05)

    def job():
        assert lock.acquire(blocking=False)

    holder = threading.Thread(target=hold)
    holder.start()
    held.wait()
    finish(fork(job))
    holder.join()


@forked
def test_the_switch_may_load_tables_while_a_fork_waits():
    held, never = threading.Event(), threading.Event()

    def convert():
        with _locks.switch:
            held.set()
            never.wait(0.05)
            _frameworks.register("numpy")

    holder = threading.Thread(target=convert)
    holder.start()
    held.wait()
    finish(fork(lambda: None))
    holder.join()


def test_a_child_does_not_wait_for_its_parent_s_backend():
    compiling, forked_already = threading.Event(), threading.Event()

    def backend(program):
        compiling.set()
        forked_already.wait(PATIENCE)
        return lambda x: (wave(x),)

    translated, x = sot.symbolic_translate(wave, backend=backend), array(5)
    worker = threading.Thread(target=lambda: [translated(x) for _ in range(2)])
    worker.start()
    assert compiling.wait(PATIENCE)
    child = fork(lambda: assert_same(translated(x), wave(x)))
    forked_already.set()
    worker.join()
    finish(child)


@pytest.mark.one_python
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_pool_workers_call_a_translated_function(method):
    inputs = [array(size) for size in (LARGE, 7, 9) * 2]
    with multiprocessing.get_context(method).Pool(2) as pool:
        translated = sot.symbolic_translate(np.sinc)
        results = pool.map_async(translated, inputs, chunksize=3).get(PATIENCE)
    assert_same(results, [np.sinc(x) for x in inputs])
