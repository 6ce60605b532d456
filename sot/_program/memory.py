"""How much memory values take, and how much programs move."""

import math
from typing import Any

from sot._core import Operand
from sot._program.objects import Op, Program
from sot._program.segments import Evaluator, split
from sot._program.values import Value

#: Writers that do not read what they overwrite.
_OVERWRITERS = ("copy_", "copyto", "fill", "fill_", "zero_")


def get_memory(value: Any) -> int:
    """Return the bytes of a program's value at its latest sizes, or those of a real tensor."""
    if isinstance(value, Value):
        return math.ceil(math.prod(value.shape) * value._layout.bits / 8) if value._layout else 0
    shape = getattr(value, "shape", None)
    item = value.element_size() if hasattr(value, "element_size") else getattr(value, "itemsize", 0)
    if shape is None or not item:
        raise TypeError(f"expected a value of a program, or a tensor, not {type(value).__name__!r}")
    return int(math.prod(shape) * item)


def analysis_io(program: Program, fused: bool = True) -> float:
    """Return the GB (2**30 bytes) that one run moves, at the symbols' latest values.

    Each native kernel and each op left to the framework reads its inputs and writes its outputs
    once. With `fused=False`, every op does.
    """
    if not isinstance(program, Program):
        raise TypeError(f"expected one of sot.explain(g).programs, not {type(program).__name__!r}")
    if not isinstance(fused, bool):
        raise TypeError(f"fused must be True or False, not {fused!r}")
    total = sum(kernel._bytes for kernel in program.kernels) if fused else 0
    total += sum(_bytes_moved(program, op) for op in program.ops if not (fused and op.native))
    return total / 2**30


def _bytes_moved(program: Program, op: Op) -> int:
    """Count what one op reads and writes on its own. Making a view moves nothing."""
    step = op._step
    fresh = {leaf.target for leaf in step.result.leaves if not leaf.is_view}
    written = [value for value in op.outputs if value._slot in fresh or value._slot in step.written]
    if not written:
        return 0
    arguments = step.arguments
    operands, keywords = split(step, arguments)
    unread = [keywords["out"]] if "out" in keywords else []
    overwrites = op.name in _OVERWRITERS or "setitem" in op.name
    # The others look only at the sizes and the dtype of a tensor.
    if overwrites or op.name.endswith("_like") or op.name.startswith("new_"):
        unread += operands[:1]
    if op.name.endswith("_as"):
        unread += operands[1:2]
    # `add(x, y, out=x)` does read x.
    slots = {slot for argument in arguments if argument not in unread for slot in argument.slots}
    total = sum(get_memory(value) for value in op.inputs if value._slot in slots)
    if "setitem" in op.name:
        return total + round(get_memory(written[0]) * _share(program, written[0], operands[1]))
    return total + sum(map(get_memory, written))


def _share(program: Program, tensor: Value, index: Operand) -> float:
    """Return the part of a tensor that an index selects; all of it where data decides."""
    import numpy as np

    if any(isinstance(slot, int) for slot in index.slots) or 0 in tensor.shape:
        return 1
    evaluator = Evaluator(program._body.segment.symbols)
    try:
        selected = np.broadcast_to(False, tensor.shape)[evaluator.operand(index)]
    except (IndexError, TypeError):  # The framework allows an index that NumPy does not.
        return 1
    return int(np.size(selected)) / math.prod(tensor.shape)
