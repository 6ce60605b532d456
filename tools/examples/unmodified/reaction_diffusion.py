"""The Gray-Scott model on a grid, in plain NumPy."""

from typing import Any

import numpy as np

Grid = Any

SIZE, STEPS = 120, 8000
FEED, KILL = 0.037, 0.06


def laplacian(z: Grid) -> Grid:
    return z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:] - 4 * z[1:-1, 1:-1]


class Dish:
    def __init__(self) -> None:
        spots = np.random.default_rng(0).random((SIZE // 8, SIZE // 8)) < 0.1
        seeds = np.pad(np.kron(spots, np.ones((8, 8))), 1)
        self.u = 1 - 0.5 * seeds
        self.v = 0.25 * seeds

    def step(self) -> None:
        u, v = self.u[1:-1, 1:-1], self.v[1:-1, 1:-1]
        reaction = u * v * v
        du = 0.2 * laplacian(self.u) - reaction + FEED * (1 - u)
        dv = 0.1 * laplacian(self.v) + reaction - (FEED + KILL) * v
        u += du
        v += dv


def main() -> None:
    dish = Dish()
    for step in range(1, STEPS + 1):
        dish.step()
        if step % 1000 == 0:
            print(dish.v.mean())


if __name__ == "__main__":
    main()
