"""A run of a segment's steps as a function of its own: what goes in and what comes out."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from sot._core import Dim, Segment, Step
from sot._program.segments import Slot, axes_bound_by, made_by, new_tensors, shape_of, symbols_in
from sot._program.values import Sources


class Body(NamedTuple):
    """What every exporter works from."""

    segment: Segment
    sources: Sources
    steps: list[Step]
    inputs: list[Slot]
    outputs: list[Slot]
    #: The symbols that are read from an input's sizes, as its register and the axis.
    sizes: dict[Slot, tuple[Slot, int]]
    #: The tensors whose recorded sizes went into the program, which must therefore check them.
    checked: set[int]
    #: All that some step, check or output uses.
    used: set[Slot]
    #: The inputs whose memory is written, directly or through a view.
    written: list[int]
    #: The views that the steps make, and the tensors whose memory these use.
    shared: set[Slot]


def asks_setting(step: Step) -> bool:
    """Tell whether a step only guards a setting, having come after a switch of mode."""
    return step.kind == "host" and step.result.kind == "equal" and not step.reads


def squeezes(step: Step) -> bool:
    """Tell whether a result's rank follows from sizes. Python may look at a rank unnoticed."""
    return step.name.rpartition(".")[2] == "squeeze"


class Memories:
    """Tracks which tensors each view may share its memory with."""

    def __init__(self, segment: Segment) -> None:
        self._layouts = segment.layouts
        self.bases: dict[Slot, list[Slot]] = {}

    def add(self, step: Step) -> None:
        """Take note of a step's views."""
        for leaf in step.result.leaves:
            if leaf.is_view:
                self.bases[leaf.target] = self.owners(x for x in step.reads if x in self._layouts)

    def owners(self, tensors: Iterable[Slot]) -> list[Slot]:
        """List the tensors, none of them a known view, whose memory the given ones may use."""
        bases = (self.bases.get(tensor, [tensor]) for tensor in tensors)
        return list(dict.fromkeys(owner for base in bases for owner in base))


def _checked(segment: Segment, steps: list[Step]) -> set[int]:
    measured = set(segment.measured)
    return {x for step in steps for x in new_tensors(step) if x in measured or squeezes(step)}


def _free(
    segment: Segment, steps: list[Step], checked: set[int], outputs: list[Slot]
) -> list[Slot]:
    """List what the steps, checks and outputs use, in the order of first use."""
    used = [slot for step in steps for slot in step.reads]
    for tensor in sorted(checked):
        bound = axes_bound_by(segment, tensor)
        used += [symbol for symbol in symbols_in(shape_of(segment, tensor)) if symbol not in bound]
    return list(dict.fromkeys(used + outputs))


def sizes_shown(
    segment: Segment, tensors: list[Slot], wanted: Container[Slot]
) -> dict[Slot, tuple[Slot, int]]:
    """Find the first tensor and axis whose size is each of the `wanted` symbols."""
    sizes: dict[Slot, tuple[Slot, int]] = {}
    for register in tensors:
        for axis, size in enumerate(shape_of(segment, register)):
            if isinstance(size, Dim) and size in wanted:
                sizes.setdefault(size, (register, axis))
    return sizes


def _assemble(sources: Sources, steps: list[Step], outputs: list[Slot], checked: set[int]) -> Body:
    segment = sources.segment
    made = {slot for step in steps for slot in made_by(segment, step)}
    used = _free(segment, steps, checked, outputs)
    inputs = [slot for slot in used if slot not in made]
    sizes = sizes_shown(segment, inputs, inputs)
    inputs = sorted((slot for slot in inputs if slot not in sizes), key=sources.rank)

    memories, written = Memories(segment), set()
    for step in steps:
        memories.add(step)
        written.update(memories.owners(step.written))
    changed = [slot for slot in inputs if isinstance(slot, int) and slot in written]
    shared = set(memories.bases).union(*memories.bases.values())
    return Body(
        segment, sources, steps, inputs, outputs, sizes, checked, set(used), changed, shared
    )


def _guarded_arithmetic(segment: Segment, sources: Sources, used: list[Slot]) -> list[Step]:
    """Turn the guards that compute a used scalar from other scalars, as in `lr / 2`, into steps."""
    steps, needed = [], set(used)
    for guard in reversed(segment.guards):
        slot = guard.expected.slot
        step = guard.as_step() if slot in needed and slot not in segment.layouts else None
        if step and step.reads and all(_is_scalar(sources, part) for part in step.reads):
            steps.append(step)
            needed.update(step.reads)
    return steps[::-1]


def _is_scalar(sources: Sources, slot: Slot) -> bool:
    guard = sources.guard_of(slot)
    if isinstance(slot, Dim) or guard is None:
        return isinstance(slot, Dim)
    return guard.expected.kind == "type" and guard.expected.operand.value in (float, complex, str)


def whole(segment: Segment, sources: Sources) -> Body:
    """Take all steps, with inputs that are as close to the function's arguments as they can be."""
    steps = [step for step in segment.steps if not asks_setting(step)]
    made = {slot for step in steps for slot in made_by(segment, step)}
    outputs = [slot for slot in segment.exits[-1] if slot in made]
    checked = _checked(segment, steps)
    steps = _guarded_arithmetic(segment, sources, _free(segment, steps, checked, [])) + steps
    used = _free(segment, steps, checked, [])
    # No guard stands in front of an exported program, so it checks its inputs' sizes as well.
    # A tensor that only lends a size is an input too.
    for register in segment.layouts.keys() - made:
        lends = any(symbol in used for symbol in axes_bound_by(segment, register))
        if lends or (register in used and register in segment.measured):
            checked.add(register)
    lent = sorted(register for register in checked if register not in made)
    return _assemble(sources, steps, outputs + lent, checked)._replace(outputs=outputs)


def with_guards(body: Body) -> Body:
    """Turn the guards on a whole body's sizes and numbers into its first steps.

    Those on anything else stand for constants, as the guard on an argument `training=False` does.
    Raises NotImplementedError for a guard that reads both kinds.
    """
    segment, sources = body.segment, body.sources
    known = {*body.inputs, *sizes_shown(segment, body.inputs, segment.symbols)}
    steps = []
    for guard in segment.guards:
        step = guard.as_step()
        if not step or not all(_is_scalar(sources, slot) for slot in step.reads):
            continue
        if step.reads and known.issuperset(step.reads):
            steps.append(step)
            known.update(made_by(segment, step))
        elif not known.isdisjoint(step.reads):
            missing = ", ".join(sources.name(slot) for slot in step.reads if slot not in known)
            raise NotImplementedError(
                f"cannot export the guard `{step.condition or step.name}`: it reads {missing}, "
                "which changes from call to call and is no input of the program"
            )
    # The body's steps without a line are some of the same guards.
    steps += [step for step in body.steps if step.stack or step.kind != "host"]
    tensors = {slot for slot in body.inputs if isinstance(slot, int) and slot in segment.layouts}
    return body._replace(steps=steps, checked=body.checked | tensors)


def partition(segment: Segment, sources: Sources, begin: int, end: int) -> Body:
    """Take some of the steps, with all the outputs that replay needs to go on after them."""
    steps = [step for step in segment.steps[begin:end] if not asks_setting(step)]
    made = [slot for step in steps for slot in made_by(segment, step)]
    rest = segment.steps[end:]
    later = {slot for needs in (segment.exits if rest else segment.exits[-1:]) for slot in needs}
    for step in rest:
        later.update(step.reads, *(symbols_in(shape_of(segment, x)) for x in new_tensors(step)))

    live: list[Slot] = [x for x in made if isinstance(x, int) and segment.last_use[x] >= end]
    outputs = list(dict.fromkeys([slot for slot in segment.exits[-1] if slot in live] + live))
    # Replay checks the outputs' sizes, for which it needs every symbol in them.
    later.update(*(symbols_in(shape_of(segment, register)) for register in live))
    shown = {symbol for register in live for symbol in axes_bound_by(segment, register)}
    outputs += [s for s in made if isinstance(s, Dim) and s in later and s not in shown]
    return _assemble(sources, steps, outputs, _checked(segment, steps))
