"""The calls of a region in one of its runs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sot._core import Step
from sot._program.segments import Evaluator, Slot, pair_leaves
from sot._verify.tensors import Tensor, write


class BoundCall(NamedTuple):
    """A step that lacks only its tensors."""

    #: The values of the symbols, and of the registers that hold no tensor.
    scalars: dict[Slot, Any]
    step: Step
    #: Its position in the segment, plus one.
    end: int
    #: The registers that it uses last.
    releases: tuple[int, ...]
    #: How many operations of its lowering round, and the most terms that one of them combines.
    roundings: int
    terms: int
    #: Whether one of them is a function such as `exp`.
    transcendental: bool

    @property
    def reads(self) -> list[int]:
        """The registers of its tensor arguments."""
        return [x for x in self.step.reads if isinstance(x, int) and x not in self.scalars]

    @property
    def views(self) -> list[int]:
        """The registers of its results that are views."""
        return [leaf.target for leaf in self.step.result.leaves if leaf.is_view]

    def arguments(self, tensors: Mapping[Any, Any]) -> tuple[list[Any], dict[str, Any]]:
        slots = {x: self.scalars[x] if x in self.scalars else tensors[x] for x in self.step.reads}
        return Evaluator(slots).arguments(self.step)

    def run(self, tensors: Mapping[int, Tensor]) -> dict[int, Tensor]:
        """Return the new tensors, by register."""
        args, kwargs = self.arguments(tensors)
        pairs = pair_leaves(self.step.result, self.step.function(*args, **kwargs))
        made = {leaf.target: tensor for leaf, tensor in pairs if leaf.target >= 0}
        if self.step.name in ("empty", "empty_like"):
            # Any value is right, and native code gives zeros.
            for tensor in made.values():
                write(tensor, 0)
        return made
