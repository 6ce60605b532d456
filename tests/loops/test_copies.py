"""Long inner loops run in copies that lack the checks of counters, and may use vectors."""

import random

import numpy as np
import pytest

from tests.support.loops import assert_native, check, compare, floats, forced, observe

LOOPS = [
    "for i in range(low, high):",
    "for i in range(high - 1, low - 1, -1):",
    "for i in range(low, high, 2):",
    "for i, each in enumerate(y[:high]):",
    "i = high\n    while i > low and x[i - 1] != 7:\n        i -= 1",
]
STATEMENTS = [
    "{to} = {of} + {of}",
    "{to} += {of} * 3",
    "{to} = min({of}, {of}) - i",
    "t = {of} - {of}\n        {to} = t if t > 0 else -t",
    "if {of} > {of}:\n            {to} = {of}",
    "if i > 20:\n            {to} = y[i - 21]\n        else:\n            {to} = {of}",
    "if {of} == 9:\n            break",
    "if {of} < 2:\n            continue",
    "t = t + {of}",
    "{to} = {of} // {of}",
    "{to} = x[0] + (big + i) % 5",
    "{to} = (big + 3 * i) % 7 + (-big - i) % 3",
    "z[i] = {of} > {of}",
    "if {of} > {of}:\n            t += 1",
    "t -= int({of}) * int({of})",
    "if {of} > 9:\n            t += big // 4\n        else:\n            t -= big // 8",
    "t += i\n        {to} = t % 5",
    "for k in range(3):\n            t += int(x[i + k]) * k",
    "s = 0\n        for k in (-1, 0, 1):\n            s = y[i + k] - x[k] - s\n        {to} = s",
]


def _program(rng):
    def element():
        return f"{rng.choice('xy')}[i{rng.choice(['', '', ' + 1', ' - 1', ' + gap'])}]"

    class Fresh(dict):
        def __missing__(self, key):
            return element()

    body = [each.format_map(Fresh()) for each in rng.choices(STATEMENTS, k=rng.choice([1, 1, 2]))]
    lines = "\n        ".join([rng.choice(LOOPS), *body])
    return (
        f"def program(x, y, z, low, high, gap, big):\n    i = t = 0\n    {lines}\n    return i, t"
    )


def _arguments(seed, dtype):
    rng = random.Random(seed)
    memory = np.random.default_rng(seed).integers(1, 60, 400).astype(dtype)
    if rng.random() < 0.4:
        extreme = np.finfo(dtype).max if memory.dtype.kind == "f" else np.iinfo(dtype).max
        memory[rng.randrange(40, 200)] = rng.choice([0, extreme])
    x = memory[40:190]
    y = memory[rng.choice([40, 41, 39, 37, 32, 24, 47, 56, 200, 200, 200]) :][:150]
    big = rng.choice([0, 0, 2**63 - 100, 2**63 - 300])
    bounds = rng.choice([1, 1, 5, 0]), rng.choice([140, 140, 97, 150, 160])
    return x, y, np.zeros(150, np.uint8), *bounds, rng.choice([0, 3, 8, -1]), big


@pytest.mark.parametrize("seed", range(90))
def test_generated_loops_over_overlapping_arrays(seed):
    rng = random.Random(seed)
    source = _program(rng)
    dtype = rng.choice([np.float64, np.float64, np.float32, np.int64, np.int32, np.int16])
    exec(compile(source, source, "exec"), variables := {})
    function = variables["program"]
    translated = forced(function)
    for case in range(1000 * seed, 1000 * seed + 12):
        raised = observe(function, _arguments(case, dtype))["raised"]
        compare(function, translated, lambda: _arguments(case, dtype), raised and raised[0])  # noqa: B023
    assert_native(translated)


def test_a_recurrence_through_memory():
    def smooth(u, known):
        for j in range(1, len(u)):
            u[j] = 0.25 * (known[j - 1] + u[j - 1])

    check(smooth, floats(100), floats(100, seed=1), whole=True)


@pytest.mark.parametrize("start", [27, 2**61 + 1, 2**63 // 3 | 1, -(2**63 // 3) - 1])
def test_a_checked_arm_of_a_short_branch(start):
    def walk(value, trail):
        for i in range(len(trail)):
            value = value // 2 if value % 2 == 0 else 3 * value + 1
            trail[i] = value % 1000
        return value

    check(walk, start, np.zeros(50, np.int64))


@pytest.mark.parametrize("start", [0, 2**61, 2**63 - 50, -(2**63)])
@pytest.mark.parametrize("scale", [1, 2**31, 2**54, 2**60])
def test_a_sum_of_ints_never_wraps(start, scale):
    def add(values, total):
        count = total
        for value in values:
            total += int(value) * 3
            if value > 0:
                count += 1
        return total, count

    check(add, (np.arange(300) % 7 - 2) * scale, start)


def test_a_sum_of_numpys_ints_warns_where_eager_does():
    def add(values):
        total = np.int64(0)
        for value in values:
            total += value
        return total

    values = np.ones(200, np.int64)
    values[[100, 101, 108, 109]] = 2**62, 2**62, -(2**62), -(2**62)
    assert check(add, values)["warned"]
