"""The compilers that are compared."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from tools.bench.workload import GROUPS, Fn, Workload


class Engine(NamedTuple):
    """A compiler. With several variants, the fastest correct one is reported."""

    title: str
    module: str | None
    #: Each takes the imported module and the function, and returns the compiled function.
    variants: dict[str, Callable[[Any, Fn], Any]]
    frameworks: tuple[str, ...] = ("numpy", "torch", "paddle")
    groups: tuple[str, ...] = GROUPS

    def applies_to(self, workload: Workload) -> bool:
        return workload.framework in self.frameworks and workload.group in self.groups


def _compile_frozen(torch: Any, fn: Fn) -> Any:
    config: Any = importlib.import_module("torch._inductor.config")
    config.freezing = True
    return torch.compile(fn)


ENGINES = {
    "eager": Engine("eager", None, {"default": lambda _, fn: fn}),
    "sot": Engine("sot", "sot", {"default": lambda sot, fn: sot.symbolic_translate(fn)}),
    "inductor": Engine(
        "Inductor", "torch", {"default": lambda torch, fn: torch.compile(fn)}, ("numpy", "torch")
    ),
    "inductor_freezing": Engine(
        "Inductor, freezing", "torch", {"default": _compile_frozen}, ("torch",), ("inference",)
    ),
    "dynamo": Engine(
        "Dynamo",
        "torch",
        {"default": lambda torch, fn: torch.compile(fn, backend="eager")},
        ("numpy", "torch"),
    ),
    "numba": Engine(
        "Numba",
        "numba",
        {
            "serial": lambda numba, fn: numba.njit(fn),
            "parallel": lambda numba, fn: numba.njit(fn, parallel=True),
        },
        ("numpy",),
    ),
    "to_static": Engine(
        "to_static",
        "paddle",
        {"default": lambda paddle, fn: paddle.jit.to_static(fn, full_graph=False)},
        ("paddle",),
    ),
}
