"""Errors that NumPy code first raises after warm-up."""

import traceback

import numpy as np

from tests.support.drivers import attempt, drive, drive_failing, sweep
from tests.support.harness import matches_eager
from tests.support.inputs import array, ints, positive


@matches_eager
def test_fifth_call_fails_between_writes(jit):
    log = []

    @jit
    def f(x, totals, index):
        log.append("start")
        totals += 1
        picked = (x * 2)[index]
        totals *= 10
        log.append("finish")
        return picked + 1

    def args(offset):
        return lambda: (array(5), array(3), ints(3, low=0, high=5) + offset)

    return drive(f, args(0)), drive_failing(f, args(5)), drive(f, args(0)), log


@matches_eager
def test_errstate_raise_set_by_the_caller(jit):
    @jit
    def f(x, y):
        y += 1
        root = np.sqrt(x)
        y += 1
        return root * y

    seen = [drive(f, lambda: (positive(9), array(9)))]
    for mode in ("raise", "ignore"):
        with np.errstate(all=mode):
            seen.append(drive(f, lambda: (positive(9), array(9))))
            seen.append(drive_failing(f, lambda: (-positive(9), array(9))))
    return seen


@matches_eager
def test_library_error_caught_inside(jit):
    @jit
    def f(matrix, log):
        scaled = matrix * 2
        try:
            log.append("try")
            result = np.linalg.cholesky(scaled)
        except np.linalg.LinAlgError as error:
            log.append(str(error))
            result = scaled
        else:
            log.append("else")
        finally:
            matrix += 1
        return result + matrix

    return sweep(f, lambda: (np.diag(positive(3)), []), lambda: (np.diag(-positive(3)), []))


@matches_eager
def test_traceback_names_the_failing_lines(jit):
    def lookup(x, index):
        doubled = x * 2
        return doubled[index]

    @jit
    def f(x, index):
        y = x + 1
        return lookup(y, index) * 3

    seen = drive(f, lambda: (array(4), ints(2, low=0, high=4)))
    for _ in range(4):
        frames = traceback.extract_tb(attempt(f, array(4), ints(2, low=4)).__traceback__)
        seen.append([(frame.name, frame.lineno) for frame in frames if frame.filename == __file__])
    return seen
