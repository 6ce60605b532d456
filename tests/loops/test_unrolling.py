"""Loops of a few fixed iterations are written out within the loop around them."""

import numpy as np
import pytest

import sot
from tests.support.loops import check, compare, floats, forced, integers


@pytest.mark.parametrize("exit_period", [0, 3])
def test_a_window_over_an_image(exit_period):
    def correlate(image, weights, out):
        for i in range(len(out)):
            for j in range(out.shape[1]):
                total = 0.0
                for a in range(3):
                    for b in range(weights.shape[1]):
                        total += image[i + a, j + b] * weights[a, b]
                out[i, j] = total
        return locals()

    arguments = floats(12, 41), floats(3, 2, seed=1), np.zeros((10, 40))
    check(correlate, *arguments, whole=True, exit_period=exit_period)


@pytest.mark.parametrize("exit_period", [0, 2])
def test_constant_tuples_with_break_continue_and_else(exit_period):
    def walk(grid):
        found = []
        for i in range(len(grid)):
            for di, dj in ((0, 1), (1, 0), (-1, -1.0)):
                if grid[i, 0] == di:
                    continue
                if grid[(i + di) % len(grid), int(dj)] == 3:
                    break
            else:
                found.append(i)
        return found, di, dj

    check(walk, integers(5, 60, 4), whole=True, exit_period=exit_period)


def test_an_error_within_the_iterations():
    def add(x, y):
        for i in range(len(x)):
            for k in range(4):
                y[i] += x[i + k]

    check(add, floats(50), np.zeros(50), raises=IndexError)


def test_a_length_that_stops_being_fixed():
    def add(rows, lengths):
        total = 0.0
        for i in range(len(lengths)):
            for k in range(lengths[i]):
                total += rows[i, k]
        return total, k

    translated = forced(add)
    compare(add, translated, lambda: (floats(200, 5), np.full(200, 3)))
    for _ in range(2):
        compare(add, translated, lambda: (floats(200, 5), integers(6, 200)))
    before = sum(loop.side_exits for loop in sot.explain(translated).loops)
    compare(add, translated, lambda: (floats(200, 5), integers(6, 200, seed=1)))
    assert 0 < before == sum(loop.side_exits for loop in sot.explain(translated).loops)


def test_an_empty_range_whose_bounds_differ_by_the_length():
    def count(starts, stops):
        total = 0
        for start, stop in zip(starts, stops):
            for _ in range(start, stop):
                total += 1
        return total

    starts, stops = np.zeros(60, np.int64), np.full(60, 3)
    starts[-1], stops[-1] = 2**63 - 2, -(2**63) + 1
    check(count, starts, stops)
