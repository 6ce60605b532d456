"""`Program.to_fx`."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.fx

from sot._core import Step
from sot._program import fx_ops, portable, tensors
from sot._program.body import Body
from sot._program.callables import identifier, member_of
from sot._program.segments import place_of
from sot._program.values import Value
from sot._program.walk import refuse_open_blocks


def _nameable(function: Any) -> Any:
    """fx calls a C function as `torch.<name>`, which may be a wrapper with other parameters."""
    name = getattr(function, "__name__", "")
    is_kernel = getattr(torch._C._VariableFunctions, name, None) is function
    is_hidden = is_kernel and getattr(torch, name, None) is not function
    return getattr(torch.ops.aten, name) if is_hidden else function


class _Tracer(portable.Target):
    """Its slots hold proxies, on which every operator adds a node."""

    framework, title, layers = "torch", "torch.fx", fx_ops.LAYERS
    emit = fx_ops.emit

    def __init__(self, body: Body) -> None:
        super().__init__(body)
        self.graph = torch.fx.Graph()
        self._tracer = torch.fx.proxy.GraphAppendingTracer(self.graph)

    def add(self, kind: str, target: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        return self._tracer.create_proxy(kind, target, tuple(args), kwargs or {})

    def apply(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return self.add("call_function", function, args, kwargs)

    def translate(self, step: Step, args: list[Any], kwargs: dict[str, Any]) -> Any:
        layer, member = self.layer_of(step), member_of(step, self.layouts)
        if layer:
            result = layer(*args, **kwargs)
        elif step.written and getattr(step.function, "__module__", None) == "_operator":
            result = self._write(f"__{step.function.__name__}__", args)
        elif member is None:
            result = self.add("call_function", _nameable(step.function), args, kwargs)
        elif member[1]:
            result = self.apply(getattr, args[0], member[0])
        else:
            result = self.add("call_method", member[0], args, kwargs)
        if step.stack:
            place = place_of(step)
            where = f'  File "{place.file}", line {place.line}, in {place.function}'
            result.node.stack_trace = f"{where}\n    {place.source}\n"
        return result

    def _write(self, method: str, args: list[Any]) -> Any:
        """Unpickling traces the module again, and proxies refuse `x[i] = y` and rebind `x += y`."""
        result = self.add("call_method", method, args)
        if method == "__setitem__":
            # fx takes a method call for dead unless its result is used.
            self.require(self.apply(operator.eq, result, None), "an assignment gives nothing")
        return result

    def constant(self, value: Any) -> Any:
        if type(value) in (tuple, list, torch.Size):
            return (list if type(value) is list else tuple)(map(self.constant, value))
        is_numpy_scalar = type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0
        return value.item() if is_numpy_scalar else value

    def combine(self, name: str, left: Any, right: Any) -> Any:
        if name in ("min", "max"):
            return self.apply(getattr(torch, f"sym_{name}"), left, right)
        return super().combine(name, left, right)

    def size_of(self, tensor: Any, axis: int) -> Any:
        return self.add("call_method", "size", (tensor, axis))

    def length_of(self, sequence: Any) -> Any:
        length = self.apply(len, sequence)
        length.node.meta["is_wrapped"] = True  # So that the module can be traced again, or pickled.
        return length

    def require(self, condition: Any, message: str) -> None:
        if condition is not True:
            self.apply(torch._assert, condition, message)

    def require_shape(self, tensor: Any, sizes: tuple[Any, ...], message: str) -> None:
        self.require(self.apply(operator.eq, self.apply(getattr, tensor, "shape"), sizes), message)

    def require_same(self, result: Any, argument: Any, message: str) -> None:
        # Compilers and tracers do not keep the identity of tensors.
        self.require(result.size() == argument.size(), message)
        self.require(result.stride() == argument.stride(), message)


def _weight(value: Value) -> Any:
    assert value._layout is not None
    if value._layout.framework == "torch":
        return value.weight
    array = tensors.to_numpy(value.weight, value._layout)
    return torch.from_numpy(array if array.flags.writeable else array.copy())


def to_fx(body: Body, takes: Sequence[Value], gives: Sequence[Value]) -> Any:
    refuse_open_blocks(body)
    tracer, weights, inputs = _Tracer(body), {}, {}
    taken = {"self", "torch", "training", "meta", *dir(torch.fx.GraphModule)}
    for value in takes:
        if value.weight is None:
            inputs[value] = tracer.add("placeholder", identifier(value.name, taken))
    for value in takes:
        if value not in inputs:
            # A module's weights keep their keys, so that its `state_dict` can be loaded.
            path = value.name.removeprefix("self.")
            is_key = path != value.name and re.fullmatch(r"\w+(\.\w+)*", path)
            name = path if is_key and path not in taken else identifier(path, taken)
            taken.add(name)
            weights[name] = _weight(value)
            inputs[value] = tracer.add("get_attr", name)
    values = [inputs[value] for value in takes]

    if all(step.framework in (None, "torch") for step in body.steps):
        switches = any(step.kind == "state" for step in body.steps)
        mode = tracer.apply(torch.is_grad_enabled) if switches else None
        outputs = tracer.run(values)
        if switches:
            tracer.apply(torch._C._set_grad_enabled, mode)
    else:
        outputs, written = portable.convert(tracer, values)
        # One of these may be a view of an input that is about to change.
        if written:
            outputs = [x.clone() if v._layout else x for x, v in zip(outputs, gives, strict=True)]
            written = [tensor.clone() for tensor in written]
        for slot, tensor in zip(body.written, written, strict=True):
            values[body.inputs.index(slot)].copy_(tensor)
    tracer.add("output", "output", [tuple(outputs)])
    tracer.graph.lint()
    return torch.fx.GraphModule(weights, tracer.graph)
