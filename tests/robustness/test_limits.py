"""Past each limit of docs/limits.md the result is right, and the reports name the limit."""

import functools
import sys
import threading

import numpy as np
import pytest

import sot
from tests.support.compare import assert_same
from tests.support.harness import assert_compiled
from tests.support.inputs import array
from tests.support.loops import assert_native
from tests.support.processes import forked


def check(function, *args, calls=3, **options):
    translated = sot.symbolic_translate(function, **options)
    for _ in range(calls):
        assert_same(translated(*args), function(*args))
    return translated


def unroll(function, *args):
    """Check the limits of segments, which a native loop would never reach."""
    return check(function, *args, backend="replay")


def assert_names(translated, words, category="limit"):
    found = [(event.category, event.detail) for event in sot.explain(translated).events]
    assert any(kind == category and words in detail for kind, detail in found), found


def define(lines):
    namespace = {"np": np}
    exec("def f(x):\n    " + "\n    ".join([*lines, "return x"]), namespace)
    return namespace["f"]


def nested(wrap, depth, core=1):
    return functools.reduce(lambda value, _: wrap(value), range(depth), core)


def descend(x, n):
    return descend(x + 1, n - 1) if n else x


def test_inline_depth():
    assert sot.stats(check(descend, array(3), 95)).graph_breaks == 0
    assert_names(check(descend, array(3), 300), "over 100 deep")


@pytest.mark.one_python
@forked
def test_recursion_through_the_wrapper_never_overflows_the_c_stack():
    @sot.symbolic_translate
    def f(x, n):
        return f(x + 1, n - 1) if n else x

    def job():
        outcomes.append(f(np.zeros(2), 5000))
        with pytest.raises(RecursionError):
            f(np.zeros(2), -1)
        outcomes.append(f(np.zeros(2), 3))

    outcomes = []
    sys.setrecursionlimit(10**7)
    threading.stack_size(8 << 20)
    thread = threading.Thread(target=job)
    thread.start()
    thread.join()
    assert_same(outcomes, [np.full(2, 5000.0), np.full(2, 3.0)])
    assert_names(f, "C stack")


@pytest.mark.parametrize(("kibibytes", "compiles"), [(128, False), (640, True)])
@forked
def test_a_thread_with_a_small_stack(kibibytes, compiles):
    function, made = define(["x = np.abs(x) * 0.5 + 0.25"] * 100), []
    threading.stack_size(kibibytes << 10)
    thread = threading.Thread(target=lambda: made.append(check(function, array(9))))
    thread.start()
    thread.join()
    if compiles:
        assert_compiled(made[0])
    else:
        assert_names(made[0], "C stack")


@forked
def test_a_chain_of_generators():
    def f(x):
        items = iter([x])
        for _ in range(400):
            items = (item for item in items)
        return next(items) + 1

    made = []
    threading.stack_size(640 << 10)
    thread = threading.Thread(target=lambda: made.append(unroll(f, array(3))))
    thread.start()
    thread.join()
    assert_names(made[0], "C stack")


@pytest.mark.one_python
def test_a_loop_of_100_000_operations_is_not_unrolled():
    def f(x):
        for _ in range(50_000):
            x = x * 0.5 + 1
        return x

    translated = check(f, array(3))
    assert sot.stats(translated).ops < 5000
    assert_native(translated)


@pytest.mark.one_python
@forked
def test_straight_line_code_of_100_000_operations():
    translated = check(define(["x = -x + 1"] * 50_000), array(3))
    assert_names(translated, "40,000 steps")
    assert sot.stats(translated).native_ops >= 40_000


def test_a_long_loop_without_tensor_work():
    def f(x):
        total = 0
        for step in range(5000):
            total += step
        return x + total

    assert_names(unroll(f, array(3)), "512 iterations", "no gain")


def test_a_long_iteration_in_c():
    assert_names(check(lambda x: x + sum(k for k in range(50_000)), array(3)), "100,000")


@pytest.mark.one_python
@forked
def test_many_writes_while_many_objects_live():
    def f(x):
        x, alive = x[:], [[k] for k in range(400)] * 250
        for _ in range(120):
            x *= -1
        return x, len(alive)

    with sot.config(translate_all=True):
        translated = check(f, array(3))
    assert sot.stats(translated).graphs > 1
    assert_compiled(translated)


@pytest.mark.one_python
@forked
def test_pieces_that_each_need_a_kernel_of_their_own():
    def join(groups):
        return [np.sort(np.sin(np.concatenate(group) * 2)) for group in groups]

    pieces = [np.ones(size) for size in range(2, 1602)]
    assert sot.stats(check(join, [pieces[:600]])).kernels == 0
    sot._owners.forget()
    stats = sot.stats(check(join, [pieces[start::4] for start in range(4)]))
    assert (stats.native_ops, stats.ops) == (3 * 3, 4 * 4)


def test_variants():
    translated, x = sot.symbolic_translate(lambda x, kind: x + len(kind.__name__)), array(2)
    kinds = [type("k" * n, (), {}) for n in range(1, 81)]
    for n, kind in [*enumerate(kinds, 1), (1, kinds[0])]:
        assert_same(translated(x, kind), x + n)
    stats = sot.stats(translated)
    assert (stats.translations, stats.fallbacks, stats.cache_hits) == (64, 16, 1)
    assert_names(translated, "64 variants")


@pytest.mark.parametrize(
    ("value", "words"),
    [([1.0] * 5000, "4,096 items"), (tuple([k] for k in range(2000)), "1,024 items")],
    ids=["list", "tuple"],
)
def test_large_containers(value, words):
    assert_names(check(lambda x, value: x + len([*value]), array(3), value), words)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nested(lambda value: (value,), 100_000),
        lambda: nested(lambda value: (value, []), 100_000),
        lambda: nested(lambda value: (value, value), 100),
    ],
    ids=["constant", "mutable", "shared"],
)
@forked
def test_deeply_nested_tuples(make):
    value = make()
    translated = check(lambda x, value: x + len([*value]), array(3), value)
    assert_names(translated, "32 deep")
    assert translated(np.zeros(1), make()) == len(value)
    assert sot.symbolic_translate(lambda x, value: (x + 1, value))(array(3), value)[1] is value


@pytest.mark.parametrize("wrap", [lambda value: [value], lambda value: (value, value)])
@forked
def test_a_deeply_nested_result(wrap):
    def f(x):
        value = 1
        for _ in range(300):
            value = wrap(value)
        return x + 1, value

    translated = sot.symbolic_translate(f, backend="replay")
    for _ in range(3):
        assert nested(lambda value: value[0], 300, translated(array(3))[1]) == 1
    assert_names(translated, "200 levels")


def test_deeply_nested_lists():
    first, second = (nested(lambda value: [value], 40) for _ in range(2))
    assert_names(check(lambda x, a, b: x + (a == b), array(3), first, second), "32 levels")
    assert_names(check(lambda x, a: x + np.array(a), array(3), first[0]), "8 levels")


@forked
def test_a_miss_at_the_end_of_a_long_linked_list():
    def f(x, node):
        while node[1]:
            x, node = x + 1, node[1][0][0][0][0][0][0][0][0][0][0][0][0][0][0][0]
        return x + len(node[0])

    translated = sot.symbolic_translate(f)
    for last in ((), []):
        chain = nested(lambda node: [0, nested(lambda v: [v], 15, node)], 100, [last, None])
        assert translated(np.zeros(1), chain) == 100
    (event,) = sot.explain(translated).events
    assert len(event.detail) < 1000


@pytest.mark.parametrize("shape", [(2,) * 16, (1,) * 61 + (2, 3, 4)], ids=["full", "widest"])
def test_very_high_rank(shape):
    def f(x):
        y = np.tanh(x.T * 2) + 1
        return y, (y * y).sum(axis=tuple(range(0, x.ndim, 2)))

    translated = check(f, array(*shape))
    assert sot.stats(translated).native_ops > 0


@pytest.mark.one_python
@pytest.mark.parametrize(
    "function",
    [
        lambda xs: np.stack(xs) * 2,
        lambda xs: sum(xs) / 2,
        lambda xs: [x * 2 + 1 for x in xs],
        lambda xs: [np.concatenate(xs) * k for k in range(12)],
    ],
    ids=["stack", "sum", "map", "repeated"],
)
@forked
def test_thousands_of_inputs_and_outputs(function):
    translated = check(function, [array(3) for _ in range(3000)])
    assert sot.stats(translated).native_ops > 0
