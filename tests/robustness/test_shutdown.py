"""The interpreter exits while translated functions live, run, or are still to be called."""

import pytest

from tests.support.processes import run_script

DAEMONS = """
    import threading, time
    import numpy as np
    import sot

    class SlowToDie:
        def __del__(self, sleep=time.sleep):
            sleep(0.1)  # Gives the daemons time to ask for the GIL.

    def kernel(x):
        return np.sin(x) * 2 + 1

    def framework_call(x):
        return np.sort(x) + 1

    def at_a_break(x):
        y = x + 1
        time.sleep(0.001)
        return y * 2

    def loop(f, started):
        x = np.ones(1 << 18)
        for calls in range(10**9):
            (f or sot.symbolic_translate(lambda x: x[:9] * calls + 0.5))(x)
            if calls == 8:
                started.set()

    for f in (*map(WRAP, (kernel, framework_call, at_a_break)), None):
        started = threading.Event()
        threading.Thread(target=loop, args=(f, started), daemon=True).start()
        started.wait()
    # The daemons keep this module's globals alive.
    np.last = SlowToDie()
"""


def test_daemon_threads_are_inside_translated_calls():
    run_script(DAEMONS.replace("WRAP", "sot.symbolic_translate"))


@pytest.mark.one_python
def test_daemon_threads_are_inside_calls_that_the_switch_translated():
    run_script(DAEMONS.replace("WRAP", "lambda f: sot.enable() or f"))


def test_atexit_handlers_and_finalisers_call_translated_functions():
    output = run_script("""
        import atexit, os, sys

        def report(f, x, write=os.write):
            write(1, b"%d " % f(x))

        atexit.register(lambda: [report(f, x) for f in functions for _ in range(2)])
        import numpy as np
        import sot

        class Late:
            def __init__(self):
                self.state, self.cycle = (report, functions, x), self

            def __del__(self):
                report, functions, x = self.state
                for f in functions:
                    report(f, x)
                report(functions[0], x[:2])

        x = np.ones(3)
        functions = [sot.symbolic_translate(lambda x: (x * 2 + 1).dot(x)) for _ in range(2)]
        for _ in range(3):
            functions[0](x)
        first, sys.last = Late(), Late()
    """)
    assert output == "9 " * 4 + "9 9 6 " * 2
