"""Machine code leaves at each instruction, and Python goes on from there."""

import heapq
import math

import numpy as np
import pytest

from tests.support.loops import check, floats, integers


def warp(a, b):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0
    for i, x in enumerate(a, 1):
        for j, y in enumerate(b, 1):
            cost[i, j] = abs(x - y) + min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
    return cost


def pull(p, q, softening=0.1):
    d = q - p
    return d / math.sqrt(d @ d + softening)


def orbit(positions, velocities, trail):
    for _ in range(12):
        for i, (p, v) in enumerate(zip(positions, velocities)):
            for j in range(len(positions)):
                if i != j:
                    v += 0.01 * pull(p, positions[j])
            p += v * 0.1
        trail.append((p, p.copy()))


def shortest(weights):
    best, heap = {}, [(0, 0)]
    while heap:
        distance, node = heapq.heappop(heap)
        if node in best:
            continue
        best[node] = distance
        for other, weight in enumerate(weights[node]):
            if weight and other not in best:
                heapq.heappush(heap, (distance + weight, other))
    return best


def anneal(spins, rng):
    flips = 0

    def flip(at):
        nonlocal flips
        flips += 1
        spins[at] *= -1

    for step in range(150):
        at = rng.integers(len(spins))
        change = 2 * spins[at] * (spins[at - 1] + spins[(at + 1) % len(spins)])
        if change <= 0 or rng.random() < math.exp(-change * step / 100):
            flip(at)
    return flips


def insertion_sort(a):
    for i in range(1, len(a)):
        j = i
        while j > 0 and a[j - 1] > a[j]:
            a[j - 1], a[j] = a[j], a[j - 1]
            j -= 1


PROGRAMS = {
    warp: (floats(16), floats(12, seed=1)),
    orbit: (floats(4, 2), floats(4, 2, seed=1), []),
    shortest: (integers(9, 14, 14),),
    anneal: (np.ones(10, np.int32), np.random.default_rng(0)),
    insertion_sort: (floats(30),),
}


# With exits everywhere, few paths get as far as the late ones.
@pytest.mark.parametrize("period", [1, 7])
@pytest.mark.parametrize("program", PROGRAMS)
def test_planted_exits(program, period):
    check(program, *PROGRAMS[program], exit_period=period)
