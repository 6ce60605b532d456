"""NumPy's operators reuse a large temporary in recordings and replays too, and nothing else."""

import operator
import tracemalloc
import warnings

import numpy as np
import pytest

import sot
from tests.support.compare import assert_same

SIZE = 2**16


def peak_of(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("source", "dtype"),
    [
        ("(x * 2 + 1) * x - 3", "float64"),
        ("0.25 * (1 - abs(-(x + x)) ** 2 / x)", "float32"),
        ("x[::-1] - (x + x[::-1] + x[::-1])", "float64"),
        ("~(x * 3 & x | 5) ^ x", "int64"),
    ],
)
def test_a_chain_takes_one_array(source, dtype):
    function, x = eval(f"lambda x: {source}"), np.arange(1, 16 * SIZE).astype(dtype)
    sot.symbolic_translate(lambda x: x + 1, backend="replay")(x)
    translated = sot.symbolic_translate(function, backend="replay")
    assert max(peak_of(translated, x) for _ in range(3)) < 1.5 * x.nbytes
    assert sot.stats(translated).cache_hits == 2
    assert_same(translated(x), function(x))


def keeps_a_name(x):
    t = x * 2
    return t + 1, t


def keeps_a_view(x):
    view = (t := x * 2)[1:]
    total = [t]
    del t
    return total.pop() + 1, view


def keeps_an_item(x):
    pair = [x * 2, 1]
    return operator.add(*pair), pair


def writes_between(x):
    t = x * 2
    x += 1
    return t + 1, x


def changes_the_result(x):
    i = x.astype(np.int32)
    return (i * 2) / 2, (i * 2) + 0.5, (i * 2) + x, (x * 2) + x[:, None][:2], (x * 2) ** 3


def mixes_orders(x):
    a = x.reshape(256, 256)
    return a.T - (a * 2), (a * 2) + a.T, a - (a.T * 2), a.T - (a.T * 2)


@pytest.mark.parametrize(
    "function",
    [keeps_a_name, keeps_a_view, keeps_an_item, writes_between, changes_the_result, mixes_orders],
)
def test_nothing_else_is_overwritten(function):
    translated = sot.symbolic_translate(function, backend="replay")
    for _ in range(3):
        assert_same(translated(np.arange(SIZE * 1.0)), function(np.arange(SIZE * 1.0)))
    assert sot.stats(translated).cache_hits >= 2


@pytest.mark.parametrize("writes", [False, True])
def test_a_call_that_warns_is_run_again_on_the_same_values(writes):
    def f(x, count):
        t = x + 1
        if writes:
            count += 1
        return t * 1e300

    translated, x = sot.symbolic_translate(f, backend="replay"), np.ones(SIZE)
    for _ in range(3):
        translated(x, np.zeros(1))
    x[0] = 1e10
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_same(translated(x, np.zeros(1)), f(x, np.zeros(1)))
    assert [str(each.message) for each in caught] == ["overflow encountered in multiply"] * 2
