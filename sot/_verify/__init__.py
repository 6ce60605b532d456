"""SOT_VERIFY: compares a region's machine code with the framework's own calls.

Both run on stand-ins for the region's inputs, so nothing that the program can see changes.
`opcode/native/verification.h` is the engine's side.
"""

from __future__ import annotations

import warnings
from typing import Any

from sot._errors import is_interruption
from sot._verify import report
from sot._verify.comparison import Comparison, Mismatch
from sot._verify.steps import Step

#: A long region is searched in this many blocks, and then within one, to bound the compilations.
_BLOCKS = 32

_reported: set[tuple[object, ...]] = set()


def _first_mismatch(comparison: Comparison, steps: list[Step]) -> Mismatch | None:
    """Compile and compare ever longer prefixes of the region."""
    stride = max(1, len(steps) // _BLOCKS)
    for start in range(0, len(steps), stride):
        end = min(start + stride, len(steps))
        if last := comparison.of_prefix(steps[:end]):
            earlier = (comparison.of_prefix(steps[:count]) for count in range(start + 1, end))
            return next(filter(None, earlier), last)
    return None


def examine(
    trial: object, framework: str, raw_steps: list[tuple[Any, ...]], inputs: dict[int, Any]
) -> report.Report | None:
    """Return what the user must be told of this run of a region, if anything."""
    steps = [Step(*raw) for raw in raw_steps]
    comparison = Comparison(trial, framework, inputs)
    try:
        whole = comparison.of_region(steps)
        if whole is None:
            return None
        first = _first_mismatch(comparison, steps)
    except Exception as error:  # The user's program must still run.
        if is_interruption(error):
            raise
        return report.of_failure(framework, steps, error)
    return report.of_mismatch(framework, steps, first or whole, located=first is not None)


def warn(found: report.Report) -> None:
    """Tell the user, unless another recording of the same line has led to that."""
    if found.key not in _reported:
        _reported.add(found.key)
        warnings.warn_explicit(found.text, RuntimeWarning, found.place.file, found.place.line)
