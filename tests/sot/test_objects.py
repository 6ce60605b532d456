"""A translated callable object is still that object."""

import abc
import copy
import dataclasses
import gc
import inspect
import pickle
import typing
import weakref
from unittest import mock

import numpy as np
import pytest

import sot
from tests.support.harness import assert_compiled

X = np.arange(4.0)


class Operators:
    __slots__ = ()

    def __call__(self, x):
        return x * self.gain + 1

    def twice(self, x):
        return self(self(x)) - 3

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        return False

    def __matmul__(self, other):
        return self.gain * other.gain

    def __imul__(self, factor):
        self.gain *= factor
        return self

    def __contains__(self, item):
        return item == self.gain

    def __bool__(self):
        return False


@dataclasses.dataclass
class Plain(Operators):
    gain: float = 2.0


@dataclasses.dataclass(slots=True)
class Slotted(Operators):
    gain: float = 2.0


class Listed(Operators, list):
    gain = 2.0


KINDS = [Plain, Slotted, Listed]


@pytest.mark.parametrize("kind", KINDS)
def test_special_methods_work(kind):
    original = kind()
    g = before = sot.symbolic_translate(original)
    with g as entered:
        assert entered is g
    g *= 2
    assert g is before
    assert (original.gain, g @ g, 4.0 in g, bool(g)) == (4.0, 16.0, True, False)
    assert g == original
    assert isinstance(g, kind)
    assert g.__class__ is kind


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "transport", [copy.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))]
)
def test_methods_are_translated_in_copies_too(kind, transport):
    original = kind()
    g = transport(sot.symbolic_translate(original))
    original.gain = 7.0
    for _ in range(3):
        np.testing.assert_array_equal(g.twice(X), X * 4)
    assert_compiled(g)
    assert sot.stats(g).native_ops == len(sot.explain(g).programs[0].ops) == 5


def test_the_original_stays_as_it_is():
    original = Plain()
    g = sot.symbolic_translate(original)
    original(X), original.twice(X)
    assert (type(original), vars(original), sot.stats(g).calls) == (Plain, {"gain": 2.0}, 0)
    assert vars(g) is vars(original)
    assert inspect.getsource(type(g)) == inspect.getsource(Plain)
    assert g.__getstate__() == {"gain": 2.0}
    assert dataclasses.replace(g, gain=3.0) == Plain(3.0)
    assert sot.symbolic_translate(original) is g


def test_class_hooks_and_finalisers_run_as_often_as_without():
    seen = []

    class Registry(abc.ABCMeta):
        def __init__(cls, *args):
            super().__init__(*args)
            seen.append("metaclass")

    class Base(typing.Generic[typing.AnyStr], metaclass=Registry):
        def __init_subclass__(cls):
            seen.append("subclass")

        @abc.abstractmethod
        def __call__(self, x): ...

    class Resource(Base[str]):
        def __call__(self, x):
            return x * 2 + 1

        def __del__(self):
            seen.append("closed")

    seen.clear()
    g = sot.symbolic_translate(Resource())
    g(X), g(X)
    assert_compiled(g)
    assert not seen
    del g
    assert seen == ["closed"]


def test_an_object_dies_without_the_collector():
    original = Plain(X.copy())
    g, gone = sot.symbolic_translate(original), weakref.ref(original.gain)
    g(X), g(X), g.twice(X)
    gc.disable()
    try:
        del g, original
        assert gone() is None
    finally:
        gc.enable()


def test_a_class_that_is_patched_later_is_followed():
    g = sot.symbolic_translate(Plain())
    outer = sot.symbolic_translate(lambda x: g.twice(x[:]))
    for _ in range(2):
        for function in (g.twice, outer) * 2:
            np.testing.assert_array_equal(function(X), X * 4)
        with mock.patch.object(Plain, "twice", lambda self, x: x * 9 + 1):
            for function in (outer, g.twice) * 2:
                np.testing.assert_array_equal(function(X), X * 9 + 1)
            assert sot.is_translated(g.twice)
        with mock.patch.object(Plain, "twice", return_value="mocked"):
            assert g.twice(X) == outer(X) == "mocked"


def test_an_instance_made_from_the_type_is_translated():
    other = type(sot.symbolic_translate(Plain()))(3.0)
    for _ in range(3):
        np.testing.assert_array_equal(other(X), X * 3 + 1)
    assert_compiled(other)
    assert sot.original(other) == Plain(3.0)


def test_strict_spares_methods_that_are_given_no_tensor():
    class Noisy(Plain):
        def peek(self, x):
            return float(x.sum())

        def save(self, path):
            path.append(repr(id(object())))
            return float(self(X).sum())

    g = sot.symbolic_translate(Noisy(), strict=True)
    assert g.save([]) == 16
    with pytest.raises(sot.GraphBreakError, match="tensor data"):
        g.peek(X)


def test_input_spec_describes_calls_from_outside():
    class Halving(Plain):
        def half(self, x):
            return self(x[:2])

    g = sot.symbolic_translate(Halving(), input_spec=[sot.InputSpec([4])])
    np.testing.assert_array_equal(g.half(X), X[:2] * 2 + 1)
    with pytest.raises(ValueError, match="argument 'x' must match"):
        g(X[:2])


def test_methods_that_are_decorated_already_belong_to_the_object():
    class Decorated(Plain):
        @sot.symbolic_translate
        def __call__(self, x):
            return x * self.gain + 1

        @sot.symbolic_translate
        def encode(self, x):
            return x * self.gain + 3

    g = sot.symbolic_translate(Decorated())
    for _ in range(3):
        np.testing.assert_array_equal(g.encode(X), X * 2 + 3)
    assert_compiled(Decorated.encode)
    assert sot.stats(g).calls == 3
    assert g.twice.__self__ is g
    np.testing.assert_array_equal(g(X), X * 2 + 1)


def test_a_clone_made_without_the_constructor_works():
    class Cloning(Plain):
        def clone(self):
            other = object.__new__(type(self))
            vars(other).update(vars(self))
            return other

    np.testing.assert_array_equal(sot.symbolic_translate(Cloning()).clone()(X), X * 2 + 1)
