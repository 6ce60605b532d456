"""The kinds of program, and the one that a seed stands for."""

import functools
import random
import time
from collections.abc import Callable
from typing import NamedTuple

from tools.fuzz import (
    element_programs,
    loop_programs,
    python_programs,
    shared_programs,
    tensor_programs,
)
from tools.fuzz.check import Verdict, check, shrink
from tools.fuzz.choices import Choices
from tools.fuzz.libraries import Library, library_named
from tools.fuzz.program import Program

GENERATORS: dict[str, Callable[[Choices, Library], Program]] = {
    "python": python_programs.generate,
    "loops": loop_programs.generate,
    "elements": element_programs.generate,
    "shared": shared_programs.generate,
    "tensors": tensor_programs.generate,
    "gradients": functools.partial(tensor_programs.generate, gradients=True),
}
_SECONDS_TO_SHRINK = 2


class Case(NamedTuple):
    seed: int
    kind: str
    framework: str

    def program(self) -> Program:
        choices = Choices(random.Random(self.seed).randrange)
        return GENERATORS[self.kind](choices, library_named(self.framework))


def run(case: Case, shows: bool = False) -> tuple[Verdict, float]:
    """Return the verdict, whose problem then includes the source, and the processor time."""
    library = library_named(case.framework)
    start = time.process_time()
    program = case.program()
    if shows:
        print(program, flush=True)
    verdict = check(program, library)
    seconds = time.process_time() - start
    if verdict.problem:
        program, problem = shrink(program, library, verdict.problem, _SECONDS_TO_SHRINK)
        verdict = verdict._replace(problem=f"{problem}\n{program}")
    return verdict, seconds
