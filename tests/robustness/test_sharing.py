"""Another thread or a signal handler uses the same Python objects, in the middle of a segment."""

import signal
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import sot
from sot import _core
from sot._frameworks.numpy import ufuncs
from tests.support.harness import assert_compiled
from tests.support.processes import PATIENCE, forked
from tools.fuzz import interleaving

X = np.arange(5.0)


@pytest.fixture(params=[interleaving.in_thread, interleaving.in_signal_handler])
def meanwhile(request):
    """Schedules an action for the next `np.median`, or for that of an array with this mark."""
    yield lambda action, mark=None: interleaving.schedule(action, request.param, mark)
    assert interleaving.cancel() is None, "the action never ran"


@pytest.fixture(params=[0, 4], ids=["recording", "replay"])
def earlier_calls(request):
    return range(request.param)


def test_an_item_appended_during_a_pop_survives(meanwhile, earlier_calls):
    @sot.symbolic_translate
    def consume(jobs):
        job = jobs.pop(0)
        return np.median(job * 2 + 1)

    for _ in earlier_calls:
        consume([X])
    jobs = [X]
    meanwhile(lambda: jobs.append("next"))
    assert consume(jobs) == 5
    assert jobs == ["next"]
    for _ in range(3):
        consume(jobs := [X])
        assert jobs == []
    assert_compiled(consume)


@pytest.mark.parametrize(
    "look",
    [len, list.pop, sum, lambda items: items.reverse()],
    ids=["len", "pop", "sum", "reverse"],
)
@pytest.mark.parametrize(
    "change",
    [lambda items: items.insert(0, 9), lambda items: items.__setitem__(0, 9)],
    ids=["insert", "replace"],
)
def test_a_change_between_two_appends_is_seen_after_them(meanwhile, earlier_calls, look, change):
    def work(box):
        box.items.append(7)
        np.median(X + 1)
        box.data = box.data * 2
        box.items.append(5)
        box.data = box.data * 2
        return look(box.items)

    def observe(f):
        box = SimpleNamespace(items=[1], data=X)
        meanwhile(lambda: change(box.items))
        return f(box), box.items

    translated = sot.symbolic_translate(work)
    for _ in earlier_calls:
        translated(SimpleNamespace(items=[1], data=X))
    assert observe(translated) == observe(work)
    for _ in range(3):
        translated(SimpleNamespace(items=[1], data=X))
    assert_compiled(translated)


@pytest.mark.parametrize(
    ("make", "data", "count"),
    [(SimpleNamespace, "box.data", "box.count"), (dict, "box['data']", "box['count']")],
    ids=["attribute", "item"],
)
def test_a_change_to_a_stored_value_is_seen_after_a_store_beside_it(
    meanwhile, earlier_calls, make, data, count
):
    names = {"np": np}
    exec(
        f"def work(box, x):\n"
        f"    {data} = {data} * 2\n"
        f"    np.median(x + 1)\n"
        f"    x = x * 2 - 1\n"
        f"    {count} += 1\n"
        f"    return x * 2 + {data}\n"
        f"def change(box):\n"
        f"    {data} = {data} * 0\n",
        names,
    )

    def observe(f):
        box = make(data=X, count=0)
        meanwhile(lambda: names["change"](box))
        return f(box, X).tolist()

    translated = sot.symbolic_translate(names["work"])
    for _ in earlier_calls:
        translated(make(data=X, count=0), X)
    assert observe(translated) == observe(names["work"])
    for _ in range(3):
        translated(make(data=X, count=0), X)
    assert_compiled(translated)


def test_an_item_appended_to_a_new_list_is_no_constant(meanwhile, earlier_calls):
    @sot.symbolic_translate
    def flush(box):
        items, box.items = box.items, []
        return len(items), np.median(X * 2)

    box = SimpleNamespace(items=[])
    for _ in earlier_calls:
        flush(box)
    meanwhile(lambda: box.items.append("job"))
    assert [flush(box)[0] for _ in range(5)] == [0, 1, 0, 0, 0]
    assert_compiled(flush)


def test_a_store_is_seen_while_the_work_goes_on(meanwhile, earlier_calls):
    @sot.symbolic_translate
    def work(state):
        y = X * 2 + 1
        state.phase, state.history = "busy", [y]
        y = np.median(y)
        state.phase = "idle"
        return y

    state, seen = SimpleNamespace(phase="idle", history=[X]), []
    for _ in earlier_calls:
        work(state)
    state.history = [X]
    meanwhile(lambda: seen.extend([state.phase, state.history[0][1]]))
    assert work(state) == 5
    assert (seen, state.phase) == (["busy", 3], "idle")


def test_a_flag_ends_the_loop_at_the_next_iteration(meanwhile, earlier_calls):
    @sot.symbolic_translate
    def run(state, x):
        state.running, state.turns = True, 0
        while state.running and state.turns < 50:
            x = x + 1
            state.turns += 1
            np.median(x)
        return x[0]

    state = SimpleNamespace(running=False, turns=0)
    for _ in earlier_calls:
        run(state, X)
    meanwhile(lambda: setattr(state, "running", False), mark=7)
    assert (run(state, X), state.turns, state.running) == (7, 7, False)


def test_a_loop_that_is_stopped_keeps_most_of_its_progress(meanwhile):
    @sot.symbolic_translate
    def improve(state, x):
        for _ in range(100):
            if state.stop:
                break
            x = x + 1
            np.median(x)
        return x[0]

    state = SimpleNamespace(stop=False)
    assert [improve(state, X) for _ in range(3)] == [100] * 3
    meanwhile(lambda: setattr(state, "stop", True), mark=60)
    assert 50 <= improve(state, X) <= 60


def test_a_state_that_is_a_class_is_read_again(meanwhile, earlier_calls):
    @sot.symbolic_translate
    def run(job):
        before = job.state
        np.median(X * 2)
        return before, job.state

    for _ in earlier_calls:
        run(SimpleNamespace(state=Slots))
    job = SimpleNamespace(state=Slots)
    meanwhile(lambda: setattr(job, "state", SimpleNamespace))
    assert run(job)[1] is SimpleNamespace


class Slots:
    __slots__ = ("n",)


@pytest.mark.parametrize("holder", [SimpleNamespace, Slots])
def test_no_count_is_lost(meanwhile, earlier_calls, holder):
    def count():
        state.n += 1

    @sot.symbolic_translate
    def work(x):
        x += 1
        y = np.median(x)
        count()
        return y

    state, x = holder(), np.zeros(3)
    state.n = 0
    for _ in earlier_calls:
        work(x)
    for _ in range(20):
        meanwhile(count)
        work(x)
    assert (state.n, x[0]) == (len(earlier_calls) + 40, len(earlier_calls) + 20)
    assert_compiled(work)


def test_a_loop_over_a_list_reaches_what_is_appended(meanwhile, earlier_calls):
    @sot.symbolic_translate
    def total(jobs):
        result = 0
        for job in jobs:
            result = result + np.median(job)
        return result

    for _ in earlier_calls:
        total([X])
    jobs = [X]
    meanwhile(lambda: jobs.append(X * 10))
    assert total(jobs) == 22
    assert total([X]) == 2


def test_a_loop_over_a_list_that_it_has_stored_reaches_what_is_appended(meanwhile, earlier_calls):
    @sot.symbolic_translate
    def total(box):
        result, box.jobs = 0, [X]
        for job in box.jobs:
            result = result + np.median(job)
        return result

    box = SimpleNamespace(jobs=[])
    for _ in earlier_calls:
        total(box)
    meanwhile(lambda: box.jobs.append(X * 10))
    assert total(box) == 22


def test_a_value_that_was_read_before_the_change_costs_nothing(meanwhile):
    @sot.symbolic_translate
    def predict(model):
        return np.median(model.weights * 2 + 1) * 3 - 1

    model = SimpleNamespace(weights=X)
    for _ in range(3):
        predict(model)
    before, _ = _core.native_runs(predict)
    meanwhile(lambda: setattr(model, "weights", X * 0))
    assert predict(model) == 14
    assert _core.native_runs(predict)[0] == before + 2


@pytest.mark.one_python
@forked
def test_another_thread_stops_a_worker_that_only_runs_machine_code():
    @sot.symbolic_translate
    def run(state, x):
        state.running = True
        while state.running:
            x = np.tanh(x * 0.5 + 1)
            state.turns += 1

    state = SimpleNamespace(running=False, turns=0)
    for _ in range(3):
        state.turns = 0
        worker = threading.Thread(target=run, args=(state, np.ones(20_000)), daemon=True)
        worker.start()
        while state.turns < 1000:
            pass
        state.running = False
        worker.join(PATIENCE)
        assert not worker.is_alive()
    assert _core.native_runs(run)[0] > 0


@pytest.mark.parametrize("in_place", [False, True])
@forked
def test_a_signal_cancels_a_long_region(in_place):
    def expire(*_):
        raise TimeoutError

    @sot.symbolic_translate
    def relax(x):
        for _ in range(100):
            x = np.sin(x, out=x if in_place else None)
        return x

    for size in (10, 11, 12):
        relax(np.ones(size))
    completed, x = _core.native_runs(relax), np.ones(4_000_000)
    signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
    with pytest.raises(TimeoutError):
        relax(x)
    assert _core.native_runs(relax) == completed
    assert (x == x[0]).all()


@pytest.mark.parametrize("interrupts", [False, True])
def test_a_leading_store_does_not_wait_for_the_compiler(monkeypatch, interrupts):
    @sot.symbolic_translate
    def work(state, x):
        state.starts += 1
        state.running = True
        x = np.cos(x * 2) + 1
        return x if state.running else None

    def lower(*arguments):
        seen.append((state.starts, state.running))
        state.running = False
        if interrupts:
            raise KeyboardInterrupt
        return compute(*arguments)

    state, seen, compute = SimpleNamespace(starts=0, running=False), [], ufuncs.compute
    work(state, X)
    state.starts, state.running = 0, False
    done = threading.Event()
    other = threading.Thread(target=done.wait)
    other.start()
    try:
        with monkeypatch.context() as patch:
            patch.setattr(ufuncs, "compute", lower)
            if interrupts:
                with pytest.raises(KeyboardInterrupt):
                    work(state, X)
            else:
                assert work(state, X) is None
    finally:
        done.set()
        other.join()
    assert seen[0] == (1, True)
    assert (state.starts, state.running) == (1, False)
    np.testing.assert_allclose(work(state, X), np.cos(X * 2) + 1)
    assert sot.stats(work).native_ops > 0
