"""Drives a callable backend. `opcode/export/external_backend.cpp` is the engine's half.

The backend's code runs a partition of steps all or nothing. If it raises, or gives other sizes than
were recorded, what it wrote is put back and the steps run, so errors arise where eager's do. A
step that cannot be undone therefore lies between partitions.
"""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sot._core import Segment, Step
from sot._errors import is_interruption
from sot._program import body as bodies
from sot._program import tensors
from sot._program.objects import Program
from sot._program.segments import (
    Slot,
    axes_bound_by,
    crosses_frameworks,
    evaluate,
    made_by,
    shape_of,
    symbols_in,
)
from sot._program.values import Sources, Value
from sot._program.walk import Walker

Backend = Callable[[Program], Callable[..., Any]]


def _is_final(step: Step, segment: Segment, live_ins: list[Slot]) -> bool:
    """Tell whether a step cannot be undone. It writes the memory of the `live_ins`."""
    repeats = any(
        stride == 0 and size != 1
        for layout in (segment.layouts[register] for register in live_ins)
        for size, stride in zip(layout.shape, layout.strides, strict=True)
    )
    return step.kind == "state" or step.draws or repeats or (step.writes_history and bool(live_ins))


def _partitions(segment: Segment) -> Iterator[tuple[int, int]]:
    begin, made, memories = 0, set[Slot](), bodies.Memories(segment)
    for position, step in enumerate(segment.steps):
        memories.add(step)
        live_ins = [owner for owner in memories.owners(step.written) if owner not in made]
        made.update(made_by(segment, step))
        if _is_final(step, segment, live_ins) or crosses_frameworks(segment, step):
            yield begin, position
            begin, made, memories = position + 1, set(), bodies.Memories(segment)
    yield begin, len(segment.steps)


def _number(slot: Slot) -> int:
    return slot if isinstance(slot, int) else ~(slot.number or 0)


class Driver:
    """Stands between one translated function and its backend."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._failures: dict[int, Exception] = {}

    def plan(self, segment: Segment) -> list[tuple[Any, ...]]:
        """Divide a segment into partitions, each with its runner, and its slots in and out."""
        sources, rows = Sources(segment), []
        for begin, end in _partitions(segment):
            steps = segment.steps[begin:end]
            if any(step.kind == "tensor" for step in steps):
                program = Program(bodies.partition(segment, sources, begin, end), whole=False)
                runner = _Runner(self, program, list(filter(bodies.asks_setting, steps)))
                slots = [list(map(_number, side)) for side in (runner.takes, runner.gives)]
                rows.append((begin, end, runner, *slots))
        return rows

    def fail(self, error: Exception, cause: BaseException | None = None) -> None:
        """Have the present call raise `error` once it is over."""
        error.__cause__ = cause
        self._failures.setdefault(threading.get_ident(), error)

    def raise_failure(self) -> None:
        if self._failures and threading.get_ident() in self._failures:
            raise self._failures.pop(threading.get_ident())

    def __str__(self) -> str:
        return f"the backend {getattr(self.backend, '__qualname__', None) or self.backend!r}"


class _Runner:
    """Gives the values of a partition's outputs, or None if its steps must run."""

    def __init__(self, driver: Driver, program: Program, settings: list[Step]) -> None:
        self._driver, self._program, self._settings = driver, program, settings
        self._body = body = program._body
        self._compiled: Callable[..., Any] | None = None
        self._lock = threading.RLock()
        self._uses_numpy = any(step.framework == "numpy" for step in body.steps)
        self._stays_with_numpy = False

        segment = body.segment
        registers = [slot for slot in body.outputs if isinstance(slot, int)]
        #: The symbols that are read from the outputs' sizes, by the output's position and axis.
        self._shown = {
            symbol: (body.outputs.index(register), axis)
            for register in registers
            for symbol, axis in axes_bound_by(segment, register).items()
        }
        self.gives: list[Slot] = [*body.outputs, *self._shown]
        sizes = symbols_in([size for register in registers for size in shape_of(segment, register)])
        extra = [symbol for symbol in dict.fromkeys(sizes) if symbol not in self.gives]
        self.takes: list[Slot] = [*body.inputs, *extra]

    def __call__(self, *values: Any) -> tuple[Any, ...] | None:
        walker = Walker(self._body)
        try:
            for step in self._settings:
                walker.perform(step)
        except AssertionError:
            return None
        compiled = self._compile() if self._compiled is None else self._compiled
        if compiled is None or self._stays_with_numpy:
            return None
        inputs = values[: len(self._body.inputs)]
        known = dict(zip(self.takes, values, strict=True))
        try:
            with self._undoing(known):
                return self._accept(compiled(*inputs), known)
        except Exception as error:
            if is_interruption(error):
                raise
            if self._steps_succeed(inputs, known):
                wrong = isinstance(error, _WrongResultError)
                problem = str(error) if wrong else f"raised {error!r}, unlike the program itself"
                message = f"the code from {self._driver} for {self._program!r} {problem}"
                self._driver.fail(RuntimeError(message), None if wrong else error)
            return None

    def _compile(self) -> Callable[..., Any] | None:
        # Nobody waits for a compilation, since its thread may not exist after a fork.
        if not self._lock.acquire(blocking=False):
            return None
        try:
            if self._compiled is None:
                self._ask_backend()
        finally:
            self._lock.release()
        return self._compiled

    def _ask_backend(self) -> None:
        driver, program = self._driver, self._program
        try:
            compiled = driver.backend(program)
        except Exception as error:
            if is_interruption(error):
                raise
            driver.fail(RuntimeError(f"{driver} raised {error!r} for {program!r}"), error)
            return
        if callable(compiled):
            self._stays_with_numpy = _is_fx_module(compiled) and _exchanges_numpy(program)
            self._compiled = compiled
        else:
            kind = type(compiled).__name__
            driver.fail(TypeError(f"{driver} must return a callable, not {kind!r}"))

    @contextlib.contextmanager
    def _undoing(self, known: dict[Slot, Any], always: bool = False) -> Iterator[None]:
        """Put the written inputs back on an exception. NumPy's warnings count as exceptions."""
        layouts = self._body.segment.layouts
        written = [(known[slot], layouts[slot].framework) for slot in self._body.written]
        saved = [tensors.save(*entry) for entry in written]
        undo = True
        try:
            with _warnings_raised() if self._uses_numpy else contextlib.nullcontext():
                yield
            undo = always
        finally:
            for entry, values in zip(written, saved, strict=True) if undo else ():
                tensors.restore(*entry, values)

    def _steps_succeed(self, inputs: Sequence[Any], known: dict[Slot, Any]) -> bool:
        """Tell whether the fault was the backend's alone."""
        try:
            with self._undoing(known, always=True):
                self._accept(Walker(self._body).run(inputs), known)
        except Exception as error:
            if is_interruption(error):
                raise
            return False
        return True

    def _accept(self, returned: Any, known: dict[Slot, Any]) -> tuple[Any, ...]:
        wanted = self._program.outputs
        if returned is None and not wanted:
            return ()
        results = returned if isinstance(returned, tuple | list) else [returned]
        if len(results) != len(wanted):
            raise _WrongResultError(f"gave {len(results)} outputs rather than {len(wanted)}")
        results = [_typed(*pair) for pair in zip(results, wanted, strict=True)]
        results += [results[position].shape[axis] for position, axis in self._shown.values()]
        symbols = known | dict(zip(self.gives, results, strict=True))
        for position, value in enumerate(wanted):
            if value._layout:
                # A copy would part a view from its base.
                is_shared = value._slot in self._body.shared
                results[position] = _laid_out(results[position], value, is_shared, symbols)
        return tuple(results)


class _WrongResultError(Exception):
    """The outputs are not what was recorded."""


def _typed(result: Any, value: Value) -> Any:
    """Check an output's class, dtype, rank and gradient flag."""
    layout = value._layout
    if layout and layout.framework == "numpy":
        # NumPy's scalars and its arrays of rank 0 stand for each other.
        numpy = sys.modules["numpy"]
        if isinstance(result, numpy.ndarray | numpy.generic) and not layout.shape:
            result = numpy.asarray(result) if layout.cls is numpy.ndarray else result[()]
    if type(result) is not layout.cls if layout else type(result).__name__ != value.dtype:
        kind = f"{type(result).__module__}.{type(result).__name__}".removeprefix("builtins.")
        problem = f"an object of class {kind}"
    elif layout is None:
        return result
    elif not tensors.dtype_of(result).startswith(value.dtype):
        problem = f"the dtype {tensors.dtype_of(result)}"
    elif len(result.shape) != len(layout.shape):
        problem = f"the sizes {list(result.shape)}"
    elif tensors.needs_gradient(result, layout.framework) != layout.needs_gradient:
        problem = f"a tensor that {'has no' if layout.needs_gradient else 'needs a'} gradient"
    else:
        return result
    raise _WrongResultError(f"gave {problem} for the output {value!r}")


def _laid_out(result: Any, value: Value, is_shared: bool, symbols: dict[Slot, Any]) -> Any:
    """Check an output's sizes, and give it eager's strides if these are dense."""
    layout, shape = value._layout, list(result.shape)
    assert layout is not None
    if shape != list(evaluate(layout.shape, symbols)):
        raise _WrongResultError(f"gave the sizes {shape} for the output {value!r}")
    if is_shared or any(s not in symbols for s in symbols_in(layout.strides)):
        return result
    strides = evaluate(layout.strides, symbols)
    axes = zip(strides, shape, tensors.strides_of(result, layout.framework), strict=True)
    filled, differs = 1, False
    for stride, size, actual in sorted(axis for axis in axes if axis[1] != 1):
        if stride != filled:
            return result
        filled, differs = filled * size, differs or actual != stride
    return tensors.with_strides(result, layout.framework, strides) if differs else result


def _is_fx_module(compiled: object) -> bool:
    """Tell whether this is what `to_fx` gives, or what `torch.compile` makes of that."""
    fx = sys.modules.get("torch.fx")
    return fx is not None and isinstance(getattr(compiled, "_orig_mod", compiled), fx.GraphModule)


def _exchanges_numpy(program: Program) -> bool:
    """Tell whether NumPy's calls read an input or make an output, which `to_fx` makes tensors."""
    edge = {*program.inputs, *program.outputs}
    return any(
        op._step.framework == "numpy" and not edge.isdisjoint([*op.inputs, *op.outputs])
        for op in program.ops
    )


def _warnings_raised() -> Any:
    numpy = sys.modules["numpy"]
    watched = [name for name, action in numpy.geterr().items() if action != "ignore"]
    return numpy.errstate(**dict.fromkeys(watched, "raise"))
