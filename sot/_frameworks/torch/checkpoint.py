"""Stands in for `torch.utils.checkpoint.checkpoint`, so that what it calls becomes native.

PyTorch's own makes both passes save the same tensors, which a replay cannot promise. So a call that
one segment serves whole, and that changes nothing, becomes one node. That node keeps the segment's
program and its inputs, and its backward pass runs and differentiates the program. Any other call
goes to PyTorch's `checkpoint`, under which it is recorded if it is new.
"""

import contextlib
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.utils.checkpoint

from sot import _core
from sot._frameworks.fusion import Tensor, Tensors
from sot._frameworks.torch import autograd, settings

_MODULE: Any = torch.utils.checkpoint
ORIGINAL = _MODULE.checkpoint
#: These change nothing that a node could not do as well.
_PLAIN_OPTIONS = frozenset(["use_reentrant", "preserve_rng_state", "early_stop"])
_OPTIONS = frozenset(
    name
    for name, parameter in inspect.signature(ORIGINAL).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY
) | {"preserve_rng_state"}
#: Those of `_call_bound`.
_Arguments = tuple[Any, tuple[Any, ...], dict[str, Any]]


def checkpoint(function: Any = None, *args: Any, **kwargs: Any) -> Any:
    if _is_plain(function, kwargs) and not torch.is_grad_enabled():
        return function(*args, **_own(kwargs))
    return _core.with_cache(run_checkpoint, function, args, kwargs)


def _is_plain(function: Any, kwargs: dict[str, Any]) -> bool:
    return (
        function is not None
        and kwargs.get("use_reentrant") is False
        and all(name in _PLAIN_OPTIONS or name not in _OPTIONS for name in kwargs)
        and not _MODULE._checkpoint_debug_enabled
    )


def _own(kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords that are for the function."""
    return {name: value for name, value in kwargs.items() if name not in _OPTIONS}


# Each way of calling has its own code, and so its own segments.
def _call_bound(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


def _call_reentrant(function: Any, args: tuple[Any, ...]) -> Any:
    return function(*args)


def run_checkpoint(cache: Any, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    permission = settings.permission()
    if cache is None or function is None or permission not in ("native", "autocast"):
        pass
    elif kwargs.get("use_reentrant") is True:
        # Its first pass saves nothing, so the two are free to differ.
        function = functools.partial(_reentrant, cache, function)
    elif _is_plain(function, kwargs) and torch.is_grad_enabled() and not settings.watches_nodes():
        arguments = function, args, _own(kwargs)
        with _any_hooks():
            program = _core.BoundProgram.bind(cache, _call_bound, arguments)
        if program is None:
            function = _Recorded(cache, function, permission)
        elif outputs := _run(program, arguments, kwargs.get("preserve_rng_state", True)):
            return program.finish(outputs)
    return ORIGINAL(function, *args, **kwargs)


def _any_hooks() -> Any:
    """A segment that was recorded under PyTorch's hooks has guards that expect some."""
    return torch.autograd.graph.saved_tensors_hooks(id, id)


def _reentrant(cache: Any, function: Any, *args: Any) -> Any:
    return _core.call_with_cache(cache, _call_reentrant, (function, args))


class _Recorded:
    """Records the first pass. A recording makes each call once, so it saves what eager does."""

    def __init__(self, cache: Any, function: Any, permission: str) -> None:
        self._cache, self._function, self._permission = cache, function, permission

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        cache, self._cache = self._cache, None
        if cache is None:
            return self._function(*args, **kwargs)
        arguments = self._function, args, kwargs
        return _core.record_for_binding(
            cache, _call_bound, arguments, settings.SAVING_HOOKS, self._permission
        )


def _run(
    program: _core.BoundProgram, arguments: _Arguments, restores_stream: bool
) -> list[Tensor] | None:
    """Return the outputs with their node; or None, and then nothing has happened."""
    if not program.is_usable():
        return None
    inputs = program.inputs()
    if not all(isinstance(tensor, torch.Tensor) and tensor.is_cpu for tensor in inputs):
        program.reject("PyTorch runs a checkpoint of tensors that are not on the CPU")
        return None
    stream = torch.get_rng_state()
    call = _Call(program, arguments, inputs, stream if restores_stream else None)
    aliases = call.aliases(inputs, keeps_history=False)
    with call.modes():
        outputs = program.run(aliases) or []
    learning = [index for index, output in enumerate(outputs) if output.requires_grad]
    if len(learning) != 1 or _shares_memory(outputs[learning[0]], [*inputs, *outputs]):
        torch.set_rng_state(stream)
        if outputs:
            program.reject("PyTorch runs a checkpoint unless just one new tensor needs a gradient")
        return None
    (call.output,) = learning
    node = outputs[call.output].grad_fn
    leaves = _leaves_beneath(node)
    call.edges = [
        index for index, alias in enumerate(aliases) if leaves.pop(id(alias), None) is not None
    ]
    # As in PyTorch, it is an error to write to an argument between the passes, but not to a weight.
    checked = [arg for arg in arguments[1] if isinstance(arg, torch.Tensor)]
    work = call, checked, outputs[call.output].detach()
    apply = autograd.applier(_Checkpointed, type(node).__name__)
    outputs[call.output] = apply(work, *[inputs[index] for index in call.edges])
    return outputs


def _shares_memory(tensor: Tensor, tensors: Tensors) -> bool:
    address = tensor.untyped_storage().data_ptr()
    return any(
        other is not tensor and other.untyped_storage().data_ptr() == address for other in tensors
    )


def _leaves_beneath(node: Any) -> dict[int, Tensor]:
    leaves, seen, pending = {}, {node}, [node]
    while pending:
        node = pending.pop()
        if (leaf := getattr(node, "variable", None)) is not None:
            leaves[id(leaf)] = leaf
        found = {other for other, _ in node.next_functions if other is not None} - seen
        seen |= found
        pending += found
    return leaves


class _Call:
    """What it takes to run a program again."""

    #: The position of the output that needs a gradient, and those of the inputs that get one.
    output: int
    edges: list[int]

    def __init__(
        self,
        program: _core.BoundProgram,
        arguments: _Arguments,
        inputs: list[Tensor],
        stream: Tensor | None,
    ) -> None:
        self._program, self._arguments, self._inputs = program, arguments, inputs
        self._stream = stream
        self._layouts = [(tensor.shape, tensor.stride(), tensor.requires_grad) for tensor in inputs]
        self._autocast = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")

    def aliases(self, inputs: Tensors, *, keeps_history: bool) -> list[Tensor]:
        """Their gradients go through no hook, and stop there unless they keep the history."""
        known: dict[int, Tensor] = {}
        for tensor, (sizes, strides, learns) in zip(inputs, self._layouts, strict=True):
            if id(tensor) in known:
                continue
            if keeps_history and learns and tensor.requires_grad:
                known[id(tensor)] = tensor.view_as(tensor)
            else:
                alias = autograd.restrided(tensor.detach(), sizes, strides)
                known[id(tensor)] = torch.Tensor._make_subclass(type(tensor), alias, learns)
        return [known[id(tensor)] for tensor in inputs]

    @contextlib.contextmanager
    def modes(self) -> Iterator[None]:
        # Autocast would keep the cast of every alias.
        with torch.enable_grad(), torch.autocast("cpu", *self._autocast, cache_enabled=False):
            yield

    @contextlib.contextmanager
    def _rewound(self) -> Iterator[None]:
        if self._stream is None:
            yield
            return
        with torch.random.fork_rng(devices=[], device_type="cpu"):
            torch.set_rng_state(self._stream)
            yield

    def _by_steps(self, aliases: list[Tensor]) -> Tensor:
        if outputs := self._program.run_steps(aliases):
            return outputs[self.output]
        raise _MODULE.CheckpointError(
            "a tensor has another shape or dtype than in the forward pass"
        )

    def _through_pytorch(self, aliases: list[Tensor]) -> Tensor:
        """Make the nodes of the forward pass, which get what the function saves by now."""
        passes = itertools.count()

        def either_pass() -> Any:
            return _call_bound(*self._arguments) if next(passes) else self._by_steps(aliases)

        restores = self._stream is not None
        with torch.random.fork_rng(devices=[], device_type="cpu"), self._rewound():
            return ORIGINAL(either_pass, use_reentrant=False, preserve_rng_state=restores)

    def _recompute(self, aliases: list[Tensor], *, natively: bool) -> Tensor:
        with self.modes():
            with _any_hooks():
                is_same = self._program.still_serves(_call_bound, self._arguments, self._inputs)
            if not is_same:
                return self._through_pytorch(aliases)
            if natively and settings.permission() in ("native", "autocast"):
                with self._rewound():
                    if outputs := self._program.run(aliases):
                        return outputs[self.output]
            with self._rewound():
                return self._by_steps(aliases)

    def gradients(self, seed: Tensor, needed: Callable[[], list[bool]]) -> list[Tensor | None]:
        is_higher = torch.is_grad_enabled()
        aliases = self.aliases(self._inputs, keeps_history=is_higher)
        output = self._recompute(aliases, natively=not is_higher)
        sources = [aliases[index] for index in self.edges]
        if not is_higher and autograd.runs_every_node():
            torch.autograd.backward(output, seed)
            return [source.grad for source in sources]
        flags = needed()
        wanted = [source for source, flag in zip(sources, flags, strict=True) if flag]
        found = iter(
            torch.autograd.grad(output, wanted, seed, create_graph=is_higher, allow_unused=True)
        )
        return [next(found) if flag else None for flag in flags]


class _Checkpointed(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, work: tuple[Any, ...], *inputs: Tensor) -> Tensor:
        ctx.call, checked, output = work
        ctx.set_materialize_grads(False)
        # Unpacking then also raises in a second backward pass.
        ctx.save_for_backward(torch.empty(0), *checked)
        return output

    @staticmethod
    def backward(ctx: Any, seed: Tensor | None) -> Any:
        _ = ctx.saved_tensors
        call: _Call = ctx.call
        if not autograd.keeps_graph():
            ctx.call = None
        if seed is None:
            return (None,) * (1 + len(call.edges))
        return None, *call.gradients(seed, lambda: autograd.needed_inputs(ctx)[0])
