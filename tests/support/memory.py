"""Watches the memory of results."""

import resource

import sot


def warmed(function, *args):
    """Translate `function`, all of which must be native, and call it until it has compiled."""
    translated = sot.symbolic_translate(function)
    for _ in range(4):
        translated(*args)
    stats = sot.stats(translated)
    assert stats.native_ops == stats.ops > 0
    return translated


def assert_reuses_pages(function, *args):
    """Eager frees several results at once, so the C library returns their pages to the system."""
    translated = warmed(function, *args)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(10):
        translated(*args)
    # One result of 2 MiB has 512 pages.
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 256
