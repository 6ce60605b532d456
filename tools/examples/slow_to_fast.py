"""The two functions of docs/profiling.md. Prints their profiles, and saves a page for each."""

from collections.abc import Callable
from typing import Any

import numpy as np

import sot


def standardise(x: Any) -> Any:
    x = x - x.mean(axis=1, keepdims=True)
    return x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-5)


def slow(x: Any, weights: Any) -> Any:
    z = standardise(x)
    peak = np.sort(np.abs(z))[:, -1].max()
    if peak > 3:
        z = z * (3 / peak)
    terms = np.tanh(z * weights)
    return np.apply_along_axis(np.sum, 1, terms)


def fast(x: Any, weights: Any) -> Any:
    z = standardise(x)
    peak = np.abs(z).max()
    z = z * np.minimum(3 / peak, 1)
    terms = np.tanh(z * weights)
    return terms.sum(axis=1)


def show(function: Callable[..., Any], x: Any, weights: Any) -> Any:
    translated = sot.symbolic_translate(function)
    with sot.profile() as profile:
        for _ in range(50):
            result = translated(x, weights)
    print(profile, end="\n\n")
    profile.save_html(f"{function.__name__}.html")
    return result


if __name__ == "__main__":
    random = np.random.default_rng(0)
    arguments = random.normal(size=(2000, 256)), random.normal(size=256)
    np.testing.assert_allclose(show(slow, *arguments), show(fast, *arguments), atol=1e-9)
