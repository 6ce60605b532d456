"""Runs code that may crash, hang or change its process for good, in a process of its own."""

import functools
import multiprocessing
import os
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

#: Only a hang takes this many seconds.
PATIENCE = 240


def fork(job, *args):
    """Start a job in a forked child."""
    child = multiprocessing.get_context("fork").Process(target=job, args=args)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
        child.start()
    return child


def finish(child):
    """Wait for a child, which must succeed. Its traceback is in the captured output."""
    child.join(PATIENCE)
    status = child.exitcode
    child.kill()
    assert status == 0, "it hangs" if status is None else f"its status is {status}"


def forked(test):
    """Run a test in a forked child, in which a fault that sot warns of is an error."""

    def watch(arguments):
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", "sot")
            test(**arguments)
        assert not [str(w.message) for w in caught if str(w.message).startswith("sot")]

    return functools.wraps(test)(lambda **arguments: finish(fork(watch, arguments)))


def start_script(source, **variables):
    """Start a new interpreter. A variable that is None is unset."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **variables}
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(source)],
        env={name: str(value) for name, value in environment.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    """Wait for a script, which must succeed with nothing on its standard error."""
    try:
        output, errors = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert (process.returncode, errors) == (0, ""), f"status {process.returncode}\n{errors}"
    return output


def run_script(source, **variables):
    """Return what a script prints."""
    return output_of(start_script(source, **variables))
