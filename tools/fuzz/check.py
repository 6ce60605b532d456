"""Compares a program's translated run with its eager run, and shrinks one that fails."""

import collections
import itertools
import re
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import sot
from sot import _core
from tools.fuzz.interleaving import Earlier
from tools.fuzz.libraries import Array, Library
from tools.fuzz.observe import Fact, observe
from tools.fuzz.program import Program
from tools.fuzz.rounding import Blur, differing, explained

#: Noise has a random sign, so it may take many runs to meet one sign of a zero, or to cross a step.
_NOISY_RUNS = 400
_OVERFLOW = re.compile("overflow encountered in (matmul|dot)")

#: Equal kernels compile once while any function holds them.
_recent: collections.deque[Any] = collections.deque(maxlen=200)


class Verdict(NamedTuple):
    problem: str | None
    #: Whether machine code gave any result, and whether it did so with a node for gradients.
    ran_native: bool
    differentiated: bool


def _beyond_rounding(
    program: Program, library: Library, doubts: dict[str, tuple[Array, Array, Array]]
) -> str | None:
    """Describe what noise does not explain, of the numbers that differ in a program's one call."""
    can_round = any(line.blurred for line in program.lines)
    for seed in range(_NOISY_RUNS if can_round else 0):
        if not any(wrong.any() for *_, wrong in doubts.values()):
            return None
        for where, _, noisy in observe(program, library, blur=Blur(library, seed))[0]:
            if where in doubts and noisy is not None and noisy.shape == doubts[where][0].shape:
                want, got, wrong = doubts[where]
                wrong[...] &= ~explained(want, got, noisy)
    for where, (want, got, wrong) in doubts.items():
        if wrong.any():
            at = int(np.argmax(wrong))
            return (
                f"{where}: {wrong.sum()} of {wrong.size} values differ; at {at} "
                f"expected {want.flat[at]!r}, got {got.flat[at]!r}"
            )
    return None


def _only_eager_overflows(eager: list[Fact], translated: list[Fact]) -> bool:
    """A matmul may be finite where NumPy's order of adding overflows; see docs/limits.md."""
    want, got = (
        len(_OVERFLOW.findall(str([fact[1] for fact in run if fact[0] in ("warnings", "result")])))
        for run in (eager, translated)
    )
    return want > got


def _reads_unset_memory(facts: list[Fact]) -> bool:
    """Paddle reads the size of a last axis at rank 0, so its error varies by itself."""
    errors = [str(fact.description) for fact in facts if fact.where == "result"]
    return any(words in error for error in errors for words in ("-1-th axis", "dims size is 0"))


def _difference(
    program: Program, library: Library, eager: list[Fact], translated: list[Fact]
) -> str | None:
    if _only_eager_overflows(eager, translated) or _reads_unset_memory([*eager, *translated]):
        return None
    doubts = {}
    for want, got in itertools.zip_longest(eager, translated, fillvalue=Fact("end", "nothing")):
        if want[:2] != got[:2]:
            return f"{want.where}: expected {want.description}, got {got.description}"
        if want.numbers is None or got.numbers is None:
            continue
        if want.numbers.tobytes() != got.numbers.tobytes():
            # A gradient is a sum of any number of zeros besides its terms.
            signed_zeros = not want.where.startswith("gradients")
            wrong = np.asarray(differing(want.numbers, got.numbers, signed_zeros))
            doubts[want.where] = want.numbers, got.numbers, wrong
    return _beyond_rounding(program, library, doubts) if doubts else None


def _fits_an_earlier_schedule(program: Program, library: Library, translated: list[Fact]) -> bool:
    """A replay that meets a change goes back, as if the change had come there; never later."""
    for instructions in itertools.count():
        earlier = Earlier(instructions)
        (eager,) = observe(program, library, earlier.wrap)
        if not earlier.acted:
            break
        if not _difference(program, library, eager, translated):
            return True
    return False


def _warnings(run: list[list[Fact]]) -> list[object]:
    return [fact.description for facts in run for fact in facts if fact.where == "warnings"]


def compare(program: Program, library: Library, wrap: Callable[[Any], Any]) -> str | None:
    """An internal fault of sot's shows as a warning that eager does not give."""
    eager = observe(program, library)
    translated = observe(program, library, wrap)
    if _warnings(eager) != _warnings(translated):
        # PyTorch gives some warnings only once in a process.
        eager = observe(program, library)
    for number, (call, *facts) in enumerate(zip(program.calls, eager, translated, strict=True)):
        # The calls of a program that can round do not depend on each other.
        single = program._replace(calls=[call])
        problem = _difference(single, library, *facts)
        if problem and not (
            program.interleaves and _fits_an_earlier_schedule(single, library, facts[1])
        ):
            return f"call {number}, {problem}"
    return None


def check(program: Program, library: Library) -> Verdict:
    """Compare the program under the decorator with its eager run."""

    def translate(function: Any) -> Any:
        _recent.append(sot.symbolic_translate(function))
        if program.exit_period is not None:
            _core.force_loops(_recent[-1], program.exit_period)
        return _recent[-1]

    problem = compare(program, library, translate)
    runs, differentiable_runs = _core.native_runs(_recent[-1])
    if program.exit_period is not None:
        runs = sum(loop[2] for loop in _core.native_loops(_recent[-1]))
    return Verdict(problem, runs > 0, differentiable_runs > 0)


def _smaller(program: Program) -> Iterator[Program]:
    """Yield the program without a call, without a block, or with a block's body in its place."""
    calls, lines = program.calls, program.lines
    for index in reversed(range(len(calls))):
        yield program._replace(calls=calls[:index] + calls[index + 1 :])
    depths = [len(line.text) - len(line.text.lstrip()) for line in lines]
    for begin in reversed(range(len(lines))):
        after = (end for end in range(begin + 1, len(lines)) if depths[end] <= depths[begin])
        end = next(after, len(lines))
        yield program._replace(lines=lines[:begin] + lines[end:])
        if end > begin + 1 and depths[begin]:
            body = [line._replace(text=line.text[4:]) for line in lines[begin + 1 : end]]
            yield program._replace(lines=lines[:begin] + body + lines[end:])


def shrink(program: Program, library: Library, problem: str, seconds: float) -> tuple[Program, str]:
    """Return a smaller program that fails too, and its problem."""
    deadline, position, tried = time.process_time() + seconds, 0, 0
    while time.process_time() < deadline:
        candidates = list(_smaller(program))
        if tried >= len(candidates):
            break
        candidate = candidates[position % len(candidates)]
        try:
            found = check(candidate, library).problem
        except (SyntaxError, NameError, KeyError):
            found = None
        if found:
            program, problem, tried = candidate, found, 0
        else:
            position, tried = position + 1, tried + 1
    return program, problem
