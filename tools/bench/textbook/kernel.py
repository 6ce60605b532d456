"""What a kernel is, and inputs that several share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tools.bench.workload import Fn

Array = Any
Rng = np.random.Generator
#: Gives the arguments for a size.
Inputs = Callable[[int, Rng], tuple[Any, ...]]

#: Every kernel takes this size too.
TINY = 12


class Kernel(NamedTuple):
    function: Fn
    inputs: Inputs
    #: At this size NumPy takes 10 to 150 ms.
    size: int
    #: The functions that it calls, of which Numba must be told.
    helpers: tuple[Fn, ...] = ()

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def style(self) -> str:
        return self.function.__module__.rpartition(".")[2]

    def arguments(self, size: int, seed: int = 0) -> tuple[Any, ...]:
        return self.inputs(size, np.random.default_rng(seed))


def uniform(*ranks: int, then: tuple[Any, ...] = ()) -> Inputs:
    """Arrays of these ranks with equal sides and values in [0, 1), and then some constants."""
    return lambda n, rng: (*(rng.random((n,) * rank) for rank in ranks), *then)


def only_size(n: int, rng: Rng) -> tuple[int]:
    return (n,)


def positive_definite(n: int, rng: Rng) -> Array:
    a = rng.random((n, n))
    return a + a.T + 2 * n * np.eye(n)


def sparse_pattern(n: int, rng: Rng, mean_length: int) -> tuple[Array, Array]:
    """Return the row starts and the columns of a square matrix in CSR form."""
    starts = np.concatenate(([0], np.cumsum(rng.integers(1, 2 * mean_length, n))))
    return starts.astype(np.int32), rng.integers(0, n, starts[-1]).astype(np.int32)
