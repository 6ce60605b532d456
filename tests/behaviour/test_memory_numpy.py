"""Large results take memory that is used again, and are ordinary arrays all the same."""

import tracemalloc

import numpy as np

from tests.support.memory import assert_reuses_pages, warmed

COUNT = 1 << 20


def three(x):
    return x * 2 + 1, x * 3 + 1, x * 4 + 1


def test_results_do_not_fault():
    assert_reuses_pages(three, np.ones(COUNT // 4))


def test_a_result_owns_its_memory():
    x = np.arange(COUNT, dtype=np.float32)
    translated = warmed(three, x)
    result = translated(x)[0]
    assert result.base is None
    assert result.flags == three(x)[0].flags
    for count in (3 * COUNT, 5, COUNT):
        result.resize(count, refcheck=False)
        np.testing.assert_array_equal(result[:5], [1, 3, 5, 7, 9])
    assert not result[5:].any()
    assert np._core.multiarray.get_handler_name() == "default_allocator"


def test_memory_is_not_reused_while_a_view_lives():
    translated = warmed(three, np.ones(COUNT))
    views = [translated(np.full(COUNT, float(value)))[0][::2] for value in range(4)]
    assert [(view.min(), view.max()) for view in views] == [(1, 1), (3, 3), (5, 5), (7, 7)]


def test_tracemalloc_sees_results_come_and_go():
    x = np.ones(COUNT)
    translated = warmed(three, x)
    tracemalloc.start()
    try:
        translated(x)
        now, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert now < x.nbytes
    assert peak >= 3 * x.nbytes
