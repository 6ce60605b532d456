"""Tells the cost model of the work that a framework does inside one composite call."""

import math

from sot._core import Builder, Value

#: Nanoseconds for one of a framework's calls, and for each element that it passes over.
PER_CALL, _PER_ELEMENT = 800, 0.4


def charge_passes(b: Builder, x: Value, passes: int) -> None:
    """The framework takes so many more calls on tensors like `x`."""
    b.charge(passes * (PER_CALL + _PER_ELEMENT * b.estimate(math.prod(x.shape))))
