"""The global switch takes over loops that CPython is running, and gives their frames back."""

import contextlib
import io
import signal
import sys
import textwrap
import threading
import traceback
import warnings
import weakref

import numpy as np
import pytest

import sot
from sot import _switch
from tests.support.compare import assert_same
from tools.fuzz.check import compare
from tools.fuzz.kinds import Case
from tools.fuzz.libraries import library_named

X = np.linspace(0, 1, 5000).reshape(50, 100)


def observe(code, names):
    """Run a script, and return all that it shows."""
    names.update(__name__="script", np=np, x=X.copy(), sys=sys)
    output, failure = io.StringIO(), None
    with contextlib.redirect_stdout(output), warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        try:
            exec(code, names)
        except BaseException as error:
            places = [
                (e.name, e.lineno, e.colno) for e in traceback.extract_tb(error.__traceback__)
            ]
            failure = repr(error), repr(error.__context__), places
    plain = (np.ndarray, np.generic, int, float, str, list)
    return (
        {name: value for name, value in names.items() if isinstance(value, plain)},
        output.getvalue(),
        failure,
        [(str(warning.message), warning.lineno) for warning in seen],
        repr(sys.exception()),
    )


def as_function(source):
    body = textwrap.indent(source, "    ")
    return f"def main(x):\n{body}\n    return x\nresult = main(x)"


def native_runs(translated):
    return sum(loop.runs for loop in sot.explain(translated).loops)


def check(source, name, measure=sot.stats):
    """Compare a script with its eager run, and measure each translation of that name."""
    code = compile(source, "script.py", "exec")
    expected, names = observe(code, {}), {}
    sot.enable()
    try:
        entered = []
        translate = _switch._translate
        sot._core.start_global_mode(lambda f: entered.append(translate(f)) or entered[-1])
        assert_same(observe(code, names), expected)
    finally:
        sot.disable()
    return [measure(loop) for loop in entered if loop.__name__ == name]


STEP = "x = np.sin(x * 0.5) + x * 0.25 + 0.125"
LOOPS = {
    "for": f"for i in range(3000):\n    {STEP}\nprint(i)",
    "while": f"t = 0.0\nwhile t < 30:\n    {STEP}\n    t += 0.01\nprint(t)",
    "while true": f"""
        n = 0
        while True:
            n += 1
            if n % 7 == 0:
                continue
            {STEP}
            if n > 3000:
                break
        else:
            print("never")
        print(n)
        """,
    "else": f"for i in range(3000):\n    {STEP}\nelse:\n    print('done', i)",
    "break": f"""
        for i in range(10**9):
            {STEP}
            if i == 3000:
                break
        else:
            print("never")
        print(i)
        """,
    "sequences": f"""
        for word in ("a", "b"):
            for letter in "cdé":
                for number in list(range(500)):
                    {STEP}
                print(word, letter, number)
        """,
    "growing list": f"""
        work = [0] * 2000
        for item in work:
            {STEP}
            if len(work) < 3000:
                work.append(item + 1)
        print(len(work), item)
        """,
    "enumerate and zip": f"""
        for i, (a, b) in enumerate(zip(range(3000), [0.5] * 3000)):
            {STEP} * b
        print(i, a, b)
        """,
    "generator": f"""
        def count():
            try:
                yield from range(4000)
            finally:
                print("closed")
        for i in count():
            {STEP}
            if i == 3000:
                break
        print("after")
        """,
    "prints": f"""
        history = []
        for i in range(3000):
            {STEP}
            if i % 500 == 0:
                history.append(i)
                print(i, f"{{x[3, 3]:.6f}}", sys._getframe().f_lineno, sys.gettrace())
        print(history)
        """,
    "caught inside": f"""
        caught = 0
        for i in range(3000):
            try:
                {STEP}
                x[49 + (i % 400 == 399)]
            except IndexError as error:
                caught += 1
                print(error.__traceback__.tb_lineno, error.__traceback__.tb_next)
            finally:
                last = i
        print(caught, last)
        """,
    "caught outside": f"""
        try:
            for i in range(3000):
                {STEP}
                x[i // 50]
        except IndexError as error:
            print(i, error.__traceback__.tb_lineno, error.__traceback__.tb_next)
        """,
    "uncaught": f"for i in range(3000):\n    {STEP}\n    x[i // 50]",
    "uncaught beside a handler": f"""
        try:
            pass
        finally:
            print("first")
        for i in range(3000):
            {STEP}
            1 / (i - 2500)
        """,
    "uncaught from a callee": f"""
        def limit(n):
            if n == 2500:
                raise ValueError(n)
        for i in range(3000):
            {STEP}
            limit(i)
        """,
    "raise": f"for i in range(3000):\n    {STEP}\n    assert i < 2500, i",
    "unbound": f"for i in range(3000):\n    {STEP}\n    if i == 2500: print(later)\nlater = 1",
    "inside with": f"""
        class Block:
            def __enter__(self):
                print("enter")
            def __exit__(self, kind, error, where):
                print("exit", kind, where.tb_lineno, where.tb_next)
        with Block():
            for i in range(3000):
                {STEP}
                x[i // 50]
        """,
    "around with": f"""
        import contextlib
        for i in range(3000):
            with contextlib.suppress(ZeroDivisionError):
                {STEP}
                1 / (i % 1000)
                if i == 2500:
                    break
        print(i)
        """,
    "inside a handler": f"""
        try:
            raise KeyError("first")
        except KeyError:
            for i in range(3000):
                {STEP}
                if i == 2500:
                    raise
        """,
    "warning": f"for i in range(3000):\n    {STEP}\n    y = (x + 1) / (i % 1000)",
    "opcode for CPython": f"""
        for i in range(3000):
            {STEP}
            if i % 1000 == 999:
                try:
                    raise ExceptionGroup("both", [KeyError(i)])
                except* KeyError as group:
                    print(group.exceptions)
        """,
    "long body": "for i in range(1000):\n" + 40 * f"    {STEP}\n",
    "closures": f"""
        for i in range(3000):
            def late():
                return i
            {STEP}
        print(late())
        """,
}


@pytest.mark.parametrize("place", ["<module>", "main"])
@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_is_translated_in_its_only_run(name, place):
    source = textwrap.dedent(LOOPS[name])
    source = source if place == "<module>" else as_function(source)
    (native,) = check(source, place, lambda loop: sot.stats(loop).native_ops + native_runs(loop))
    assert native > 0


def test_a_function_returns_from_inside_its_loop():
    source = as_function(f"for i in range(3000):\n    {STEP}\n    if i == 2500: return x * i")
    assert check(source, "main")[0].native_ops > 0


GENERATORS = {
    "between yields": f"""
        for n in range(3):
            for i in range(2000):
                {STEP}
            yield x
        """,
    "rare yield": f"""
        for i in range(6000):
            {STEP}
            if i % 2000 == 1999:
                x = x * (yield x)
        """,
    "elements": """
        for n in range(6000):
            for i in range(1, 50):
                x[i, 0] = x[i - 1, 0] / 2 + x[i, 1]
            if n % 2000 == 1999:
                yield x.copy()
        """,
    "handlers": f"""
        for i in range(7000):
            try:
                {STEP}
                if i % 2000 == 1999:
                    yield from (x for _ in range(2))
                1 / (i - 5000)
            finally:
                n = i
        """,
}


@pytest.mark.parametrize("name", GENERATORS)
def test_a_generator_s_loop_is_translated_between_its_yields(name):
    body = textwrap.indent(textwrap.dedent(GENERATORS[name]), "    ")
    source = f"def states(x):{body}\nrun = states(x)\nseen = [next(run)]\n"
    source += "while True:\n    seen.append(run.send(0.5))"
    (native,) = check(source, "states", lambda f: sot.stats(f).native_ops + native_runs(f))
    assert native > 0


def test_a_coroutine_s_loop_is_translated():
    body = f"for i in range(6000):\n    {STEP}\n    if i % 2000 == 0: await asyncio.sleep(0)"
    source = f"import asyncio\nasync def main(x):\n{textwrap.indent(body, '    ')}\n    return x\n"
    assert check(source + "y = asyncio.run(main(x))", "main")[0].native_ops > 0


def test_a_range_that_is_only_a_limit_is_not_taken_for_the_length():
    loop = f"for i in range(10**6):\n    {STEP}\n    if i == 30: break"
    assert not check(as_function(loop), "main")


def test_each_loop_of_a_script_is_judged_by_itself():
    useless = "for i in range(30000):\n    np.frombuffer(b'12345678'), np.frombuffer(b'12345678')\n"
    first, second = check(f"{useless}for i in range(3000):\n    {STEP}", "<module>")
    assert first.native_ops == 0 < second.native_ops


def test_a_comprehension_is_a_loop():
    source = "rows = [np.sin(x * n) * 2 + x for n in range(3000)]"
    (stats,) = check(source, "<module>" if sys.version_info >= (3, 12) else "<listcomp>")
    assert stats.native_ops > 0


def test_a_loop_that_is_about_to_end_is_left_alone():
    assert not check(f"for i in range(100):\n    {STEP}", "<module>")


def test_a_loop_that_only_calls_leaves_the_work_to_its_callee():
    source = f"def step(x):\n    {STEP}\n    return x\nfor i in range(100):\n    x = step(x)"
    assert not check(source, "<module>")
    assert check(source, "step")[0].native_ops > 0


def test_a_loop_takes_the_functions_that_share_its_work():
    source = (
        f"def step(x): return np.cos(x) * 2\nfor i in range(3000):\n    x = step(x)\n    {STEP}"
    )
    assert check(source, "<module>")[0].native_ops > 0
    assert not check(source, "step")


@pytest.mark.parametrize("place", ["<module>", "main"])
@pytest.mark.parametrize(
    "last",
    ["pass", "if n == 5000: break", "x[n // 100, 0]", "x[0, 0] / (n - 5000)", "assert n < 5000"],
)
def test_a_loop_over_elements_is_found_by_its_scalars(last, place):
    source = textwrap.dedent(
        f"""
        for n in range(6000):
            for i in range(1, 50):
                x[i, 0] = x[i - 1, 0] / 2 + x[i, 1]
            {last}
        print(n, i)
        """
    )
    (runs,) = check(source if place == "<module>" else as_function(source), place, native_runs)
    assert runs > 0


def test_a_loop_of_python_numbers_is_found_by_its_stores():
    source = """
        for i in range(50):
            for j in range(100):
                n, y = 0, i * 0.01 + j * 0.001
                while n < 100 and y < 1e6:
                    n, y = n + 1, y * 1.1 + 0.1
                x[i, j] = n
        """
    (runs,) = check(as_function(textwrap.dedent(source)), "main", native_runs)
    assert runs > 0


def test_a_function_of_scalars_gets_hot():
    source = "def f(x):\n    for i in range(1, 50): x[i, 0] = x[i - 1, 0] / 2 + x[i, 0] / 4\n"
    assert check(source + 200 * "f(x)\n", "f", native_runs)[0] > 0


@pytest.mark.parametrize("seed", range(0, 40, 10))
def test_generated_loops_agree_wherever_they_are_entered(monkeypatch, seed):
    entered, translate, force_loops = [], _switch._translate, sot._core.force_loops

    def with_native_loops(function):
        entered.append(translate(function))
        if program.exit_period is not None:
            force_loops(entered[-1], program.exit_period)
        return entered[-1]

    def under_the_switch(function):
        def call(*arguments):
            # Code that has never been called is not translated as a function.
            function.__code__ = function.__code__.replace()
            with sot.config(SOT_ENABLE=True, SOT_TRANSLATE_ALL=True):
                return function(*arguments)

        return call

    monkeypatch.setattr(_switch, "_translate", with_native_loops)
    for number in range(seed, seed + 10):
        program = Case(number, "loops", "numpy").program()
        assert compare(program, library_named("numpy"), under_the_switch) is None, program
    assert any(native_runs(loop) for loop in entered if loop.__name__ == "program")


def relax(x, steps, look=None):
    for i in range(steps):
        x = np.sin(x * 0.5) + x * 0.25 + 0.125
        if look:
            look(i)
    return x


def test_the_watch_is_neither_seen_nor_left_behind(translated):
    seen = set()

    @sot.skip
    def look(_):
        seen.add(sys.gettrace())
        if sys.version_info >= (3, 12):
            seen.update(map(sys.monitoring.get_tool, range(6)))

    for steps in (30, 3000):
        relax(X, steps, look)
        assert seen == {None}
    assert translated()["relax"].native_ops > 0
    if sys.version_info >= (3, 12):
        assert sys.monitoring.get_local_events(5, relax.__code__) == 0
        assert sys.monitoring.register_callback(5, sys.monitoring.events.JUMP, None) is None


@pytest.mark.parametrize("install", [sys.settrace, sys.setprofile])
def test_a_debugger_or_profiler_keeps_its_loop(translated, install):
    def note(*_):
        return note

    install(note)
    try:
        relax(X, 3000)
        assert note in (sys.gettrace(), sys.getprofile())
    finally:
        install(None)
    assert not translated()


def test_a_debugger_can_start_inside_a_translated_loop(translated):
    lines = []

    def note(frame, event, _):
        lines.append((frame.f_code.co_name, event))
        return note

    @sot.skip
    def look(i):
        if i == 2900:
            sys._getframe(1).f_trace = note
            sys.settrace(note)

    try:
        result = relax(X, 3000, look)
    finally:
        sys.settrace(None)
    assert translated()["relax"].native_ops > 0
    assert lines.count(("look", "call")) == 99
    assert lines.count(("relax", "line")) >= 4 * 99
    assert_same(result, relax(X, 3000))


def test_callees_have_their_callers_and_their_depth(translated):
    def depth(n):
        try:
            return depth(n + 1)
        except RecursionError:
            return n

    @sot.skip
    def look(i):
        if i % 2900 == 0:
            found.append((depth(0), [(e.name, e.lineno) for e in traceback.extract_stack()]))

    found = []
    relax(X, 3000, look)
    assert translated()["relax"].native_ops > 0
    assert found[0] == found[1]


def test_threads_run_one_loop(translated):
    results = []
    threads = [threading.Thread(target=lambda: results.append(relax(X, 5000))) for _ in "abc"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert translated()["relax"].native_ops > 0
    sot.disable()
    assert_same(results, 3 * [relax(X, 5000)])


def test_the_switch_can_be_turned_off_inside_the_loop(translated):
    def look(i):
        if i == 2000:
            assert translated()["relax"].native_ops > 0
            sot.disable()

    assert_same(relax(X, 3000, look), relax(X, 3000))
    assert not translated()


def test_a_script_s_variables_are_freed(translated):
    names = {"np": np, "x": X}
    exec(f"for i in range(3000):\n    {STEP}", names)
    assert translated()["<module>"].native_ops > 0
    last = weakref.ref(names["x"])
    del names
    assert last() is None


def test_a_cell_that_runs_again_keeps_its_translation(translated):
    code = compile(f"for i in range(3000):\n    {STEP}", "<cell>", "exec")
    for _ in range(10):
        exec(code, {"np": np, "x": X})
    assert translated()["<module>"].calls == 10
    assert translated()["<module>"].translations < 5


def test_a_few_iterations_on_large_arrays_pay_for_a_first_translation(folder):
    loop = f"for i in range(40):\n    {STEP}"
    report = "print(sot.stats(*sot._switch._translated).native_ops > 0)"
    folder.write("main.py", f"import numpy as np, sot\nx = np.ones(10**6)\n{loop}\n{report}")
    assert folder.sot("run", "main.py") == (0, "True\n", "")


def test_ctrl_c_reaches_the_handler_around_the_loop(folder):
    folder.write(
        "main.py",
        f"""
        import numpy as np, sot

        x = np.ones(5000)
        try:
            for i in range(10**12):
                {STEP}
                if i == 5000:
                    print(sot.stats(*sot._switch._translated).native_ops > 0, flush=True)
        except KeyboardInterrupt as error:
            print(6 <= error.__traceback__.tb_lineno <= 9, i >= 5000)
        """,
    )

    def hear_ctrl_c():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with folder.start("-m", "sot", "run", "main.py", preexec_fn=hear_ctrl_c) as process:
        try:
            assert process.stdout.readline() == b"True\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60) == (b"True True\n", b"")
        finally:
            process.kill()
