"""Which loops become machine code when nothing forces them, and what `explain` says."""

import numpy as np
import pytest

import sot
from tests.support.compare import assert_same
from tests.support.loops import assert_native, compare, floats, forced, runs


def smooth(a):
    for i in range(1, len(a)):
        a[i] = 0.5 * a[i] + 0.5 * a[i - 1]


def test_a_long_loop_over_elements_is_native_within_its_first_call():
    translated = sot.symbolic_translate(smooth)
    compare(smooth, translated, lambda: (floats(5000),))
    assert_native(translated, whole=True)
    compare(smooth, translated, lambda: (floats(7000),))
    (loop,) = sot.explain(translated).loops
    assert (loop.runs, loop.side_exits) == (2, 0)


def test_a_nest_ends_up_as_one_run():
    def transpose(a):
        for i in range(len(a)):
            for j in range(i):
                a[i, j], a[j, i] = a[j, i], a[i, j]

    translated = sot.symbolic_translate(transpose)
    for _ in range(3):
        before = runs(translated)
        compare(transpose, translated, lambda: (floats(100, 100),))
    assert runs(translated) == before + 1


def test_a_loop_over_large_arrays_stays_with_segments():
    def diffuse(u):
        for _ in range(100):
            u[1:-1] = 0.25 * (u[2:] + u[:-2]) + 0.5 * u[1:-1]
        return u

    translated = sot.symbolic_translate(diffuse)
    for _ in range(2):
        assert_same(translated(floats(50_000)), diffuse(floats(50_000)))
    assert runs(translated) == 0
    assert sot.stats(translated).native_ops > 0


def test_a_loop_that_keeps_leaving_is_given_up():
    def label(a, labels):
        for i in range(len(a)):
            if a[i] > 0:
                labels[0] = f"{i}"

    translated = sot.symbolic_translate(label)
    translated(np.zeros(5000), [None])
    assert_native(translated)
    compare(label, translated, lambda: (np.ones(50_000), [None]))
    (loop,) = sot.explain(translated).loops
    assert loop.rejection == "too little of it runs as machine code"
    assert 0 < loop.side_exits < 50_000
    assert str(loop).splitlines()[0].endswith(f"; given up, since {loop.rejection}")


@pytest.mark.parametrize("options", [{"backend": "replay"}, {"strict": True}], ids=str)
def test_options_that_rule_native_loops_out(options):
    translated = sot.symbolic_translate(smooth, **options)
    a, expected = floats(600), floats(600)
    for _ in range(3):
        translated(a)
        smooth(expected)
    assert_same(a, expected)
    assert sot.explain(translated).loops == []


def test_explain_names_the_loop_and_what_is_left_to_python():
    def report(a, lines):
        for i in range(len(a)):
            if i % 10 == 0:
                lines.append(f"{i}")
            a[0] += 1

    translated = forced(report)
    translated(np.zeros(40), [])
    explanation = sot.explain(translated)
    (loop,) = explanation.loops
    ((place, _),) = loop.declined
    first = report.__code__.co_firstlineno
    assert (loop.place.line, place.line) == (first + 1, first + 3)
    assert str(loop) == (
        f"native loop at {loop.place}: runs 4, side exits 3\n"
        f"  left to Python at {place}: a string is formatted"
    )
    assert str(loop) in str(explanation)


def test_reductions_of_windows_along_axes_go_to_fused_kernels():
    def convolve(x, weights):
        out = np.empty((len(x), 20, 20, weights.shape[-1]))
        for i in range(20):
            for j in range(20):
                window = x[:, i : i + 2, j : j + 2, :, None]
                out[:, i, j] = np.sum(window * weights, axis=(1, 2, 3))
        return out

    translated, x, weights = (
        sot.symbolic_translate(convolve),
        floats(4, 21, 21, 3),
        floats(2, 2, 3, 8),
    )
    for _ in range(3):
        assert_same(translated(x, weights), convolve(x, weights))
    assert runs(translated) == 0
    assert sot.stats(translated).native_ops > 0
