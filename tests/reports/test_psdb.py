import numpy as np
import pytest

import sot
from sot import psdb
from tests.reports.programs import place, run_script
from tests.support.harness import assert_compiled

X = np.arange(3.0)


def thrice(function, *arguments):
    translated = sot.symbolic_translate(function)
    return translated, [translated(*arguments) for _ in range(3)]


def test_in_sot_tells_translation_from_python():
    def f(x):
        return x + 1, psdb.in_sot()

    translated, results = thrice(f, X)
    assert [inside for _, inside in [*results, f(X)]] == [True, True, True, False]
    assert_compiled(translated)


def test_assert_true_is_guarded():
    def f(x, flag):
        psdb.assert_true(flag)
        return x + 1

    translated, _ = thrice(f, X, True)
    assert_compiled(translated)
    with pytest.raises(AssertionError, match="assert_true"):
        translated(X, False)


def test_print_shows_each_call_s_values_without_a_break(capsys):
    def f(x):
        y = x * 2
        psdb.print("y is", y, end=";")
        y += 1
        return y

    translated = sot.symbolic_translate(f, strict=True)
    assert [translated(X + n).tolist() for n in range(3)] == [[1, 3, 5], [3, 5, 7], [5, 7, 9]]
    f(X)
    assert capsys.readouterr().out == (
        "[SOT] y is [0. 2. 4.];[SOT] y is [2. 4. 6.];[SOT] y is [4. 6. 8.];"
        "[Dygraph] y is [0. 2. 4.];"
    )
    assert_compiled(translated)


def test_print_of_another_object_breaks(capsys):
    translated, _ = thrice(lambda x, notes: psdb.print(notes, x + 1), X, {"a": 1})
    assert capsys.readouterr().out == "[Dygraph] {'a': 1} [1. 2. 3.]\n" * 3
    assert sot.stats(translated).graph_breaks == 1


def breaks(x):
    x = x + 1
    psdb.breakgraph()
    return x * 2


def falls_back(x):
    x = x + 1
    psdb.fallback(recursive=False)
    return x * 2


@pytest.mark.parametrize(
    ("function", "kind", "graphs", "fallbacks"),
    [(breaks, "break", 2, 0), (falls_back, "fallback", 1, 3)],
)
def test_a_break_or_a_fallback_can_be_asked_for(function, kind, graphs, fallbacks):
    translated, results = thrice(function, X)
    assert [result.tolist() for result in results] == [[2, 4, 6]] * 3
    explanation = sot.explain(translated)
    assert (explanation.stats.graphs, explanation.stats.fallbacks) == (graphs, fallbacks)
    (event,) = explanation.events
    assert (event.kind, event.category) == (kind, "requested")
    assert str(event.place) == place(function, "psdb.")


def test_the_checks_raise_for_their_own_kind_and_function_only():
    @psdb.check_no_breakgraph
    def no_break(x, callee):
        return callee(x)

    @psdb.check_no_fallback
    @sot.symbolic_translate
    def no_fallback(x, callee):
        return callee(x)

    for checked, refused, allowed in (
        (no_break, breaks, falls_back),
        (no_fallback, falls_back, breaks),
    ):
        outer = sot.symbolic_translate(lambda x, f, callee: f(x, callee))
        for _ in range(2):
            with pytest.raises(sot.GraphBreakError, match=place(refused, "psdb.")):
                outer(X, checked, refused)
        assert outer(X, checked, allowed).tolist() == [2, 4, 6]
    assert no_break(X, breaks).tolist() == [2, 4, 6]
    with pytest.raises(TypeError, match="needs a Python function"):
        psdb.check_no_fallback(len)


def test_breakpoint_enters_the_debugger_in_the_user_s_frame(tmp_path):
    result = run_script(
        tmp_path,
        """
        import numpy as np, sot

        @sot.symbolic_translate
        def f(x):
            y = x + 1
            sot.psdb.breakpoint()
            return y * 2

        print([f(np.full(1, n)).item() for n in (10, 20)])
        """,
        stdin="p y.item()\ncontinue\n" * 2,
        PYTHONBREAKPOINT="",
    )
    assert result.stdout.count("f()") == 2
    assert all(text in result.stdout for text in ("(Pdb) 11", "(Pdb) 21", "[22, 42]"))
