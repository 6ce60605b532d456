"""Where the versions of CPython differ: in what frames do, and in what the language has."""

import gc
import sys
import textwrap
import traceback
import weakref

import pytest

import sot
from sot import _core
from tests.support.compare import assert_same
from tests.support.inputs import array


def since(*version):
    return pytest.mark.skipif(sys.version_info < version, reason="this Python lacks the feature")


def define(source):
    """Compile syntax that older versions reject, and return its function `f`."""
    scope = {"__name__": "defined"}
    exec(textwrap.dedent(source), scope)
    return scope["f"]


def assert_matches(function, *arguments):
    translated = sot.symbolic_translate(function)
    for _ in range(3):
        assert_same(translated(*arguments), function(*arguments))
    return sot.stats(translated)


def test_a_frame_that_outlives_its_call_keeps_its_place():
    def fail(x):
        doubled = x * 2
        raise KeyError(doubled)

    def f(x):
        try:
            fail(x)
        except KeyError as error:
            frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        frame = frames[-1]
        return frame.f_lineno, sorted(frame.f_locals), frame.f_back is frames[0]

    assert_matches(f, array(3))


def test_frames_are_popped():
    class Token:
        pass

    def nothing(token):
        pass

    def f(x, token):
        nothing(token)
        if x.sum() > 0:
            raise KeyError
        return x

    translated = sot.symbolic_translate(f)
    token = Token()
    for _ in range(2000):
        translated(-abs(array(3)), token)
        with pytest.raises(KeyError):
            translated(abs(array(3)), token)
    reference = weakref.ref(token)
    del token
    gc.collect()
    assert reference() is None


def test_recursion_reaches_the_same_depth():
    def descend(x, depths):
        depths.append(None)
        return descend(x + 1, depths)

    def deepest(function):
        depths = []
        with pytest.raises(RecursionError):
            function(array(2), depths)
        return len(depths)

    assert abs(deepest(sot.symbolic_translate(descend)) - deepest(descend)) <= 3


def test_a_generator_cannot_leak_stop_iteration():
    def leaky(x):
        yield x * 2
        raise StopIteration

    def f(x):
        try:
            return list(leaky(x))
        except RuntimeError as error:
            return str(error), type(error.__cause__)

    assert_matches(f, array(3))


def test_a_rebuilt_generator_still_delegates():
    def inner(x):
        try:
            yield x * 2
        except KeyError:
            yield x * 3

    def outer(x):
        yield from inner(x)

    def f(x):
        generator = outer(x)
        next(generator)
        return generator

    translated, x = sot.symbolic_translate(f), array(3)
    for _ in range(3):
        assert_same(translated(x).throw(KeyError), x * 3)
    assert sot.stats(translated).cache_hits == 2


@pytest.mark.parametrize("kind", ["deoptimize", "break"])
def test_a_handler_keeps_its_position_across_exits(kind):
    class Noisy:
        def __enter__(self):
            pass

        def __exit__(self, *exception):
            repr(exception)

    def f(x):
        with Noisy():
            y = x * 2
            y[5]

    def lines(function):
        with pytest.raises(IndexError) as caught:
            function(array(3))
        frame, line = list(traceback.walk_tb(caught.tb))[-1]
        return line, frame.f_lineno

    for period in range(1, 30):
        translated = sot.symbolic_translate(f)
        _core.force_exits(translated, kind, period)
        assert [lines(translated) for _ in range(3)] == [lines(f)] * 3


def test_a_made_function_has_its_annotations():
    def f(x):
        def scale(value: float, /, *, by: int = 2) -> list:
            return value * by + x

        return scale

    def describe(function):
        annotate = getattr(function, "__annotate__", function)
        return function.__annotations__, annotate.__qualname__, function(1.0)

    translated, x = sot.symbolic_translate(f), array(3)
    for _ in range(3):
        assert_same(describe(translated(x)), describe(f(x)))


def test_unpacking_words_its_errors():
    def f(x, source):
        try:
            _first, _second = source
        except ValueError as error:
            return x * 2, str(error)

    for source in ([1, 2, 3], {1: 1, 2: 2, 3: 3}, "abc", (1,)):
        assert_matches(f, array(3), source)


@since(3, 12)
def test_a_monitoring_tool_sees_every_line():
    def f(x):
        y = x * 2
        return y + 1

    translated, lines, monitoring = sot.symbolic_translate(f), [], sys.monitoring
    translated(array(3))
    monitoring.use_tool_id(4, "test")
    try:
        monitoring.register_callback(4, monitoring.events.LINE, lambda _, line: lines.append(line))
        monitoring.set_local_events(4, f.__code__, monitoring.events.LINE)
        translated(array(3))
    finally:
        monitoring.set_local_events(4, f.__code__, 0)
        monitoring.register_callback(4, monitoring.events.LINE, None)
        monitoring.free_tool_id(4)
    assert [line - f.__code__.co_firstlineno for line in lines] == [1, 2]
    translated(array(3))
    assert sot.stats(translated).cache_hits == 1


@since(3, 12)
def test_type_parameters():
    f = define("""
        def f(x):
            def twice[T](value: T, by=2) -> T:
                return value * by
            return twice(x), repr(twice.__type_params__)
    """)
    assert_matches(f, array(3))


@since(3, 14)
def test_template_strings():
    f = define("""
        def f(x):
            template = t"twice {x * 2!r:>4}"
            return template.strings, template.values
    """)
    assert_matches(f, array(3))


@since(3, 15)
def test_lazy_imports():
    f = define("""
        lazy from math import tau
        def f(x):
            return x * tau
    """)
    assert assert_matches(f, array(3)).cache_hits > 0


@since(3, 15)
def test_unpacking_in_comprehensions():
    f = define("""
        def f(x):
            rows = [(x, x * 2), (x + 1,)]
            return [*row for row in rows], list(*row for row in rows), {**{n: x} for n in "ab"}
    """)
    assert assert_matches(f, array(3)).cache_hits == 2


class Misbehaving:
    """Its special methods all return the wrong thing."""

    def __init__(self, result=None):
        return result  # noqa: PLE0101

    def __len__(self):
        return -1  # noqa: PLE0303

    def wrong(self, *arguments):
        return 1.5

    __iter__ = __bool__ = __str__ = __repr__ = __format__ = wrong


class NeverAnException(Exception):  # noqa: N818
    def __new__(cls):
        return 1.5


def raise_from(kind, cause):
    raise kind from cause


def enter(manager):
    with manager:
        pass


@pytest.mark.parametrize(
    "source",
    [
        "Misbehaving(1.5)",
        "len(Misbehaving())",
        "iter(Misbehaving())",
        "(item for item in Misbehaving())",
        "(item for item in 5)",
        "not Misbehaving()",
        "str(Misbehaving())",
        "repr(Misbehaving())",
        "f'{Misbehaving():>3}'",
        "raise_from(NeverAnException, None)",
        "enter(Misbehaving())",
        "{[x]: 1}",
        "{[x]}",
        "[*5]",
        "len(*5)",
        "len(**5)",
    ],
)
def test_errors_are_worded_and_placed_as_in_this_version(source):
    function = eval(f"lambda x: (x * 2, {source})")

    def failure(function):
        with pytest.raises((TypeError, ValueError)) as caught:
            function(array(3))
        return str(caught.value), [entry.name for entry in traceback.extract_tb(caught.tb)]

    translated = sot.symbolic_translate(function)
    assert [failure(translated) for _ in range(3)] == [failure(function)] * 3
