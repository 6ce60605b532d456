"""Ways to call a function often enough that it is recorded, compiled and replayed."""

import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import sot
from sot import _core


def attempt(fn, *args, **kwargs):
    """Return the result of a call, or the exception it raised."""
    try:
        return fn(*args, **kwargs)
    except Exception as error:
        return error


def drive(fn, make_args, times=4):
    """Call with fresh arguments; return each result along with its arguments."""
    return [(fn(*args), args) for args in (make_args() for _ in range(times))]


def drive_failing(fn, make_args, times=4):
    """Like `drive`, with an exception counting as a result."""
    return drive(lambda *args: attempt(fn, *args), make_args, times)


def sweep(fn, *situations):
    """Drive through each situation, then return to the first."""
    return [drive(fn, make_args) for make_args in (*situations, situations[0])]


def across(fn, make_args, *changes):
    """Warm up, then drive again after each change to the surroundings."""
    seen = [drive(fn, make_args)]
    for change in changes:
        change()
        seen.append(drive(fn, make_args))
    return seen


def runs_natively(translated, *args):
    """Call once, and tell whether native code ran."""
    before = _core.native_runs(translated)[0]
    translated(*args)
    return _core.native_runs(translated)[0] > before


def warm(f, *args):
    """Translate `f`, whose second call must run native code."""
    translated = sot.symbolic_translate(f)
    translated(*args)
    assert runs_natively(translated, *args), sot.explain(translated)
    return translated


def is_running(name):
    """Tell whether a Python function of that name is among the callers."""
    return any(frame.f_code.co_name == name for frame, _ in traceback.walk_stack(sys._getframe()))


def together(*jobs):
    """Start the jobs at the same moment and return their results."""
    barrier = threading.Barrier(len(jobs))

    def run(job):
        barrier.wait()
        return job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(run, jobs))
