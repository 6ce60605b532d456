"""The text that a user sends with a bug report."""

from __future__ import annotations

import contextlib
import math
import platform
import re
import sys
from pathlib import Path
from typing import NamedTuple

from sot import _config, _core
from sot._places import Place, innermost_own
from sot._verify.comparison import Mismatch, Subject
from sot._verify.rounding import Differences
from sot._verify.steps import Step, substitute
from sot._verify.tensors import Layout
from sot._version import __version__


class Report(NamedTuple):
    """One warning."""

    #: Equal for reports of the same fault.
    key: tuple[object, ...]
    place: Place
    text: str


class _Name(str):
    """Shows without quotes inside a list."""

    __repr__ = str.__str__


def _places(step: Step) -> tuple[Place, list[str]]:
    """Return the innermost line that is the user's, and the call stack down from there."""
    places = [Place.of(code, line) for code, line in step.stack]
    own = places.index(innermost_own(places))
    lines = [f"  at {places[own]} in {places[own].function}"]
    lines += [f"    {places[own].source}"] * bool(places[own].source)
    return places[own], lines + [f"  inside {place} in {place.function}" for place in places[:own]]


def _processor() -> str:
    with contextlib.suppress(OSError):
        if match := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return match[1]
    return platform.machine()


def _environment(framework: str) -> list[str]:
    packages = [f"{name} {sys.modules[name].__version__}" for name in sorted({framework, "numpy"})]
    narrowed = ", SOT_CONVERT_FP64_TO_FP32=1" * _config.get("convert_fp64_to_fp32")
    return [
        f"  sot {__version__}, Python {platform.python_version()}, {', '.join(packages)}{narrowed}",
        f"  {_processor()}; kernels for {_core.instruction_set().strip()}",
    ]


def _call(step: Step, names: dict[int, str]) -> str:
    arguments = [repr(value) for value in substitute(step.arguments, lambda key: _Name(names[key]))]
    prefixes = [""] * (len(arguments) - len(step.keywords)) + [f"{key}=" for key in step.keywords]
    return f"{step.name}({', '.join(map(str.__add__, prefixes, arguments))})"


def _subject(mismatch: Mismatch, subject: Subject, names: dict[int, str]) -> str:
    layout = mismatch.layouts[subject.register]
    if subject.kind == "gradient":
        return f"the gradient of {names.get(subject.register, f'an earlier input, {layout},')}"
    if subject.register in mismatch.step.targets:
        return f"the result, {layout},"
    return names.get(subject.register, f"a tensor of the region, {layout},")


def _finding(framework: str, mismatch: Mismatch, names: dict[int, str]) -> list[str]:
    found = mismatch.found
    if mismatch.subject is None:
        return [f"  {framework} raises or warns of {found}, and native code does not"]
    subject = _subject(mismatch, mismatch.subject, names)
    if isinstance(found, Layout):
        return [f"  {subject} is {found} in native code"]
    assert isinstance(found, Differences)
    index, expected, actual = found.worst()
    return [
        f"  {subject} differs in {len(found)} of {math.prod(found.shape)} elements",
        f"  the worst is {list(index)}: {framework} gives {expected!s}, native code {actual!s}",
    ]


def of_mismatch(framework: str, steps: list[Step], mismatch: Mismatch, *, located: bool) -> Report:
    """Unless it is `located`, no prefix of the region shows the mismatch, and its step is last."""
    step = mismatch.step
    place, stack = _places(step)
    names = {key: f"x{number}" for number, key in enumerate(step.reads)}
    number = [other.end for other in steps].index(step.end) + 1
    position = f"op {number} of {len(steps)} in its region"
    if not located:
        position = f"only the whole region differs: {' '.join(other.name for other in steps)}"
    lines = [
        f"sot: native code disagrees with {framework} at {_call(step, names)}",
        *stack,
        *(f"  {name}: {mismatch.layouts.get(key, 'unknown')}" for key, name in names.items()),
        *_finding(framework, mismatch, names),
        f"  {position}",
        *_environment(framework),
        f"The program goes on with {framework}'s results. Please send this with a bug report.",
    ]
    key = place, step.name, mismatch.subject and mismatch.subject.kind
    return Report(key, place, "\n".join(lines))


def of_failure(framework: str, steps: list[Step], error: Exception) -> Report:
    """Say that the two sides could not be compared."""
    place, stack = _places(steps[0])
    title = f"sot: a region of {len(steps)} ops could not be verified: {error!r}"
    return Report((place,), place, "\n".join([title, *stack, *_environment(framework)]))
