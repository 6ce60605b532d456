"""Kernels that loop over single numbers."""

import math
from typing import Any

import numpy as np

from tools.bench.textbook.kernel import Array, Kernel, Rng, only_size, sparse_pattern, uniform


def _pairs(first: int, second: int) -> int:
    return 1 if first + second == 3 else 0


def rna_folding(bases: Array) -> Array:
    """Nussinov's most base pairs."""
    n = len(bases)
    best = np.zeros((n, n), dtype=np.int32)
    for span in range(2, n):
        for i in range(n - span):
            j = i + span
            score = best[i + 1, j - 1] + _pairs(bases[i], bases[j])
            for k in range(i, j):
                score = max(score, best[i, k] + best[k + 1, j])
            best[i, j] = score
    return best


def edit_distance(a: Array, b: Array) -> Any:
    d = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int64)
    d[:, 0] = np.arange(len(a) + 1)
    d[0, :] = np.arange(len(b) + 1)
    for i, x in enumerate(a):
        for j, y in enumerate(b):
            cost = 0 if x == y else 1
            d[i + 1, j + 1] = min(d[i, j + 1] + 1, d[i + 1, j] + 1, d[i, j] + cost)
    return d[-1, -1]


def knapsack(weights: Array, values: Array, capacity: int) -> Any:
    best = np.zeros(capacity + 1)
    for weight, value in zip(weights, values):  # noqa: B905 - Numba knows no `strict`.
        for room in range(capacity, weight - 1, -1):
            if best[room - weight] + value > best[room]:
                best[room] = best[room - weight] + value
    return best[capacity]


def crc32(data: Array) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= int(byte)
        for _ in range(8):
            crc = (crc >> 1) ^ 0xEDB88320 if crc & 1 else crc >> 1
    return crc ^ 0xFFFFFFFF


def sieve(n: int) -> list[int]:
    composite = np.zeros(n + 1, dtype=np.bool_)
    primes = []
    for p in range(2, n + 1):
        if composite[p]:
            continue
        primes.append(p)
        for multiple in range(p * p, n + 1, p):
            composite[multiple] = True
    return primes[-100:]


def insertion_sort(a: Array) -> None:
    for i in range(1, len(a)):
        key = a[i]
        j = i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key


def _sift_down(a: Array, root: int, end: int) -> None:
    while 2 * root + 1 < end:
        child = 2 * root + 1
        if child + 1 < end and a[child] < a[child + 1]:
            child += 1
        if a[root] >= a[child]:
            return
        a[root], a[child] = a[child], a[root]
        root = child


def heap_sort(a: Array) -> None:
    for root in range(len(a) // 2 - 1, -1, -1):
        _sift_down(a, root, len(a))
    for end in range(len(a) - 1, 0, -1):
        a[0], a[end] = a[end], a[0]
        _sift_down(a, 0, end)


def _find(parent: Array, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


def union_find(n: int, edges: Array) -> Any:
    parent, size = np.arange(n), np.ones(n, dtype=np.int64)
    components = n
    for u, v in edges:
        a, b = _find(parent, u), _find(parent, v)
        if a != b:
            if size[a] < size[b]:
                a, b = b, a
            parent[b] = a
            size[a] += size[b]
            components -= 1
    return components, parent


def breadth_first(starts: Array, neighbours: Array) -> Array:
    n = len(starts) - 1
    depth, queue = np.full(n, -1), np.empty(n, dtype=np.int64)
    depth[0] = queue[0] = 0
    head, tail = 0, 1
    while head < tail:
        node = queue[head]
        head += 1
        for other in neighbours[starts[node] : starts[node + 1]]:
            if depth[other] < 0:
                depth[other] = depth[node] + 1
                queue[tail] = other
                tail += 1
    return depth


def mandelbrot_floats(n: int) -> Array:
    counts = np.zeros((n, n), dtype=np.int32)
    for i in range(n):
        for j in range(n):
            cx, cy = -2.0 + 2.6 * j / n, -1.2 + 2.4 * i / n
            x = y = 0.0
            count = 0
            while count < 100 and x * x + y * y <= 4.0:
                x, y = x * x - y * y + cx, 2 * x * y + cy
                count += 1
            counts[i, j] = count
    return counts


def _escape_time(z: complex, c: complex, limit: int) -> int:
    for count in range(limit):
        if abs(z) > 2:
            return count
        z = z * z + c
    return limit


def julia_complex(n: int) -> Array:
    counts = np.empty((n, n), dtype=np.int64)
    for i in range(n):
        for j in range(n):
            counts[i, j] = _escape_time(complex(3 * j / n - 1.5, 2 * i / n - 1), -0.7 + 0.3j, 80)
    return counts


def ising(spins: Array, beta: float, sweeps: int, rng: Rng) -> int:
    n = spins.shape[0]
    flips = 0
    for _ in range(sweeps * n * n):
        i, j = rng.integers(0, n), rng.integers(0, n)
        field = spins[i - 1, j] + spins[(i + 1) % n, j] + spins[i, j - 1] + spins[i, (j + 1) % n]
        change = 2 * spins[i, j] * field
        if change <= 0 or rng.random() < math.exp(-beta * change):
            spins[i, j] = -spins[i, j]
            flips += 1
    return flips


def lennard_jones(position: Array, box: float) -> Any:
    force = np.zeros_like(position)
    energy = 0.0
    for i in range(len(position)):
        for j in range(i):
            d = position[i] - position[j]
            d -= box * np.rint(d / box)
            r2 = np.dot(d, d)
            if r2 < 6.25:
                inverse6 = 1.0 / r2**3
                energy += 4 * inverse6 * (inverse6 - 1)
                pull = 24 * inverse6 * (2 * inverse6 - 1) / r2 * d
                force[i] += pull
                force[j] -= pull
    return energy, force


def iir_filter(x: Array, b: Array, a: Array) -> Array:
    """A biquad in transposed direct form."""
    y = np.empty_like(x)
    z1 = z2 = 0.0
    for n, sample in enumerate(x):
        y[n] = b[0] * sample + z1
        z1 = b[1] * sample - a[1] * y[n] + z2
        z2 = b[2] * sample - a[2] * y[n]
    return y


def _low_pass(n: int, rng: Rng) -> tuple[Array, ...]:
    return rng.normal(size=n), np.array([0.07, 0.14, 0.07]), np.array([1.0, -1.1, 0.4])


def collatz(n: int) -> tuple[int, int]:
    longest, where = 0, 1
    for start in range(1, n):
        value, length = start, 0
        while value != 1:
            value = value // 2 if value % 2 == 0 else 3 * value + 1
            length += 1
        if length > longest:
            longest, where = length, start
    return longest, where


def _pendulum(t: float, angle: float, speed: float, damping: float = 0.3) -> tuple[float, float]:
    return speed, 0.5 * math.cos(0.7 * t) - damping * speed - math.sin(angle)


def runge_kutta(n: int) -> Array:
    path = np.empty((n, 2))
    angle, speed, h = 1.0, 0.0, 0.01
    for step in range(n):
        t = step * h
        a1, s1 = _pendulum(t, angle, speed)
        a2, s2 = _pendulum(t + h / 2, angle + h / 2 * a1, speed + h / 2 * s1)
        a3, s3 = _pendulum(t + h / 2, angle + h / 2 * a2, speed + h / 2 * s2)
        a4, s4 = _pendulum(t + h, angle + h * a3, speed + h * s3)
        angle += h / 6 * (a1 + 2 * a2 + 2 * a3 + a4)
        speed += h / 6 * (s1 + 2 * s2 + 2 * s3 + s4)
        path[step, 0] = angle
        path[step, 1] = speed
    return path


def find_peaks(signal: Array, height: float) -> Any:
    places, heights = [], []
    for i in range(1, len(signal) - 1):
        if signal[i - 1] < signal[i] > signal[i + 1] and signal[i] >= height:
            places.append(i)
            heights.append(signal[i])
    return np.array(places), np.array(heights)


KERNELS = [
    Kernel(rna_folding, lambda n, rng: (rng.integers(0, 4, n, np.int32),), 80, (_pairs,)),
    Kernel(edit_distance, lambda n, rng: tuple(rng.integers(0, 4, (2, n), np.uint8)), 200),
    Kernel(knapsack, lambda n, rng: (rng.integers(1, 50, n), rng.random(n), 12 * n), 100),
    Kernel(crc32, lambda n, rng: (rng.integers(0, 256, n, np.uint8),), 40_000),
    Kernel(sieve, only_size, 200_000),
    Kernel(insertion_sort, uniform(1), 800),
    Kernel(heap_sort, uniform(1), 4000, (_sift_down,)),
    Kernel(union_find, lambda n, rng: (n, rng.integers(0, n, (n, 2))), 15_000, (_find,)),
    Kernel(breadth_first, lambda n, rng: sparse_pattern(n, rng, 6), 20_000),
    Kernel(mandelbrot_floats, only_size, 100),
    Kernel(julia_complex, only_size, 120, (_escape_time,)),
    Kernel(ising, lambda n, rng: (rng.choice([-1, 1], (n, n)), 0.4, 6, rng), 32),
    Kernel(lennard_jones, lambda n, rng: (6 * rng.random((n, 3)), 6.0), 110),
    Kernel(iir_filter, _low_pass, 40_000),
    Kernel(collatz, only_size, 5000),
    Kernel(runge_kutta, only_size, 20_000, (_pendulum,)),
    Kernel(find_peaks, uniform(1, then=(0.7,)), 120_000),
]
