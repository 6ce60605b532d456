"""`Program.to_onnx`."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

try:
    import onnx
except ModuleNotFoundError as error:
    message = "to_onnx needs the package onnx: run `pip install onnx`, or install sot-jit[onnx]"
    raise ModuleNotFoundError(message, name=error.name) from error

from sot._core import Step
from sot._frameworks.lowering.values import need
from sot._program import onnx_ops, portable, tensors
from sot._program.body import Body, Memories
from sot._program.onnx_graph import ELEMENT_TYPES, OPSET, Graph, Tensor
from sot._program.onnx_layers import LAYERS
from sot._program.segments import new_tensors
from sot._program.values import Value
from sot._version import __version__

#: Protobuf cannot hold 2 GiB. This leaves room for the nodes.
MOST_INLINE_BYTES = 2**31 - 2**26

_NUMBERS = {"bool": "bool", "int": "int64", "float": "float64"}
_ON_SIZES = {"mod": "Mod", "min": "Min", "max": "Max"}


class _Builder(portable.Target):
    """Its slots hold tensors of the graph, also for sizes and numbers."""

    framework, title, layers = "onnx", "ONNX", LAYERS
    emit = onnx_ops.emit

    def __init__(self, body: Body) -> None:
        super().__init__(body)
        self.graph = Graph()
        #: By name, a scalar for each assumption, which is zero or fails the run.
        self._checks: dict[str, Tensor] = {}

    def translate(self, step: Step, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if layer := self.layer_of(step):
            return layer(*args, **kwargs)
        if self.embeds(step):
            layout = self.layouts[step.result.target]
            array = tensors.to_numpy(step.function(*args, **kwargs), layout)
            return self.graph.weight("constant", array, layout.dtype)
        need(not kwargs, "it has no counterpart")
        return onnx_ops.compute_number(self.graph, step, args)

    def embeds(self, step: Step) -> bool:
        return step.result.kind == "tensor" and not step.reads

    def combine(self, name: str, left: Any, right: Any) -> Any:
        is_known = isinstance(left, int) and isinstance(right, int)
        if name == "div" and not is_known:
            return (left - self.combine("mod", left, right)) / right
        if name in _ON_SIZES and not is_known:
            return self.graph.apply(_ON_SIZES[name], left, right)
        return super().combine(name, left, right)

    def size_of(self, tensor: Any, axis: int) -> Any:
        return tensor.apply("Shape").apply("Gather", self.graph.constant(axis, "int64"))

    def require(self, condition: Any, message: str) -> None:
        if not isinstance(condition, Tensor):
            if not condition:
                raise NotImplementedError(f"cannot export to ONNX: {message}")
            return
        # ONNX has no assertion. An index out of range fails, and runtimes then name the node.
        failed, name = (~condition).to("int64"), self._in_plain_words(message)
        check = self.graph.apply("Gather", [0], failed, name=name)
        self._checks[check.name] = check

    def require_shape(self, tensor: Any, sizes: tuple[Any, ...], message: str) -> None:
        for axis, size in enumerate(sizes):
            actual = self.size_of(tensor, axis)
            if isinstance(size, Tensor) and size.name != actual.name:
                self.require(actual == size, message)

    def _in_plain_words(self, message: str) -> str:
        sources, sizes = self.body.sources, self.body.sizes.items()
        names = {str(symbol): f"{sources.name(x)}.shape[{axis}]" for symbol, (x, axis) in sizes}
        return re.sub(r"\bs\d+\b", lambda symbol: names.get(symbol[0], symbol[0]), message)

    def input(self, value: Value) -> Tensor:
        layout = value._layout
        dtype = layout.dtype if layout else _NUMBERS.get(value.dtype)
        if dtype not in ELEMENT_TYPES:
            raise NotImplementedError(f"cannot export the input {value!r} to ONNX")
        if value.weight is None:
            return self.graph.input(value.name, dtype, layout.shape if layout else [])
        array = tensors.to_numpy(value.weight, layout)
        return self.graph.weight(value.name.removeprefix("self."), array, dtype)

    def enter(self, inputs: Sequence[Any]) -> None:
        super().enter(inputs)
        # Inputs that do not fit each other would otherwise fail in some op first.
        for slot, tensor in zip(self.body.inputs, inputs, strict=True):
            if not tensor.is_constant:
                self.slots[slot] = self._after_checks(tensor)

    def output(self, value: Value, result: Any) -> Tensor:
        dtype = value._layout.dtype if value._layout else _NUMBERS[value.dtype]
        return self._after_checks(self.graph.convert(result, dtype))

    def _after_checks(self, tensor: Tensor) -> Tensor:
        """Make a tensor depend on the checks so far. A runtime drops what nothing needs."""
        if not self._checks:
            return tensor
        sizes = sum(self._checks.values(), tensor.apply("Shape"))
        return self.graph.shaped(tensor.apply("Reshape", sizes, allowzero=1), tensor.shape)


def _refuse_inexpressible(builder: _Builder) -> None:
    body, memories = builder.body, Memories(builder.body.segment)
    for step in body.steps:
        memories.add(step)
        if getattr(step.function, "__name__", None) == "apply":
            raise builder.refusal(step, "it runs the Python code of an `autograd.Function`")
        if step.draws:
            raise builder.refusal(step, "it draws random numbers; for dropout, call `eval()` first")
        if any(body.segment.layouts[x].dtype.startswith("complex") for x in new_tensors(step)):
            raise builder.refusal(step, "ONNX does not compute with complex numbers")
        for slot in set(memories.owners(step.written)).intersection(body.written):
            reason = f"it writes to {body.sources.name(slot)}, and a model cannot change its inputs"
            raise builder.refusal(step, f"{reason} or weights")
    if not body.outputs:
        raise builder.refusal(body.steps[-1], "the program returns nothing that it has computed")


def _destination(path: str | os.PathLike[str]) -> Path:
    file = Path(os.fsdecode(path)).expanduser().resolve()
    if file.is_dir() or os.fsdecode(path).endswith(os.sep):
        raise IsADirectoryError(f"to_onnx takes the name of a file, but {path!r} names a folder")
    if file.exists() and not file.is_file():
        raise OSError(f"to_onnx cannot replace {file}, which is not a regular file")
    return file


def _save(model: onnx.ModelProto, file: Path, is_large: bool) -> None:
    """Write into a folder beside the file first, so that a failure leaves what was there."""
    data = f"{file.name}.data"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".sot-", dir=file.parent) as folder:
            draft = Path(folder, file.name)
            onnx.save_model(model, draft, "protobuf", save_as_external_data=is_large, location=data)
            if is_large:
                draft.with_name(data).replace(file.with_name(data))
            draft.replace(file)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(file)) from error


def to_onnx(
    body: Body, takes: Sequence[Value], gives: Sequence[Value], path: str | os.PathLike[str]
) -> Path:
    file = _destination(path)
    builder = _Builder(body)
    _refuse_inexpressible(builder)
    results, _ = portable.convert(builder, [builder.input(value) for value in takes])
    outputs = [builder.output(*pair) for pair in zip(gives, results, strict=True)]
    model = onnx.helper.make_model_gen_version(
        builder.graph.finish(file.stem, outputs),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        producer_name="sot",
        producer_version=__version__,
    )
    _save(model, file, builder.graph.weight_bytes > MOST_INLINE_BYTES)
    return file
