"""What the autograd nodes of a differentiable region keep between its passes."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any

Tensor = Any

#: The memory of an eager node besides its tensors, roughly.
_NODE_BYTES = 512


@dataclasses.dataclass
class Fusion(abc.ABC):
    """Makes the nodes of one region.

    Tensors are named by position: the inputs, the outputs, and then the workspace, which holds the
    values that the forward program saves.
    """

    input_bytes: list[int]
    #: The inputs that get a gradient.
    edges: list[int]
    #: What eager saves: inputs and outputs, and the size of everything else.
    eager_saves: list[int]
    eager_bytes: int
    #: Whether eager's backward pass cannot be repeated without `retain_graph`.
    eager_frees: bool
    _: dataclasses.KW_ONLY
    saved: list[int] = dataclasses.field(default_factory=list)
    copied: list[int] = dataclasses.field(default_factory=list)
    written: list[int] = dataclasses.field(default_factory=list)
    #: Set by a backward pass that the framework's own nodes would have served better.
    retired: bool = False

    def choose_saved(
        self,
        read: Sequence[bool],
        exposed: Sequence[bool],
        dense: Sequence[bool],
        written: Sequence[bool],
        calls: int,
    ) -> int | None:
        """Return the bytes left for a workspace, or None if eager's behaviour cannot be kept.

        The gradients depend on the inputs that are `read`. Writing to one that is `exposed` is
        allowed unless eager saves it, so it is copied. The region updates the `written` ones.
        """
        self.written = [index for index, is_written in enumerate(written) if is_written]
        if any(read[index] for index in self.written):
            return None
        reads = [index for index, is_read in enumerate(read) if is_read]
        extra = [index for index in reads if index not in self.eager_saves]
        self.copied = [index for index in extra if exposed[index]]
        self.saved = reads + [index for index in self.eager_saves if index not in reads]
        if not self.eager_frees:
            return None if reads else 0
        spare = self.eager_bytes + calls * _NODE_BYTES - sum(self.input_bytes[i] for i in extra)
        # The copy of a tensor with gaps has other strides.
        return spare if spare >= 0 and all(dense[index] for index in self.copied) else None

    def kept(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], workspace: Tensor | None
    ) -> list[Tensor]:
        """Return the tensors that one node saves."""
        tensors = [*inputs, *outputs]
        for index in self.copied:
            tensors[index] = self.clone(tensors[index])
        saved = [tensors[index] for index in self.saved]
        return saved if workspace is None else [*saved, workspace]

    @staticmethod
    def clone(tensor: Tensor) -> Tensor:
        """Copy a dense tensor, with its strides and its history."""
        return tensor.clone()

    @abc.abstractmethod
    def may_attach(self) -> bool:
        """Tell whether the region may run in the framework's present state."""

    @abc.abstractmethod
    def attach(
        self,
        run: object,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        workspace: Tensor | None,
    ) -> Sequence[Tensor]:
        """Return the outputs with their node."""

    @staticmethod
    @abc.abstractmethod
    def copy(destination: Tensor, source: Tensor) -> None:
        """Give a gradient the layout that the backward program expects."""


def span(sizes: Sequence[int], strides: Sequence[int]) -> int:
    """Return how many elements a tensor's memory has, with its gaps."""
    return 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
