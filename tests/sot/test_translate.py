"""The decorator: what it accepts, how the result looks, and how it refuses bad input."""

import copy
import functools
import inspect
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import sot
from sot.translate import symbolic_translate
from tests.support.harness import assert_compiled

X = np.arange(4.0)


@symbolic_translate
def decorated(x, gain=2.0):
    """Amplify."""
    return x * gain + 1


def plain(x):
    return x * 2 + 1


class Scaler:
    def __init__(self, gain=2.0):
        self.gain = gain

    def __call__(self, x):
        return x * self.gain + 1

    def apply(self, x):
        return self(x)

    @symbolic_translate
    def method(self, x):
        return self(x)

    @symbolic_translate
    @classmethod
    def of_class(cls, x):
        return cls()(x)

    @staticmethod
    @symbolic_translate
    def static(x):
        return x * 2 + 1


CALLABLES = {
    "function": lambda: symbolic_translate(plain),
    "decorated": lambda: decorated,
    "with options": lambda: symbolic_translate(backend="replay")(plain),
    "object": lambda: symbolic_translate(Scaler()),
    "bound method": lambda: symbolic_translate(Scaler().apply),
    "decorated method": lambda: Scaler().method,
    "class method": lambda: Scaler.of_class,
    "static method": lambda: Scaler().static,
    "partial": lambda: symbolic_translate(functools.partial(Scaler.apply, Scaler())),
}


@pytest.mark.parametrize("kind", CALLABLES)
@pytest.mark.parametrize(
    "transport", [lambda f: f, copy.deepcopy, copy.copy, lambda f: pickle.loads(pickle.dumps(f))]
)
def test_translates_any_callable_and_its_copies(kind, transport):
    function = transport(CALLABLES[kind]())
    for _ in range(3):
        np.testing.assert_array_equal(function(X), X * 2 + 1)
    assert_compiled(function)


def test_a_pickle_keeps_the_options_and_names_nothing_private():
    stored = pickle.dumps(symbolic_translate(plain, input_spec=[sot.InputSpec([None])]))
    assert b"sot._" not in stored
    with pytest.raises(ValueError, match="must match"):
        pickle.loads(stored)(np.ones((2, 2)))


def test_keeps_name_docstring_and_signature():
    assert (decorated.__name__, decorated.__doc__) == ("decorated", "Amplify.")
    assert (decorated.__qualname__, decorated.__module__) == ("decorated", __name__)
    assert str(inspect.signature(decorated)) == "(x, gain=2.0)"
    assert str(inspect.signature(Scaler().method)) == "(x)"
    assert str(inspect.signature(symbolic_translate(Scaler()))) == "(x)"


def test_an_object_keeps_its_attributes_and_a_deep_copy_has_its_own():
    scaler = Scaler()
    translated = symbolic_translate(scaler)
    twin = copy.deepcopy(translated)
    translated.gain = 5.0
    assert (scaler.gain, translated.gain, twin.gain) == (5.0, 5.0, 2.0)
    assert isinstance(translated, Scaler)
    np.testing.assert_array_equal(translated(X), X * 5 + 1)


def test_counts():
    def halve_if_large(x):
        y = x * 2 + 1
        return y / 2 if y.sum() > 10 else y

    translated = symbolic_translate(halve_if_large)
    for _ in range(5):
        translated(X)
    assert sot.stats(translated)._asdict() == {
        "calls": 5,
        "cache_hits": 4,
        "translations": 2,
        "graphs": 2,
        "graph_breaks": 1,
        "fallbacks": 0,
        "ops": 5,
        "native_ops": 5,
        "kernels": sot.stats(translated).kernels,
    }
    assert 2 <= sot.stats(translated).kernels <= 4


def test_replay_backend_compiles_nothing():
    translated = symbolic_translate(plain, backend="replay")
    translated(X), translated(X)
    stats = sot.stats(translated)
    assert (stats.ops, stats.native_ops, stats.kernels, stats.cache_hits) == (2, 0, 0, 1)


def test_explain_names_breaks_and_changes_by_line():
    def noisy(x):
        y = x + 1
        float(y.sum())
        return y

    translated = symbolic_translate(noisy)
    translated(np.ones(32)), translated(np.ones(48))
    explanation = sot.explain(translated)
    assert f"{__file__}:{noisy.__code__.co_firstlineno + 2} (tensor data)" in str(explanation)
    assert "x.shape[0]: 32 -> 48" in str(explanation)
    assert "float64[s0]" in str(explanation.programs[1])


def test_strict_raises_on_every_call_even_if_caught_inside():
    @symbolic_translate(strict=True)
    def peek(x):
        try:
            return x.sum().item()
        except RuntimeError:
            return None

    for _ in range(100):
        with pytest.raises(sot.GraphBreakError, match=r"test_translate.py:\d+ \(tensor data\)"):
            peek(X)


def test_strict_refuses_a_generator_function():
    def doubles(x):
        yield x * 2

    with pytest.raises(sot.GraphBreakError, match=r"test_translate.py:\d+ .* generators"):
        symbolic_translate(doubles, strict=True)(X)


def test_skip_keeps_a_callee_out():
    @sot.skip
    def helper(x):
        return x * 3 - 1

    translated = symbolic_translate(lambda x: helper(x + 1) * 2)
    for _ in range(3):
        np.testing.assert_array_equal(translated(X), ((X + 1) * 3 - 1) * 2)
    assert (sot.stats(translated).ops, sot.stats(translated).graph_breaks) == (2, 1)
    skipped = symbolic_translate(helper)
    np.testing.assert_array_equal(skipped(X), X * 3 - 1)
    assert sot.stats(skipped).translations == 0


def test_a_nested_translated_function_is_inlined():
    outer = symbolic_translate(lambda x: decorated(x) - Scaler().method(x), strict=True)
    for _ in range(3):
        np.testing.assert_array_equal(outer(X), np.zeros(4))
    assert sot.stats(outer).graphs == 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: symbolic_translate(3), TypeError, "needs a callable, not 'int'"),
        (lambda: symbolic_translate(None), TypeError, "needs a callable, not 'NoneType'"),
        (lambda: symbolic_translate(plain, colour=1), TypeError, "colour"),
        (lambda: symbolic_translate(backend="cinn"), ValueError, "'cinn'.*native, replay"),
        (lambda: symbolic_translate(plain, strict="yes"), TypeError, "strict must be True or"),
        (lambda: symbolic_translate(plain, input_spec=[[2]]), TypeError, "list of sot.InputSpec"),
        (lambda: symbolic_translate(plain, input_spec=[None] * 2), ValueError, "2 entries for 1"),
        (lambda: sot.InputSpec(3), TypeError, "shape is a list"),
        (lambda: sot.stats(plain), TypeError, "made by symbolic_translate"),
        (lambda: sot.skip(len), TypeError, "Python function"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_malformed_flag_is_named(monkeypatch):
    monkeypatch.setenv("SOT_TRANSLATE_ALL", "perhaps")
    with pytest.raises(ValueError, match=r"SOT_TRANSLATE_ALL.*'perhaps'"):
        symbolic_translate(plain)


def test_importing_sot_imports_no_framework():
    script = "import sys, sot; print(sorted({'numpy', 'torch', 'paddle'} & set(sys.modules)))"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.strip() == "[]"
