"""Which loops are rolled early, and which code goes back to CPython."""

import numpy as np
import pytest

import sot
from tests.support.compare import assert_same
from tests.support.harness import assert_compiled


def uniform(*shape):
    return np.random.default_rng(0).random(shape) + 1


def check(function, *arguments, calls=4, **options):
    translated = sot.symbolic_translate(function, **options)
    for _ in range(calls):
        ours, theirs = ([argument.copy() for argument in arguments] for _ in range(2))
        assert_same((translated(*ours), ours), (function(*theirs), theirs))
    return translated


def same(*values):
    """Keeps a loop from becoming a native one, which inlines no function with a star."""
    return values[0]


def prefixes(x):
    total = x[:1] * 0
    for i in range(1, len(x)):
        total = total + np.sum(same(x[:i]) * 2 + 1)
    return total


def shortest_paths(lengths):
    for k in range(len(lengths)):
        lengths[:] = np.minimum(same(lengths), lengths[:, k, None] + lengths[k, :])


def smooth(x):
    for i in range(1, len(x)):
        x[i] = 0.5 * same(x[i]) + 0.25 * x[i - 1]
    return x


@pytest.mark.parametrize(("function", "shape"), [(prefixes, (100,)), (shortest_paths, (80, 80))])
def test_iterations_that_differ_share_their_kernels(function, shape):
    translated = check(function, uniform(*shape))
    assert_compiled(translated)
    stats = sot.stats(translated)
    assert stats.kernels < 12
    assert 0 < stats.native_ops < 40


def test_strict_keeps_such_a_loop_whole():
    assert sot.stats(check(prefixes, uniform(14), strict=True)).graphs == 1


def test_layers_of_different_widths_stay_unrolled():
    weights = [uniform(n, n + 1) / n for n in range(2, 16)]

    def layers(x):
        for weight in weights:
            x = np.tanh(x @ weight)
        return x

    assert sot.stats(check(layers, uniform(2))).graphs == 1


def test_sweeps_of_a_stencil_stay_unrolled():
    def sweeps(x):
        for _ in range(14):
            x[1:-1] = 0.5 * (x[2:] + x[:-2])

    assert sot.stats(check(sweeps, uniform(10_000))).graphs == 1


def test_a_loop_over_elements_is_given_up_in_its_first_call():
    assert sot.stats(check(smooth, uniform(5000), calls=1)).fallbacks == 1
    stats = sot.stats(check(smooth, uniform(5000), calls=1))
    later = sot.stats(check(smooth, uniform(5000)))
    assert later.translations == stats.translations
    assert later.ops < 30


def test_the_callers_of_such_a_loop_stay_native():
    def caller(x):
        return np.tanh(smooth(x * 2 + 1)) * 3 - 1

    explanation = sot.explain(check(caller, uniform(5000)))
    assert explanation.events[-1].category == "no gain"
    assert explanation.stats.fallbacks == 4
    assert explanation.stats.native_ops >= 5


def test_what_follows_a_short_loop_may_pay_for_it():
    def mixed(x, large):
        return smooth(x)[0] * np.tanh(large * 2 + 1)

    def inline(x, large):
        for i in range(3):
            x[i] = float(x[i]) * 2
        return x[0] * np.tanh(large * 2 + 1)

    for function in (mixed, inline):
        assert_compiled(check(function, uniform(4), uniform(20_000), calls=30))


def test_a_loop_is_tried_again_on_larger_tensors():
    def rows(x):
        for i in range(2000):
            if same(x[i % 2, 0]) > 0:
                x[i % 2] = x[i % 2] * 0.5 + 1
        return x

    def fallbacks(width):
        before = sot.stats(translated).fallbacks
        assert_same(translated(uniform(2, width)), rows(uniform(2, width)))
        return sot.stats(translated).fallbacks - before

    translated = sot.symbolic_translate(rows)
    assert [fallbacks(width) for width in (2, 3, 3, 10_000, 10_000)] == [1, 1, 1, 0, 0]


@pytest.mark.parametrize("through", ["argument", "attribute"])
def test_a_function_is_given_up_soon_and_tried_again_on_larger_tensors(through):
    class Holder:
        pass

    def function(x, count):
        x = getattr(x, "value", x)
        for _ in range(3):
            count += float(same(x[0]))
        return x * x + x, count

    def served(size, calls):
        before = sot.stats(translated).cache_hits
        x = argument = uniform(size)
        if through == "attribute":
            argument = Holder()
            argument.value = x
        for _ in range(calls):
            result = translated(argument, 0)
        assert_same(result, function(argument, 0))
        return sot.stats(translated).cache_hits - before

    translated = sot.symbolic_translate(function)
    assert served(2, 10) + served(3, 10) > 10
    served(3, 130)
    assert served(3, 50) == 0
    assert sot.stats(translated).calls == 200
    served(100_000, 20 if through == "argument" else 500)
    assert served(100_000, 150) == 150


def test_a_function_that_is_given_up_still_gets_all_its_arguments():
    def function(a, /, *rest, key=None):
        return a // key, rest

    translated = sot.symbolic_translate(function)
    assert all(translated(6, 1, key=2) == (3, (1,)) for _ in range(150))
    assert sot.stats(translated).fallbacks > 30
    with pytest.raises(ZeroDivisionError):
        translated(1, key=0)
