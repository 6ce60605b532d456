"""What the autograd nodes of a differentiable region keep between its passes."""

import abc
import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sot._core import Unsupported
from sot._errors import is_interruption
from sot._frameworks.lowering.values import need

Tensor = Any
Tensors = Sequence[Tensor]
_Flags = Sequence[bool]

#: The memory of an eager node besides its tensors, roughly.
_NODE_BYTES = 512
_KEEPS_MORE = "a fused autograd node would keep more memory"


@dataclasses.dataclass
class CallSaves:
    """What the framework's nodes save for one call of a region."""

    call: int
    #: The inputs on whose way to the outputs the call lies.
    sources: frozenset[int]
    #: The inputs in whose memory its arguments lie, and the calls that made the others.
    inputs: set[int]
    makers: set[int]
    #: The inputs, their aliases and the outputs among what it saves.
    tensors: list[int] = dataclasses.field(default_factory=list)
    #: Whether it saves its own result, and tensors that only it knows.
    result: bool = False
    others: bool = False


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _tensors_in(item)
    elif hasattr(value, "data_ptr"):
        yield value


@contextlib.contextmanager
def on_placeholders() -> Iterator[None]:
    """Decline if the framework rejects a sample run, as it does a division by a zero integer."""
    try:
        yield
    except (IndexError, OSError, RuntimeError, ValueError, Warning) as error:
        if isinstance(error, Unsupported) or is_interruption(error):
            raise
        summary = str(error).strip().partition("\n")[0]
        raise Unsupported(f"the calls around it fail on placeholder tensors: {summary}") from None


class Sample:
    """Follows a sample run of a region, as its observer and its saved-tensor hooks."""

    def __init__(
        self,
        inputs: Tensors,
        memory: Callable[[Tensor], tuple[int, int]],
        *,
        saves_objects: bool,
    ) -> None:
        """`memory` gives the address that all views of a tensor share, and the bytes there.

        With `saves_objects`, a node that saves an argument follows a later change of its memory.
        """
        self._inputs, self._memory, self._saves_objects = inputs, memory, saves_objects
        self._sources = {id(tensor): frozenset([index]) for index, tensor in enumerate(inputs)}
        #: By address, the input or the first call that gave a tensor there.
        self._positions = {memory(tensor)[0]: index for index, tensor in enumerate(inputs)}
        self._makers: dict[int, int] = {}
        self._calls: list[CallSaves] = []
        self._packed: list[tuple[int, Tensor, bool]] = []
        self._unpacked: set[int] = set()

    def after_call(self, arguments: tuple[Any, ...], result: Any) -> None:
        given = list(_tensors_in(arguments))
        addresses = {self._memory(tensor)[0] for tensor in given}
        call = CallSaves(
            len(self._calls),
            frozenset().union(*(self._sources.get(id(tensor), ()) for tensor in given)),
            {self._positions[address] for address in addresses & self._positions.keys()},
            {self._makers[address] for address in addresses & self._makers.keys()},
        )
        self._calls.append(call)
        for tensor in _tensors_in(result):
            self._sources[id(tensor)] = call.sources
            if (address := self._memory(tensor)[0]) not in self._positions:
                self._makers.setdefault(address, call.call)

    def pack(self, tensor: Tensor) -> int:
        is_input = self._saves_objects and any(tensor is known for known in self._inputs)
        self._packed.append((len(self._calls), tensor.detach(), is_input))
        return len(self._packed) - 1

    def unpack(self, number: int) -> Tensor:
        """Only what is unpacked counts, which leaves out the nodes of unused results."""
        self._unpacked.add(number)
        return self._packed[number][1]

    def findings(self, outputs: Tensors) -> dict[str, Any]:
        """Return the fields of `Fusion` that tell what eager saves, once it has been unpacked."""
        addresses = [self._memory(tensor)[0] for tensor in (*self._inputs, *outputs)]
        calls = self._calls
        sizes: dict[int, int] = {}
        for number in sorted(self._unpacked):
            call, tensor, is_input = self._packed[number]
            address, size = self._memory(tensor)
            sizes[address] = max(sizes.get(address, 0), size)
            calls[call].result |= self._makers.get(address) == call
            calls[call].others |= address not in self._makers and address not in self._positions
            if address in addresses:
                position = addresses.index(address)
                is_alias = position < len(self._inputs) and not is_input
                calls[call].tensors.append(position + is_alias * (len(addresses) + 1))
        # The sample's nodes hold these hooks, and the collector cannot see through them.
        self._packed.clear()
        self._inputs = ()
        return {
            "output_count": len(outputs),
            "calls": calls,
            "eager_saves": [index for index, address in enumerate(addresses) if address in sizes],
            "eager_bytes": sum(size for address, size in sizes.items() if address not in addresses),
        }


@dataclasses.dataclass(kw_only=True)
class Fusion(abc.ABC):
    """Makes the nodes of one region.

    Tensors are named by position: the inputs, the outputs, the workspace, which holds the values
    that the forward program saves, and then an alias of each input. An alias keeps the memory that
    its input had, as the view that `linear` saves of its weight does after `weight.data = ...`.
    """

    input_bytes: list[int]
    output_count: int
    #: The inputs that get a gradient, and those whose gradient is row-major whatever their strides.
    edges: list[int]
    contiguous: list[int]
    #: What eager saves: inputs and outputs, the size of everything else, and by call.
    eager_saves: list[int]
    eager_bytes: int
    calls: list[CallSaves]
    #: Whether eager's backward pass cannot be repeated without `retain_graph`.
    eager_frees: bool
    #: What the cost model expects a node to save, in nanoseconds.
    gain: float = 0
    saved: list[int] = dataclasses.field(default_factory=list)
    copied: list[int] = dataclasses.field(default_factory=list)
    written: list[int] = dataclasses.field(default_factory=list)
    #: The inputs that eager saves and others can write. The gradients of the `rereaders` see such
    #: a write, through the tensors that are `reread`; nothing else is computed from them again.
    changing: list[int] = dataclasses.field(default_factory=list)
    reread: list[int] = dataclasses.field(default_factory=list)
    rereaders: list[CallSaves] = dataclasses.field(default_factory=list)
    #: Set by a backward pass that the framework's own nodes would have served better.
    retired: bool = False

    @property
    def first_alias(self) -> int:
        return len(self.input_bytes) + self.output_count + 1

    def choose_saved(
        self, read: _Flags, exposed: _Flags, dense: _Flags, written: _Flags, computes: _Flags
    ) -> int:
        """Return the bytes left for a workspace. Declines if eager's behaviour cannot be kept.

        The gradients depend on the inputs that are `read`. Eager does not see a write to one that
        is `exposed` unless it saves it, so the others are copied. The region updates the `written`.
        A call that `computes` nothing only moves or copies elements.
        """
        self.written = [index for index, is_written in enumerate(written) if is_written]
        need(not any(read[i] for i in self.written), "a gradient reads what the calls update")
        reads = [index for index, is_read in enumerate(read) if is_read]
        extra = [index for index in reads if index not in self.eager_saves]
        self.copied = [index for index in extra if exposed[index]]
        self.changing = [i for i in self.eager_saves if i < len(exposed) and exposed[i]]
        by_calls = {position for call in self.calls for position in call.tensors}
        self.reread = sorted(p for p in by_calls if p % self.first_alias in self.changing)
        self.rereaders = [call for call in self.calls if set(call.tensors) & set(self.reread)]
        need(not self._confuses_arguments(computes), "a call takes one tensor in two forms")
        self.saved = list(dict.fromkeys(reads + self.eager_saves + self.reread))
        if not self.eager_frees:
            need(not reads, _KEEPS_MORE)
            return 0
        spare = (
            self.eager_bytes + len(computes) * _NODE_BYTES - sum(self.input_bytes[i] for i in extra)
        )
        need(spare >= 0, _KEEPS_MORE)
        # The copy would have other strides.
        need(all(dense[index] for index in self.copied), "a tensor with gaps would need a copy")
        return spare

    def _confuses_arguments(self, computes: _Flags) -> bool:
        """Tell whether a call takes one input in two forms, only one of which may see a write.

        To the graph, an input, its alias and its copy are the same value.
        """
        copied: list[set[int]] = []
        for call in self.calls:
            copies = set().union(*(copied[maker] for maker in call.makers))
            copied.append(set() if computes[call.call] else copies | call.inputs)
            forms = [position % self.first_alias for position in {*call.tensors} & {*self.reread}]
            if len(set(forms)) < len(forms) or copies.intersection(forms):
                return True
        return False

    def kept(self, inputs: Tensors, outputs: Tensors, workspace: Tensor) -> list[Tensor]:
        """Return the tensors that one node saves."""
        tensors: list[Tensor] = [*inputs, *outputs, workspace]
        for index in self.copied:
            tensors[index] = self.clone(tensors[index])
        aliases = len(tensors)
        return [tensors[i] if i < aliases else tensors[i - aliases].detach() for i in self.saved]

    @staticmethod
    def clone(tensor: Tensor) -> Tensor:
        """Copy a dense tensor, with its strides and its history."""
        return tensor.clone()

    @abc.abstractmethod
    def may_attach(self) -> bool:
        """Tell whether the region may run in the framework's present state."""

    @abc.abstractmethod
    def attach(self, run: object, inputs: Tensors, outputs: Tensors, workspace: Tensor) -> Tensors:
        """Return the outputs with their node."""

    @staticmethod
    @abc.abstractmethod
    def copy(destination: Tensor, source: Tensor) -> None:
        """Give a gradient the layout that the backward program expects."""


def span(sizes: Sequence[int], strides: Sequence[int]) -> int:
    """Return how many elements a tensor's memory has, with its gaps."""
    return 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
