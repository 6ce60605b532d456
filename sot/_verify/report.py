"""The text that a user sends with a bug report."""

import math
import platform
import sys
from typing import NamedTuple

from sot import _config, _core
from sot._places import Place, innermost_own
from sot._program.segments import new_tensors
from sot._verify.calls import BoundCall
from sot._verify.comparison import Mismatch, Subject
from sot._verify.rounding import Differences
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


def _places(call: BoundCall) -> tuple[Place, list[str]]:
    """Return the innermost line that is the user's, and the call stack down from there."""
    places = [Place.of(code, line) for code, line in call.step.stack]
    own = places.index(innermost_own(places))
    lines = [f"  at {places[own]} in {places[own].function}"]
    lines += [f"    {places[own].source}"] * bool(places[own].source)
    return places[own], lines + [f"  inside {place} in {place.function}" for place in places[:own]]


def _environment(framework: str) -> list[str]:
    packages = [f"{name} {sys.modules[name].__version__}" for name in sorted({framework, "numpy"})]
    narrowed = ", SOT_CONVERT_FP64_TO_FP32=1" * _config.get("convert_fp64_to_fp32")
    processor, *target = _core.describe_processor()
    return [
        f"  sot {__version__}, Python {platform.python_version()}, {', '.join(packages)}{narrowed}",
        f"  {processor}; kernels for {' '.join(target).strip()}",
    ]


def _call(call: BoundCall, names: dict[int, str]) -> str:
    args, kwargs = call.arguments({key: _Name(name) for key, name in names.items()})
    shown = [*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())]
    return f"{call.step.name}({', '.join(shown)})"


def _subject(mismatch: Mismatch, subject: Subject, names: dict[int, str]) -> str:
    layout = mismatch.layouts[subject.register]
    if subject.kind == "gradient":
        return f"the gradient of {names.get(subject.register, f'an earlier input, {layout},')}"
    if subject.register in new_tensors(mismatch.call.step):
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


def of_mismatch(
    framework: str, calls: list[BoundCall], mismatch: Mismatch, *, located: bool
) -> Report:
    """Unless it is `located`, no prefix of the region shows the mismatch, and its call is last."""
    call = mismatch.call
    place, stack = _places(call)
    names = {key: f"x{number}" for number, key in enumerate(call.reads)}
    number = [other.end for other in calls].index(call.end) + 1
    position = f"op {number} of {len(calls)} in its region"
    if not located:
        position = f"only the whole region differs: {' '.join(other.step.name for other in calls)}"
    lines = [
        f"sot: native code disagrees with {framework} at {_call(call, names)}",
        *stack,
        *(f"  {name}: {mismatch.layouts.get(key, 'unknown')}" for key, name in names.items()),
        *_finding(framework, mismatch, names),
        f"  {position}",
        *_environment(framework),
        f"The program goes on with {framework}'s results. Please send this with a bug report.",
    ]
    key = place, call.step.name, mismatch.subject and mismatch.subject.kind
    return Report(key, place, "\n".join(lines))


def of_failure(framework: str, calls: list[BoundCall], error: Exception) -> Report:
    """Say that the two sides could not be compared."""
    place, stack = _places(calls[0])
    title = f"sot: a region of {len(calls)} ops could not be verified: {error!r}"
    return Report((place,), place, "\n".join([title, *stack, *_environment(framework)]))
