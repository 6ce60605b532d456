"""SOT_EXPORT: writes each program as a Python file that needs only its framework."""

from __future__ import annotations

import enum
import functools
import itertools
import math
import operator
import re
from pathlib import Path
from typing import Any

from sot import _core
from sot._core import Layout, Segment, Step
from sot._program import tensors
from sot._program.callables import OPERATORS, identifier, member_of, path_of
from sot._program.objects import Program
from sot._program.segments import place_of
from sot._program.values import Value
from sot._program.walk import Walker, describe
from sot._reports import output
from sot._version import __version__

#: A tensor of floats with more elements than this gets random values of its mean and spread.
_MOST_LITERALS = 1024

_MAIN = """
if __name__ == "__main__":
    {mode}outputs = program(*example_inputs())
    for position, output in enumerate(outputs):
        print(f"output {{position}}:", output)
"""


class _Code(str):
    """Source text. It shows itself without quotes, so the `repr` of a container is source too."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __repr__(self) -> str:
        return str(self)

    def __eq__(self, other: object) -> Any:
        return _Code(f"{self} == {other!r}")

    def __getitem__(self, position: Any) -> _Code:
        return _Code(f"{self}[{position}]")


def _index_item(item: Any) -> str:
    if not isinstance(item, slice):
        return repr(item)
    parts = ["" if repr(x) == "None" else repr(x) for x in (item.start, item.stop, item.step)]
    return ":".join(parts).removesuffix(":")


def _index(key: Any) -> str:
    """Only the outermost tuple may lose its brackets: an inner one lists positions."""
    items = key if isinstance(key, tuple) and len(key) > 1 else [key]
    return ", ".join(map(_index_item, items))


def _infix(function: Any, *pair: Any) -> _Code:
    left, right = (x if re.fullmatch(r"[\w.\[\]]+", x) else f"({x})" for x in map(repr, pair))
    return _Code(f"{left} {OPERATORS[function]} {right}")


class _Writer(Walker):
    """Its slots hold the names of variables."""

    def __init__(self, program: Program) -> None:
        super().__init__(program._body)
        self.imports: set[str] = set()
        self.lines: list[str] = []
        self._results = itertools.count()

    def name(self, path: str) -> _Code:
        """Refer to a member of a module."""
        root = path.partition(".")[0]
        if root != "builtins":
            self.imports.add(root)
        return _Code(path.removeprefix("builtins."))

    def call(self, step: Step, args: list[Any], kwargs: dict[str, Any]) -> Any:
        text = self._spell(step, args, kwargs)
        remark = f"  # {Path(str(place_of(step))).name}" if step.stack else ""
        is_none = step.result.kind == "equal" and step.kind != "host"
        result = _Code(f"t{next(self._results)}")
        self.lines.append(f"{text}{remark}" if is_none else f"{result} = {text}{remark}")
        return result

    def _spell(self, step: Step, args: list[Any], kwargs: dict[str, Any]) -> str:
        def listed(values: list[Any]) -> str:
            return ", ".join([*map(repr, values), *(f"{k}={v!r}" for k, v in kwargs.items())])

        if step.function in OPERATORS:
            return _infix(step.function, *args)
        if step.function is operator.getitem:
            return f"{args[0]!r}[{_index(args[1])}]"
        if step.function is operator.setitem:
            return f"{args[0]!r}[{_index(args[1])}] = {args[2]!r}"
        if member := member_of(step, self.layouts):
            return f"{args[0]!r}.{member[0]}" + ("" if member[1] else f"({listed(args[1:])})")
        if path := path_of(step.function):
            return f"{self.name(path)}({listed(args)})"
        raise NotImplementedError(f"{describe(step)} has no name that a file could use")

    def constant(self, value: Any) -> Any:
        kind = type(value)
        if kind in (tuple, list):
            return kind(map(self.constant, value))
        if kind is slice:
            return slice(*map(self.constant, (value.start, value.stop, value.step)))
        if kind is float and not math.isfinite(value):
            return _Code(f'float("{value}")')
        if kind is complex:
            return _Code(f"complex{self.constant((value.real, value.imag))}")
        if kind in (bool, int, float, str, bytes, range) or value is None or value is ...:
            return _Code("..." if value is ... else repr(value))
        return self._framework_constant(value)

    def _framework_constant(self, value: Any) -> Any:
        kind = type(value)
        framework = kind.__module__.partition(".")[0]
        if path := path_of(value):
            return self.name(path)
        if isinstance(value, tuple | list):
            return self.sequence(kind, self.constant(list(value)))
        if isinstance(value, enum.Enum):
            return self.constant(value.value)
        if framework == "numpy" and hasattr(value, "item"):
            return self.sequence(kind, self.constant(value.item()))
        if framework == "numpy" and hasattr(value, "kind"):
            return _Code(f"{self.name('numpy.dtype')}({str(value)!r})")
        if framework == "torch" and kind.__name__ == "device":
            return _Code(f"{self.name('torch.device')}({str(value)!r})")
        if framework == "paddle" and str(value).startswith("paddle."):
            return self.name(str(value))
        if framework == "paddle" and kind.__name__.endswith("Place"):
            device = re.search(r"gpu:(\d+)", str(value))
            place = f"CUDAPlace({device[1]})" if device else "CPUPlace()"
            return self.name(f"paddle.{place}")
        raise NotImplementedError(f"the constant {value!r} cannot be written as source")

    def sequence(self, cls: type, items: Any) -> Any:
        path = path_of(cls)
        return _Code(f"{self.name(path)}({items!r})") if path else items

    def combine(self, name: str, left: Any, right: Any) -> Any:
        if name in ("min", "max"):
            return _Code(f"{name}({left}, {right})")
        return _infix(self.operations[name], left, right)

    def size_of(self, tensor: Any, axis: int) -> Any:
        return _Code(f"{tensor}.shape[{axis}]")

    def length_of(self, sequence: Any) -> Any:
        return _Code(f"len({sequence})")

    def require(self, condition: Any, message: str) -> None:
        self.lines.append(f"assert {condition}")

    def require_shape(self, tensor: Any, sizes: tuple[Any, ...], message: str) -> None:
        self.require(f"tuple({tensor}.shape) == {sizes}", message)

    def require_same(self, result: Any, argument: Any, message: str) -> None:
        self.require(f"{result} is {argument}", message)

    def example(self, value: Value, found: Any) -> str:
        """Write an expression for an input that is like that of the recorded call."""
        if value._layout:
            return self._example_tensor(value, value._layout, found)
        if value.dtype in ("int", "float", "complex", "str"):
            return repr(self.constant(found))
        makers = {"Generator": "default_rng", "RandomState": "RandomState"}
        is_torch = type(found).__module__.startswith("torch")
        if value.dtype not in makers:
            raise NotImplementedError(f"the input {value!r} cannot be written as source")
        path = "torch.Generator" if is_torch else f"numpy.random.{makers[value.dtype]}"
        return f"{self.name(path)}()"

    def _example_tensor(self, value: Value, layout: Layout, found: Any) -> str:
        import numpy as np

        array, numpy = tensors.to_numpy(found, layout), self.name("numpy.array").partition(".")[0]
        if array.dtype.kind in "fc" and array.size > _MOST_LITERALS:
            with np.errstate(all="ignore"):
                finite = array.real[np.isfinite(array)].astype(float)
                low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
                spread = f"{finite.mean():.4g}, {finite.std():.4g}" if finite.size else "0, 0"
            text = f"random.normal({spread}, {array.shape}).clip({low:.4g}, {high:.4g})"
        else:
            text = f"{numpy}.array({self.constant(array.ravel().tolist())}, {array.dtype.name!r})"
            text += "" if array.ndim == 1 else f".reshape({array.shape})"
        if layout.framework == "numpy":
            text += "" if text.startswith(numpy) else f".astype({value.dtype!r})"
            return text if layout.cls is np.ndarray else f"{text}[()]"
        if layout.framework == "paddle":
            return f"{self.name('paddle.to_tensor')}({text}).astype({value.dtype!r})"
        device = "" if found.device.type == "cpu" else f"{str(found.device)!r}, "
        return f"{self.name('torch.tensor')}({text}).to({device}torch.{value.dtype})"


def _is_under_autocast(program: Program) -> bool:
    return any(
        getattr(guard.key, "__name__", None) == "_is_any_autocast_enabled"
        and guard.expected.operand.value is True
        for guard in program._body.segment.guards
        if guard.read == "call"
    )


def source_of(program: Program, found: dict[Any, Any]) -> str:
    """Write a program as a script. `found` has the inputs of the recorded call, by register."""
    writer = _Writer(program)
    taken = {"numpy", "torch", "paddle", "operator", "math", "len", "tuple", "min", "max", "float"}
    taken |= {"complex"} | {f"t{number}" for number in range(len(program._body.steps))}
    names = [_Code(identifier(value.name, taken)) for value in program.inputs]
    outputs = writer.run(names)
    known = found | program._body.segment.symbols
    examples = [writer.example(value, known[value._slot]) for value in program.inputs]
    mode = ""
    if _is_under_autocast(program):
        on_cpu = all(value._layout.device_type == 1 for value in program.inputs if value._layout)
        mode = f"with {writer.name('torch.autocast')}({'cpu' if on_cpu else 'cuda'!r}):\n        "
    lines = [
        f"# The program at {str(program._place)!r}, for inputs like the examples below.",
        f"# Written by sot {__version__}.",
        *(f"import {name}" for name in sorted({*writer.imports, "numpy"})),
        f"\n\ndef program({', '.join(names)}):",
        *(f"    {line}" for line in writer.lines),
        f"    return {tuple(outputs)}",
        "\n\ndef example_inputs():",
        "    random = numpy.random.default_rng(0)",
        "    return [",
        *(f"        {example},  # {name}" for example, name in zip(examples, names, strict=True)),
        "    ]\n",
    ]
    return "\n".join(lines) + "\n" + _MAIN.format(mode=mode)


def export_to(folder: str) -> None:
    """Write the programs that are recorded from now on. An empty name turns that off."""
    listener = functools.partial(_export, Path(folder).absolute()) if folder else None
    _core.set_program_listener(listener)


def _export(folder: Path, segment: Segment, found: dict[int, Any]) -> None:
    """Write a new program to the first free name in the folder. A failure only warns."""
    try:
        program = Program._of(segment)
        source = source_of(program, found)
        folder.mkdir(parents=True, exist_ok=True)
        stem = identifier(program._place.function.rpartition(".")[2], set())
        for number in itertools.count():
            try:
                with (folder / f"{stem}_{number}.py").open("x", encoding="utf-8") as file:
                    file.write(source)
                return
            except FileExistsError:
                continue
    except (OSError, NotImplementedError) as error:
        output.warn(f"SOT_EXPORT: a program could not be written to {folder}: {error}")
