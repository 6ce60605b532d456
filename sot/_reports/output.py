"""Printing and saving. A report that cannot be delivered only warns."""

import base64
import contextlib
import json
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

from sot._places import Place

#: Of all that is saved or serialised. It rises when a field goes or changes its meaning.
VERSION = 1

#: Kept apart from the option, since a block's last reports are printed after it has ended.
serialized = False


def warn(message: str) -> None:
    """Warn, but never raise, even if warnings are errors."""
    try:
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    except RuntimeWarning:
        with contextlib.suppress(OSError, ValueError):
            print(f"RuntimeWarning: {message}", file=sys.stderr)


def save(path: str | os.PathLike[str], text: str) -> bool:
    """Write a file, and tell whether that worked."""
    try:
        Path(path).expanduser().write_text(text, encoding="utf-8", errors="replace")
    except (OSError, RuntimeError, ValueError) as error:
        warn(f"sot could not write the report {os.fspath(path)}: {error}")
        return False
    return True


def show(name: str, heading: str, content: object) -> None:
    """Print a report, whose content is data if `serialized`, and otherwise text."""
    if serialized:
        payload = json.dumps({name: content, "version": VERSION})
        report = f"<sot>{base64.b64encode(payload.encode()).decode()}</sot>"
    else:
        body = "".join(f"\n  {line}".rstrip(" ") for line in str(content).splitlines())
        report = f"[sot] {name}{heading}:{body}"
    try:
        print(report + "\n", end="", flush=True)
    except (OSError, ValueError) as error:
        warn(f"sot could not print the report {name}: {error}")


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], align: str) -> str:
    """Lay out a table. `align` has an l or an r for each column."""
    from tabulate import tabulate

    sides = [{"l": "left", "r": "right"}[letter] for letter in align]
    return tabulate(list(rows), headers, colalign=sides, disable_numparse=True)


def duration(seconds: float) -> str:
    """Write a time with about three digits."""
    if seconds == 0:
        return "0"
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{figure(seconds * scale)} {unit}"


def figure(value: float) -> str:
    """Write a number with about three digits."""
    return f"{value:.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def short(places: Iterable[Place]) -> str:
    """Write lines compactly, as in `model.py:3-5,9`."""
    runs: dict[str, list[list[int]]] = {}
    for file, line in sorted({(Path(place.file).name, place.line) for place in places}):
        spans = runs.setdefault(file, [])
        if spans and spans[-1][1] == line - 1:
            spans[-1][1] = line
        else:
            spans.append([line, line])
    return " ".join(
        f"{file}:" + ",".join(str(a) if a == b else f"{a}-{b}" for a, b in spans)
        for file, spans in runs.items()
    )
