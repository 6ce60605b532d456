"""Counts of what a translated function has done."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from sot import _core
from sot._wrapper import caches_of


class Stats(NamedTuple):
    """The counts at one moment. `docs/api.md` defines each."""

    calls: int
    cache_hits: int
    translations: int
    graphs: int
    graph_breaks: int
    fallbacks: int
    ops: int
    native_ops: int
    kernels: int


def stats(function: Callable[..., Any]) -> Stats:
    """Return the counts of a function made by `symbolic_translate`."""
    return Stats(**_core.counts([cache for cache, _ in caches_of(function)]))
