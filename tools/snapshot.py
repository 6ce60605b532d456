"""Copies of what a call produced, and their comparison.

The tolerance follows each array's largest magnitude, since in a deep model the rounding error of
a small element comes from the large ones that were summed into it.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Item size -> (share of the array's largest magnitude, absolute floor).
TOLERANCE = {2: (1e-2, 1e-4), 4: (1e-4, 1e-7), 8: (1e-10, 1e-14)}


class MismatchError(Exception):
    """A result disagreed with eager execution."""


class Leaf(NamedTuple):
    """One tensor or scalar: the library that owned it, and a copy of its contents."""

    library: str
    data: NDArray[Any]

    def describe(self) -> str:
        return f"{self.library} {self.data.dtype}{list(self.data.shape)}"


Snapshot = dict[str, Leaf]


def _leaves(value: Any, where: str) -> Iterator[tuple[str, Leaf]]:
    library = type(value).__module__.partition(".")[0]
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, f"{where}[{key!r}]")
    elif isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from _leaves(item, f"{where}[{index}]")
    elif hasattr(value, "detach"):
        yield where, Leaf(library, np.array(value.detach().cpu().numpy()))
    elif hasattr(value, "__dict__") and not callable(value):
        for name, item in vars(value).items():
            yield from _leaves(item, f"{where}.{name}")
    else:
        yield where, Leaf(library, np.array(value))


def snapshot(result: Any, arguments: Any = ()) -> Snapshot:
    """Copy all that a call produced, including what it wrote into its arguments."""
    return dict([*_leaves(result, "result"), *_leaves(arguments, "arguments")])


def _agreement(got: NDArray[Any], want: NDArray[Any]) -> NDArray[np.bool_]:
    if want.dtype.kind not in "fc":
        return np.asarray(got == want)
    share, floor = TOLERANCE[want.real.dtype.itemsize]
    limit = floor + share * np.abs(want[np.isfinite(want)]).max(initial=0)
    return np.asarray(np.isclose(got, want, rtol=0, atol=limit, equal_nan=True))


def compare(actual: Snapshot, expected: Snapshot, when: str) -> None:
    """Raise MismatchError unless two snapshots agree in structure, type, shape and value."""
    if odd := sorted(actual.keys() ^ expected.keys()):
        raise MismatchError(f"{when}: structure differs at {odd[:3]}")
    for where, want in expected.items():
        got = actual[where]
        if got.describe() != want.describe():
            raise MismatchError(f"{when}: {where} is {got.describe()}, not {want.describe()}")
        wrong = ~_agreement(got.data, want.data)
        if wrong.any():
            raise MismatchError(
                f"{when}: {where} differs in {wrong.sum()} of {wrong.size} places, "
                f"first {got.data[wrong][0]} instead of {want.data[wrong][0]}"
            )
