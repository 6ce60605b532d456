"""For scripts that watch the threads of their process."""

import os

import pytest

needs_two_processors = pytest.mark.skipif(
    len(os.sched_getaffinity(0)) < 2, reason="one processor gets no workers"
)

#: Variables for `run_script` that take away the limits of the tests' own environment.
UNLIMITED = dict.fromkeys(name for name in os.environ if name.endswith("_THREADS"))

PRELUDE = """
import os, pathlib, signal
import sot

def thread_count():
    return len(os.listdir("/proc/self/task"))

def workers():
    found = set()
    for task in pathlib.Path("/proc/self/task").iterdir():
        try:
            if (task / "comm").read_text() == "sot-worker\\n":
                found.add(task.name)
        except OSError:
            pass
    return found

def in_child(job):
    if (child := os.fork()) == 0:
        signal.alarm(100)
        os._exit(job())
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

def forbid_threads():
    import ctypes

    libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(128)
    libc.pthread_attr_init(attributes)
    libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(1 << 50))
    libc.pthread_setattr_default_np(attributes)
"""
