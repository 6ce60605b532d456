"""The generators' only source of chance."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")

_ALTERNATIVES = re.compile(r"«([^«»]*)»")


class Choices:
    """Draws from `below(count)`. Zero gives the simplest choice, so that shrinking finds it."""

    def __init__(self, below: Callable[[int], int]) -> None:
        self.below = below

    def between(self, low: int, high: int) -> int:
        return low + self.below(high - low + 1)

    def chance(self, percent: int) -> bool:
        return self.below(100) >= 100 - percent

    def pick(self, items: Sequence[Item]) -> Item:
        return items[self.below(len(items))]

    def weighted(self, weights: dict[Item, int]) -> Item:
        left = self.below(sum(weights.values()))
        for item, weight in weights.items():
            left -= weight
            if left < 0:
                return item
        raise ValueError("a weight is negative")

    def alternatives(self, template: str) -> str:
        """Replace each `«one¦other»` by one of its parts. Python has no use for these marks."""
        while "«" in template:
            template = _ALTERNATIVES.sub(lambda match: self.pick(match[1].split("¦")), template)
        return template
