"""SOT_VERIFY: compares a region's machine code with the framework's own calls.

Both run on copies or views of the region's inputs, so nothing that the program can see changes.
`opcode/native/verification.h` is the engine's side.
"""

import warnings
from typing import Any

from sot._core import Dim
from sot._errors import is_interruption
from sot._verify import report
from sot._verify.calls import BoundCall
from sot._verify.comparison import Comparison, Mismatch

#: A long region is searched in this many blocks, and then within one, to bound the compilations.
_BLOCKS = 32

_reported: set[tuple[object, ...]] = set()


def _first_mismatch(comparison: Comparison, calls: list[BoundCall]) -> Mismatch | None:
    """Compile and compare ever longer prefixes of the region."""
    stride = max(1, len(calls) // _BLOCKS)
    for start in range(0, len(calls), stride):
        end = min(start + stride, len(calls))
        if last := comparison.compare(calls[:end]):
            earlier = (comparison.compare(calls[:count]) for count in range(start + 1, end))
            return next(filter(None, earlier), last)
    return None


def examine(
    trial: object,
    rows: list[tuple[Any, ...]],
    inputs: dict[int, Any],
    scalars: dict[Any, Any],
    symbols: tuple[int, ...],
) -> report.Report | None:
    """Return what the user must be told of this run of a region, if anything."""
    scalars |= {Dim.symbol(number): value for number, value in enumerate(symbols)}
    calls = [BoundCall(scalars, *row) for row in rows]
    framework = str(calls[0].step.framework)
    comparison = Comparison(trial, framework, inputs)
    try:
        whole = comparison.compare(calls, is_prefix=False)
        if whole is None:
            return None
        first = _first_mismatch(comparison, calls)
    except Exception as error:  # The user's program must still run.
        if is_interruption(error):
            raise
        return report.of_failure(framework, calls, error)
    return report.of_mismatch(framework, calls, first or whole, located=first is not None)


def warn(found: report.Report) -> None:
    """Tell the user, unless another recording of the same line has led to that."""
    if found.key not in _reported:
        _reported.add(found.key)
        warnings.warn_explicit(found.text, RuntimeWarning, found.place.file, found.place.line)
