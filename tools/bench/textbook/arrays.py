"""Kernels of whole-array expressions. Their only loops are over time, or over a few bins."""

from typing import Any

import numpy as np

from tools.bench.textbook.kernel import Array, Kernel, Rng, only_size, positive_definite, uniform


def jacobi_1d(a: Array, b: Array, steps: int) -> None:
    for _ in range(steps):
        b[1:-1] = (a[:-2] + a[1:-1] + a[2:]) / 3.0
        a[1:-1] = (b[:-2] + b[1:-1] + b[2:]) / 3.0


def poisson_2d(u: Array, source: Array, steps: int) -> None:
    h = 1.0 / (u.shape[0] - 1)
    for _ in range(steps):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] = 0.25 * (around - h * h * source[1:-1, 1:-1])


def heat_3d(u: Array, steps: int) -> None:
    for _ in range(steps):
        centre = u[1:-1, 1:-1, 1:-1]
        u[1:-1, 1:-1, 1:-1] += 0.1 * (
            (u[2:, 1:-1, 1:-1] - 2 * centre + u[:-2, 1:-1, 1:-1])
            + (u[1:-1, 2:, 1:-1] - 2 * centre + u[1:-1, :-2, 1:-1])
            + (u[1:-1, 1:-1, 2:] - 2 * centre + u[1:-1, 1:-1, :-2])
        )


def maxwell_2d(ez: Array, hx: Array, hy: Array, steps: int) -> None:
    """Yee's scheme, driven along one edge."""
    for t in range(steps):
        hx[:, :-1] -= 0.5 * (ez[:, 1:] - ez[:, :-1])
        hy[:-1, :] += 0.5 * (ez[1:, :] - ez[:-1, :])
        ez[1:, 1:] += 0.5 * (hy[1:, 1:] - hy[:-1, 1:] - hx[1:, 1:] + hx[1:, :-1])
        ez[0, :] = np.sin(0.1 * t)


def wave_1d(u: Array, steps: int) -> Array:
    previous = u.copy()
    for _ in range(steps):
        following = np.zeros_like(u)
        following[1:-1] = 2 * u[1:-1] - previous[1:-1] + 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])
        previous, u = u, following
    return u


def burgers(u: Array, steps: int) -> Array:
    """Lax-Friedrichs on a ring."""
    for _ in range(steps):
        left, right = np.roll(u, 1), np.roll(u, -1)
        u = 0.5 * (left + right) - 0.1 * (right**2 - left**2)
    return u


def limited_diffusion(q: Array, rate: Array) -> Array:
    """Fourth-order horizontal diffusion with a flux limiter, as in weather models."""
    lap = q[2:, 1:-1] + q[:-2, 1:-1] + q[1:-1, 2:] + q[1:-1, :-2] - 4 * q[1:-1, 1:-1]
    fx = lap[1:, 1:-1] - lap[:-1, 1:-1]
    fx = np.where(fx * (q[2:-1, 2:-2] - q[1:-2, 2:-2]) > 0, fx, 0.0)
    fy = lap[1:-1, 1:] - lap[1:-1, :-1]
    fy = np.where(fy * (q[2:-2, 2:-1] - q[2:-2, 1:-2]) > 0, fy, 0.0)
    return q[2:-2, 2:-2] - rate[2:-2, 2:-2] * (fx[1:] - fx[:-1] + fy[:, 1:] - fy[:, :-1])


def _ddx(f: Array, h: float) -> Array:
    return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)


def _ddy(f: Array, h: float) -> Array:
    return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)


def _neighbours(f: Array) -> Array:
    return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]


def cavity_flow(n: int) -> Any:
    """A lid-driven cavity, by stream function and vorticity."""
    h = 1.0 / (n - 1)
    viscosity = 0.05
    dt = 0.2 * h * h / viscosity
    psi, w = np.zeros((n, n)), np.zeros((n, n))
    for _ in range(40):
        for _sweep in range(20):
            psi[1:-1, 1:-1] = 0.25 * (_neighbours(psi) + h * h * w[1:-1, 1:-1])
        w[0, :] = -2 * psi[1, :] / h**2
        w[-1, :] = -2 * psi[-2, :] / h**2 - 2 / h
        w[:, 0] = -2 * psi[:, 1] / h**2
        w[:, -1] = -2 * psi[:, -2] / h**2
        advection = _ddy(psi, h) * _ddx(w, h) - _ddx(psi, h) * _ddy(w, h)
        diffusion = (_neighbours(w) - 4 * w[1:-1, 1:-1]) / h**2
        w[1:-1, 1:-1] += dt * (viscosity * diffusion - advection)
    return psi, w


def game_of_life(grid: Array, steps: int) -> None:
    for _ in range(steps):
        rows = grid[:-2] + grid[1:-1] + grid[2:]
        count = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] - grid[1:-1, 1:-1]
        grid[1:-1, 1:-1] = (count == 3) | ((count == 2) & (grid[1:-1, 1:-1] == 1))


def gemm(a: Array, b: Array, c: Array, alpha: float, beta: float) -> None:
    c[:] = alpha * (a @ b) + beta * c


def matrix_chain(a: Array, b: Array, c: Array, d: Array) -> Array:
    return (a @ b) @ (c @ d).T


def normal_product(a: Array, x: Array, y: Array) -> Any:
    return a.T @ (a @ x), y @ a + 0.5 * (a @ y)


def rank_two_update(a: Array, u: Array, v: Array, x: Array) -> Array:
    a += np.outer(u, v) - 0.5 * np.outer(v, u)
    return a @ (x + 0.01 * (x @ a))


def conjugate_gradient(a: Array, b: Array) -> Array:
    x = np.zeros_like(b)
    r, p = b.copy(), b.copy()
    rho = r @ r
    for _ in range(500):
        q = a @ p
        alpha = rho / (p @ q)
        x += alpha * p
        r -= alpha * q
        previous, rho = rho, r @ r
        if np.sqrt(rho) < 1e-13:
            break
        p = r + (rho / previous) * p
    return x


def _spring_chain(n: int, rng: Rng) -> tuple[Array, Array]:
    chain = 2.01 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)
    return chain + 1e-6 * positive_definite(n, rng), rng.random(n)


def correlation(data: Array) -> Any:
    n = data.shape[0]
    centred = data - data.sum(axis=0) / n
    covariance = centred.T @ centred / (n - 1)
    deviation = np.sqrt(np.diag(covariance))
    return covariance, covariance / np.outer(deviation, deviation)


def softmax(x: Array) -> Array:
    e = np.exp(x - x.max())
    return e / e.sum(axis=1).reshape(-1, 1)


def logistic_regression(x: Array, labels: Array, steps: int) -> Array:
    w = np.zeros(x.shape[1])
    for _ in range(steps):
        p = 1.0 / (1.0 + np.exp(-(x @ w)))
        w -= 0.1 * (x.T @ (p - labels) / len(labels) + 0.01 * w)
    return w


def n_body(position: Array, velocity: Array, mass: Array, steps: int) -> Any:
    for _ in range(steps):
        x, y, z = position[:, 0:1], position[:, 1:2], position[:, 2:3]
        dx, dy, dz = x.T - x, y.T - y, z.T - z
        weight = (dx**2 + dy**2 + dz**2 + 0.01) ** -1.5
        velocity[:, 0] += 1e-4 * ((dx * weight) @ mass)
        velocity[:, 1] += 1e-4 * ((dy * weight) @ mass)
        velocity[:, 2] += 1e-4 * ((dz * weight) @ mass)
        position += 1e-4 * velocity
    return 0.5 * np.sum(mass * np.sum(velocity**2, axis=1))


def _bodies(n: int, rng: Rng) -> tuple[Any, ...]:
    return rng.normal(size=(n, 3)), rng.normal(size=(n, 3)), rng.random(n), 20


def k_means(points: Array, k: int, steps: int) -> Array:
    centres = points[:k].copy()
    for _ in range(steps):
        distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
        nearest = np.argmin(distances, axis=1)
        for c in range(k):
            members = points[nearest == c]
            centres[c] = members.sum(axis=0) / max(len(members), 1)
    return centres


def radial_profile(values: Array, radius: Array, bins: int) -> Array:
    edges = np.linspace(0.0, radius.max(), bins + 1)
    profile = np.zeros(bins)
    for i in range(bins):
        ring = np.logical_and(edges[i] <= radius, radius < edges[i + 1])
        profile[i] = values[ring].sum() / max(ring.sum(), 1)
    return profile


def equalize(image: Array) -> Array:
    """Histogram equalisation."""
    share = np.cumsum(np.bincount(image, minlength=256)) / image.size
    return (255 * share).astype(np.uint8)[image]


def mandelbrot_masks(n: int) -> Array:
    c = (np.linspace(-2.0, 0.6, n) + 1j * np.linspace(-1.2, 1.2, n).reshape(n, 1)).ravel()
    z = np.zeros_like(c)
    counts = np.zeros(c.shape, dtype=np.int64)
    for i in range(30):
        inside = np.abs(z) < 2.0
        counts[inside] = i
        z[inside] = z[inside] ** 2 + c[inside]
    return counts.reshape(n, n)


def fourier_sum(x: Array) -> Array:
    """The discrete Fourier transform, from its definition."""
    k = np.arange(len(x))
    return (np.exp(-2j * np.pi / len(x) * np.outer(k, k)) * x).sum(axis=1)


def haversine(lat1: Array, lon1: Array, lat2: Array, lon2: Array) -> Array:
    north, east = np.sin((lat2 - lat1) / 2), np.sin((lon2 - lon1) / 2)
    return 2 * 6371.0 * np.arcsin(np.sqrt(north**2 + np.cos(lat1) * np.cos(lat2) * east**2))


def asian_option(n: int, rng: Rng) -> Any:
    price, total = np.full(n, 100.0), np.zeros(n)
    for _ in range(50):
        price *= np.exp(0.0006 + 0.03 * rng.standard_normal(n))
        total += price
    return np.maximum(total / 50 - 100.0, 0.0).mean()


KERNELS = [
    Kernel(jacobi_1d, uniform(1, 1, then=(1000,)), 8000),
    Kernel(poisson_2d, uniform(2, 2, then=(60,)), 300),
    Kernel(heat_3d, uniform(3, then=(30,)), 48),
    Kernel(maxwell_2d, uniform(2, 2, 2, then=(60,)), 250),
    Kernel(wave_1d, uniform(1, then=(4000,)), 500),
    Kernel(burgers, uniform(1, then=(800,)), 5000),
    Kernel(limited_diffusion, uniform(3, 3), 100),
    Kernel(cavity_flow, only_size, 81, (_ddx, _ddy, _neighbours)),
    Kernel(game_of_life, lambda n, rng: (rng.integers(0, 2, (n, n), np.int32), 60), 400),
    Kernel(gemm, uniform(2, 2, 2, then=(1.25, 0.75)), 800),
    Kernel(matrix_chain, uniform(2, 2, 2, 2), 600),
    Kernel(normal_product, uniform(2, 1, 1), 2800),
    Kernel(rank_two_update, uniform(2, 1, 1, 1), 1600),
    Kernel(conjugate_gradient, _spring_chain, 600),
    Kernel(correlation, lambda n, rng: (rng.random((3 * n, n)),), 600),
    Kernel(softmax, lambda n, rng: (rng.random((n, n), np.float32),), 2200),
    Kernel(
        logistic_regression,
        lambda n, rng: (rng.normal(size=(n, 20)), rng.random(n).round(), 300),
        4000,
    ),
    Kernel(n_body, _bodies, 300),
    Kernel(k_means, lambda n, rng: (rng.random((n, 3)), 8, 10), 8000),
    Kernel(radial_profile, uniform(1, 1, then=(100,)), 300_000),
    Kernel(equalize, lambda n, rng: (rng.binomial(255, 0.4, n * n).astype(np.uint8),), 1800),
    Kernel(mandelbrot_masks, only_size, 300),
    Kernel(fourier_sum, uniform(1), 700),
    Kernel(haversine, uniform(1, 1, 1, 1), 500_000),
    Kernel(asian_option, lambda n, rng: (n, rng), 30_000),
]
