"""A long run takes no more memory than a short one, and keeps none."""

import sys
import tracemalloc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.loops import assert_native, floats, forced

BODIES = [
    "x = x * 0.5 + np.sin(a[i & 7])",
    "x = np.zeros(i & 63)",
    "x = np.concatenate((a[0], a[1]))",
    "x = [i, i + 0.5, a[i & 7]]",
    "x = str(i) + 'th'",
    "x = (1 << 70) + i",
    "items[i & 1] = items[0] + 0.5",
    "items.append(a[i & 7] * 2); items.pop()",
    "table[i & 7] = (i, [i])",
    "state.x = state.x * 0.5 + a[1]",
    "x = a[i & 7 : (i & 7) + 1].prod()",
    "x = np.array([i, 0.5, a[0, 0]])",
]


@pytest.mark.parametrize("body", BODIES)
def test_what_an_iteration_drops_is_freed(body):
    scope = {"np": np, "items": [0.5, 0.5], "table": {}, "state": SimpleNamespace(x=floats(4))}
    exec(f"def loop(a, x, n):\n for i in range(n):\n  {body}", scope)
    translated = forced(scope["loop"])
    for _ in range(2):
        translated(floats(8, 4), floats(4), 300)
    tracemalloc.start()
    try:
        translated(floats(8, 4), floats(4), 20_000)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # One float for each iteration would be 480,000 bytes.
    assert peak < 100_000
    assert_native(translated, whole=True)


def test_no_reference_outlasts_a_call():
    def gather(a, items, state):
        for i in range(len(a)):
            row = a[i]
            state.last = row * items[0][0]
            if i == 20:
                raise ValueError

    translated = forced(gather)
    for _ in range(2):
        a, items, state = floats(30, 2), [floats(2)], SimpleNamespace()
        before = sys.getrefcount(items), sys.getrefcount(state)
        with pytest.raises(ValueError, match=r"^$"):
            translated(a, items, state)
        assert (sys.getrefcount(items), sys.getrefcount(state)) == before
        watched = [weakref.ref(each) for each in (a, items[0], state.last)]
        del a, items, state
        assert [each() for each in watched] == [None] * 3
    assert_native(translated)


def test_the_collector_frees_cycles_during_a_run():
    def loop(n):
        for i in range(n):
            node = [i]
            node.append(node)

    translated = forced(loop)
    translated(50)
    assert_native(translated)
    tracemalloc.start()
    try:
        translated(100_000)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
