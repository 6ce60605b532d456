"""`Program.to_paddle`."""

import contextlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import paddle
from paddle.base import framework

from sot._core import Step
from sot._program import pir_ops, portable, tensors
from sot._program.body import Body
from sot._program.callables import OPERATORS, member_of
from sot._program.values import Value

#: The methods of tensors that the values of a static graph have under another name, or lack.
_METHODS = {
    "_getitem_dygraph": operator.getitem,
    "_tensor_use_gpudnn": lambda x, _enabled: x,
    "clone": paddle.assign,
    "contiguous": paddle.assign,
    "data": lambda x: x.detach(),
}


def _is_value(item: Any) -> bool:
    return isinstance(item, paddle.pir.Value)


class _Builder(portable.Target):
    """Its slots hold values of the program that is being built."""

    framework, title, layers = "paddle", "Paddle", pir_ops.LAYERS
    emit = pir_ops.emit

    def translate(self, step: Step, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if step.kind == "state":
            return None
        if layer := self.layer_of(step):
            return layer(*args, **kwargs)
        name, is_attribute = member_of(step, self.layouts) or ("", False)
        if step.function in OPERATORS or (name.startswith("__") and "item" not in name):
            args = self._promote(step, args)
        if "setitem" in step.name:
            self.slots[step.written[0]] = paddle.static.setitem(*args)
            return None
        if step.function is paddle._C_ops.linear:  # It has no static form.
            return paddle.nn.functional.linear(*args)
        if name in _METHODS:
            return _METHODS[name](*args, **kwargs)
        if name:
            member = getattr(args[0], name)
            return member if is_attribute else member(*args[1:], **kwargs)
        return step.function(*args, **kwargs)

    def _promote(self, step: Step, args: list[Any]) -> list[Any]:
        """Convert the values that stand for Python's numbers, as an operator would those."""
        if all(slot in self.layouts for slot in step.reads):
            return args
        layouts = map(self.layouts.get, [step.result.target, *step.reads])
        dtype = next((x.dtype for x in layouts if x and x.dtype != "bool"), None)
        dtype = "float64" if step.result.kind == "type" else dtype
        return [x.astype(dtype) if dtype and _is_value(x) else x for x in args]

    def sequence(self, cls: type, items: Any) -> Any:
        return list(items)

    def combine(self, name: str, left: Any, right: Any) -> Any:
        if name in ("min", "max"):
            choose = paddle.minimum if name == "min" else paddle.maximum
            return choose(pir_ops.scalar(left, "int64"), pir_ops.scalar(right, "int64"))
        return super().combine(name, left, right)

    def size_of(self, tensor: Any, axis: int) -> Any:
        return paddle.shape(tensor)[axis].astype("int64")

    def require(self, condition: Any, message: str) -> None:
        if _is_value(condition):
            paddle.static.nn.control_flow.Assert(condition)
        elif not condition:
            raise NotImplementedError(f"cannot export to Paddle: {message}")

    def require_same(self, result: Any, argument: Any, message: str) -> None:
        if result is not argument:
            sizes = tuple(self.size_of(argument, axis) for axis in range(argument.ndim))
            self.require_shape(result, sizes, message)

    def require_shape(self, tensor: Any, sizes: tuple[Any, ...], message: str) -> None:
        for axis, (known, size) in enumerate(zip(tensor.shape, sizes, strict=True)):
            if _is_value(size) or known != size:
                self.require(self.size_of(tensor, axis) == size, message)


@contextlib.contextmanager
def _building() -> Iterator[Any]:
    """Give a new program to which Paddle's calls add ops, and then restore mode and flags."""
    if not paddle.get_flags("FLAGS_enable_pir_api")["FLAGS_enable_pir_api"]:
        raise RuntimeError("to_paddle needs PIR, which FLAGS_enable_pir_api has turned off")
    registry = paddle.base.core.globals()
    flags = {name: registry[name] for name in registry.keys() if registry.is_public(name)}  # noqa: SIM118
    program, startup = paddle.pir.Program(), paddle.pir.Program()
    try:
        # Unlike `enable_static`, this concerns one thread, and keeps its tracer's state.
        with framework._dygraph_guard(None), paddle.pir.core.program_guard(program, startup):
            yield program
    finally:
        paddle.set_flags({name: old for name, old in flags.items() if registry[name] != old})


def _input(value: Value, array: Any) -> Any:
    name, layout = value.name, value._layout
    if layout is None:
        if value.dtype not in ("int", "float"):
            raise NotImplementedError(f"cannot export the input {value!r} to Paddle")
        return paddle.static.data(name, [], f"{value.dtype}64")
    if array is None:
        shape = [size if isinstance(size, int) else -1 for size in layout.shape]
        data = paddle.static.data(name, shape, layout.dtype)
        data.stop_gradient = not layout.needs_gradient
        return data
    # An executor finds a parameter's values in the global scope, under its name.
    unique = paddle.utils.unique_name.generate(f"sot.{name}")
    parameter = paddle.pir.core.create_parameter(
        layout.dtype,
        list(value.shape),
        unique,
        initializer=paddle.nn.initializer.Constant(),
        trainable=layout.needs_gradient,
    )
    paddle.static.global_scope().var(unique).get_tensor().set(array, paddle.CPUPlace())
    return parameter


def to_paddle(body: Body, takes: Sequence[Value]) -> Any:
    builder = _Builder(body)
    # Tensors cannot be read once Paddle is building.
    arrays = [
        None if value.weight is None else tensors.to_numpy(value.weight, value._layout)
        for value in takes
    ]
    with _building() as built:
        inputs = [_input(*pair) for pair in zip(takes, arrays, strict=True)]
        is_own = all(step.framework in (None, "paddle") for step in body.steps)
        # In a static graph, a write does not show through a view.
        if is_own and all(body.shared.isdisjoint(step.written) for step in body.steps):
            # What is fed must stay as it is.
            pairs = zip(body.inputs, inputs, strict=True)
            outputs = builder.run([paddle.assign(x) if s in body.written else x for s, x in pairs])
            written = [builder.slots[slot] for slot in body.written]
        else:
            outputs, written = portable.convert(builder, inputs)
        for position, output in enumerate(outputs + written):
            paddle._pir_ops.fetch(pir_ops.scalar(output, None), f"output{position}", position)
    return built
