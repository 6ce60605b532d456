"""Makes a native region one node of PyTorch's autograd graph.

What eager saves, and which inputs it gives gradients, is observed on a sample run of the region's
calls. A backward pass that the native program cannot serve runs those calls again, and
differentiates them with PyTorch. From then on the region is left to PyTorch.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from sot import _core

Tensor = Any
_C: Any = torch._C

#: The memory of an eager node besides its tensors, roughly.
_NODE_BYTES = 512
#: Private functions of PyTorch. Without one of them, no region is differentiable.
_saved_tensor_hooks: Any = getattr(_C._autograd, "_top_saved_tensors_default_hooks", None)
_keeps_graph: Any = getattr(_C._autograd, "_get_current_graph_task_keep_graph", None)
_runs_every_node: Any = getattr(torch.autograd, "_is_checkpoint_valid", None)

#: A call that is true under saved-tensor hooks. It is guarded, so it runs no Python.
HAS_SAVED_TENSOR_HOOKS = (
    next,
    map(bool, map(_saved_tensor_hooks or operator.not_, itertools.repeat(True))),
)


class Fused(torch.autograd.Function):  # type: ignore[misc]
    """Adopts outputs that native code has already computed."""

    @staticmethod
    def forward(ctx: Any, work: tuple[Any, ...], *inputs: Tensor) -> Any:
        ctx.fusion, ctx.run, saved, outputs = work
        ctx.rebuilt = None
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*saved)
        return outputs

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor) -> Any:
        gradients = None
        if (
            ctx.rebuilt is None
            and not torch.is_grad_enabled()
            and (_runs_every_node() or all(_needed(ctx)))
            and ctx.fusion.permission() == "native"
        ):
            gradients = _core.run_backward(ctx.run, _saved(ctx), seeds)
        return None, *(gradients or _eager_backward(ctx, seeds))


# `Function.apply` only adds support for `torch.func`, under which nothing is native.
_apply = vars(_C._FunctionBase)["apply"].__get__(None, Fused)


def _saved(ctx: Any) -> Any:
    """Unpacking raises in a second backward pass, even if nothing was saved."""
    return ctx.saved_tensors if ctx.fusion.eager_frees else ()


def _needed(ctx: Any) -> list[bool]:
    """Tell for each input whether the present backward pass asks for its gradient."""

    def is_needed(node: Any) -> bool:
        try:
            return node is not None and bool(_C._will_engine_execute_node(node))
        except RuntimeError:
            # It refuses to answer for a leaf whose gradient `autograd.grad` returns.
            return True

    return [is_needed(node) for node, _ in ctx.next_functions]


def _eager_backward(ctx: Any, seeds: Sequence[Tensor]) -> list[Tensor]:
    fusion: Fusion = ctx.fusion
    fusion.retired = True
    inputs, outputs = rebuilt = ctx.rebuilt or fusion.rebuild(ctx.run, _saved(ctx))
    if not _keeps_graph():
        # Eager frees only the nodes that it runs, so a later pass may still use the others.
        ctx.rebuilt = rebuilt
    needed = [index for index, wanted in zip(fusion.edges, _needed(ctx), strict=True) if wanted]
    given = [index for index, seed in enumerate(seeds) if seed is not None]
    if not needed or not given:
        return [None] * len(fusion.edges)
    gradients = torch.autograd.grad(
        [outputs[index] for index in given],
        [inputs[index] for index in needed],
        [seeds[index] for index in given],
        retain_graph=_keeps_graph(),
        create_graph=torch.is_grad_enabled(),
        allow_unused=True,
    )
    by_input = dict(zip(needed, gradients, strict=True))
    return [by_input.get(index) for index in fusion.edges]


def _inputs(run: object, known: Mapping[int, Tensor]) -> list[Tensor]:
    """Give each input its own tensor: an alias of the known one, or else one of any value."""
    inputs = []
    for index, (name, sizes, strides, needs_gradient) in enumerate(_core.input_layouts(run)):
        tensor = known.get(index)
        if tensor is None:
            span = 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
            dtype = getattr(torch, name)
            filled = torch.full((span,), dtype.is_floating_point, dtype=dtype, device="cpu")
            tensor = filled.as_strided(sizes, strides)
        keeps_history = needs_gradient and tensor.requires_grad
        inputs.append(
            tensor.view_as(tensor)
            if keeps_history
            else tensor.detach().requires_grad_(needs_gradient)
        )
    return inputs


@dataclasses.dataclass
class Fusion:
    """Makes the nodes of one region. Tensors are named by position: inputs, then outputs."""

    permission: Callable[[], str]
    input_bytes: list[int]
    #: The inputs that get a gradient.
    edges: list[int]
    #: What eager saves: inputs and outputs, and the size of everything else.
    eager_saves: list[int]
    eager_bytes: int
    #: Whether eager's backward pass cannot be repeated without `retain_graph`.
    eager_frees: bool
    saved: list[int] = dataclasses.field(default_factory=list)
    copied: list[int] = dataclasses.field(default_factory=list)
    retired: bool = False

    def choose_saved(
        self, read: Sequence[bool], exposed: Sequence[bool], dense: Sequence[bool], calls: int
    ) -> int | None:
        """Return how many inputs are copied, or None if eager's behaviour cannot be kept.

        The backward program recomputes from the inputs that it has `read`. Writing to one that is
        `exposed` is allowed unless eager saves it, so it is copied.
        """
        reads = [index for index, is_read in enumerate(read) if is_read]
        extra = [index for index in reads if index not in self.eager_saves]
        self.copied = [index for index in extra if exposed[index]]
        self.saved = reads + [index for index in self.eager_saves if index not in reads]
        kept = sum(self.input_bytes[index] for index in extra)
        fits = kept <= self.eager_bytes + calls * _NODE_BYTES
        # The copy of a tensor with gaps has other strides.
        readable = all(dense[index] for index in self.copied)
        return len(self.copied) if fits and readable and (self.eager_frees or not reads) else None

    def may_attach(self) -> bool:
        """Anomaly detection must name eager's nodes."""
        return not (self.retired or torch.is_anomaly_enabled())

    def attach(self, run: object, inputs: tuple[Tensor, ...], outputs: tuple[Tensor, ...]) -> Any:
        """Return the outputs with their node."""
        tensors = [*inputs, *outputs]
        for index in self.copied:
            tensors[index] = tensors[index].clone()
        saved = [tensors[index] for index in self.saved]
        if self.eager_frees and not saved:
            saved.append(torch.empty(0))
        return _apply((self, run, saved, outputs), *[inputs[index] for index in self.edges])

    @staticmethod
    def copy(destination: Tensor, source: Tensor) -> None:
        """Give a gradient the layout that the backward program expects."""
        destination.copy_(source)

    def rebuild(
        self, run: object, saved: Sequence[Tensor]
    ) -> tuple[list[Tensor], Sequence[Tensor]]:
        """Return the inputs and outputs of eager's graph. What is unsaved affects no gradient."""
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
            inputs = _inputs(run, dict(zip(self.saved, saved, strict=False)))
            return inputs, _core.run_steps(run, inputs)


def _observe(run: object, permission: Callable[[], str]) -> Fusion:
    used: dict[int, int] = {}

    def unpack(tensor: Tensor) -> Tensor:
        used[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    inputs = _inputs(run, {})
    # Unpacking tells what the outputs' nodes save, and leaves out those of unused results.
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, unpack):
        outputs = _core.run_steps(run, inputs)
    candidates = [index for index, tensor in enumerate(inputs) if tensor.requires_grad]

    def find_edges() -> list[int]:
        # Given as seeds, the outputs would make PyTorch import SymPy to compare their shapes.
        total = sum(output.sum() for output in outputs)
        found = torch.autograd.grad(total, [inputs[i] for i in candidates], allow_unused=True)
        return [i for i, gradient in zip(candidates, found, strict=True) if gradient is not None]

    edges = find_edges()
    try:
        find_edges()
        frees = False
    except RuntimeError:
        frees = True
    addresses = [tensor.untyped_storage().data_ptr() for tensor in (*inputs, *outputs)]
    return Fusion(
        permission,
        input_bytes=[math.prod(tensor.shape) * tensor.element_size() for tensor in inputs],
        edges=edges,
        eager_saves=[index for index, address in enumerate(addresses) if address in used],
        eager_bytes=sum(size for address, size in used.items() if address not in addresses),
        eager_frees=frees,
    )


def observer(permission: Callable[[], str]) -> Callable[[object], Fusion | None]:
    """Return `Autograd.observe`."""

    def observe(run: object) -> Fusion | None:
        if None in (_saved_tensor_hooks, _keeps_graph, _runs_every_node):
            return None
        if permission() != "native" or torch.is_anomaly_enabled():
            return None
        with torch.inference_mode(False), torch.enable_grad():
            return _observe(run, permission)

    return observe
