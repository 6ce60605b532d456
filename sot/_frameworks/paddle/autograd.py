"""Joins a native region to Paddle's autograd graph.

A `PyLayer` cannot do that: its node drops its context when it has run, so a second pass crashes,
and it rejects a pass that asks for only some gradients. So a region becomes a few of Paddle's own
nodes over one-element tensors, whose hooks swap the real gradients in and out:

    input ─ reshape ─┐ (3)           (2)              (1)
    input ─ reshape ─┴─ add ─ add ────── multiply ──────── reshape ─ output

Hook 1 takes an output's gradient, hook 2 runs the backward program, and hook 3 hands on an input's
gradient. Each `add` lets a partial pass prune an input. The other factor of `multiply` owns the
saved tensors, so Paddle frees them when it frees its own. The one-element tensors are on the CPU,
wherever the region's are.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import math
import sys
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle.base import core

from sot import _core
from sot._frameworks import fusion
from sot._frameworks.fusion import Tensor, Tensors
from sot._frameworks.lowering.values import is_half, need
from sot._frameworks.paddle import memory

_ops: Any = paddle._C_ops
_CPU = core.CPUPlace()
_NUMPY_TYPES = {paddle.float32: np.float32, paddle.float64: np.float64}


def _has_saved_tensor_hooks() -> bool:
    """Paddle has no query for this, but under hooks a context packs its list into a tuple."""
    context = core.eager.PyLayer()
    context.container = []
    return isinstance(context.container, tuple)


@functools.cache
def _blank(dtype: Any, needs_gradient: bool = False) -> Tensor:
    tensor = _ops.full([1], 0, dtype, _CPU)
    tensor.stop_gradient = not needs_gradient
    return tensor


def _show(tensor: Tensor, data: Tensor) -> None:
    """Give `tensor` the shape and memory of `data`. It keeps its node and its version."""
    tensor.get_tensor()._share_data_with(data.get_tensor())


class _Saved(bytearray):
    """The memory of a one-element tensor, and what must live as long as that does."""

    run: object
    tensors: tuple[Tensor, ...]
    #: Tensors that must not be written between the passes, by position, with their versions.
    versions: list[tuple[int, Tensor, int]]
    #: Shares its version with a tensor that `multiply` has saved.
    alarm: Tensor


class _Node:
    """The hooks of one run of a region."""

    def __init__(self, owner: Fusion, saved: _Saved, outputs: Tensors) -> None:
        self.fusion = owner
        self.weak_saved = weakref.ref(saved)
        self.layouts = [(output.shape, output.dtype, output.place) for output in outputs]
        # These hold something only during a backward pass.
        self.saved: _Saved | None = None
        self.seeds: dict[int, Tensor] = {}
        self.gradients: dict[int, Tensor] = {}
        #: The inputs whose gradients need a tensor that was written in place.
        self.spoilt: set[int] = set()

    def take_seed(self, position: int, seed: Tensor) -> Tensor:
        self.saved = saved = self.weak_saved()
        self.seeds[position] = seed
        stale = saved and [i for i, tensor, old in saved.versions if tensor.inplace_version != old]
        if saved and stale:
            self.spoilt = self.fusion.edges_needing(stale)
            # An error in a hook gets another type, so `multiply` raises Paddle's where it can.
            if self.spoilt >= set(self.fusion.edges) or not _is_partial_pass():
                saved.alarm._bump_inplace_version()
        return _blank(seed.dtype, needs_gradient=True)

    def run(self, blank: Tensor) -> None:
        saved, given = self.saved, self.seeds
        self.saved, self.seeds = None, {}
        if saved is None:
            return
        seeds = tuple(
            given[position].contiguous() if position in given else _ops.full(shape, 0, dtype, place)
            for position, (shape, dtype, place) in enumerate(self.layouts)
        )
        gradients = _core.run_backward(saved.run, saved.tensors, seeds)
        if gradients is None:
            raise RuntimeError(
                "a tensor that was saved for the backward pass has changed its layout or lost its "
                "memory, or a gradient is not a dense tensor"
            )
        # Only under `create_graph=True` does `multiply` give its result a node.
        if not blank.is_leaf:
            gradients = tuple(self.fusion.attach_gradients(saved, seeds, gradients))
        self.gradients = dict(zip(self.fusion.edges, gradients, strict=True))

    def give_gradient(self, position: int, blank: Tensor) -> Tensor:
        if position in self.spoilt:
            raise RuntimeError(
                "a tensor used in gradient computation has been modified by an inplace operation"
            )
        return self.gradients.pop(position)


def _is_partial_pass() -> bool:
    """Tell a hook's caller whether `paddle.grad` runs it, rather than `backward`."""
    frame = sys._getframe(1).f_back
    return frame is not None and frame.f_code is inspect.unwrap(paddle.grad).__code__


@dataclasses.dataclass(kw_only=True)
class Fusion(fusion.Fusion):
    """Makes Paddle's nodes for one region."""

    @functools.cached_property
    def watched(self) -> set[int]:
        """The tensors whose versions Paddle would check. It keeps aliases of the inputs."""
        return {*self.reread, *self.eager_saves} - {*self.changing}

    def may_attach(self) -> bool:
        """Composite gradients have other formulas than those of the kernels."""
        return not (self.retired or _has_saved_tensor_hooks() or core._is_eager_prim_enabled())

    def edges_needing(self, positions: Sequence[int]) -> set[int]:
        """Return the inputs on whose way lies a call that saves one of these tensors."""
        savers = [call for call in self.calls if set(call.tensors) & set(positions)]
        return set().union(*(call.sources for call in savers)) or set(self.edges)

    def attach(self, run: object, inputs: Tensors, outputs: Tensors, workspace: Tensor) -> Tensors:
        dtype = outputs[0].dtype
        saved = _Saved(outputs[0].element_size())
        node = _Node(self, saved, outputs)
        joined = _blank(dtype)
        for index in self.edges:
            if not inputs[index].stop_gradient:
                joined = _ops.add(joined, _entrance(node, index, inputs[index], dtype))
        if joined.stop_gradient:
            return list(outputs)
        joined._register_grad_hook(node.run)

        owner = memory.tensor_over(np.frombuffer(saved, _NUMPY_TYPES[dtype]))
        results = [_exit(node, *entry, joined, owner) for entry in enumerate(outputs)]
        # With its history, a saved output would keep its own node alive.
        outputs = [result.detach() for result in results]
        saved.run, saved.tensors = run, tuple(self.kept(inputs, outputs, workspace))
        saved.versions = [
            (position, tensor, tensor.inplace_version)
            for position, tensor in zip(self.saved, saved.tensors, strict=True)
            if position in self.watched
        ]
        saved.alarm = joined.detach()
        return results

    def attach_gradients(self, saved: _Saved, seeds: Tensors, gradients: Tensors) -> Tensors:
        """Give gradients a node of their own, since `paddle.grad` cannot be nested."""
        self.retired = True
        run, edges, reads = _core.differentiate_run(saved.run)
        known = dict(zip(self.saved, saved.tensors, strict=False))
        inputs = [known.get(index) for index in range(len(self.input_bytes))] + list(seeds)
        higher = Fusion(
            input_bytes=[0] * len(inputs),
            output_count=len(gradients),
            edges=edges,
            contiguous=edges,
            eager_saves=reads,
            eager_bytes=0,
            calls=[],
            eager_frees=True,
            saved=reads,
        )
        return higher.attach(run, inputs, gradients, None)

    @staticmethod
    def clone(tensor: Tensor) -> Tensor:
        strides = tensor.get_strides()
        copied = tensor.clone()
        if copied.get_strides() == strides:
            return copied
        # Paddle's copies are contiguous, so the axes are first put in the order of the memory.
        ordered = _ops.transpose(tensor, np.argsort(strides)[::-1].tolist())
        return _ops.as_strided(ordered.clone(), tensor.shape, strides, 0)

    @staticmethod
    def copy(destination: Tensor, source: Tensor) -> None:
        _ops.assign_out_(source.detach(), destination)


def _entrance(node: _Node, position: int, tensor: Tensor, dtype: Any) -> Tensor:
    """Return one element whose gradient is replaced by that of an input."""
    view = _ops.reshape(tensor, tensor.shape)
    view._register_grad_hook(functools.partial(node.give_gradient, position))
    _show(view, _blank(tensor.dtype))
    return view if tensor.dtype == dtype else _ops.cast(view, dtype)


def _exit(node: _Node, position: int, output: Tensor, joined: Tensor, owner: Tensor) -> Tensor:
    """Return an output with its history. A caller's hooks go on the view, and so run first."""
    product = _ops.multiply(joined, owner)
    if product.dtype != output.dtype:
        product = _ops.cast(product, output.dtype)
    product._register_grad_hook(functools.partial(node.take_seed, position))
    _show(product, output)
    return _ops.reshape(product, output.shape)


def _memory(tensor: Tensor) -> tuple[int, int]:
    """Return an address that all views of a tensor share, and its size."""
    if not tensor._is_initialized():
        return 0, 0
    return int(tensor.data_ptr() - tensor._offset()), _bytes(tensor)


def _placeholder(
    name: str, sizes: Sequence[int], strides: Sequence[int], learns: bool, ordinal: int | None
) -> Tensor:
    dtype, place = getattr(paddle, name), memory.place_of(ordinal)
    filled = _ops.full([fusion.span(sizes, strides)], int(dtype in _NUMPY_TYPES), dtype, place)
    tensor = _ops.as_strided(filled, list(sizes), list(strides), 0)
    tensor.stop_gradient = not learns
    return tensor


def _observe(run: object) -> Fusion:
    inputs = [_placeholder(*layout) for layout in _core.input_layouts(run)]
    sample = fusion.Sample(inputs, _memory, saves_objects=False)
    with paddle.autograd.saved_tensors_hooks(sample.pack, sample.unpack):
        outputs = _core.run_steps(run, inputs, sample.after_call)
    paddle.autograd.backward(list(outputs), retain_graph=True)
    edges = [index for index, tensor in enumerate(inputs) if tensor.grad is not None]
    return Fusion(
        input_bytes=[_bytes(tensor) for tensor in inputs],
        edges=edges,
        contiguous=edges,
        # Paddle refuses to run any node twice.
        eager_frees=True,
        **sample.findings(outputs),
    )


def _bytes(tensor: Tensor) -> int:
    return int(math.prod(tensor.shape) * tensor.element_size())


def observe(run: object, _first: object) -> Fusion:
    """Do `Autograd.observe`."""
    strides = [stride for layout in _core.input_layouts(run) for stride in layout[2]]
    need(min(strides, default=0) >= 0, "a tensor with negative strides")
    dtypes = [layout[0] for layout in _core.input_layouts(run)]
    need(not any(map(is_half, dtypes)), "a gradient in float16 or bfloat16")
    need(not _has_saved_tensor_hooks(), "saved-tensor hooks are active")
    with paddle.enable_grad(), fusion.on_placeholders():
        return _observe(run)
