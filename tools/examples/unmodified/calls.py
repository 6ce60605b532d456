"""Calls and nothing else. With `--numpy`, it first does some array work."""

import sys


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def add(a: int, b: int) -> int:
    return a + b


def smooth(steps: int) -> None:
    import numpy as np

    x = np.arange(100.0)
    for _ in range(steps):
        x = (x + x[::-1]) / 2


if "--numpy" in sys.argv:
    smooth(100)
print(fibonacci(32))
total = 0
for number in range(5_000_000):
    total = add(total, number)
print(total)
