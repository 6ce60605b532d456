"""Effects happen once per call, in program order, and later code sees them."""

import functools
import logging
import operator
import types

import numpy as np

from tests.support.drivers import drive
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import array, ints

CALLS = 0
LEVEL = 1.0


@compiled
def test_global_and_attribute_updates(jit):
    state = types.SimpleNamespace(mean=np.zeros(4))

    @jit
    def f(x):
        global CALLS
        CALLS += 1
        previous = state.mean
        state.mean = 0.9 * previous + 0.1 * x
        return x - previous

    return drive(f, lambda: (array(4),), 12), CALLS, state


@compiled
def test_argument_containers_mutated(jit):
    @jit
    def f(queue, table):
        head = queue.pop(0)
        queue.append(head * 2)
        table["sum"] = queue[0] + table.pop("old")
        return head + table["sum"]

    return drive(f, lambda: ([array(3), array(3)], {"old": array(3), "kept": 1}))


@matches_eager
def test_class_level_list_collects_results(jit):
    class Audit:
        entries = []  # noqa: RUF012

    @jit
    def f(x):
        Audit.entries.append(x * 2)
        return x + len(Audit.entries)

    return drive(f, lambda: (array(3),), 6), Audit.entries


@matches_eager
def test_prints_interleave_with_writes(jit):
    @jit
    def f(x):
        print("before", x)
        x += 1
        y = x * 2
        print(f"middle {x} {y.sum():+d}")
        x[0] = 99
        print("after", x, y, sep="|")
        return y

    return drive(f, lambda: (ints(3),))


@matches_eager
def test_print_runs_code_that_changes_a_global(jit):
    class Noisy:
        def __str__(self):
            global LEVEL
            LEVEL += 1
            return "noisy"

    noisy = Noisy()

    @jit
    def f(x):
        early = x * LEVEL
        print(noisy)
        return early, x * LEVEL

    return drive(f, lambda: (array(3),), 6)


@matches_eager
def test_logging_handler_writes_to_an_array(jit):
    counts = np.zeros(3)

    class Counting(logging.Handler):
        def emit(self, record):
            counts[:] += record.args[0]

    logger = logging.getLogger("behaviour.counting")
    logger.handlers, logger.propagate = [Counting()], False

    @jit
    def f(x):
        early = x + counts
        logger.warning("step %d", 2)
        return early * (x + counts)

    return drive(f, lambda: (array(3),), 6), counts


@matches_eager
def test_c_functions_mutate_what_is_read_later(jit):
    @jit
    def f(x, order, box):
        early = x * order[0] + box.bias
        order.sort()
        functools.partial(setattr, box, "bias")(early.sum())
        functools.partial(operator.setitem, x, 0)(50.0)
        return early, x * order[0] + box.bias

    return drive(
        f,
        lambda: (array(3), [3, *ints(3).tolist()], types.SimpleNamespace(bias=1.0)),
        8,
    )


@matches_eager
def test_same_or_distinct_objects(jit):
    @jit
    def f(x, writer, reader):
        writer["k"] = writer["k"] + 1
        return x * reader["k"]

    seen = []
    for shared in (False, True, False):
        for _ in range(4):
            writer = {"k": 1}
            seen.append((f(array(3), writer, writer if shared else {"k": 1}), writer))
    return seen
