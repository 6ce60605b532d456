"""NumPy workloads, in the whole-array style."""

from typing import Any

import numpy as np

from tools.bench.workload import Case, Workload

Array = Any


def tiny() -> Case:
    """Two operations on 8 elements: nearly all of the time is the call itself."""

    def scale_shift(x: Array) -> Array:
        return x * 2 + 1

    return Case(scale_shift, lambda seed: (np.random.default_rng(seed).normal(size=8),))


def rk4() -> Case:
    """One Runge-Kutta step of six coupled pendulums."""

    def step(angle: Array, speed: Array, springs: Array, dt: float) -> Any:
        def accel(q: Array, v: Array) -> Array:
            return springs @ q - 9.81 * np.sin(q) - 0.1 * v

        a1 = accel(angle, speed)
        v2 = speed + 0.5 * dt * a1
        a2 = accel(angle + 0.5 * dt * speed, v2)
        v3 = speed + 0.5 * dt * a2
        a3 = accel(angle + 0.5 * dt * v2, v3)
        v4 = speed + dt * a3
        a4 = accel(angle + dt * v3, v4)
        return (
            angle + dt / 6 * (speed + 2 * v2 + 2 * v3 + v4),
            speed + dt / 6 * (a1 + 2 * a2 + 2 * a3 + a4),
        )

    def make_args(seed: int) -> tuple[Any, ...]:
        rng = np.random.default_rng(seed)
        return rng.normal(size=6), rng.normal(size=6), rng.normal(size=(6, 6)), 0.01

    return Case(step, make_args)


def black_scholes() -> Case:
    """Call and put prices of a million options, in float64."""

    def price(spot: Array, strike: Array, years: Array, rate: float, vol: float) -> Any:
        def normal_cdf(z: Array) -> Array:
            t = 1.0 / (1.0 + 0.33267 * np.abs(z))
            density = 0.3989422804014327 * np.exp(-0.5 * z * z)
            tail = density * t * (0.4361836 + t * (-0.1201676 + t * 0.937298))
            return np.where(z > 0, 1.0 - tail, tail)

        spread = vol * np.sqrt(years)
        d1 = (np.log(spot / strike) + (rate + 0.5 * vol * vol) * years) / spread
        discounted = strike * np.exp(-rate * years)
        call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
        return call, call - spot + discounted

    def make_args(seed: int) -> tuple[Any, ...]:
        rng = np.random.default_rng(seed)
        spot, strike = rng.uniform(50, 150, 10**6), rng.uniform(50, 150, 10**6)
        return spot, strike, rng.uniform(0.1, 3, 10**6), 0.03, 0.25

    return Case(price, make_args)


def softmax() -> Case:
    """Row softmax of a 2048 x 1024 float32 matrix."""

    def rows(x: Array) -> Array:
        weights = np.exp(x - x.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)

    def make_args(seed: int) -> tuple[Any, ...]:
        return (np.random.default_rng(seed).standard_normal((2048, 1024), np.float32),)

    return Case(rows, make_args)


def jacobi() -> Case:
    """Four in-place five-point sweeps over a 1000 x 1000 float64 grid."""

    def relax(u: Array, source: Array, sweeps: int) -> None:
        for _ in range(sweeps):
            u[1:-1, 1:-1] = 0.25 * (
                u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - source[1:-1, 1:-1]
            )

    def make_args(seed: int) -> tuple[Any, ...]:
        rng = np.random.default_rng(seed)
        return rng.random((1000, 1000)), rng.normal(0, 0.01, (1000, 1000)), 4

    return Case(relax, make_args)


def nbody() -> Case:
    """Softened gravitational forces between all pairs of 768 bodies."""

    def forces(position: Array, mass: Array) -> Array:
        offset = position[None, :, :] - position[:, None, :]
        squared = (offset * offset).sum(axis=2) + 0.01
        pull = mass[None, :] / (squared * np.sqrt(squared))
        return mass[:, None] * (offset * pull[:, :, None]).sum(axis=1)

    def make_args(seed: int) -> tuple[Any, ...]:
        rng = np.random.default_rng(seed)
        return rng.normal(size=(768, 3)), rng.uniform(0.5, 2, 768)

    return Case(forces, make_args)


WORKLOADS = [
    Workload("np_tiny", "numpy", "overhead", tiny),
    Workload("np_rk4", "numpy", "overhead", rk4),
    Workload("np_black_scholes", "numpy", "fusion", black_scholes),
    Workload("np_softmax", "numpy", "fusion", softmax),
    Workload("np_jacobi", "numpy", "fusion", jacobi),
    Workload("np_nbody", "numpy", "fusion", nbody),
]
