"""Tests of loops over elements that PyTorch and Paddle share. Each supplies `lib` and `tensor`."""

import copy
import functools
import itertools
import math
import threading
import types

import numpy as np
import pytest

import sot
from tests.support.loops import assert_native, check, compare, floats, forced, integers, runs


def advantages(rewards, values, done, out):
    last = 0
    for t in reversed(range(len(rewards) - 1)):
        delta = rewards[t] + 0.99 * values[t + 1] * (1 - done[t]) - values[t]
        out[t] = last = delta + 0.95 * last
    return last


def confusion(predicted, actual, counts):
    for p, a in zip(predicted, actual):
        counts[a, p] += 1


def warp(a, b, cost):
    rows, columns = cost.shape
    for i in range(1, cost.shape[0]):
        for j in range(1, columns):
            step = min(cost[i - 1, j], cost[i][j - 1], cost[i - 1, j - 1])
            cost[i, j] = abs(a[i] - b[j]) + step
    return cost[rows - 1, -1].item()


def insertion_sort(x):
    for i in range(1, len(x)):
        key, j = x[i].item(), i
        while j > 0 and x[j - 1] > key:
            x[j] = x[j - 1]
            j -= 1
        x[j] = key


def row_sums(matrix, names, sums):
    for row in matrix:
        total = 0.0
        for value in row:
            total += value * math.exp(value)
        first, second, _ = row
        sums.append((total, names[int(first > second)], float(second)))


def views_see_writes(x):
    first = x[0]
    for i in range(len(x) - 1):
        x[i], x[i + 1] = x[i + 1], x[i]
        x[0] = first + 1
        best = max(first, x[i])
    x[0] = 7
    return first, best


def results_are_objects(x, kept):
    for i in range(len(x)):
        total = x[i] * 2
        alias, pair = total, (i, total)
        if x[i] > 0:
            total += 1
        kept.append(pair)
        alias *= 3
        kept.append(total)
    return total, alias, pair


PROGRAMS = {
    advantages: lambda: (floats(20), floats(20, seed=1), integers(2, 20) * 1.0, np.zeros(20)),
    confusion: lambda: (integers(3, 20), integers(3, 20, seed=1), np.zeros((3, 3), "int64")),
    warp: lambda: (floats(7), floats(8), np.ones((7, 8))),
    insertion_sort: lambda: (floats(15).astype("float32"),),
    row_sums: lambda: (floats(12, 3).astype("float32"), ["less", "more"], []),
    views_see_writes: lambda: (floats(12),),
    results_are_objects: lambda: (floats(12), []),
}
DTYPES = ["bool", "uint8", "int32", "int64", "float32", "float64"]


def edges(dtype):
    if dtype == "bool":
        return np.array([True, False] * 4)
    if "float" in dtype:
        return np.array([1 / 3, 7.1, -0.0, 0.0, -3, 1e-9, np.inf, np.nan], dtype)
    limits = np.iinfo(dtype)
    return np.array([7, 3, 1, 100, limits.max // 100, limits.max, limits.min + 1, 2], dtype)


class Elements:
    lib = tensor = version = None

    def arguments(self, values):
        return [self.tensor(one) if isinstance(one, np.ndarray) else one for one in values]

    @pytest.mark.parametrize("exit_period", [0, 1, 5])
    @pytest.mark.parametrize("program", PROGRAMS)
    def test_program(self, program, exit_period):
        check(
            program,
            make=lambda: self.arguments(PROGRAMS[program]()),
            whole=not exit_period,
            exit_period=exit_period,
        )

    @pytest.mark.parametrize(
        "statement",
        [
            *(f"r = x {op} y" for op in "- * / // % & < ==".split()),
            *("r = x * 1; r += y", "r = x * 1; r /= y", "left[i] = y; r = x.item()"),
            *("r = -x", "r = abs(x)", "r = ~x", "r = x**2", "r = not x", "r = x.item(), float(x)"),
        ],
    )
    def test_each_pair_of_operands(self, statement):
        """The first iterations are interpreted, so they are repeated."""
        scope = {}
        exec(
            "def apply(left, right, out):\n"
            " for at in range(-6, len(left) * len(right)):\n"
            "  i, j = divmod(max(at, 0), len(right))\n"
            "  x, y = left[i], right[j]\n"
            f"  {statement}\n"
            "  out.append(r)",
            scope,
        )
        tensors = [self.tensor(edges(dtype)) for dtype in DTYPES]
        numbers = [[3, 1, -7, 2**24 + 1, 2**53 + 1], [0.1, 2.5, -0.0, 1e-9, 1e30]]
        pairs = [*itertools.product(tensors, tensors[2:] + numbers), (numbers[0], tensors[2])]
        pairs += itertools.product(numbers, tensors[3:])
        native = 0
        for pair in pairs if " y" in statement else [(each, [0]) for each in tensors]:
            try:
                scope["apply"](*copy.deepcopy(pair), [])
            except Exception:
                continue
            translated = forced(scope["apply"])
            compare(scope["apply"], translated, functools.partial(copy.deepcopy, (*pair, [])))
            native += runs(translated) > 0
        assert native or statement in self.left_to_segments

    def test_an_index_out_of_range_raises_after_the_earlier_writes(self):
        def count(x):
            for i in range(99):
                x[i] = i

        check(count, make=lambda: [self.tensor(np.zeros(12))], raises=IndexError)

    def test_only_a_tensor_that_is_written_gets_a_new_version(self):
        def copy(source, target, spare):
            for i in range(len(source)):
                if i > 10:
                    target[i] = source[i]
                if source[i] > 99:
                    spare[i] = 0

        translated = forced(copy)
        for _ in range(3):
            tensors = self.arguments([floats(20), floats(20), floats(20)])
            translated(*tensors)
            assert [self.version(each) > 0 for each in tensors] == [False, True, False]
        assert_native(translated)

    def test_a_replaced_method_is_called(self, monkeypatch):
        def total(x):
            result = 0
            for i in range(len(x)):
                result += x[i].item()
            return result

        translated, x = forced(total), self.tensor(np.ones(20))
        assert translated(x) == 20
        assert_native(translated)
        monkeypatch.setattr(self.lib.Tensor, "item", lambda self: 2)
        assert translated(x) == 40

    def test_another_thread_sees_and_changes_a_result(self):
        def spin(progress, state):
            total = progress[0] * 0
            state.total = total
            while total < 1 and progress[0] < 1e9:
                progress[0] += 1

        def stop():
            while progress[0] < 100_000:
                pass
            state.total.add_(self.tensor(np.array(1.0)))

        translated, progress = forced(spin), self.tensor(np.zeros(1))
        state = types.SimpleNamespace()
        thread = threading.Thread(target=stop, daemon=True)
        thread.start()
        translated(progress, state)
        thread.join()
        assert progress[0] < 1e9
        assert_native(translated)

    @pytest.mark.parametrize("program", [advantages, confusion, insertion_sort])
    def test_a_long_loop_becomes_native_by_itself(self, program):
        def make():
            longer = (np.tile(one, 25) if one.ndim == 1 else one for one in PROGRAMS[program]())
            return self.arguments(one[:60] if program is insertion_sort else one for one in longer)

        translated = sot.symbolic_translate(program)
        for _ in range(2):
            compare(program, translated, make)
        assert_native(translated)

    def test_a_short_loop_is_unrolled(self):
        translated = sot.symbolic_translate(advantages)
        translated(*self.arguments(np.tile(one, 2) for one in PROGRAMS[advantages]()))
        assert not sot.explain(translated).loops

    def test_a_loop_over_rows_stays_with_segments(self):
        def recur(rows, state):
            for t in range(len(rows)):
                state = state * 0.5 + rows[t]
            return state

        translated = sot.symbolic_translate(recur)
        for _ in range(3):
            translated(*self.arguments([floats(300, 4), floats(4)]))
        assert not sot.explain(translated).loops
