"""Classes that Python programs use and never change. Making them is slow, so they are shared."""

import dataclasses
import enum
from typing import NamedTuple


@dataclasses.dataclass
class Record:
    value: object
    weight: int = 1


class Mode(enum.IntEnum):
    OFF = 0
    ON = 1


class Pair(NamedTuple):
    left: object
    right: object
