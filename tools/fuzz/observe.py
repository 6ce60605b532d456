"""Runs a program's calls, and notes all that a caller can see."""

import collections
import contextlib
import functools
import math
import sys
import types
import warnings
from collections.abc import Callable, Iterator
from traceback import clear_frames
from typing import Any, NamedTuple

import numpy as np

from tools.fuzz.inputs import Inputs
from tools.fuzz.libraries import Array, Differentiating, Library, Tensor, decoded
from tools.fuzz.program import Call, Program

_FILE = "<generated>"
_VALUES = (int, float, complex, str, bytes, range, slice, types.NoneType, type, np.dtype)


class Fact(NamedTuple):
    """One observed value: its position, an exact description and any numbers."""

    where: str
    description: object
    numbers: Array | None = None


class Issued(NamedTuple):
    """A warning."""

    category: type[Warning]
    message: str
    file: str
    line: int


@functools.lru_cache(maxsize=32)
def _compiled(source: str, file: str) -> types.CodeType:
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        return compile(source, file, "exec")


def namespace(library: Library) -> dict[str, Any]:
    return {"__name__": "generated", "inf": math.inf, "nan": math.nan, "np": np, **library.names}


def set_up(scope: dict[str, Any], library: Library, call: Call) -> Inputs:
    inputs = Inputs(library, call.seed)
    scope.update(tensor=inputs.tensor, pair=inputs.pair, indices=inputs.indices)
    scope.update(mode=contextlib.nullcontext(), passes="together")
    exec(_compiled(call.setup, "<set-up>"), scope)
    return inputs


class _Notes:
    """Flattens values. Objects that are one, and tensors that share memory, are noted as such."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.facts: list[Fact] = []
        self.errors: list[BaseException] = []
        self._seen: dict[int, tuple[str, object]] = {}
        self._spans: list[tuple[int, int, str]] = []

    def add(self, where: str, value: Any) -> None:
        kind = type(value).__qualname__
        if isinstance(value, np.generic):
            self.facts.append(Fact(where, kind, np.array(value)))
        elif isinstance(value, _VALUES):
            self.facts.append(Fact(where, (kind, repr(value))))
        elif id(value) in self._seen and not isinstance(value, tuple | frozenset):
            self.facts.append(Fact(where, f"the object {self._seen[id(value)][0]}"))
        else:
            self._seen[id(value)] = where, value
            if isinstance(value, self.library.tensor_types):
                self._add_tensor(where, value)
                return
            description, parts = self._opened(value)
            self.facts.append(Fact(where, (kind, description)))
            for key, part in parts.items():
                self.add(f"{where}[{key!r}]", part)

    def _opened(self, value: Any) -> tuple[object, dict[Any, Any]]:
        if isinstance(value, list | tuple | collections.deque):
            return len(value), dict(enumerate(value))
        if isinstance(value, dict):
            return list(value), value
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value)), {}
        if isinstance(value, BaseException):
            self.errors.append(value)
            lines = list(_lines(value.__traceback__))
            if isinstance(value, UnboundLocalError) and sys.version_info < (3, 12):
                # Once CPython 3.11 has joined a load to the store before it, it names that line.
                lines = lines[:-1]
            description = self.library.message(value), lines
            return description, {"cause": value.__cause__, "context": value.__context__}
        if isinstance(value, types.FunctionType):
            return value.__qualname__, {"defaults": value.__defaults__}
        attributes = getattr(value, "__dict__", {})
        return list(attributes), attributes

    def _add_tensor(self, where: str, tensor: Tensor) -> None:
        memory, dtype = self.library.memory(tensor), self.library.dtype(tensor)
        strides = memory.strides if memory.size else ()
        if where.startswith("gradients") and self.library.name == "paddle":
            # Paddle leaves a gradient as its last node gave it; see docs/training.md.
            strides = ()
        elif where.startswith("gradients"):
            # An axis of one element takes its stride from whichever node gave the gradient.
            strides = tuple(
                step * (size > 1) for step, size in zip(strides, memory.shape, strict=False)
            )
        layout = dtype, memory.shape, strides, self._shared(where, memory)
        description = type(tensor).__qualname__, *layout, self.library.traits(tensor)
        self.facts.append(Fact(where, description, decoded(memory, dtype)))

    def _shared(self, where: str, memory: Array) -> str | None:
        if not memory.size:
            return None
        begin, end = np.lib.array_utils.byte_bounds(memory)
        self._spans.append((begin, end, where))
        first, _, owner = next(span for span in self._spans if span[0] < end and begin < span[1])
        return f"{begin - first} bytes into {owner}"


def _lines(traceback: types.TracebackType | None) -> Iterator[tuple[str, int]]:
    while traceback:
        code = traceback.tb_frame.f_code
        if code.co_filename in (_FILE, "<prelude>"):
            yield code.co_name, traceback.tb_lineno
        traceback = traceback.tb_next


def _gradients(library: Differentiating, inputs: Inputs, results: Any, passes: str) -> object:
    """Return the leaves' gradients, or the type of the error that a backward pass raises."""
    outputs = [
        result
        for result in results
        if isinstance(result, library.tensor_types) and library.needs_gradient(result)
    ]
    if not outputs:
        return None
    seeds = [inputs.tensor(tuple(output.shape), library.dtype(output)) for output in outputs]
    try:
        if passes == "partial":
            gradients = library.gradients(outputs, inputs.leaves[:1], seeds)
            # Their strides are a documented difference.
            return [None if each is None else each.flatten().clone() for each in gradients]
        if passes == "last":
            outputs[-1].backward(seeds[-1])
        elif passes == "each":
            for output, seed in zip(outputs * 2, seeds * 2, strict=True):
                output.backward(seed, retain_graph=True)
        else:
            library.lib.autograd.backward(outputs, seeds)
    except Exception as error:
        return type(error)
    return [leaf.grad for leaf in inputs.leaves]


def _observe_call(
    scope: dict[str, Any], function: Callable[..., Any], library: Library, call: Call, draws: bool
) -> list[Fact]:
    inputs, notes = set_up(scope, library, call), _Notes(library)
    if draws:
        library.seed(call.seed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            with scope["mode"]:
                result = function(*scope["arguments"])
        except Exception as error:
            result = error
        issued = [Issued(w.category, str(w.message), w.filename, w.lineno) for w in caught]
        notes.facts.append(Fact("warnings", issued))
        notes.add("bases", inputs.bases)
        notes.add("arguments", scope["arguments"])
        notes.add("result", result)
        notes.add("random stream", library.draw() if draws else None)
        if "outside" in scope:
            notes.add("outside", scope["outside"]())
        if isinstance(library, Differentiating) and inputs.leaves and isinstance(result, tuple):
            notes.add("gradients", _gradients(library, inputs, result, scope["passes"]))
        # A suspended generator in an error's frames would otherwise be closed during a later call.
        for raised in notes.errors:
            clear_frames(raised.__traceback__)
    return notes.facts


def observe(
    program: Program,
    library: Library,
    wrap: Callable[[Any], Any] = lambda function: function,
    blur: object = None,
) -> list[list[Fact]]:
    """Return the facts of each call."""
    scope = namespace(library) | {"blur": blur}
    exec(_compiled(program.prelude, "<prelude>"), scope)
    source = program.source(blurred=blur is not None)
    exec(_compiled(source, _FILE), scope)
    function = wrap(scope["program"])
    draws = any(word in source for word in ("rand", "noise", "dropout"))
    return [_observe_call(scope, function, library, call, draws) for call in program.calls]
