"""Joins a native region to Paddle's autograd graph.

A `PyLayer` cannot do that: its node drops its context when it has run, so a second pass crashes,
and it rejects a pass that asks for only some gradients. So a region becomes a few of Paddle's own
nodes over one-element tensors, whose hooks swap the real gradients in and out:

    input ─ reshape ─┐ (3)           (2)              (1)
    input ─ reshape ─┴─ add ─ add ────── multiply ──────── reshape ─ output

Hook 1 takes an output's gradient, hook 2 runs the backward program, and hook 3 hands on an input's
gradient. Each `add` lets a partial pass prune an input. The other factor of `multiply` owns the
saved tensors, so Paddle frees them when it frees its own.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle.base import core

from sot import _core
from sot._frameworks import fusion
from sot._frameworks.paddle.memory import tensor_over

Tensor = Any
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
    #: Tensors that must not be written before the backward pass, with their versions.
    versions: list[tuple[Tensor, int]]
    #: Shares its version with a tensor that `multiply` has saved.
    alarm: Tensor


class _Node:
    """The hooks of one run of a region."""

    def __init__(self, owner: Fusion, saved: _Saved, outputs: Sequence[Tensor]) -> None:
        self.fusion = owner
        self.weak_saved = weakref.ref(saved)
        self.layouts = [(output.shape, output.dtype) for output in outputs]
        # These hold something only during a backward pass.
        self.saved: _Saved | None = None
        self.seeds: dict[int, Tensor] = {}
        self.gradients: dict[int, Tensor] = {}

    def take_seed(self, position: int, seed: Tensor) -> Tensor:
        self.saved = saved = self.weak_saved()
        self.seeds[position] = seed
        if saved and any(tensor.inplace_version != old for tensor, old in saved.versions):
            # An error in a hook would get another type, so `multiply` is made to raise Paddle's.
            saved.alarm._bump_inplace_version()
        return _blank(seed.dtype, needs_gradient=True)

    def run(self, blank: Tensor) -> None:
        saved, given = self.saved, self.seeds
        self.saved, self.seeds = None, {}
        if saved is None:
            return
        seeds = tuple(
            given[position].contiguous() if position in given else _ops.full(shape, 0, dtype, _CPU)
            for position, (shape, dtype) in enumerate(self.layouts)
        )
        gradients = _core.run_backward(saved.run, saved.tensors, seeds)
        if gradients is None:
            raise RuntimeError(
                "a tensor that was saved for the backward pass has changed its layout or lost its "
                "memory, or a gradient is not a dense CPU tensor"
            )
        # Only under `create_graph=True` does `multiply` give its result a node.
        if not blank.is_leaf:
            gradients = tuple(self.fusion.attach_gradients(saved, seeds, gradients))
        self.gradients = dict(zip(self.fusion.edges, gradients, strict=True))

    def give_gradient(self, position: int, blank: Tensor) -> Tensor:
        return self.gradients.pop(position)


@dataclasses.dataclass
class Fusion(fusion.Fusion):
    """Makes Paddle's nodes for one region."""

    def may_attach(self) -> bool:
        return not (self.retired or _has_saved_tensor_hooks())

    def attach(
        self,
        run: object,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        workspace: Tensor | None,
    ) -> list[Tensor]:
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

        owner = tensor_over(np.frombuffer(saved, _NUMPY_TYPES[dtype]))
        results = [_exit(node, *entry, joined, owner) for entry in enumerate(outputs)]
        # With its history, a saved output would keep its own node alive.
        outputs = [result.detach() for result in results]
        tensors = [*inputs, *outputs]
        saved.run, saved.tensors = run, tuple(self.kept(inputs, outputs, workspace))
        saved.versions = [(tensors[i], tensors[i].inplace_version) for i in self.eager_saves]
        saved.alarm = joined.detach()
        return results

    def attach_gradients(
        self, saved: _Saved, seeds: Sequence[Tensor], gradients: Sequence[Tensor]
    ) -> list[Tensor]:
        """Give gradients a node of their own, since `paddle.grad` cannot be nested."""
        self.retired = True
        run, edges, reads = _core.differentiate_run(saved.run)
        known = dict(zip(self.saved, saved.tensors, strict=False))
        inputs = [known.get(index) for index in range(len(self.input_bytes))] + list(seeds)
        higher = Fusion([0] * len(inputs), edges, reads, 0, eager_frees=True, saved=reads)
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


def _memory(tensor: Tensor) -> int:
    """Return an address that all views of a tensor share."""
    return int(tensor.data_ptr() - tensor._offset())


def _stand_in(name: str, sizes: Sequence[int], strides: Sequence[int], learns: bool) -> Tensor:
    dtype = getattr(paddle, name)
    filled = _ops.full([fusion.span(sizes, strides)], int(dtype in _NUMPY_TYPES), dtype, _CPU)
    tensor = _ops.as_strided(filled, list(sizes), list(strides), 0)
    tensor.stop_gradient = not learns
    return tensor


def _observe(run: object) -> Fusion:
    used: dict[int, int] = {}

    def unpack(tensor: Tensor) -> Tensor:
        used[_memory(tensor)] = max(used.get(_memory(tensor), 0), _bytes(tensor))
        return tensor

    inputs = [_stand_in(*layout) for layout in _core.input_layouts(run)]
    with paddle.autograd.saved_tensors_hooks(lambda tensor: tensor.detach(), unpack):
        outputs = _core.run_steps(run, inputs)
    # The addresses of saved tensors are not reused, since the graph is retained.
    paddle.autograd.backward(list(outputs), retain_graph=True)
    addresses = [_memory(tensor) for tensor in (*inputs, *outputs)]
    return Fusion(
        input_bytes=[_bytes(tensor) for tensor in inputs],
        edges=[index for index, tensor in enumerate(inputs) if tensor.grad is not None],
        eager_saves=[index for index, address in enumerate(addresses) if address in used],
        eager_bytes=sum(size for address, size in used.items() if address not in addresses),
        # Paddle refuses to run any node twice.
        eager_frees=True,
    )


def _bytes(tensor: Tensor) -> int:
    return int(math.prod(tensor.shape) * tensor.element_size())


def observe(run: object) -> Fusion | None:
    """Do `Autograd.observe`."""
    runs_backwards = any(min(layout[2], default=0) < 0 for layout in _core.input_layouts(run))
    if runs_backwards or _has_saved_tensor_hooks():
        return None
    with paddle.enable_grad():
        return _observe(run)
