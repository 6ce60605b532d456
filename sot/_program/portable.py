"""Rebuilds a program in another framework, by way of the lowerings and the graph IR.

First the lowerings turn the steps into one graph, in which writes and views have become plain
values. A step without a lowering stays *outside* it: its arguments are outputs of the graph, and
its results are further inputs. Then the target emits the graph's nodes and those steps, in order.
"""

import functools
import importlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from sot import _core
from sot._core import Condition, Graph, Node, Step, Unsupported, ValueCheck
from sot._frameworks.lowering.declining import diagnose
from sot._frameworks.tables import TENSOR
from sot._program import segments
from sot._program.body import Body, sizes_shown
from sot._program.segments import Evaluator, Size, Slot, evaluate, new_tensors, tensors_of
from sot._program.values import Value
from sot._program.walk import Walker, describe


def _explain(error: Exception) -> str:
    return str(error) if isinstance(error, Unsupported) else repr(error)


class Target(Walker):
    """A walker that builds a graph of some framework."""

    framework: str
    #: What errors call it.
    title: str
    #: The calls of other frameworks that have a counterpart, by framework and name.
    layers: dict[tuple[str | None, str], Callable[..., Any]]
    #: Builds a node. An `input` or a `scalar` gets its value as the operand.
    emit: ClassVar[Callable[[Any, Node, list[Any]], Any]]
    #: Builds a call that stays as it is, or is among the `layers`.
    translate: ClassVar[Callable[[Any, Step, list[Any], dict[str, Any]], Any]]

    def call(self, step: Step, args: list[Any], kwargs: dict[str, Any]) -> Any:
        try:
            return self.translate(step, args, kwargs)
        except Exception as error:
            raise self.refusal(step, _explain(error)) from error

    def sequence(self, cls: type, items: Any) -> Any:
        return items

    def layer_of(self, step: Step) -> Callable[..., Any] | None:
        name = step.name.rpartition(".")[2].strip("_")
        ranks = [len(self.layouts[slot].shape) for slot in tensors_of(self.body.segment, step)]
        is_matmul = name != "dot" or all(1 <= rank <= 2 for rank in ranks)
        is_pure = not step.written and not step.draws
        return self.layers.get((step.framework, name)) if is_matmul and is_pure else None

    def embeds(self, step: Step) -> bool:
        """Tell whether `translate` can make a call now, and keep its result as a constant."""
        return False

    def refusal(self, step: Step, reason: str) -> NotImplementedError:
        return NotImplementedError(f"cannot export {describe(step)} to {self.title}: {reason}")


#: The elementwise nodes whose function has one name in PyTorch and Paddle, and another in the IR.
_RENAMED = {
    **{name: f"bitwise_{name}" for name in ("and", "or", "xor", "not")},
    "shl": "bitwise_left_shift",
    "shr": "bitwise_right_shift",
    "select": "where",
    "floor_div": "floor_divide",
    "floor_mod": "remainder",
    "rint": "round",
}


def emit_common(module: Any, node: Node, operands: list[Any]) -> Any:
    """Build a node that PyTorch and Paddle spell alike, with the functions of either `module`."""
    x = operands[0]
    match node.op:
        case "input":
            return x
        case "dot":
            return module.matmul(*operands)
        case "cummax" | "cummin":
            return getattr(module, node.op)(x, *node.attributes["axis"])
        case "result":
            return x[node.ints[0]]
        case "cbrt":
            return module.copysign(module.abs(x) ** (1 / 3), x)
    if node.attributes:
        raise Unsupported("it has no counterpart")
    return getattr(module, _RENAMED.get(node.op, node.op))(*operands)


@functools.cache
def _specs(framework: str) -> dict[int, Any]:
    rows = importlib.import_module(f"sot._frameworks.{framework}").describe().rows
    return {id(function): (function, row) for function, row in rows}


class _Drafter(Walker):
    """The first stage. Its slots hold values of the graph."""

    def __init__(self, target: Target) -> None:
        super().__init__(target.body)
        self._target = target
        symbols = self.body.segment.symbols
        self._draft = _core.GraphDraft(list(symbols.values()))
        self._draft.is_exported = True
        self._draft.set_origin(0)
        self.slots.update({symbol: self._draft.size(symbol) for symbol in symbols})
        self._builder = self._draft.builder([])
        self._outputs: list[_core.Value] = []
        #: What lowerings have declined.
        self._declined: dict[Step, str] = {}
        #: The registers behind the graph's inputs and scalars.
        self.sources: dict[str, list[int]] = {"input": [], "scalar": []}
        #: Each step, whether it is lowered, and outputs of the graph by register: if so its results
        #: whose sizes matter, and if not its arguments.
        self.plan: list[tuple[Step, bool, dict[int, int]]] = []

    def sequence(self, cls: type, items: Any) -> Any:
        return items

    def admit(self, slot: Slot | None) -> None:
        """Make a value that comes from outside the graph."""
        if not isinstance(slot, int):
            return
        layout = self.layouts.get(slot)
        if layout is None and Value(self.body.sources, slot).dtype == "complex":
            raise TypeError("the graph has no complex numbers")
        if layout is None:
            self.slots[slot] = self._draft.number()
        else:
            self.slots[slot] = self._draft.input(layout.dtype, layout.shape)
        self.sources["input" if layout else "scalar"].append(slot)

    def output(self, register: Slot, dtype: str | None = None) -> int:
        """Make a tensor's present value an output, and return its number."""
        tensor = self.slots[register]
        self._outputs.append(self._builder.copy(self._builder.to(tensor, dtype or tensor.dtype)))
        return len(self._outputs) - 1

    def finish(self) -> tuple[Graph, list[Condition]]:
        return self._draft.finish(self._outputs)

    def perform_all(self) -> None:
        for position, step in enumerate(self.body.steps):
            self._draft.set_origin(position)
            self.perform(step)

    def perform(self, step: Step) -> None:
        target = self._target
        try:
            if step.kind == "tensor" and not self._stays(step) and self._lower(step):
                checked, made = self.body.checked, new_tensors(step)
                sized = [slot for slot in made if slot in checked or self.layouts[slot].bound_axes]
                self.plan.append((step, True, {slot: self.output(slot) for slot in sized}))
            elif step.kind != "state":
                self._leave_outside(step)
        except NotImplementedError:
            raise
        except Exception as error:
            raise target.refusal(step, str(error) or "it has no counterpart") from error

    def _stays(self, step: Step) -> bool:
        """Tell whether the target can make the call as it is, which beats taking it apart."""
        is_plain = all(x.kind == "tensor" and not x.is_view for x in step.result.leaves)
        is_own = step.framework == self._target.framework and is_plain and not step.written
        return is_own or self._target.layer_of(step) is not None

    def _lower(self, step: Step) -> bool:
        _, spec = _specs(str(step.framework)).get(id(step.function), (None, TENSOR))
        # The engine keeps such a write from native code only for the sake of autograd, and
        # such a view because a region has one framework.
        is_held_back = step.writes_history or segments.crosses_frameworks(self.body.segment, step)
        lower = step.lower or (spec.lower if is_held_back else None)
        if lower is None or step.draws:
            if spec.lower:
                self._declined[step] = "its arguments, or a mode such as autocast"
            return False
        layouts = filter(None, map(self.layouts.get, segments.returned_by(step)))
        symbols = self.body.segment.symbols
        builder = self._draft.builder([(x.dtype, evaluate(x.shape, symbols)) for x in layouts])
        try:
            args, kwargs = self.arguments(step)
            for pair in segments.pair_leaves(step.result, lower(builder, *args, **kwargs)):
                self._keep(*pair)
        except Exception as error:
            declines = isinstance(error, Unsupported)
            reason, is_fault = (str(error), False) if declines else diagnose(error)
            # A lowering that declines may have written already.
            if step.written or is_fault:
                raise
            self._declined[step] = reason
            return False
        return True

    def _keep(self, expected: ValueCheck, result: Any) -> None:
        layout = self.layouts[expected.target]
        # The recorded sizes may be guesses, so the graph keeps its own.
        latest = tuple(map(self._builder.estimate, result.shape))
        recorded = evaluate(layout.shape, self.body.segment.symbols)
        if result.dtype != layout.dtype or latest != recorded:
            raise Unsupported("its lowering gives another result")
        self.slots[expected.target] = result if expected.is_view else self._builder.copy(result)

    def _leave_outside(self, step: Step) -> None:
        target, leaves = self._target, step.result.leaves
        is_own = step.framework in (None, target.framework)
        if not is_own and not target.layer_of(step) and not target.embeds(step):
            reason = f"sot knows no counterpart of this {step.framework} call"
            detail = f", because of {self._declined[step]}" if step in self._declined else ""
            raise target.refusal(step, reason + detail)
        shares = any(leaf.is_view for leaf in leaves) and any(s.written for s in self.body.steps)
        if step.written or shares:
            raise target.refusal(step, "its effect on memory that is shared cannot be expressed")
        # Only NumPy promotes the operands of a matmul.
        dtype = self.layouts[leaves[0].target].dtype if step.framework == "numpy" else None
        tensors = tensors_of(self.body.segment, step)
        self.plan.append((step, False, {slot: self.output(slot, dtype) for slot in tensors}))
        for leaf in leaves:
            self.admit(leaf.slot)


class _Emitter:
    """The second stage."""

    def __init__(self, target: Target, graph: Graph, sources: dict[str, list[int]]) -> None:
        self._target, self._sources = target, sources
        self._nodes, self._outputs = graph.nodes, graph.outputs
        self._built: dict[int, Any] = {}
        #: What has come from outside the graph, by register, as it was before any write.
        self.given: dict[Slot, Any] = dict(target.slots)

    def shape(self, output: int) -> list[Size]:
        return self._nodes[self._outputs[output]].shape

    def value(self, output: int) -> Any:
        missing, pending = set(), [self._outputs[output]]
        while pending:
            number = pending.pop()
            if number not in missing and number not in self._built:
                missing.add(number)
                pending += self._nodes[number].operands
        for number in sorted(missing):
            self._built[number] = self._build(self._nodes[number])
        return self._built[self._outputs[output]]

    def _build(self, node: Node) -> Any:
        operands = [self._built[operand] for operand in node.operands]
        if node.op in self._sources:
            operands = [self.given[self._sources[node.op][node.ints[0]]]]
        try:
            return self._target.emit(node, operands)
        except Exception as error:
            step = self._target.body.steps[node.origin]
            raise self._target.refusal(step, _explain(error)) from error


class _Sizes:
    """Ties the sizes that were recorded for lowered results to those that the graph computes."""

    def __init__(self, target: Target) -> None:
        self._target = target
        #: Other values of the symbols, at which sizes that agreed by chance differ.
        symbols = enumerate(target.body.segment.symbols.items(), 2)
        self._probe = Evaluator({symbol: value * factor for factor, (symbol, value) in symbols})
        self.coincidences: list[str] = []

    def take(self, step: Step, register: int, shape: list[Size]) -> None:
        target, probe = self._target, self._probe
        layout = target.layouts[register]
        binders = {axis: symbol for symbol, axis in layout.bound_axes.items()}
        for axis, (recorded, size) in enumerate(zip(layout.shape, shape, strict=True)):
            if axis in binders:
                target.slots[binders[axis]] = target.compute(size)
                probe.slots[binders[axis]] = probe.compute(size)
            elif recorded != size and register in target.body.checked:
                message = f"the result of {describe(step)} must have the size {recorded}"
                target.require(target.compute(size) == target.compute(recorded), message)
                if probe.compute(size) != probe.compute(recorded):
                    self.coincidences.append(f"{message} on axis {axis}")


def convert(target: Target, inputs: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Build the target's program. Returns its outputs, and the last values of written inputs."""
    body = target.body
    drafter = _Drafter(target)
    for slot in body.inputs:
        try:
            drafter.admit(slot)
        except TypeError as error:
            user = next((step for step in body.steps if slot in step.reads), body.steps[0])
            raise target.refusal(user, str(error)) from error
    drafter.perform_all()
    results = [*body.outputs, *body.written]
    numbers = {slot: drafter.output(slot) for slot in results if slot in target.layouts}
    graph, conditions = drafter.finish()

    # Any size may turn up in the graph, whether or not the steps use it.
    outside = [step for step, is_lowered, _ in drafter.plan if not is_lowered]
    target.body = _with_all_sizes(body, outside)
    target.enter(inputs)
    emitter, sizes = _Emitter(target, graph, drafter.sources), _Sizes(target)
    for step, is_lowered, outputs in drafter.plan:
        for register, output in outputs.items():
            if is_lowered:
                sizes.take(step, register, emitter.shape(output))
            else:
                target.slots[register] = emitter.value(output)
        if not is_lowered:
            target.perform(step)
            emitter.given |= {x: target.slots[x] for x in segments.made_by(body.segment, step)}
    for condition in conditions:
        target.require(target.compute(condition), f"the program assumes {condition}")
    values = [emitter.value(numbers[s]) if s in numbers else target.slots[s] for s in results]
    if sizes.coincidences:
        message = (
            f"the export takes only some sizes: {sizes.coincidences[0]}, as it had by chance when "
            "it was recorded. Call the function at other sizes, and export the new program"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    return values[: len(body.outputs)], values[len(body.outputs) :]


def _with_all_sizes(body: Body, outside: list[Step]) -> Body:
    segment = body.segment
    sizes = sizes_shown(segment, body.inputs, segment.symbols.keys() - body.inputs) | body.sizes
    # The graph relies on the sizes of what comes from outside it, and these may have been guessed.
    made = [tensor for step in outside for tensor in new_tensors(step)]
    guessed = [tensor for tensor in made if segments.symbols_in(segment.layouts[tensor].shape)]
    checked = body.checked.union(guessed)
    return body._replace(sizes=sizes, used=body.used.union(segment.symbols), checked=checked)
