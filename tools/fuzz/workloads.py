"""Makes a generated tensor program into something that can be called again and again, at scale."""

import contextlib
import math
import random
import textwrap
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tools.fuzz import tensor_programs
from tools.fuzz.choices import Choices
from tools.fuzz.kinds import Case
from tools.fuzz.libraries import Differentiating, Library, library_named
from tools.fuzz.observe import namespace, set_up
from tools.fuzz.program import Program

#: A matrix has between 2^8 and 2^19 elements, and no tensor of the program more than this.
_MOST_ELEMENTS = 1 << 20
#: The longest axis on which statements are tried, since one may square a size.
_FIRST_LENGTH = 32
#: A program stops growing once a call takes this long, as PyTorch's matmuls of halves soon do.
_MOST_SECONDS = 0.05


def _growing_sizes(choices: Choices, most_bits: int) -> list[dict[str, int]]:
    """Return sizes that double up to those of a square, tall or wide matrix."""
    bits = choices.between(8, most_bits)
    short = choices.pick((bits // 2, bits // 2, choices.between(1, bits // 2)))
    lengths = [
        1 << each if choices.chance(50) else choices.between(1 << each, 3 << each - 1)
        for each in (bits - short, short)
    ]
    n, m = lengths[:: choices.pick((1, 1, -1))]
    fixed = {"p": choices.pick((2, 3, 8)), "i": choices.pick((3, 20, 200))}
    limits = (_FIRST_LENGTH << step for step in range(max(bits - short - 3, 1)))
    # Each size keeps its parity, and the two stay unequal, so that a statement stays valid.
    return [{"n": min(n, top + n % 2), "m": min(m, top - 2 + m % 2), **fixed} for top in limits]


def _largest_tensor(program: Program, library: Library, position: int) -> float:
    """Return the most elements that a variable has in one of the calls, or inf if that raises."""
    scope = namespace(library)
    set_up(scope, library, program.calls[position])
    scope.update(zip("xyzikr", scope["arguments"], strict=True))
    body = textwrap.dedent("\n".join(line.text for line in program.lines[1:]))
    try:
        exec(body.partition("return")[0], scope)
    except Exception:
        return math.inf
    tensors = (value for value in scope.values() if isinstance(value, library.tensor_types))
    return max(math.prod(tensor.shape) for tensor in tensors)


def scaled_program(case: Case) -> Program | None:
    """Return the case's program with one call, the largest that fits; None if all raise."""
    library, choices = library_named(case.framework), Choices(random.Random(case.seed).randrange)
    # Paddle's gradient of an extreme takes time that grows with the square of the size.
    is_fragile = (case.kind, case.framework) == ("gradients", "paddle")
    sizes = _growing_sizes(choices, 11 if is_fragile else 18)
    program = tensor_programs.generate_at_sizes(choices, library, case.kind == "gradients", sizes)
    largest = None
    for position, call in enumerate(program.calls):
        start = time.thread_time()
        if _largest_tensor(program, library, position) > _MOST_ELEMENTS:
            break
        largest = program._replace(calls=[call])
        if case.kind == "gradients":
            # Some of eager's backward passes take far longer than their forward ones.
            with contextlib.suppress(Exception):
                workload = Workload(largest, library)
                workload.seconds(workload.function, 1)
        # The first call may load libraries.
        if position > 0 and time.thread_time() - start > _MOST_SECONDS:
            break
    return largest


class Workload:
    """Each call finds the same values, and is followed by a backward pass if it can have one."""

    def __init__(self, program: Program, library: Library) -> None:
        scope = namespace(library)
        inputs = set_up(scope, library, program.calls[0])
        exec(compile(program.source(), "<generated>", "exec"), scope)
        self.function: Callable[..., Any] = scope["program"]
        self.mode = scope["mode"]
        self._library, self._arguments, self._leaves = library, scope["arguments"], inputs.leaves
        # A view whose elements overlap cannot be assigned to, but its base can.
        tensors = [*inputs.bases, *self._arguments[:3]]
        memories = [memory for memory in map(library.memory, tensors) if memory.flags.c_contiguous]
        self._saved = [(memory, memory.copy()) for memory in memories]
        self._bases, self._is_partial = inputs.bases, scope["passes"] == "partial"

        def places() -> list[tuple[int, int]]:
            return [np.lib.array_utils.byte_bounds(library.memory(each)) for each in tensors]

        before = places()
        with np.errstate(all="ignore"):
            results = self.function(*self._arguments)
        if places() != before:
            raise ValueError("the program moves or resizes an argument, which cannot be restored")
        self._saved = [pair for pair in self._saved if pair[0].tobytes() != pair[1].tobytes()]
        self._seeds = {
            position: inputs.tensor(tuple(result.shape), library.dtype(result))
            for position, result in enumerate(results)
            if library.needs_gradient(result)
        }

    def _with_backward(self, function: Callable[..., Any]) -> Callable[..., Any]:
        library, seeds = self._library, list(self._seeds.values())
        if not (seeds and isinstance(library, Differentiating)):
            return function

        def both_passes(*arguments: Any) -> None:
            results = function(*arguments)
            outputs = [results[position] for position in self._seeds]
            if self._is_partial:
                library.gradients(outputs, self._leaves, seeds)
            else:
                library.lib.autograd.backward(outputs, seeds)

        return both_passes

    def seconds(self, function: Callable[..., Any], calls: int) -> float:
        """Return the mean processor time of some calls, which leaves out restoring their values."""
        call, arguments, total = self._with_backward(function), self._arguments, 0.0
        blocks, length = (calls, 1) if self._saved else (1, calls)
        for _ in range(blocks):
            for memory, values in self._saved:
                memory[...] = values
            start = time.thread_time()
            for _ in range(length):
                call(*arguments)
            total += time.thread_time() - start
        return total / calls
