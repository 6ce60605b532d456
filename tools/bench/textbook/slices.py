"""Kernels whose index loops work on rows, columns and short dot products."""

from typing import Any

import numpy as np

from tools.bench.textbook.kernel import (
    Array,
    Kernel,
    Rng,
    positive_definite,
    sparse_pattern,
    uniform,
)


def cholesky(a: Array) -> Array:
    n = a.shape[0]
    low = np.zeros_like(a)
    for i in range(n):
        for j in range(i):
            low[i, j] = (a[i, j] - np.dot(low[i, :j], low[j, :j])) / low[j, j]
        low[i, i] = np.sqrt(a[i, i] - np.dot(low[i, :i], low[i, :i]))
    return low


def lu(a: Array) -> None:
    """Doolittle's method, in place."""
    n = a.shape[0]
    for k in range(n):
        for j in range(k, n):
            a[k, j] -= a[k, :k] @ a[:k, j]
        for i in range(k + 1, n):
            a[i, k] = (a[i, k] - a[i, :k] @ a[:k, k]) / a[k, k]


def gauss_elimination(a: Array) -> None:
    n = a.shape[0]
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        if pivot != k:
            row = a[k].copy()
            a[k] = a[pivot]
            a[pivot] = row
        for i in range(k + 1, n):
            a[i, k:] -= a[i, k] / a[k, k] * a[k, k:]


def triangular_solve(upper: Array, sides: Array) -> None:
    for b in sides:
        for i in range(len(b) - 1, -1, -1):
            b[i] = (b[i] - upper[i, i + 1 :] @ b[i + 1 :]) / upper[i, i]


def triangular_multiply(upper: Array, b: Array) -> None:
    for i in range(b.shape[0]):
        for j in range(b.shape[1]):
            b[i, j] = np.dot(upper[i, i:], b[i:, j])


def symmetric_update(c: Array, a: Array, b: Array) -> None:
    """Add a b' + b a' to the lower triangle."""
    for k in range(a.shape[1]):
        for j in range(c.shape[0]):
            c[j:, j] += a[j:, k] * b[j, k] + b[j:, k] * a[j, k]


def gram_schmidt(a: Array) -> Any:
    n = a.shape[1]
    q, r = a.copy(), np.zeros((n, n))
    for j in range(n):
        for i in range(j):
            r[i, j] = q[:, i] @ q[:, j]
            q[:, j] -= r[i, j] * q[:, i]
        r[j, j] = np.linalg.norm(q[:, j])
        q[:, j] /= r[j, j]
    return q, r


def levinson_durbin(r: Array) -> Any:
    a = np.zeros(len(r))
    a[0] = 1.0
    error = r[0]
    for m in range(1, len(r)):
        reflection = -np.dot(a[:m], r[m:0:-1]) / error
        a[1 : m + 1] += reflection * a[:m][::-1]
        error *= 1 - reflection**2
    return a, error


def sparse_product(starts: Array, columns: Array, values: Array, x: Array) -> Array:
    y = np.empty(len(starts) - 1)
    for row in range(len(y)):
        begin, end = starts[row], starts[row + 1]
        y[row] = values[begin:end] @ x[columns[begin:end]]
    return y


def _sparse_system(n: int, rng: Rng) -> tuple[Array, ...]:
    starts, columns = sparse_pattern(n, rng, 12)
    return starts, columns, rng.random(len(columns)), rng.random(n)


def _implicit_sweep(u: Array, r: float) -> None:
    """Thomas's algorithm along every row at once."""
    n = u.shape[1]
    c = np.zeros(u.shape)
    for j in range(1, n - 1):
        pivot = 1 + 2 * r + r * c[:, j - 1]
        c[:, j] = -r / pivot
        u[:, j] = (u[:, j] + r * u[:, j - 1]) / pivot
    for j in range(n - 2, 0, -1):
        u[:, j] -= c[:, j] * u[:, j + 1]


def adi(u: Array, steps: int) -> None:
    for _ in range(steps):
        _implicit_sweep(u, 0.4)
        _implicit_sweep(u.T, 0.4)


def recursive_blur(image: Array, pole: float) -> None:
    """A second-order filter, forwards and backwards along each axis."""
    gain, first, second = (1 - pole) ** 2, 2 * pole, -(pole**2)
    rows, columns = image.shape
    for i in range(2, rows):
        image[i] = gain * image[i] + first * image[i - 1] + second * image[i - 2]
    for i in range(rows - 3, -1, -1):
        image[i] = gain * image[i] + first * image[i + 1] + second * image[i + 2]
    for j in range(2, columns):
        image[:, j] = gain * image[:, j] + first * image[:, j - 1] + second * image[:, j - 2]
    for j in range(columns - 3, -1, -1):
        image[:, j] = gain * image[:, j] + first * image[:, j + 1] + second * image[:, j + 2]


def gauss_seidel(u: Array, steps: int) -> None:
    n = u.shape[0]
    for _ in range(steps):
        for i in range(1, n - 1):
            known = u[i - 1, 1:-1] + u[i + 1, 1:-1] + u[i, 2:]
            for j in range(1, n - 1):
                u[i, j] = 0.25 * (known[j - 1] + u[i, j - 1])


def floyd_warshall(distance: Array) -> None:
    n = distance.shape[0]
    for k in range(n):
        for i in range(n):
            distance[i, :] = np.minimum(distance[i, :], distance[i, k] + distance[k, :])


def window_convolution(image: Array, weights: Array) -> Array:
    k = weights.shape[0]
    out = np.empty((image.shape[0] - k + 1, image.shape[1] - k + 1))
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = np.sum(image[i : i + k, j : j + k] * weights)
    return out


def viterbi(transition: Array, emission: Array, seen: Array) -> Any:
    states = transition.shape[0]
    score = emission[:, seen[0]].copy()
    back = np.zeros((len(seen), states), dtype=np.int64)
    for t in range(1, len(seen)):
        previous = score.copy()
        for s in range(states):
            candidates = previous + transition[:, s]
            back[t, s] = np.argmax(candidates)
            score[s] = candidates[back[t, s]] + emission[s, seen[t]]
    return score.max(), back


def _markov_model(n: int, rng: Rng) -> tuple[Array, ...]:
    return np.log(rng.random((16, 16))), np.log(rng.random((16, 6))), rng.integers(0, 6, n)


KERNELS = [
    Kernel(cholesky, lambda n, rng: (positive_definite(n, rng),), 220),
    Kernel(lu, lambda n, rng: (positive_definite(n, rng),), 140),
    Kernel(gauss_elimination, uniform(2), 180),
    Kernel(triangular_solve, lambda n, rng: (positive_definite(n, rng), rng.random((40, n))), 500),
    Kernel(triangular_multiply, uniform(2, 2), 160),
    Kernel(symmetric_update, uniform(2, 2, 2), 110),
    Kernel(gram_schmidt, lambda n, rng: (rng.random((2 * n, n)),), 130),
    Kernel(levinson_durbin, lambda n, rng: (1 / (1 + np.arange(n) * rng.uniform(1, 2)),), 4000),
    Kernel(sparse_product, _sparse_system, 12_000),
    Kernel(adi, uniform(2, then=(12,)), 150, (_implicit_sweep,)),
    Kernel(recursive_blur, uniform(2, then=(0.6,)), 900),
    Kernel(gauss_seidel, uniform(2, then=(10,)), 100),
    Kernel(floyd_warshall, lambda n, rng: (rng.integers(1, 1000, (n, n), np.int32),), 140),
    Kernel(window_convolution, lambda n, rng: (rng.random((n, n)), rng.random((5, 5))), 90),
    Kernel(viterbi, _markov_model, 800),
]
