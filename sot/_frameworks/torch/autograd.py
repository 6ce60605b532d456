"""Makes a native region one node of PyTorch's autograd graph.

What eager saves, and which inputs it gives gradients, is observed on a sample run of the region's
calls. A backward pass that the native program cannot serve runs those calls again, and
differentiates them with PyTorch. From then on the region is left to PyTorch.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from sot import _core
from sot._frameworks import fusion

Tensor = Any
_C: Any = torch._C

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


@functools.cache
def _applier(name: str) -> Any:
    """Return what makes nodes that print as `name`."""
    function: Any = type("Fused", (Fused,), {})
    function._backward_cls.__name__ = name
    # `Function.apply` only adds support for `torch.func`, under which nothing is native.
    return vars(_C._FunctionBase)["apply"].__get__(None, function)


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
    owner: Fusion = ctx.fusion
    owner.retired = True
    inputs, outputs = rebuilt = ctx.rebuilt or owner.rebuild(ctx.run, _saved(ctx))
    if not _keeps_graph():
        # Eager frees only the nodes that it runs, so a later pass may still use the others.
        ctx.rebuilt = rebuilt
    needed = [index for index, wanted in zip(owner.edges, _needed(ctx), strict=True) if wanted]
    given = [index for index, seed in enumerate(seeds) if seed is not None]
    if not needed or not given:
        return [None] * len(owner.edges)
    gradients = torch.autograd.grad(
        [outputs[index] for index in given],
        [inputs[index] for index in needed],
        [seeds[index] for index in given],
        retain_graph=_keeps_graph(),
        create_graph=torch.is_grad_enabled(),
        allow_unused=True,
    )
    by_input = dict(zip(needed, gradients, strict=True))
    return [by_input.get(index) for index in owner.edges]


def _inputs(run: object, known: Mapping[int, Tensor]) -> list[Tensor]:
    """Give each input its own tensor: an alias of the known one, or else one of any value."""
    inputs = []
    for index, (name, sizes, strides, needs_gradient) in enumerate(_core.input_layouts(run)):
        tensor = known.get(index)
        if tensor is None:
            span, dtype = fusion.span(sizes, strides), getattr(torch, name)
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
class Fusion(fusion.Fusion):
    """Makes PyTorch's nodes for one region."""

    permission: Callable[[], str]
    #: Makes a node under the name of eager's last one.
    apply: Callable[..., Any]

    def may_attach(self) -> bool:
        """Anomaly detection must name eager's nodes."""
        return not (self.retired or torch.is_anomaly_enabled())

    def attach(
        self,
        run: object,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        workspace: Tensor | None,
    ) -> Any:
        saved = self.kept(inputs, outputs, workspace)
        if self.eager_frees and not saved:
            saved.append(torch.empty(0))
        return self.apply((self, run, saved, outputs), *[inputs[index] for index in self.edges])

    @staticmethod
    def copy(destination: Tensor, source: Tensor) -> None:
        destination.copy_(source)

    def rebuild(
        self, run: object, saved: Sequence[Tensor]
    ) -> tuple[list[Tensor], Sequence[Tensor]]:
        """Return the inputs and outputs of eager's graph. What is unsaved affects no gradient."""
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
            known = dict(zip(self.saved, saved, strict=False))
            inputs = _inputs(run, {i: x for i, x in known.items() if i not in self.written})
            return inputs, _core.run_steps(run, inputs)


def _observe(run: object, permission: Callable[[], str]) -> Fusion:
    used: dict[int, int] = {}

    def pack(tensor: Tensor) -> tuple[Tensor, int]:
        return tensor.detach(), tensor._version

    def unpack(packed: tuple[Tensor, int]) -> Tensor:
        tensor, version = packed
        # Under these hooks PyTorch does not notice. Its own nodes must raise the error.
        if tensor._version != version:
            raise RuntimeError("the region writes a tensor that it saves")
        used[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    inputs = _inputs(run, {})
    # Unpacking tells what the outputs' nodes save, and leaves out those of unused results.
    with torch.autograd.graph.saved_tensors_hooks(pack, unpack):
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
        permission=permission,
        apply=_applier(type(outputs[0].grad_fn).__name__),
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
