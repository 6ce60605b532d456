"""C types that keep their attributes or items in a way of their own."""

import os
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import sot
from tests.support.harness import assert_compiled

pytestmark = pytest.mark.one_python
X = np.ones(3)


@pytest.fixture
def routine():
    """An f2py routine, whose type has only the slots that take a `char *`."""
    import scipy.linalg

    return scipy.linalg.get_lapack_funcs("gesdd", (X,))


def test_the_attributes_of_an_f2py_routine_are_found(routine):
    f = sot.symbolic_translate(
        lambda r: (getattr(r, "typecode", None), hasattr(r, "prefix"), "prefix" in vars(r), X + 1)
    )
    assert [f(routine)[:3] for _ in range(3)] == [("d", True, True)] * 3


def test_an_attribute_of_an_f2py_routine_is_stored_and_read_anew(routine):
    @sot.symbolic_translate
    def f(r, value):
        old = getattr(r, "mark", None)
        r.mark = value
        return old, r.mark, X * 2 + 1

    routine.mark = None
    assert [f(routine, n)[:2] for n in (1, 1, 2, 1)] == [(None, 1), (1, 1), (1, 2), (2, 1)]


def test_scipy_s_solvers_run():
    import scipy.linalg

    a = np.eye(4) + 0.1

    @sot.symbolic_translate
    def solve(b):
        return scipy.linalg.lu_solve(scipy.linalg.lu_factor(a * 2), b + 1)

    for _ in range(3):
        np.testing.assert_allclose(solve(a[0]), np.linalg.solve(a * 2, a[0] + 1))
    assert_compiled(solve)


class Target(SimpleNamespace):
    pass


def test_a_proxy_poses_as_its_object():
    f = sot.symbolic_translate(lambda p: (isinstance(p, Target), getattr(p, "n", None), X + 1))
    for n in (1, 1, 2):
        target = Target(n=n)
        assert f(weakref.proxy(target))[:2] == (True, n)


def test_a_record_s_hidden_fields_are_not_taken_from_an_earlier_call():
    f = sot.symbolic_translate(lambda record: (record.st_atime, repr(record), X + 1))
    for seconds in (1.25, 1.25, 1.5):
        record = os.stat_result((0,) * 10 + (seconds,))
        assert f(record)[:2] == (seconds, repr(record))
