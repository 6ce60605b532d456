"""Where things are in the user's program: lines, and the names of values."""

import linecache
import os
import re
import sys
from collections.abc import Sequence
from types import CodeType
from typing import NamedTuple, Self

_PACKAGES = ("numpy", "torch", "paddle", "sot")
_STANDARD_LIBRARY = os.__file__.removesuffix("os.py")


def is_internal(file: str) -> bool:
    """Tell whether a file belongs to a framework, to sot or to Python, and so not to the user."""
    folders = [
        folder + os.sep
        for name in _PACKAGES
        for folder in getattr(sys.modules.get(name), "__path__", ())
    ]
    return file.startswith((*folders, "<frozen ")) or (
        file.startswith(_STANDARD_LIBRARY) and not is_installed(file)
    )


def is_installed(file: str) -> bool:
    """Tell whether a file belongs to an installed package, which the user will not edit."""
    return "-packages" + os.sep in file


def plain_names(text: str, forward: CodeType | None = None) -> str:
    """Write paths as the user would: through a module's attributes and `forward`'s parameters."""
    text = re.sub(r"\._(?:modules|sub_layers)\['(\d+)'\]", r"[\1]", text)
    text = re.sub(r"\._(?:modules|sub_layers|parameters|buffers)\['(\w+)'\]", r".\1", text)
    if forward is None:
        return text
    names = dict(enumerate(forward.co_varnames[1 : forward.co_argcount]))
    text = re.sub(r"(?<![\w.])(?:args|inputs)\[(\d+)\]", lambda m: names.get(int(m[1]), m[0]), text)
    return re.sub(r"(?<![\w.])kwargs\['(\w+)'\]", r"\1", text)


class Place(NamedTuple):
    """A line of a function."""

    file: str
    line: int
    function: str

    @classmethod
    def of(cls, code: CodeType, line: int) -> Self:
        """Name a line of a code object."""
        return cls(code.co_filename, line, code.co_qualname)

    @property
    def source(self) -> str:
        """The text of the line, if its file can be read."""
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def innermost_own(stack: Sequence[Place]) -> Place:
    """Pick from a stack, innermost first, the first line that is the user's, or else the first."""
    return next((place for place in stack if not is_internal(place.file)), stack[0])
