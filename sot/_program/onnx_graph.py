"""Builds an ONNX graph with operators and plain numbers."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from sot._program.segments import Size

OPSET = 18

#: By sot's names of the dtypes.
ELEMENT_TYPES: dict[str, int] = {
    {"FLOAT": "float32", "DOUBLE": "float64"}.get(name, name.lower()): code
    for name, code in onnx.TensorProto.DataType.items()
}
_DTYPES = {code: name for name, code in ELEMENT_TYPES.items()}


def _operator(op: str, *, is_reflected: bool = False) -> Any:
    if is_reflected:
        return lambda y, x: y.graph.apply(op, x, y)
    return lambda x, *others: x.graph.apply(op, x, *others)


def _bitwise(op: str) -> Any:
    return lambda x, *others: x.apply(op if x.dtype == "bool" else f"Bitwise{op}", *others)


@dataclasses.dataclass(frozen=True, eq=False)
class Tensor:
    """A value of the graph. Its operators add nodes."""

    graph: Graph
    name: str
    dtype: str
    #: Whether it follows from the weights and constants alone.
    is_constant: bool
    #: Only the values that stand for a node of the IR have it.
    shape: Sequence[Size] = ()
    #: What it is a broadcast of.
    source: Tensor | None = None

    @property
    def compact(self) -> Tensor:
        """What serves in its place for an op that broadcasts."""
        return self if self.source is None else self.source

    def apply(self, op: str, *operands: Any, **attributes: Any) -> Tensor:
        return self.graph.apply(op, self, *operands, **attributes)

    def to(self, dtype: str) -> Tensor:
        return self if dtype == self.dtype else self.apply("Cast", to=ELEMENT_TYPES[dtype])

    __add__, __sub__, __mul__, __truediv__ = map(_operator, ("Add", "Sub", "Mul", "Div"))
    __radd__, __rsub__, __rmul__, __rtruediv__ = (
        _operator(op, is_reflected=True) for op in ("Add", "Sub", "Mul", "Div")
    )
    __lt__, __le__ = map(_operator, ("Less", "LessOrEqual"))
    __gt__, __ge__ = map(_operator, ("Greater", "GreaterOrEqual"))
    __eq__, __neg__, __abs__, __matmul__ = map(_operator, ("Equal", "Neg", "Abs", "MatMul"))
    __and__, __or__, __xor__, __invert__ = map(_bitwise, ("And", "Or", "Xor", "Not"))

    def __ne__(self, other: object) -> Any:
        return ~(self == other)

    def __bool__(self) -> bool:
        raise TypeError("a value that is known only when the model runs, in place of a constant")


class Graph:
    """Equal nodes are added once, and those that no output needs are left out."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._nodes: list[onnx.NodeProto] = []
        self._made: dict[tuple[str, ...], Tensor] = {}
        self._inputs: list[onnx.ValueInfoProto] = []
        self._arrays: dict[str, Any] = {}
        self._shaped: dict[str, Tensor] = {}

    def _unique(self, name: str) -> str:
        name = f"{name}_{len(self._names)}" if name in self._names else name
        self._names.add(name)
        return name

    def input(self, name: str, dtype: str, shape: Sequence[Size]) -> Tensor:
        tensor = Tensor(self, self._unique(name), dtype, False, shape)
        self._inputs.append(_declare(tensor))
        return tensor

    def weight(self, name: str, array: Any, dtype: str) -> Tensor:
        tensor = Tensor(self, self._unique(name), dtype, True, array.shape)
        element = helper.tensor_dtype_to_np_dtype(ELEMENT_TYPES[dtype])
        self._arrays[tensor.name] = array.astype(element, copy=False)
        return tensor

    @property
    def weight_bytes(self) -> int:
        return sum(array.nbytes for array in self._arrays.values())

    def constant(self, value: Any, dtype: str) -> Tensor:
        """Take a number, or a list of them."""
        key = repr(value), dtype
        if key not in self._made:
            self._made[key] = self.weight("constant", np.array(value), dtype)
        return self._made[key]

    def convert(self, value: Any, dtype: str) -> Tensor:
        return value.to(dtype) if isinstance(value, Tensor) else self.constant(value, dtype)

    def integers(self, items: Sequence[Any]) -> Tensor:
        """Make the vector in which ONNX takes sizes and axes."""
        if not any(isinstance(item, Tensor) for item in items):
            return self.constant(list(items), "int64")
        parts = [x.apply("Unsqueeze", [0]) if isinstance(x, Tensor) else [x] for x in items]
        return self.apply("Concat", *parts, axis=0)

    def apply(self, op: str, *operands: Any, name: str = "", **attributes: Any) -> Tensor:
        """Add a node. A number takes the dtype of the last tensor, and None leaves an input out."""
        dtypes = ["int64", *(x.dtype for x in operands if isinstance(x, Tensor))]
        inputs = [self._operand(x, dtypes[-1]) for x in operands]
        names = ["" if x is None else x.name for x in inputs]
        key = op, *names, repr(attributes)
        if key not in self._made:
            result = self._unique(op)
            name = self._unique(name) if name else result
            node = helper.make_node(op, names, [result], name, **attributes)
            given = [x for x in inputs if x is not None]
            is_constant = all(x.is_constant for x in given)
            self._made[key] = Tensor(self, result, _result_dtype(node, given), is_constant)
            self._nodes.append(node)
        return self._made[key]

    def _operand(self, value: Any, dtype: str) -> Tensor | None:
        if value is None or isinstance(value, Tensor):
            return value
        return self.integers(value) if isinstance(value, list) else self.constant(value, dtype)

    def shaped(self, tensor: Tensor, shape: Sequence[Size]) -> Tensor:
        """Declare a tensor's sizes, most of which a runtime could not infer."""
        self._shaped[tensor.name] = dataclasses.replace(tensor, shape=shape)
        return self._shaped[tensor.name]

    def finish(self, name: str, outputs: Sequence[Tensor]) -> onnx.GraphProto:
        """Return the graph, whose outputs are named `output0` and so on."""
        nodes, declared = list(self._nodes), []
        for position, tensor in enumerate(outputs):
            output = dataclasses.replace(tensor, name=self._unique(f"output{position}"))
            nodes.append(helper.make_node("Identity", [tensor.name], [output.name]))
            declared.append(_declare(output))
        needed, kept = {output.name for output in declared}, []
        for node in reversed(nodes):
            if not needed.isdisjoint(node.output):
                needed.update(node.input)
                kept.append(node)
        graph = helper.make_graph(kept[::-1], name, self._inputs, declared)
        made = (self._shaped.get(output) for node in graph.node for output in node.output)
        graph.value_info.extend(_declare(tensor) for tensor in made if tensor is not None)
        arrays = (pair for pair in self._arrays.items() if pair[0] in needed)
        graph.initializer.extend(numpy_helper.from_array(array, key) for key, array in arrays)
        return graph


def _declare(tensor: Tensor) -> onnx.ValueInfoProto:
    shape = [size if isinstance(size, int) else str(size) for size in tensor.shape]
    return helper.make_tensor_value_info(tensor.name, ELEMENT_TYPES[tensor.dtype], shape)


def _result_dtype(node: onnx.NodeProto, inputs: Iterable[Tensor]) -> str:
    """Raises if the op does not take these inputs."""
    types = {x.name: helper.make_tensor_type_proto(ELEMENT_TYPES[x.dtype], None) for x in inputs}
    schema = onnx.defs.get_schema(node.op_type, OPSET)
    found = onnx.shape_inference.infer_node_outputs(schema, node, types)
    # Older releases of onnx infer nothing for these two.
    if node.op_type in ("LessOrEqual", "GreaterOrEqual"):
        return "bool"
    return _DTYPES[found[node.output[0]].tensor_type.elem_type]
