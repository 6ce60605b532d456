"""Writing a small part of a large array costs no copy of it, and touches no other page."""

import numpy as np
import pytest

import sot
from sot import _core
from tests.support.memory import peak_growth, warmed


def red_black(u):
    for _ in range(2):
        u[1:-1:2] = 0.5 * (u[:-2:2] + u[2::2])
        u[2:-1:2] += 0.5 * (u[1:-2:2] + u[3::2])


def test_each_sweep_is_one_kernel_that_writes_in_place():
    actual = np.random.default_rng(0).normal(size=10_000)
    expected = actual.copy()
    translated = warmed(red_black, actual.copy())
    translated(actual)
    red_black(expected)
    np.testing.assert_array_equal(actual, expected)
    # One for each colour, and those that stage its result and copy that in.
    assert sot.stats(translated).kernels <= 4


TABLE = np.random.default_rng(0).random((2000, 64))
IDS = np.arange(32) * 10


def last_run(f):
    """Compare `f` with eager as its int changes. Count the last call's regions and their bytes."""
    translated = sot.symbolic_translate(f)
    for i in range(3, 8):
        actual, expected = TABLE.copy(), TABLE.copy()
        before = _core.native_runs(translated)[0]
        np.testing.assert_allclose(translated(actual, i), f(expected, i))
        np.testing.assert_allclose(actual, expected)
    program = sot.explain(translated).programs[-1]
    assert all(op.native for op in program.ops), program
    moved = sum(kernel._bytes for kernel in program.kernels)
    return _core.native_runs(translated)[0] - before, moved / TABLE.nbytes


def row_then_gather(table, i):
    table[0] = 0
    return table[IDS] * 2


def column_then_gather(table, i):
    table[:, 3] = 1
    return table[IDS] + 1


def changing_rows(table, i):
    table[i] = 1
    table[2 * i + 7] = 2
    table[i * i] *= 3
    return table[1] + 1


def two_strides(table, i):
    table[::100] = 0
    table[1::100] = 1
    return table[3] * 2


def across_a_transpose(table, i):
    table.T[3] = 0
    table[4] = 1
    table.T[5] = 2
    return table[3] * 2


@pytest.mark.parametrize(
    "f", [row_then_gather, column_then_gather, changing_rows, two_strides, across_a_transpose]
)
def test_an_input_is_not_copied(f):
    assert last_run(f)[1] < 0.1


def written_and_read_in_turns(table, i):
    made, total = table * 2, 0
    for k in range(12):
        made[k] = k
        total = total + made[IDS]
    return total


def filled_at_changing_rows(table, i):
    made = table * table + table * 2 + 1
    for k in range(1, 12):
        made[k * i] = table[k] + 1
    return made


@pytest.mark.parametrize("f", [written_and_read_in_turns, filled_at_changing_rows])
def test_a_new_array_is_not_copied_for_each_write(f):
    assert last_run(f)[1] < 6


def stencil(u, i):
    for _ in range(3):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        u[:, -1] = u[:, -2]
        u[0] = 0
    return u[5] * 2


def row_by_row(table, i):
    for k in range(1, 12):
        table[k] = table[k - 1] * 0.5 + 1
    return table[5] * 2


def padded(table, i):
    wider = np.zeros((2002, 66))
    wider[1:-1, 1:-1] = table
    return wider[2:] + wider[:-2]


@pytest.mark.parametrize("f", [stencil, row_by_row, padded])
def test_writes_that_need_no_copy_stay_in_one_region(f):
    assert last_run(f)[0] == 1


def test_views_stay_in_the_region_that_writes_their_base():
    def edges_first(u, i):
        for _ in range(3):
            u[0] = 1
            u[1:-1] += 0.5 * (u[:-2] + u[2:])
        return u[5] * 2

    assert last_run(edges_first)[0] > 0


@pytest.mark.parametrize("allocate", [np.zeros, np.empty])
@pytest.mark.parametrize("use", [lambda x: x, lambda x: x[IDS * 0]], ids=["returned", "gathered"])
def test_pages_that_are_not_written_stay_untouched(allocate, use):
    @sot.symbolic_translate
    def start(state):
        history = allocate((20_000, 1000))
        history[0] = state * 2 + 1
        return use(history)

    state = np.ones(1000)
    for _ in range(3):
        np.testing.assert_array_equal(start(state)[0], 3)
    # Under a sanitizer, eager's allocation touches shadow memory too.
    assert peak_growth(start, state) < peak_growth(sot.original(start), state) + (16 << 20)
    assert sot.stats(start).native_ops >= 3
