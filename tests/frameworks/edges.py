"""Checks native code at the edges of integer arithmetic and of indexing.

Each function is first compiled on harmless inputs, so that the edge meets machine code rather than
the recording, which runs the framework's own calls.
"""

import warnings

import numpy as np

import sot
from tests.support.compare import assert_same

#: Fills whole vectors of bytes, and leaves a tail.
LENGTH = 67
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")


def _outcome(library, function, arrays):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*(library.from_numpy(array.copy()) for array in arrays))
        except Exception as error:
            result = error
    return result, [str(warning.message) for warning in caught]


def check_edges(library, source, harmless, edges):
    """Compare results, exceptions and warnings. `source` is over the inputs `x` and `y`."""
    function = eval(f"lambda x, y: ({source})", dict(library.scope))
    translated = sot.symbolic_translate(function)
    for number, arrays in enumerate([harmless, harmless, *edges]):
        assert_same(_outcome(library, translated, arrays), _outcome(library, function, arrays))
        if number == 1:
            stats = sot.stats(translated)
            assert stats.native_ops == stats.ops > 0, sot.explain(translated)
        elif number > 1:
            # A region that only ever refuses is soon not tried.
            _outcome(library, translated, harmless)


def _among(dtype, usual, values):
    """Put the values first, where vector code meets them, and last."""
    array = np.full(LENGTH, usual, dtype)
    array[: len(values)] = array[LENGTH - len(values) :] = np.array(values, dtype)
    return array


def check_division(library, source, dtype, overflows=True):
    """Without `overflows`, leave out the least value over -1, which ends an eager process."""
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    pairs = [([7, 0, most], [0, 0, 0]), ([least, most, least, 1], [1, most, most, most])]
    if least < 0:
        pairs.append(([-7, 7, -7, most, least + 1, least], [2, -2, -2, -1, -1, least]))
        pairs += [([least], [-1])] * overflows
    edges = [(_among(dtype, 9, x), _among(dtype, 2, y)) for x, y in pairs]
    check_edges(library, source, (_among(dtype, 9, [5]), _among(dtype, 2, [3])), edges)


def check_shifts(library, source, dtype):
    bits, least, most = np.iinfo(dtype).bits, np.iinfo(dtype).min, np.iinfo(dtype).max
    counts = _among(dtype, 2, [0, bits - 1, bits, bits + 1, 64, 65, most, least, max(least, -1)])
    edges = [(np.full(LENGTH, value, dtype), counts) for value in (1, most, least, max(least, -3))]
    check_edges(library, source, (_among(dtype, 9, [5]), _among(dtype, 2, [3])), edges)


def check_casts(library, source, dtype):
    """`source` converts the floats `x` to `dtype`."""
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    groups = [[np.nan], [np.inf, -np.inf], [1e30, -1e30], [most + 1.0, least - 1.0], [-0.9, 99.9]]
    groups += [[-3.0, 300.0, 70000.0], [3e9, -3e9, 5e9], [1e19]]
    for floats in ("float32", "float64"):
        harmless, *edges = [(_among(floats, 1.5, values),) * 2 for values in [[2.5], *groups]]
        check_edges(library, source, harmless, edges)


def check_indices(library, source, dtype, checked=True, empty_tables=True, minus_one=True):
    """`source` picks by the vector `y` from `x`, which has five rows and five columns.

    Unless it is `checked`, the framework itself reads wherever an index points. Without
    `minus_one`, it does so for the index -1.
    """
    table = np.arange(25, dtype=np.float32).reshape(5, 5)
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    beyond = [5, -6, most, least, *([2**32, 2**32 + 1] if most > 2**32 else [])]
    values = [4, *[-1] * minus_one, -5, *beyond * checked]
    edges = [(table, np.array([1, 0, 2, 3, value], dtype)) for value in values]
    harmless = np.array([1, 0, 2, 3, 3], dtype)
    # Some of these give empty results, and some raise although nothing is picked.
    empty = [(table[:0], harmless), (table[:, :0], harmless + 5)] * empty_tables
    for arrays in [(table, harmless[:0]), *empty]:
        edges += [arrays] * 2
    check_edges(library, source, (table, harmless), edges)
