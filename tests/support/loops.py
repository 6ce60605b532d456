"""Runs a function eagerly and with native loops, and compares all that shows, bit for bit."""

import copy
import struct
import traceback
import warnings
from collections import deque

import numpy as np

import sot
from sot import _core, _owners


def forced(function, exit_period=0):
    """Translate afresh, such that even short loops become machine code."""
    _owners.forget()
    translated = sot.symbolic_translate(function)
    _core.force_loops(translated, exit_period)
    return translated


def runs(translated):
    return sum(loop.runs for loop in sot.explain(translated).loops)


def assert_native(translated, whole=False):
    """With `whole`, the machine code has nothing that it always leaves to Python."""
    __tracebackhide__ = True
    loops = sot.explain(translated).loops
    report = "\n".join(map(str, loops))
    assert runs(translated) > 0, f"no machine code ran\n{report}"
    if whole:
        reasons = {reason for loop in loops for _, reason in loop.declined}
        assert reasons <= {"it has not run yet"}, report
        assert not any(loop.rejection for loop in loops), report


def exactly(value, seen):
    """Describe a value by its bits, and by which of its mutable parts are one object."""
    kind = type(value).__name__
    if isinstance(value, np.generic):
        return kind, repr(value), value.tobytes()
    if isinstance(value, float):
        return kind, repr(value), struct.pack("d", value)
    if value is None or isinstance(value, int | complex | str | bytes | range | slice):
        return kind, repr(value)
    if isinstance(value, tuple):
        return kind, [exactly(item, seen) for item in value]
    if id(value) in seen:
        return "the same as", seen[id(value)][0]
    seen[id(value)] = len(seen), value
    if isinstance(value, np.ndarray):
        data = repr(value.tolist()) if value.dtype.hasobject else value.tobytes()
        flags = value.flags
        return kind, str(value.dtype), value.shape, flags.f_contiguous, flags.writeable, data
    if hasattr(value, "data_ptr"):
        return kind, str(value.dtype), repr(value.tolist())
    if isinstance(value, list | deque | set | bytearray):
        return kind, [exactly(item, seen) for item in value]
    if isinstance(value, dict):
        return kind, [exactly(pair, seen) for pair in value.items()]
    if isinstance(value, np.random.Generator):
        return exactly(value.bit_generator.state, seen)
    if isinstance(value, np.random.RandomState):
        return exactly(value.get_state(), seen)
    if callable(value):
        return kind
    return kind, exactly(value.__reduce_ex__(2)[2:3], seen)


def observe(function, args, action="always"):
    result = raised = None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter(action)
        try:
            result = function(*args)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            raised = type(error), str(error), [(each.name, each.lineno) for each in frames]
    warned = [(each.category, str(each.message), each.filename, each.lineno) for each in caught]
    return {"raised": raised, "warned": warned, "values": exactly((result, args), {})}


def compare(function, translated, make, raises=None, action="always"):
    """Call both once, each with new arguments from `make`, and return what eager showed."""
    __tracebackhide__ = True
    expected = observe(function, make(), action)
    assert (expected["raised"] or [None])[0] is raises, expected["raised"]
    for what, got in observe(translated, make(), action).items():
        if got != expected[what]:
            texts = str(expected[what]), str(got)
            at = next((at for at, (x, y) in enumerate(zip(*texts)) if x != y), 0)
            want, got = (text[max(at - 100, 0) : at + 200] for text in texts)
            raise AssertionError(f"{what} differs\nexpected ...{want}\ngot      ...{got}")
    return expected


def check(function, *args, make=None, whole=False, exit_period=0, **options):
    """Compare the call that compiles and the next. Arguments that share memory need `make`."""
    __tracebackhide__ = True
    translated = forced(function, exit_period)
    for _ in range(2):
        seen = compare(function, translated, make or (lambda: copy.deepcopy(args)), **options)
    assert_native(translated, whole)
    return seen


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def integers(end, *shape, seed=0):
    return np.random.default_rng(seed).integers(end, size=shape)
