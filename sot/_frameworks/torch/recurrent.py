"""PyTorch's recurrent layers and their cells as graph operations, by name."""

import functools
from collections.abc import Sequence
from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import matrices
from sot._frameworks.lowering.charges import PER_CALL, charge_passes
from sot._frameworks.lowering.values import Lowerings, is_exported, need, need_single_or_double
from sot._frameworks.torch.matmul import linear
from sot._frameworks.torch.pointwise import POINTWISE

RECURRENT = Lowerings()

#: In the order of the attribute `kind` of the graph's `recurrent`.
_KINDS = ("rnn_tanh", "rnn_relu", "gru", "lstm")
#: From this many multiplications for each gate of a step, oneDNN's LSTM is ahead.
_LARGE_STEP = 1 << 23


def _reversed(b: Builder, x: Value) -> Value:
    return b.slice(x, 0, x.shape[0] - 1, x.shape[0], -1)


def _direction(
    b: Builder, kind: str, x: Value, state: Sequence[Value], weights: Sequence[Value], back: bool
) -> tuple[Value, Value, Value]:
    """Return the hidden states of all steps, the last one, and the last cell."""
    from_input, from_state, *biases = weights
    terms = linear(b, x, from_input, *biases[:1])
    bias = biases[1] if biases else b.broadcast(b.to(0.0, x.dtype), from_state.shape[:1])
    terms = _reversed(b, terms) if back else terms
    found = b.call("recurrent", terms, from_state, bias, *state, kind=_KINDS.index(kind))
    steps = x.shape[0]
    charge_passes(b, terms, 4)
    b.charge(b.estimate(steps) * PER_CALL)
    hidden = b.slice(found, 0, 0, steps, 1)
    last, cell = (b.slice(found, 0, position, 1, 1) for position in (steps - 1, steps))
    return _reversed(b, hidden) if back else hidden, last, cell


def _layers(kind: str, b: Builder, x: Value, first: Any, weights: Any, *options: Any) -> Any:
    need(len(options) == 6 and isinstance(options[0], bool), "a packed sequence")
    has_biases, count, _, _, is_bidirectional, is_batch_first = options
    need(not is_exported(b), "a recurrent layer")
    need(x.dtype == "float32", "a dtype other than float32")
    directions, each = 1 + is_bidirectional, 2 + 2 * has_biases
    need(len(weights) == count * directions * each, "projections")
    _, batch, size = (first[0] if kind == "lstm" else first).shape
    step = b.estimate(batch * size * size)
    need(kind != "lstm" or step < _LARGE_STEP, matrices.SLOWER)
    need(matrices.library_kernel_pays(b, x, step), matrices.SLOWER)
    states = first if kind == "lstm" else (first, first)
    x = b.permute(x, (1, 0, 2)) if is_batch_first else x
    found = []
    for layer in range(count):
        for number in range(layer * directions, (layer + 1) * directions):
            state = [b.reshape(b.slice(s, 0, number, 1, 1), s.shape[1:]) for s in states]
            own = weights[number * each : (number + 1) * each]
            found.append(_direction(b, kind, x, state, own, number > layer * directions))
        x = b.concat([hidden for hidden, _, _ in found[-directions:]], 2)
    ends = [b.concat([each[part] for each in found], 0) for part in range(1, 2 + (kind == "lstm"))]
    return b.copy(b.permute(x, (1, 0, 2))) if is_batch_first else x, *ends


def _cell(kind: str, b: Builder, x: Value, state: Any, *weights: Any) -> Any:
    padded: tuple[Any, ...] = (*weights, None, None)
    from_input, from_state, input_bias, state_bias = padded[:4]
    hidden, cell = state if kind == "lstm" else (state, None)
    need_single_or_double(x, hidden, cell, *weights)
    terms, sums = linear(b, x, from_input, input_bias), linear(b, hidden, from_state, state_bias)
    size = hidden.shape[-1]
    charge_passes(b, terms, 3)

    def gate(source: Value, number: int) -> Value:
        return b.slice(source, source.ndim - 1, number * size, size, 1)

    def total(function: str, number: int) -> Any:
        return POINTWISE[function](b, gate(terms, number) + gate(sums, number))

    if kind == "lstm":
        cell = total("sigmoid", 1) * cell + total("sigmoid", 0) * total("tanh", 2)
        return total("sigmoid", 3) * POINTWISE["tanh"](b, cell), cell
    if kind == "gru":
        fresh = POINTWISE["tanh"](b, gate(terms, 2) + total("sigmoid", 0) * gate(sums, 2))
        return (hidden - fresh) * total("sigmoid", 1) + fresh
    return total(kind.removeprefix("rnn_"), 0)


for _kind in _KINDS:
    RECURRENT.add(_kind, functools.partial(_layers, _kind))
    RECURRENT.add(f"{_kind}_cell", functools.partial(_cell, _kind))
