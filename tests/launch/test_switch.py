"""The global switch finds hot functions, and stays out of the way of all other code."""

import ctypes
import gc
import os
import sys
import threading
import traceback
import weakref
from pathlib import Path

import numpy as np
import pytest

import sot
from sot import _switch

ROOT = Path(sot.__file__).parents[1]
X = np.linspace(0, 1, 50)
STATE = np.zeros(50)

api = ctypes.PyDLL(None)
api.PyInterpreterState_Get.restype = ctypes.c_void_p
api._PyInterpreterState_GetEvalFrameFunc.restype = ctypes.c_void_p
api._PyInterpreterState_GetEvalFrameFunc.argtypes = [ctypes.c_void_p]
INTERPRETER = api.PyInterpreterState_Get()
evaluator = api._PyInterpreterState_GetEvalFrameFunc
DEFAULT = evaluator(INTERPRETER)


def wave(x):
    return np.sin(x * 2) + x


def repeat(function, times=30):
    for _ in range(times):
        result = function(X)
    return result


def test_finds_tensors_wherever_they_come_from(translated):
    class Holder:
        x = X

        def method(self):
            self.x = self.x * 0.5 + 1

    def from_globals():
        STATE[:] = STATE * 0.5 + X

    def main():
        holder = Holder()
        for _ in range(30):
            holder.method()
            from_globals()
            result = wave(X)
        return holder.x, result

    x, result = main()
    np.testing.assert_allclose(x, 2, rtol=1e-8)
    np.testing.assert_allclose(STATE, 2 * X, rtol=1e-8)
    np.testing.assert_allclose(result, np.sin(X * 2) + X, rtol=1e-14)
    assert set(translated()) == {"Holder.method", "from_globals", "wave"}
    assert all(stats.cache_hits > 20 and stats.kernels for stats in translated().values())


def test_finds_functions_in_cells_that_redefine_them(translated):
    namespace = {"__name__": "__main__", "X": X}
    for factor in (2, 3):
        exec(f"def cell{factor}(x): return x * {factor} + 1\nf = cell{factor}", namespace)
        exec("for _ in range(30): y = f(X)", namespace)
        np.testing.assert_allclose(namespace["y"], X * factor + 1)
        assert translated()[f"cell{factor}"].cache_hits > 20


def test_translates_the_outermost_function_that_repeats(translated):
    def outer(x):
        return wave(wave(x)) * wave(x)

    def passes_on(*args, **kwargs):
        return outer(*args, **kwargs)

    repeat(passes_on)
    assert set(translated()) == {"outer"}


def test_finds_a_function_between_long_stretches_without_tensors(translated):
    def count(n):
        return n if n < 2 else count(n - 1) + count(n - 2)

    for _ in range(12):
        count(23)
        wave(X)
    assert translated()["wave"].cache_hits >= 4


def test_leaves_what_is_cold_skipped_or_a_generator(translated):
    @sot.skip
    def skipped(x):
        return repeat(wave)

    def generate():
        for _ in range(30):
            yield X * 2 + 1

    repeat(skipped)
    list(generate())
    repeat(wave, 3)
    assert not translated()


def test_leaves_imports_alone(translated, tmp_path, monkeypatch):
    source = "import numpy\ndef f(x): return x * 2 + 1\nfor _ in range(50): f(numpy.ones(3))"
    (tmp_path / "busy_on_import.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    module = __import__("busy_on_import")
    del sys.modules["busy_on_import"]
    assert not translated()
    repeat(module.f)
    assert set(translated()) == {"f"}


def test_the_hook_is_away_beneath_code_without_tensors(translated):
    def look():
        return evaluator(INTERPRETER)

    repeat(wave)
    assert evaluator(INTERPRETER) != DEFAULT
    assert look() == DEFAULT
    for _ in range(60_000):
        look()
    assert evaluator(INTERPRETER) == DEFAULT
    repeat(lambda x: x * 3 + 1)
    assert translated()["<lambda>"].cache_hits > 20


def test_what_gains_nothing_goes_back_to_python(translated):
    def useless(x):
        return np.frombuffer(b"12345678"), np.frombuffer(b"12345678"), os.getpid()

    repeat(useless, 3000)
    assert 0 < translated()["useless"].calls < 1500


def test_past_a_small_debt_a_function_must_earn_its_translation(translated):
    def define(name):
        namespace = {"__name__": "__main__"}
        exec(f"def {name}(x): return x * 2 + x", namespace)
        return namespace[name]

    brief = [define(f"brief{number}") for number in range(100)]
    for function in brief:
        repeat(function, 8)
    assert 5 < len(translated()) < 30
    lasting = define("lasting")
    repeat(lasting, 4000)
    large, x = define("large"), np.ones(10**6)
    # A loop here could be entered instead, and would take the function in.
    assert all(result[0] == 3 for result in map(large, [x] * 15))
    assert translated()["lasting"].cache_hits
    assert translated()["large"].cache_hits


def runs_natively(function, times):
    with sot.profile() as profile:
        repeat(function, times)
    return any(step.parts["native"] for step in profile.steps)


def run_into_debt():
    for number in range(40):
        namespace = {"__name__": "__main__"}
        exec(f"def brief{number}(x): return x * 2 + x", namespace)
        repeat(namespace[f"brief{number}"], 8)


def test_in_debt_a_hot_function_is_found_while_the_hook_sleeps(translated):
    def idle():
        pass

    def rare(x):
        for _ in range(200):
            idle()
        return np.sin(x * 2) + np.cos(x * 3)

    run_into_debt()
    repeat(rare, 100)
    assert "rare" not in translated()
    repeat(rare, 6000)
    assert runs_natively(rare, 30)


def test_a_loop_is_compiled_in_the_call_that_has_paid_for_it(translated):
    def long(x):
        for _ in range(5000):
            x = np.sin(x * 2) + 1
        return x

    assert runs_natively(long, 2)


def test_a_function_waits_in_python_for_its_machine_code(translated):
    namespace = {"__name__": "__main__", "np": np}
    exec("def costly(x):\n" + " x = np.sin(x * 2) + 1\n" * 10 + " return x", namespace)
    assert not runs_natively(namespace["costly"], 200)
    assert 0 < translated()["costly"].calls < 120
    repeat(namespace["costly"], 5000)
    assert runs_natively(namespace["costly"], 30)


def test_a_short_loop_is_compiled_only_once_the_calls_would_have_paid(translated):
    def short(x):
        i, total = 0, x[0]
        while total < x[30]:
            i += 1
            total = total + x[i] / 4
        return x * total + x

    def native_runs():
        return sum(loop.runs for f in _switch._translated for loop in sot.explain(f).loops)

    repeat(short, 60)
    assert translated()["short"].calls > 30
    assert native_runs() == 0
    np.testing.assert_allclose(repeat(short, 20_000), short(X), rtol=1e-14)
    assert native_runs() > 1000


def test_what_breaks_too_often_is_given_up_before_it_is_compiled(translated):
    def inner(x):
        return x * float(x[1] + 1)

    def choppy(x):
        return inner(inner(inner(x)))

    assert not runs_natively(choppy, 300)
    assert 0 < translated()["choppy"].calls < 50


def test_a_dispatcher_of_ever_new_code_is_not_recorded(translated):
    def dispatch(test):
        return test(X)

    for number in range(200):
        namespace = {"__name__": "__main__"}
        exec(f"def test(x): return x * {number} + 1", namespace)
        dispatch(namespace["test"])
    assert not translated()


def test_recordings_that_find_no_tensor_work_are_stopped_within_the_call(translated):
    namespace = {"__name__": "__main__", "os": os}
    exec("def chatty(x):\n" + " os.getpid()\n" * 2000 + " return x * 2 + 1", namespace)
    np.testing.assert_array_equal(repeat(namespace["chatty"]), X * 2 + 1)
    assert translated()["chatty"].calls == 1
    assert translated()["chatty"].translations < 250


def test_exceptions_keep_their_tracebacks(translated):
    def pick(x, index):
        return (x * 2 + 1)[np.array([index])]

    for _ in range(30):
        pick(X, 1)
    with pytest.raises(IndexError) as caught:
        pick(X, 99)
    assert [entry.name for entry in traceback.extract_tb(caught.tb)][1:] == ["pick"]
    assert translated()["pick"].cache_hits


def test_closures_share_a_translation_and_are_freed(translated):
    def make(offset):
        def shift(x):
            return x * 2 + offset

        return shift

    references = []
    for number in range(3):
        offset = X + number
        references.append(weakref.ref(offset))
        np.testing.assert_allclose(repeat(make(offset)), 3 * X + number)
    del offset
    gc.collect()
    assert not any(reference() is not None for reference in references)
    assert translated()["shift"].cache_hits > 80


def test_works_in_threads(translated):
    results = []
    threads = [threading.Thread(target=lambda: results.append(repeat(wave, 300))) for _ in "abc"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_allclose(results, [np.sin(X * 2) + X] * 3, rtol=1e-14)
    assert translated()["wave"].cache_hits > 600


def test_decorated_functions_keep_their_own_cache(translated):
    g = sot.symbolic_translate(wave)
    for _ in range(30):
        g(X)
    assert sot.stats(g).cache_hits == 29
    assert not translated()


def test_can_be_turned_off_from_a_translated_function(translated):
    def stop(x, now):
        if now:
            sot.disable()
        return x * 2 + 1

    for step in range(40):
        np.testing.assert_allclose(stop(X, step == 30), X * 2 + 1)
        assert ("stop" in translated()) == (step < 30) or step < 10


def test_enable_and_disable_repeat_and_restore():
    before = dict(os.environ), list(sys.meta_path)
    for _ in range(2):
        sot.enable()
        sot.enable(convert_fp64_to_fp32=True)
        assert os.environ["SOT_ENABLE"] == os.environ["SOT_CONVERT_FP64_TO_FP32"] == "1"
        repeat(wave)
        assert len(sot._switch._translated) == 1
        sot.disable()
        sot.disable()
        repeat(wave)
        assert evaluator(INTERPRETER) == DEFAULT
        assert (dict(os.environ), sys.meta_path) == before
    with pytest.raises(TypeError, match="cuda_to_cpu must be True or False"):
        sot.enable(cuda_to_cpu="yes")
    with sot.config(SOT_ENABLE=True):
        repeat(wave)
        assert len(sot._switch._translated) == 1
    assert evaluator(INTERPRETER) == DEFAULT
    assert dict(os.environ) == before[0]


def test_float64_is_computed_in_float32_while_asked(translated):
    def update(x, state):
        state[1:] = x[1:] / 3 + 1
        return x / 3 + 1, (x / 3).sum()

    g = sot.symbolic_translate(update)
    sot.enable(convert_fp64_to_fp32=True)
    for function in (g, update):
        for _ in range(12):
            state = np.full(50, 0.1)
            result, total = function(X, state)
        assert result.dtype == total.dtype == np.float64
        np.testing.assert_array_equal(result, X.astype(np.float32) / 3 + 1)
        np.testing.assert_array_equal(state, [0.1, *result[1:]])
        np.testing.assert_allclose(total, (X / 3).sum(), rtol=1e-6)
    sot.disable()
    for _ in range(3):
        np.testing.assert_array_equal(g(X, state)[0], X / 3 + 1)


def test_sot_disable_runs_everything_in_python(translated):
    with sot.config(disable=True):
        g = sot.symbolic_translate(wave, strict=True)
        np.testing.assert_array_equal(repeat(g), repeat(wave))
        assert (sot.stats(g).calls, sot.stats(g).translations) == (30, 0)
        assert not translated()


HOT = """
import sys
def wave(x):
    return x * 2 + 1
def work():
    import numpy
    for _ in range(30):
        wave(numpy.ones(3))
    return len(sys.modules["sot"]._switch._translated) if "sot" in sys.modules else None
"""


@pytest.mark.parametrize(
    ("value", "expected"),
    [("", "False None"), ("0", "False None"), ("1", "False 1"), ("On", "True 1")],
)
def test_the_path_file_waits_for_a_framework(folder, value, expected):
    folder.write("site/sot.pth", (ROOT / "sot.pth").read_text())
    start = "import site; site.addsitedir('site')"
    folder.write("main.py", f"{start}{HOT}print('sot' in sys.modules, work())")
    assert folder.python("main.py", SOT_ENABLE=value) == (0, f"{expected}\n", "")


def test_a_malformed_variable_is_named(folder):
    _, _, errors = folder.python("-c", "import _sot_startup as s; s.start()", SOT_ENABLE="maybe")
    assert "SOT_ENABLE must be 1 or 0" in errors


def test_children_follow_and_files_are_flushed_at_exit(folder):
    folder.write("child.py", f"{HOT}out = open('out', 'a')\nout.write(f'{{work()}} ')")
    run = "subprocess.run([sys.executable, 'child.py'])"
    folder.write(
        "main.py", f"import sot, subprocess, sys\nsot.enable()\n{run}\nsot.disable()\n{run}"
    )
    assert folder.python("main.py") == (0, "", "")
    assert folder.read("out") == "1 None "


def test_recursion_goes_as_deep(folder):
    folder.write(
        "main.py",
        """
        import sys, threading
        import numpy as np

        def wave(x):
            return x * 2 + 1

        def depth(x, n, most):
            try:
                return depth(x if x is None else wave(x) * 0, n + 1, most) if n < most else n
            except RecursionError:
                return n

        def probe():
            print(depth(None, 0, 10**6), depth(np.ones(2), 0, 10**6))

        for limit in (1000, 50_000):
            sys.setrecursionlimit(limit)
            for _ in range(20):
                depth(np.ones(2), 0, 3)
            probe()
        threading.stack_size(1 << 20)
        finished = threading.Lock()
        finished.acquire()
        threading.Thread(target=lambda: (probe(), finished.release())).start()
        wave(np.ones(2))
        finished.acquire()
        """,
    )
    plain = folder.python("main.py")
    assert plain[0] == 0
    assert folder.sot("run", "main.py") == plain


def test_the_watcher_of_imports_leaves_no_trace(folder):
    program = "import numpy as n; print(type(n.__loader__), sorted(vars(n.__loader__)))"
    folder.write("main.py", program)
    assert folder.sot("run", "main.py") == folder.python("main.py")


def test_a_switch_turned_on_while_disabled_starts_when_that_ends():
    try:
        with sot.config(disable=True):
            sot.enable()
        with sot.profile() as profile:
            repeat(wave)
    finally:
        sot.disable()
    assert {step.function for step in profile.steps} == {"wave"}


def test_a_namespace_that_no_module_has_is_freed(translated):
    namespace = {"weights": np.ones(1)}
    exec("def predict(x): return x * weights + 1", namespace)
    repeat(namespace["predict"])
    assert translated()["predict"].cache_hits > 0
    weights = weakref.ref(namespace["weights"])
    del namespace
    gc.collect()
    assert weights() is None


def test_another_program_s_strict_mode_stops_nothing(folder):
    folder.write(
        "main.py",
        """
        import numpy as np
        import sot.psdb

        def step(x):
            sot.psdb.fallback()
            return x * 2 + 1

        print(sum(step(np.ones(2))[0] for _ in range(30)))
        """,
    )
    assert folder.sot("run", "main.py", STRICT_MODE="true") == (0, "90.0\n", "")
