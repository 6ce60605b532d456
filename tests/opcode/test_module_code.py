"""Module-level code with a loop, which a translated function runs with `exec`."""

import collections
import textwrap
import traceback
import warnings
import weakref

import numpy as np
import pytest

import sot
from tests.support.compare import assert_same

X = np.linspace(1, 2, 40)


def cell(source):
    return compile(textwrap.dedent(source), "<cell>", "exec")


def run(code, names, *local):
    exec(code, names, *local)


def variables(names):
    return {k: v for k, v in names.items() if k != "__builtins__" and not callable(v)}


SMOOTHING = cell(
    """
    def smooth(v):
        return rate * v[1:-1] + 0.25 * (v[2:] + v[:-2])

    history = []
    for step in range(12):
        x[1:-1] = smooth(x)
        y = x * 2 + abs(-1)
        history.append(y.sum())
    squares = [n * n for n in range(3)]
    del step
    """
)


def test_each_exec_may_bring_a_new_namespace():
    translated = sot.symbolic_translate(lambda names: exec(SMOOTHING, names))
    for call in range(80):
        ours, theirs = ({"x": X + call, "rate": 0.5} for _ in range(2))
        translated(ours)
        run(SMOOTHING, theirs)
        assert_same(variables(ours), variables(theirs))
        assert ours["smooth"].__globals__ is ours
    stats = sot.stats(translated)
    assert stats.native_ops > 0
    assert stats.translations < 12
    assert stats.fallbacks == 0


def test_locals_may_be_another_dict_or_the_same():
    code = cell("for _ in range(3):\n    x = x * gain + 1\n    global seen\n    seen = x + seen")
    translated = sot.symbolic_translate(lambda *scopes: exec(code, *scopes))
    for local in 3 * [{}, {"gain": 3}, None]:
        results = []
        for function in (translated, lambda *scopes: exec(code, *scopes)):
            names = {"x": X, "gain": 2, "seen": X}
            own = names if local is None else dict(local)
            function(names, own)
            results.append((variables(names), variables(own)))
        assert_same(*results)
    assert sot.stats(translated).native_ops > 0


def test_a_mapping_is_left_to_cpython():
    code = cell("for _ in range(3): x = x * 2 + missing")
    translated = sot.symbolic_translate(lambda names: exec(code, {}, names))
    for _ in range(3):
        names = collections.defaultdict(int, x=X, range=range)
        translated(names)
        assert_same(names["x"], X * 8)
    assert "not a plain dict" in str(sot.explain(translated))


def test_a_missing_name_raises_from_its_line():
    code = cell("for _ in range(3):\n    x = x * 2 + 1\nx = x + offset")
    translated = sot.symbolic_translate(lambda names: exec(code, names))
    for _ in range(4):
        translated({"x": X, "offset": 1})
    names = {"x": X}
    with pytest.raises(NameError, match="offset") as caught:
        translated(names)
    assert [entry.lineno for entry in traceback.extract_tb(caught.tb)][2:] == [3]
    assert_same(names["x"], X * 8 + 7)
    assert sot.stats(translated).native_ops > 0


def test_each_namespace_has_its_own_record_of_warnings():
    code = cell("for _ in range(3):\n    x /= y")
    translated = sot.symbolic_translate(lambda names: exec(code, names))
    for call in range(6):
        names = {"x": X.copy(), "y": X, "__name__": f"cell{call}"}
        translated(names)
        assert "__warningregistry__" not in names
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("default")
        warnings.filterwarnings("ignore", module="cell1")
        for call in range(4):
            translated({"x": X.copy(), "y": X * 0, "__name__": f"cell{call}"})
    assert [(warning.filename, warning.lineno) for warning in seen] == 3 * [("<cell>", 2)]
    assert sot.stats(translated).cache_hits > 3


def test_replaced_arrays_and_the_namespace_are_freed():
    code = cell("for _ in range(3):\n    x = x * 2 + 1\nfreed = first() is None")
    translated = sot.symbolic_translate(lambda names: exec(code, names))
    for _ in range(4):
        names = {"x": X.copy()}
        names["first"] = weakref.ref(names["x"])
        translated(names)
        assert names["freed"]
        last = weakref.ref(names["x"])
        del names
        assert last() is None
    assert sot.stats(translated).graphs > 0


def test_ever_new_source_is_soon_left_to_cpython():
    def count(x, number):
        names = {"x": x}
        exec(f"for _ in range(2): x = x + {number}", names)
        return names["x"]

    translated = sot.symbolic_translate(count)
    for number in range(60):
        assert_same(translated(X, number), X + number + number)
    assert 0 < sot.stats(translated).translations < 40
