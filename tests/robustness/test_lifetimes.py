"""Objects die when they do in eager code, and no guard keeps one alive or runs its code."""

import functools
import gc
import sys
import types
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import sot
from tests.support.harness import assert_compiled

X = np.ones(3)


class Lease:
    def __init__(self, log):
        self.log = log

    def __del__(self):
        self.log.append("freed")


class Plain:
    pass


class Slotted:
    __slots__ = ("held",)


def watched(value, log):
    weakref.finalize(value, log.append, "freed")
    return value


def closing(log):
    def produce():
        try:
            yield
        finally:
            log.append("freed")

    next(generator := produce())
    return generator


NOTICED = {
    "finaliser": Lease,
    "nested": lambda log: {"inner": [Lease(log)]},
    "weak reference": lambda log: watched(Plain(), log),
    "base of a view": lambda log: watched(np.ones(4), log)[1:],
    "generator": closing,
    "object array": lambda log: np.array([Lease(log)]),
}


def replace_attribute(box):
    box.held = None


def replace_slot(box):
    box.slotted.held = None


def clear_list(box):
    box.items.clear()


def pop_key(box):
    box.table.pop("key")


def rebind_after_a_break(box):
    _held = box.items.pop()
    print(end="")
    _held = None


def move_and_drop(box):
    carrier = [box.held]
    box.held = None
    carrier.clear()


def in_slot(value):
    box = SimpleNamespace(slotted=Slotted())
    box.slotted.held = value
    return box


PLACES = {
    replace_attribute: lambda value: SimpleNamespace(held=value),
    replace_slot: in_slot,
    clear_list: lambda value: SimpleNamespace(items=[value]),
    pop_key: lambda value: SimpleNamespace(table={"key": value}),
    rebind_after_a_break: lambda value: SimpleNamespace(items=[value]),
    move_and_drop: lambda value: SimpleNamespace(held=value),
}


@pytest.mark.parametrize("make", NOTICED.values(), ids=NOTICED)
@pytest.mark.parametrize("drop", PLACES)
def test_the_next_line_sees_a_death(drop, make):
    @sot.symbolic_translate
    def f(box, log):
        before = len(log)
        drop(box)
        return before, len(log), X * 2 + 1

    for _ in range(4):
        log = []
        assert f(PLACES[drop](make(log)), log)[:2] == (0, 1)
    assert_compiled(f)


def test_an_object_that_gains_a_weak_reference_is_noticed():
    @sot.symbolic_translate
    def f(box, log):
        box.state = box.state * 2 + 1
        return len(log)

    assert [f(SimpleNamespace(state=np.ones(3)), []) for _ in range(3)] == [0] * 3
    assert sot.stats(f).translations == 1
    for _ in range(3):
        log = []
        box = SimpleNamespace(state=watched(np.ones(3), log))
        assert f(box, log) == 1


@pytest.mark.parametrize("key_type", [Plain, Slotted])
@pytest.mark.parametrize(
    "use",
    [
        lambda table, key: table[key],
        lambda table, key: table.get((key, 1), table[key]),
        lambda table, key: next(iter(table.values())),
        lambda table, key: {key: X}[key] * (key in set(table)),
    ],
)
def test_one_segment_serves_all_keys_and_keeps_none(use, key_type):
    f = sot.symbolic_translate(lambda table, key: use(table, key) * 2 + 1)
    for _ in range(100):
        key, log = key_type(), []
        key.held = Lease(log)
        assert f({key: X}, key)[0] == 3
        del key
        assert log == ["freed"]
    assert sot.stats(f).translations == 1


def test_keys_that_become_one_object_are_told_from_two():
    f = sot.symbolic_translate(lambda a, b: X * len({a: 1, b: 2}) + 1)
    first, second = Plain(), Plain()
    assert [f(first, other)[0] for other in (second, second, first, second)] == [3, 3, 2, 3]


@pytest.mark.parametrize("name", [id, hash])
@pytest.mark.parametrize("key_type", [Plain, Slotted])
def test_an_address_keeps_nothing_alive(name, key_type):
    f = sot.symbolic_translate(lambda key: (name(key), X * 2 + 1))
    for _ in range(5):
        key, log = key_type(), []
        key.held = Lease(log)
        assert [f(key)[0] for _ in range(3)] == [name(key)] * 3
        del key
        assert log == ["freed"]
    assert sot.stats(f).cache_hits >= 10


def make_class(scale):
    class Base:
        __slots__ = ("offset",)

        def apply(self, x):
            return x + self.offset

    class Layer(Base):
        @property
        def gain(self):
            return scale * isinstance(self, (Base, int))

        @classmethod
        def build(cls):
            return super().__new__(cls)

        def apply(self, x):
            self.offset = 1
            return super().apply(x) * self.gain * bool(self.build()) * len(vars(self) or "x")

    return Layer


def test_a_class_dies_and_its_segment_leaves_the_cache():
    f = sot.symbolic_translate(lambda layer: layer.apply(X))
    for scale in range(70):
        layer = make_class(scale)()
        layer.offset = 1
        assert [f(layer)[0] for _ in range(2)] == [2 * scale] * 2
        classes = [weakref.ref(each) for each in type(layer).__mro__[:2]]
        del layer
        gc.collect(1)
        if any(each() for each in classes):
            gc.collect()
        assert [each() for each in classes] == [None, None]
    assert (sot.stats(f).cache_hits, sot.stats(f).fallbacks) == (70, 0)


@pytest.mark.parametrize("options", [{}, {"maxsize": None}, {"maxsize": 4, "typed": True}])
def test_only_the_program_calls_a_cached_function(options):
    calls, weights = [], np.ones(4)

    @functools.lru_cache(**options)
    def total(power, *, extra=0):
        calls.append(weights[0])
        return float(weights.sum() ** power + extra)

    @sot.symbolic_translate
    def shares(new):
        weights[:] = new
        return weights / total(1) + total(1, extra=0) * 0

    for step in (1, 2, 3):
        total.cache_clear()
        for _ in range(4):
            assert shares(np.full(4, float(step)))[0] == 0.25
        assert total.cache_info()[:2] == (6, 2)
    assert calls == [1, 1, 2, 2, 3, 3]
    assert_compiled(shares)


def as_ufunc(weights):
    return np.frompyfunc(lambda value: value * weights[0], 1, 1)


def as_plugin(weights):
    plugin = types.ModuleType("plugin")
    plugin.weights = weights
    exec("def predict(x):\n    x *= weights\n    return x", vars(plugin))
    return lambda x: plugin.predict(x)  # noqa: PLW0108 - the module must be read.


def as_property(weights):
    Plain.weights = property(lambda self: weights)
    return lambda x: x * Plain().weights


@pytest.mark.parametrize("make", [as_ufunc, as_plugin, as_property])
def test_a_callable_s_data_dies_with_it(make):
    f = sot.symbolic_translate(lambda function, x: function(x) * 2)
    weights = np.full(3, 2.0)
    function, reference = make(weights), weakref.ref(weights)
    assert [f(function, np.ones(3))[0] for _ in range(4)] == [4] * 4
    assert sot.stats(f).cache_hits > 0
    Plain.weights = None
    del function, weights
    gc.collect()
    assert reference() is None


def test_a_long_text_is_not_kept():
    f = sot.symbolic_translate(lambda payload: X * len(payload) + 1)
    payload = bytes(100_000)
    references = sys.getrefcount(payload)
    assert [f(payload)[0] for _ in range(3)] == [100_001] * 3
    assert sys.getrefcount(payload) == references


def test_a_finaliser_beyond_the_reach_of_the_walk_is_noticed():
    @sot.symbolic_translate
    def f(box, log):
        box.held = None
        return X * len(log) + 1

    for length in (1, 1, 1000, 1000):
        log = []
        box = SimpleNamespace(held=Lease(log) if length > 1 else [])
        for _ in range(length):
            box.held = [box.held]
        assert f(box, log)[0] == 1 + (length > 1)
    assert_compiled(f)
