"""Watches the memory of results and of the process."""

import contextlib
import ctypes
import gc
import resource
import sys
from pathlib import Path
from typing import NamedTuple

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


def peak_growth(function, *args):
    """Call once, and tell by how many bytes the resident memory grew at most."""

    def resident(field):
        return int(Path("/proc/self/status").read_text().split(field)[1].split()[0]) << 10

    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS:")
    function(*args)
    return resident("VmHWM:") - before


@contextlib.contextmanager
def address_space_limited(spare):
    """Let the process map no more than `spare` further bytes."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + spare, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


class Footprint(NamedTuple):
    """Exact counts of what the process holds."""

    #: In use in `malloc`'s heap, where the engine and LLVM keep their state.
    heap_bytes: int
    python_blocks: int
    #: Executable, and mapped from no file.
    code_bytes: int


class _HeapInfo(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


def footprint():
    """Collect garbage, and measure."""
    gc.collect()
    # It holds the names of up to 4,096 attribute lookups.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = _HeapInfo
    _, _, _, _, mapped, _, _, used, _, _ = mallinfo2().counts
    rows = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    spans = [row[0].split("-") for row in rows if "x" in row[1] and len(row) == 5]
    code = sum(int(end, 16) - int(begin, 16) for begin, end in spans)
    del rows, spans
    return Footprint(mapped + used, sys.getallocatedblocks(), code)


def growth(work, warm_up, count):
    """Tell what `count` rounds of `work(number)` leave behind, once the process has settled."""
    for number in range(warm_up):
        work(number)
    before = footprint()
    for number in range(warm_up, warm_up + count):
        work(number)
    return Footprint(*(now - then for now, then in zip(footprint(), before)))
