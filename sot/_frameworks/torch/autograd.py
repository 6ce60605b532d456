"""Makes a native region one node of PyTorch's autograd graph.

What eager saves, and which inputs it gives gradients, is observed on a sample run of the region's
calls. A backward pass that the native program cannot serve alone runs those calls again, and
differentiates them with PyTorch. From then on the region is left to PyTorch.
"""

import contextlib
import ctypes
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from sot import _core
from sot._frameworks import fusion
from sot._frameworks.fusion import Tensor, Tensors
from sot._frameworks.lowering.values import need
from sot._frameworks.tables import Lower
from sot._frameworks.torch import autocast, memory, settings

_C: Any = torch._C
_libc = ctypes.CDLL(None)

keeps_graph = _C._autograd._get_current_graph_task_keep_graph
runs_every_node = torch.autograd._is_checkpoint_valid

#: How many nodes of a region keep copies of their inputs, while none has had a backward pass.
_CAUTIOUS_NODES = 4
#: Larger copies would add up to a second set of a model's weights.
_MOST_COPIED_BYTES = 1 << 20
#: In nanoseconds: the error with which PyTorch answers for a leaf in `autograd.grad`.
_PRICE_OF_REFUSAL = 15_000
#: A region is left to PyTorch once such errors have cost it that much more than it has saved.
_TOLERATED_LOSS = 500_000


class Fused(torch.autograd.Function):  # type: ignore[misc]
    """Gives a node to outputs that native code has already computed."""

    @staticmethod
    def forward(ctx: Any, work: tuple[Any, ...], *inputs: Tensor) -> Any:
        ctx.fusion, ctx.run, ctx.versions, saved, outputs = work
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
            and (runs_every_node() or all(_needed(ctx)))
            and settings.permission() == "native"
        ):
            ctx.fusion.cautious_nodes = 0
            saved = ctx.saved_tensors if ctx.fusion.eager_frees else ()
            gradients = _core.run_backward(ctx.run, saved, seeds)
        return None, *(gradients or _eager_backward(ctx, seeds))


@functools.cache
def applier(base: type, name: str) -> Any:
    """Return what makes nodes of an `autograd.Function` that print as `name`."""
    function: Any = type(base.__name__, (base,), {})
    function._backward_cls.__name__ = name
    # `Function.apply` only adds support for `torch.func`, under which nothing is native.
    return vars(_C._FunctionBase)["apply"].__get__(None, function)


def _saved(ctx: Any) -> tuple[Tensors, set[int]]:
    """Return the saved tensors, and the positions of the inputs that were written in place since.

    Unpacking raises in a second backward pass, even if nothing was saved.
    """
    owner: Fusion = ctx.fusion
    try:
        return ctx.saved_tensors if owner.eager_frees else (), set()
    except RuntimeError:
        saved = [entry.data for entry in ctx._raw_saved_tensors]
        known = dict(zip(owner.saved, saved, strict=False))
        # Every pass needs the outputs, which were new when they were saved.
        if any(known[position]._version for position in filter(owner.is_output, known)):
            raise
        versions = zip(owner.changing, ctx.versions, strict=True)
        return saved, {index for index, version in versions if known[index]._version != version}


def needed_inputs(ctx: Any) -> tuple[list[bool], int]:
    """Tell for each input whether the present pass asks for its gradient, and count the errors."""
    flags, errors = [], 0
    for node, _ in ctx.next_functions:
        try:
            flags.append(node is not None and bool(_C._will_engine_execute_node(node)))
        except RuntimeError:
            # It refuses to answer for a leaf whose gradient `autograd.grad` returns.
            flags.append(True)
            errors += 1
    return flags, errors


def _needed(ctx: Any) -> list[bool]:
    flags, errors = needed_inputs(ctx)
    ctx.fusion.loss += errors * _PRICE_OF_REFUSAL
    return flags


class _Rebuilt(NamedTuple):
    """Eager's graph of a region's calls."""

    inputs: list[Tensor]
    outputs: Tensors
    #: What the native program needs, if the calls had to start from the inputs' present values.
    saved: tuple[Tensor, ...] | None


def _eager_backward(ctx: Any, seeds: Tensors) -> list[Tensor]:
    owner: Fusion = ctx.fusion
    owner.retired = True
    rebuilt: _Rebuilt = ctx.rebuilt or owner.rebuild(ctx.run, *_saved(ctx))
    if not keeps_graph():
        # Eager frees only the nodes that it runs, so a later pass may still use the others.
        ctx.rebuilt = rebuilt._replace(saved=None) if all(_needed(ctx)) else rebuilt
    needed = [index for index, wanted in zip(owner.edges, _needed(ctx), strict=True) if wanted]
    given = [index for index, seed in enumerate(seeds) if seed is not None]
    if not needed or not given:
        return [None] * len(owner.edges)
    gradients = torch.autograd.grad(
        [rebuilt.outputs[index] for index in given],
        [rebuilt.inputs[index] for index in needed],
        [seeds[index] for index in given],
        retain_graph=keeps_graph(),
        create_graph=torch.is_grad_enabled(),
        allow_unused=True,
    )
    by_input = dict(zip(needed, gradients, strict=True))
    found = [by_input.get(index) for index in owner.edges]
    if rebuilt.saved is None or settings.permission() != "native":
        return found
    # Only the workspace knows the results that came from an input before it was written.
    with torch.no_grad():
        values = _core.run_backward(ctx.run, rebuilt.saved, tuple(seeds))
    return found if values is None else list(map(_with_values, found, values))


def _with_values(gradient: Tensor | None, values: Tensor) -> Tensor | None:
    """Return a tensor with the history of one and the values of the other."""
    if gradient is None:
        return None
    gradient = gradient.clone()
    gradient.data.copy_(values)
    return gradient


def restrided(tensor: Tensor, sizes: Sequence[int], strides: Sequence[int]) -> Tensor:
    """`.data = ...` may have given a saved tensor other strides than the native program expects."""
    if tensor.stride() == strides or tensor.shape != sizes or 0 in strides:
        return tensor
    return tensor.new_empty_strided(sizes, strides).copy_(tensor.detach())


def _inputs(run: object, known: Mapping[int, Tensor]) -> list[Tensor]:
    """Give each input its own tensor: an alias of the known one, or else one of any value."""
    inputs = []
    for index, layout in enumerate(_core.input_layouts(run)):
        name, sizes, strides, needs_gradient, ordinal = layout
        tensor = known.get(index)
        if tensor is None:
            span, dtype = fusion.span(sizes, strides), getattr(torch, name)
            device = memory.device_of(ordinal)
            filled = torch.full((span,), dtype.is_floating_point, dtype=dtype, device=device)
            tensor = filled.as_strided(sizes, strides)
        keeps_history = needs_gradient and tensor.requires_grad
        inputs.append(
            tensor.view_as(tensor)
            if keeps_history
            else tensor.detach().requires_grad_(needs_gradient)
        )
    return inputs


@dataclasses.dataclass(kw_only=True)
class Fusion(fusion.Fusion):
    """Makes PyTorch's nodes for one region."""

    #: Makes a node under the name of eager's last one.
    apply: Callable[..., Any]
    #: That of the autocast under which the calls were made, if any.
    autocast_dtype: torch.dtype | None
    #: Running the calls again takes the old values of the `changing` inputs. Copies are
    #: expensive, so they are kept only until a backward pass has shown whether that is needed.
    cautious_nodes: int = _CAUTIOUS_NODES
    #: What its nodes have cost beyond their `gain`, in nanoseconds.
    loss: float = 0

    def may_attach(self) -> bool:
        return not (self.retired or self.loss > _TOLERATED_LOSS or settings.watches_nodes())

    def is_output(self, position: int) -> bool:
        return 0 <= position - len(self.input_bytes) < self.output_count

    def attach(self, run: object, inputs: Tensors, outputs: Tensors, workspace: Tensor) -> Any:
        self.loss -= self.gain
        saved = self.kept(inputs, outputs, workspace)
        if self.cautious_nodes > 0:
            self.cautious_nodes -= 1
            if sum(inputs[index].nbytes for index in self.changing) <= _MOST_COPIED_BYTES:
                saved += [inputs[index].clone() for index in self.changing]
            elif self.cautious_nodes == _CAUTIOUS_NODES - 1:
                # The recording has left holes in the heap, which a region's tensors do not fit.
                _libc.malloc_trim(0)
        if self.eager_frees and not saved:
            saved.append(torch.empty(0))
        work = self, run, [inputs[index]._version for index in self.changing], saved, outputs
        return self.apply(work, *[inputs[index] for index in self.edges])

    @staticmethod
    def copy(destination: Tensor, source: Tensor) -> None:
        destination.copy_(source)

    def rebuild(self, run: object, saved: Tensors, stale: set[int]) -> _Rebuilt:
        """Make eager's graph, which has seen the writes since. What is unsaved affects nothing."""
        known = dict(zip(self.saved, saved, strict=False))
        copies = dict(zip(self.changing, saved[len(self.saved) :], strict=False))
        present = {i: known.get(i + self.first_alias, known[i]) for i in self.changing}
        # Comparing would wait for a device.
        changed = stale | {
            i for i, old in copies.items() if old.is_cuda or not torch.equal(old, present[i])
        }
        if stale and not copies and torch.is_grad_enabled():
            raise RuntimeError(
                "one of the variables needed for gradient computation has been modified by an "
                "inplace operation: a fused node needs all its inputs under create_graph=True"
            )
        layouts = [layout[1:3] for layout in _core.input_layouts(run)]
        with torch.inference_mode(False), torch.enable_grad(), _settings(run, self.autocast_dtype):
            starts = known | {i: copies.get(i, known[i]).clone() for i in changed}
            inputs = _inputs(run, {i: x for i, x in starts.items() if i not in self.written})
            outputs = _core.run_steps(run, inputs, None)
        for index in changed & present.keys():
            inputs[index].data.copy_(present[index].data)
        for position in filter(self.is_output, self.eager_saves):
            outputs[position - len(inputs)].data.copy_(known[position].data)
        # PyTorch now raises in just those passes that need one of them.
        _C._increment_version([inputs[index] for index in stale])
        if copies or not self.changing:
            return _Rebuilt(inputs, outputs, None)
        usable = (
            restrided(tensor.data, *layouts[i]) if i in self.changing else tensor.data
            for i, tensor in known.items()
        )
        return _Rebuilt(inputs, outputs, tuple(usable))


def _device(run: object) -> torch.device:
    """A node has inputs, which are all on one device."""
    return memory.device_of(_core.input_layouts(run)[0][-1])


def _settings(run: object, autocast_dtype: torch.dtype | None) -> contextlib.ExitStack:
    """Restore the settings under which a region's calls were recorded."""
    stack = contextlib.ExitStack()
    # The program's own casts of its weights must neither be used nor be joined by others.
    casts = autocast_dtype is not None
    stack.enter_context(
        torch.autocast(_device(run).type, autocast_dtype, casts, cache_enabled=False)
    )
    if not settings.chooses_attention_freely():
        stack.enter_context(sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]))
    return stack


def _memory(tensor: Tensor) -> tuple[int, int]:
    storage = tensor.untyped_storage()
    return storage.data_ptr(), storage.nbytes()


def _observe(run: object, autocast_dtype: torch.dtype | None) -> Fusion:
    inputs = _inputs(run, {})
    sample = fusion.Sample(inputs, _memory, saves_objects=True)

    def unpack(packed: tuple[int, int]) -> Tensor:
        number, version = packed
        # Under these hooks PyTorch does not notice. Its own nodes must raise the error.
        tensor = sample.unpack(number)
        need(tensor._version == version, "a write to a tensor that a gradient needs")
        return tensor

    hooks = torch.autograd.graph.saved_tensors_hooks(lambda x: (sample.pack(x), x._version), unpack)
    with hooks, _settings(run, autocast_dtype):
        outputs = _core.run_steps(run, inputs, sample.after_call)
    candidates = [index for index, tensor in enumerate(inputs) if tensor.requires_grad]

    def find_gradients() -> dict[int, Tensor]:
        # Given as seeds, the ones would make PyTorch import SymPy to compare their shapes.
        total = sum((output * torch.ones_like(output)).sum() for output in outputs)
        found = torch.autograd.grad(total, [inputs[i] for i in candidates], allow_unused=True)
        return {i: x for i, x in zip(candidates, found, strict=True) if x is not None}

    gradients = find_gradients()
    try:
        find_gradients()
        frees = False
    except RuntimeError:
        frees = True
    return Fusion(
        apply=applier(Fused, type(outputs[0].grad_fn).__name__),
        autocast_dtype=autocast_dtype,
        input_bytes=[math.prod(tensor.shape) * tensor.element_size() for tensor in inputs],
        edges=list(gradients),
        contiguous=[index for index, gradient in gradients.items() if gradient.is_contiguous()],
        eager_frees=frees,
        **sample.findings(outputs),
    )


def observe(run: object, first: Lower) -> Fusion:
    """Do `Autograd.observe`."""
    allowed = settings.permission() in ("native", "autocast")
    need(allowed, "a setting asks for PyTorch's own kernels")
    need(not settings.watches_nodes(), "anomaly detection or a node creation hook is active")
    # The sample's kernels would become part of the user's graph.
    is_captured = _device(run).type == "cuda" and torch.cuda.is_current_stream_capturing()
    need(not is_captured, "it was compiled while a CUDA graph was being captured")
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        _settings(run, None),
        fusion.on_placeholders(),
    ):
        return _observe(run, autocast.dtype_of(first))
