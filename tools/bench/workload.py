"""What a workload is."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

Fn = Callable[..., Any]

FUNCTION_GROUPS = ("overhead", "fusion")
MODEL_GROUPS = ("inference", "training", "decode")
GROUPS = (*FUNCTION_GROUPS, *MODEL_GROUPS)


class Case(NamedTuple):
    """A built workload."""

    #: The callable handed to the compiler.
    fn: Fn
    #: Gives a new tuple of arguments, equal for equal seeds.
    make_args: Callable[[int], tuple[Any, ...]]
    #: `drive(fn, *args)` does what stays outside the compiler (backward, no_grad, a decoding
    #: loop) and returns everything to check.
    drive: Fn | None = None

    def driven(self, fn: Fn) -> Fn:
        """Put the driver, if there is one, around `fn`."""
        return functools.partial(self.drive, fn) if self.drive else fn


class Workload(NamedTuple):
    """A named case. `build` must give the same weights every time."""

    name: str
    framework: str
    group: str
    build: Callable[[], Case]
