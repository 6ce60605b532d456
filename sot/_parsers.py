"""Parsers for options. Each takes the text of an environment variable, or a Python value."""

import os
import re
import sys
from collections.abc import Callable

_TRUE = ("1", "true", "t", "on", "yes", "y")
_FALSE = ("0", "false", "f", "off", "no", "n")
_FLAGS = "1 or 0 (or true, false, on, off, yes, no, y, n, t, f)"

ALL_STEPS = range(sys.maxsize)

#: What `SOT_COLLECT_INFO` may name.
REPORTS = (
    "subgraph_info",
    "subgraph_info[details]",
    "subgraph_relation",
    "new_symbol_hit_rate",
    "compile_count",
    "breakgraph_reason",
    "guard_failures",
)


class ExpectedError(Exception):
    """A value is malformed. The message completes "the option must be ..."."""


def _word(value: object) -> str:
    return "".join(str(value).lower().split())


def flag(value: object) -> bool:
    """Parse a switch."""
    if _word(value) not in _TRUE + _FALSE:
        raise ExpectedError(_FLAGS)
    return _word(value) in _TRUE


def count(value: object) -> int:
    """Parse a threshold. As in PaddleSOT, any integer will do, and a negative one acts as 0."""
    try:
        return min(max(int(str(value)), 0), sys.maxsize)
    except ValueError:
        raise ExpectedError("a whole number: 0, 1, 2, 3, 4 and so on") from None


def choice(*words: str) -> Callable[[object], str]:
    """Make a parser that accepts one of some lower-case words."""

    def parse(value: object) -> str:
        if _word(value) not in words:
            raise ExpectedError(f"one of {', '.join(words)}")
        return _word(value)

    return parse


def path(value: object) -> str:
    """Parse the name of a file or folder. It may be empty."""
    if not isinstance(value, (str, bytes, os.PathLike)) or "\0" in os.fsdecode(value):
        raise ExpectedError("a path")
    return os.path.expanduser(os.fsdecode(value).strip())  # noqa: PTH111 - it may be empty.


def reports(value: object) -> frozenset[str]:
    """Parse report names, in a list or between commas."""
    items = value if isinstance(value, (list, tuple, set, frozenset)) else [value]
    # PaddleSOT takes a list of options after any name. Only `subgraph_info` heeds one.
    text = re.sub(r"\[,*\]", "", ",".join(map(_word, items)))
    text = re.sub(r"\[(,*details)+,*\]", "[details]", text)
    names = set(re.sub(r"(?<!subgraph_info)\[details\]", "", text).split(",")) - {""}
    if not names <= set(REPORTS):
        raise ExpectedError(f"some of {', '.join(REPORTS)}, with commas between")
    return frozenset(names)


def steps(value: object) -> range:
    """Parse a switch, or a range of steps such as `2:5`. The range is empty for off."""
    if isinstance(value, range) and value.start >= 0 and value.step > 0:
        return value
    if _word(value) in _TRUE + _FALSE:
        return ALL_STEPS if flag(value) else range(0)
    if ends := re.fullmatch("([0-9]{0,18}):([0-9]{0,18})", _word(value)):
        chosen = range(int(ends[1] or 0), int(ends[2] or sys.maxsize))
        if chosen:
            return chosen
    raise ExpectedError(f"{_FLAGS}, or a range of steps such as 2:5 or 2:")
