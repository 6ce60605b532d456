"""Finds the tests that end differently under the switch."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tools.libraries.runner import Outcome
from tools.snapshot import MismatchError, Snapshot, compare, snapshot

_ABSENT = Outcome("not run")


class Change(NamedTuple):
    """A test, a few words on how it differs, and its traceback or output."""

    test: str
    summary: str
    detail: str


def _snapshot(value: Mapping[str, Any]) -> Snapshot:
    """Recorded floats were computed in float32, and get its tolerance."""
    arrays = {name: np.asarray(item) for name, item in value.items()}
    return snapshot({n: a.astype("f4") if a.dtype.kind == "f" else a for n, a in arrays.items()})


def find_changes(plain: Mapping[str, Outcome], ours: Mapping[str, Outcome]) -> Iterator[Change]:
    """Compare each test's status, and the values that it recorded."""
    for test in {**plain, **ours}:
        before, after = plain.get(test, _ABSENT), ours.get(test, _ABSENT)
        if before.status != after.status:
            yield Change(test, f"{before.status} -> {after.status}", after.detail or before.detail)
        elif before.value is not None:
            try:
                compare(_snapshot(after.value or {}), _snapshot(before.value), "other values")
            except MismatchError as mismatch:
                yield Change(test, str(mismatch), "")
