"""The values of a program: their types, their names, their order, and the weights among them."""

import contextlib
import functools
import types
from collections.abc import Callable
from typing import Any

from sot._core import Guard, Operand, Segment
from sot._places import is_internal, plain_names
from sot._program.segments import Slot, evaluate, shape_of

#: A module keeps its attributes in these dicts, which its users never spell.
_HIDDEN_DICTS = {"__dict__", "_parameters", "_buffers", "_modules", "_sub_layers"}
#: DLPack's small float types, by their codes. The engine has no names for them.
_SMALL_FLOATS = {
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
    17: "float4_e2m1fn",
}


def _descriptor_name(descriptor: Any) -> str:
    return str(getattr(descriptor, "__name__", "attribute"))


def _constant_name(value: Any) -> str:
    if type(value) in (int, float, str, bool):
        return repr(value)
    named = isinstance(value, type | types.FunctionType | types.ModuleType)
    return str(value.__name__ if named else type(value).__name__)


class Sources:
    """Follows the guards back from a slot to the frame, or to a constant."""

    def __init__(self, segment: Segment, function: Callable[..., Any] | None = None) -> None:
        """`function` is the callable that was translated, if its weights are to be found."""
        self.segment = segment
        self._function = function
        # Of several guards that fill a slot, the first counts.
        self._guards = {guard.expected.slot: guard for guard in reversed(segment.guards)}

    def guard_of(self, slot: Slot) -> Guard | None:
        """Return the guard that fills a slot; None if a step does, or a tensor's size."""
        return self._guards.get(slot)

    def _holder(self, guard: Guard) -> Guard | None:
        return self.guard_of(guard.holder.value) if guard.holder.kind == "register" else None

    def rank(self, slot: Slot) -> tuple[Any, ...]:
        """Return a key that sorts inputs as the function's arguments are, and others after them."""
        guard, indices = self.guard_of(slot), list[int]()
        while guard is not None and guard.read != "slot":
            if guard.read == "element" and isinstance(guard.argument.value, int):
                indices.insert(0, guard.argument.value)
            elif guard.read != "same":
                indices.clear()
            guard = self._holder(guard)
        return (1,) if guard is None else (0, guard.holder.index, indices)

    def name(self, slot: Slot) -> str:
        """Spell the way to a value, as in `self.fc.weight`."""
        # A module's guards read the arguments of the framework's `__call__`.
        is_module = is_internal(self.segment.code.co_filename)
        owner = getattr(self._function, "__self__", self._function)
        forward = getattr(owner.__class__, "forward", None) if is_module else None
        return plain_names(self._path(slot), getattr(forward, "__code__", None))

    def _path(self, slot: Slot) -> str:
        guard = self.guard_of(slot)
        if guard is None:
            return f"%{slot}" if isinstance(slot, int) else str(slot)
        if guard.read == "slot":
            return str(guard.key or f"%{slot}")
        if guard.read == "function":
            return self.segment.code.co_name
        holder = self._spell(guard.holder)
        match guard.read:
            case "item" if isinstance(guard.key, str) and guard.holder.kind == "constant":
                return guard.key
            case "item" if holder.rpartition(".")[2] in _HIDDEN_DICTS:
                return f"{holder.rpartition('.')[0]}.{guard.key}"
            case "item":
                return f"{holder}[{_constant_name(guard.key)}]"
            case "element":
                return f"{holder}[{self._spell(guard.argument)}]"
            case "length":
                return f"len({holder})"
            case "dict":
                return f"{holder}.__dict__"
            case "attribute":
                return f"{holder}.{guard.key}"
            case "descriptor":
                return f"{holder}.{_descriptor_name(guard.key)}"
            case "call":
                return f"{_descriptor_name(guard.key)}({holder})"
            case "cell":
                return self._cell_name(guard) or f"{holder}.cell_contents"
        return holder

    def _cell_name(self, guard: Guard) -> str | None:
        """Name a variable of the frame, or of the closure of the frame's function."""
        cell = self._holder(guard)
        if cell is None or cell.read == "slot":
            return cell.key if cell else None
        closure = self._holder(cell)
        owner = closure and self._holder(closure)
        if cell.read == "element" and owner and owner.read == "function":
            return str(self.segment.code.co_freevars[cell.argument.value])
        return None

    def _spell(self, operand: Operand) -> str:
        if operand.kind == "register":
            return self._path(operand.value)
        if operand.items is not None:
            return ", ".join(map(self._spell, operand.items))
        return str(operand.value) if operand.kind == "size" else _constant_name(operand.value)

    def weight(self, register: Slot) -> Any:
        """Return the tensor that the module, a global or a closure now has for an input, if any."""
        layout = self.segment.layouts.get(register)
        with contextlib.suppress(LookupError, AttributeError, TypeError, ValueError):
            if layout and self._function is not None:
                found = self._read(self._guards[register])
                if list(found.shape) == layout.shape and type(found) is layout.cls:
                    return found
        return None

    def _read(self, guard: Guard) -> Any:
        """Repeat the guards' reads. Raises LookupError for what only a call would bring."""
        if guard.read in ("slot", "function"):
            return self._root(guard)
        if guard.read in ("call", "length", "other"):
            raise LookupError
        holder = guard.holder.value
        if guard.holder.kind == "register":
            holder = self._read(self._guards[holder])
        match guard.read:
            case "item":
                return dict.__getitem__(holder, guard.key)
            case "element":
                return holder[guard.argument.value]
            case "dict":
                return vars(holder)
            case "attribute":
                return getattr(holder, guard.key)
            case "descriptor":
                return guard.key.__get__(holder)
            case "cell":
                return holder.cell_contents
        return holder

    def _entry(self) -> tuple[Any, Any]:
        """Return the Python function that a call enters, and the object that it belongs to."""
        function: Any = self._function
        if isinstance(function, types.MethodType):
            return function.__func__, function.__self__
        is_function = isinstance(function, types.FunctionType)
        return function if is_function else type(function).__call__, function

    def is_outermost(self) -> bool:
        """Tell whether the segment is in the translated function's code, and not a callee's."""
        return getattr(self._entry()[0], "__code__", None) is self.segment.code

    def _root(self, guard: Guard) -> Any:
        if not self.is_outermost():
            raise LookupError
        (entered, owner), code = self._entry(), self.segment.code
        if guard.read == "function":
            return entered
        if guard.key in code.co_freevars:
            return entered.__closure__[code.co_freevars.index(guard.key)]
        # Submodules run the same code, so after a break the frame may be one of theirs.
        if guard.holder.index == 0 and owner is not entered and self.segment.position == 0:
            return owner
        raise LookupError


class Value:
    """A tensor of a program, or a Python object that changes from call to call, such as an int."""

    def __init__(self, sources: Sources, slot: Slot) -> None:
        segment = sources.segment
        self._slot, self._sources, self._layout = slot, sources, segment.layouts.get(slot)
        sizes = shape_of(segment, slot)
        #: Sizes that change are expressions, such as "s0*2".
        self.symbolic_shape = tuple(x if isinstance(x, int) else str(x) for x in sizes)
        #: At the symbols' latest values.
        self.shape = evaluate(sizes, segment.symbols)
        #: Such as "float32". For what is no tensor, the name of its class.
        self.dtype: str = (
            _SMALL_FLOATS.get(self._layout.code, self._layout.dtype)
            if self._layout
            else _class_of(sources, slot).__name__
        )
        #: The tensor itself, for an input that the module, a global or a closure holds.
        self.weight: Any = sources.weight(slot)

    @functools.cached_property
    def name(self) -> str:
        """The way to an input, such as `self.fc.weight`; otherwise as in the program's text."""
        return self._sources.name(self._slot)

    def __repr__(self) -> str:
        sizes = f"[{', '.join(map(str, self.symbolic_shape))}]" if self._layout else ""
        return f"{self.name}: {self.dtype}{sizes}"


def _class_of(sources: Sources, slot: Slot) -> type:
    if not isinstance(slot, int):
        return int
    guard = sources.guard_of(slot)
    results = [guard.expected] if guard else [step.result for step in sources.segment.steps]
    expected = next(result for result in results if result.slot == slot)
    found = expected.operand.value
    return found if expected.kind == "type" else type(found)
