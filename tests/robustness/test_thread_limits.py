"""NumPy's regions share one pool, which keeps to the limits that the user and the system set."""

import os
import sys
import textwrap

import pytest

from tests.support.processes import run_script
from tests.support.workers import PRELUDE, UNLIMITED, needs_two_processors

LAYER = """
import numpy as np
layer = sot.symbolic_translate(lambda x: np.tanh(x * 2 + 1))

def workers_of_layer():
    before = sot._core.native_runs(layer)[0]
    for _ in range(4):
        np.testing.assert_allclose(layer(np.ones(200_000)), np.tanh(3))
    assert sot._core.native_runs(layer)[0] > before
    return len(workers())
"""


def run(source, **variables):
    return run_script(PRELUDE + LAYER + textwrap.dedent(source), **UNLIMITED | variables).split()


@needs_two_processors
def test_variables_are_read_as_people_type_them():
    settings = [
        ("OMP_NUM_THREADS", " 1 "),
        ("OMP_NUM_THREADS", "1,4"),
        ("OMP_THREAD_LIMIT", "1"),
        ("OPENBLAS_NUM_THREADS", "+1"),
        ("MKL_NUM_THREADS", "01"),
    ]
    source = f"""
    for name, value in {settings}:
        os.environ[name] = value
        print(workers_of_layer())
        del os.environ[name]
    os.environ.update(OMP_NUM_THREADS="", MKL_NUM_THREADS="0", BLIS_NUM_THREADS="many")
    os.environ["OPENBLAS_NUM_THREADS"] = "2"
    print(workers_of_layer())
    """
    assert run(source) == ["0"] * len(settings) + ["1"]


@needs_two_processors
def test_threadpoolctl_and_affinity_hold_until_they_are_lifted():
    source = """
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        print(workers_of_layer())
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    print(workers_of_layer())
    os.sched_setaffinity(0, allowed)
    with threadpool_limits(2):
        print(workers_of_layer())
    """
    assert run(source) == ["0", "0", "1"]


@needs_two_processors
def test_python_threads_share_the_pool_and_a_fork_finds_none():
    source = """
    import threading, warnings

    meeting = threading.Barrier(5)

    def serve():
        workers_of_layer()
        meeting.wait()
        meeting.wait()

    workers_of_layer()
    before = thread_count()
    callers = [threading.Thread(target=serve) for _ in range(4)]
    for caller in callers:
        caller.start()
    meeting.wait()
    print(thread_count() - before)
    meeting.wait()
    for caller in callers:
        caller.join()

    first = workers()
    warnings.simplefilter("ignore", DeprecationWarning)  # The callers may not be quite gone.
    print(in_child(workers_of_layer), workers_of_layer() > 0, first != workers())
    """
    assert run(source, OMP_NUM_THREADS=2) == ["4", "1", "True", "True"]


def test_without_threads_the_caller_does_the_work():
    source = """
    forbid_threads()
    print(workers_of_layer())
    """
    assert run(source) == ["0"]


@pytest.mark.parametrize("imports_first", [False, True])
def test_a_subinterpreter_gets_an_import_error(imports_first):
    if sys.version_info >= (3, 13):
        start = "import _interpreters as m; assert m.exec(one := m.create(config), code) is None"
        configs = ["legacy", "isolated"]
    else:
        start = (
            "import _xxsubinterpreters as m; m.run_string(one := m.create(isolated=config), code)"
        )
        configs = [False, True]
    code = "try: import sot\nexcept ImportError as error: print(error, flush=True)"
    source = f"""
    if {imports_first}:
        import numpy, sot
        sot.enable()
    code = {code!r}
    for config in {configs}:
        {start}
        m.destroy(one)
    import numpy, sot
    assert sot.symbolic_translate(lambda x: x + 1)(numpy.ones(1)) == 2
    """
    assert run_script(source).count("only in the main interpreter") == 2


@pytest.mark.skipif(
    tuple(map(int, os.uname().release.split(".")[:2])) < (6, 3), reason="needs PR_SET_MDWE"
)
def test_forbidden_executable_memory_gives_one_warning():
    source = """
    import ctypes, warnings

    workers_of_layer()
    assert ctypes.CDLL(None).prctl(65, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for function in lambda x: x * 3 + 1, lambda x: np.exp(x) - x:
            translated = sot.symbolic_translate(function)
            for _ in range(4):
                assert (translated(np.ones(1000)) == function(np.ones(1000))).all()
            print(sot.stats(translated).native_ops)
        workers_of_layer()
    print(*["forbids executable memory" in str(warning.message) for warning in caught])
    """
    assert run(source) == ["0", "0", "True"]
